//! A client for the Proxmox VE API and for SSH to its nodes.
//!
//! Invariant: no knowledge of Terraform, or of the rules that govern guests.

#![cfg_attr(all(unix, not(test)), warn(unused_crate_dependencies))]

mod client;
mod config;
mod error;
mod ids;
mod json;
mod limits;
mod login;
mod property;
mod request;
mod secret;
mod shared;
mod size;
pub mod ssh;
mod task;
mod tls;
pub mod transport;
mod upload;
mod wait;
mod web;

pub use client::{Client, Version};
pub use config::{Config, Endpoint, Log};
pub use error::{Error, Kind, Result};
pub use http::Method;
pub use ids::{Upid, VmId, VolumeId};
pub use json::{Lenient, require_keys};
pub use limits::{Contended, Permit};
pub use login::Login;
pub use property::{PropertyString, parse_flag};
pub use request::{Param, Params, Path};
pub use secret::Secret;
pub use shared::Shared;
pub use size::Size;
pub use task::{Finished, Urgency};
pub use tls::{Authority, Fingerprint, MinTls, Tls};
pub use tokio_util::sync::CancellationToken;
pub use upload::{Content, stored_name};
pub use wait::{Shortest, Wait, Waiter};
pub use web::{Stamp, WebFile};

/// Locks state that stays consistent even if a holder panicked.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
