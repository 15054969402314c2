//! Brings Proxmox VE guests from what is observed to what is wanted.
//!
//! A [`Spec`] says what is wanted and an [`Observed`] what is there. [`plan`] finds the steps between the two, and
//! [`Guests`] reads guests and carries steps out.
//!
//! Invariant: no knowledge of Terraform, or of either dialect.

#![cfg_attr(all(unix, not(test)), warn(unused_crate_dependencies))]

mod addresses;
mod backups;
mod commands;
mod converge;
mod create;
mod destroy;
mod disks;
mod guests;
mod ha;
mod ids;
mod inventory;
pub mod keys;
mod migrate;
mod observed;
mod operator;
mod plan;
mod power;
mod problem;
mod read;
mod relabel;
mod seed;
mod snapshots;
mod spec;
mod steps;

// Boxes a function's future, which would otherwise be part of the future of each of its callers.
use async_recursion::async_recursion as boxed;

pub use addresses::{AddressWait, Addresses, Answer, Interface};
pub use backups::{Archive, Backup};
pub use commands::Exit;
pub use create::{CloneSource, Origin, Original, Unborn};
pub use destroy::Disposal;
pub use disks::{Disk, lasting_name};
pub use guests::{Guests, Ledger, Timeouts};
pub use ha::HaEntry;
pub use inventory::{Member, Summary};
pub use observed::{Drive, Kind, Observed, Place};
pub use plan::{Edit, Plan, Step, plan};
pub use problem::Problem;
pub use seed::{Outset, OwnSeed, Seed};
pub use snapshots::Snapshot;
pub use spec::{CloudInitDrive, Content, Extent, Power, Properties, Restart, Setting, Spec, Volume, Want};
