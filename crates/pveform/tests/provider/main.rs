//! The provider on the simulator. One binary, with a module for each area, keeps link time down.

#[macro_use]
pub mod harness;

mod access;
mod cluster;
mod connecting;
mod files;
mod firewall;
mod generic;
mod network;
mod node;
mod notifications;
mod schema;
mod sdn;
mod storage;
mod sweep;
mod vm;
