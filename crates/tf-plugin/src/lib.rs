//! The provider side of Terraform's plugin protocol 6: implement [`Provider`] and call [`serve`].
//!
//! Invariant: nothing here knows of Proxmox, and no schema is asked for before a request needs it.

#![cfg_attr(all(unix, not(test)), warn(unused_crate_dependencies))]

mod call;
mod diagnostic;
pub mod log;
mod msgpack;
mod private;
mod proto;
mod provider;
mod rpc;
mod schema;
mod server;
mod tls;
mod value;

pub use call::Call;
pub use diagnostic::{Diagnostic, Path, Result, Severity, Step};
pub use private::Private;
pub use provider::{Change, Found, ImportKey, Instance, Kind, Plan, Provider, Query};
pub use schema::{Attribute, Schema, Syntax, Type};
pub use server::{serve, started_by_cli};
pub use tokio_util::sync::CancellationToken;
pub use value::Value;
