//! The provider on the simulator. One binary, with a module for each area, keeps link time down.

#[macro_use]
pub mod harness;

mod access;
mod adopting;
mod cluster;
mod compatibility;
mod connecting;
mod container;
mod coverage;
mod doctor;
mod examples;
mod extras;
mod files;
mod firewall;
mod generated;
mod generic;
mod hostile;
mod network;
mod node;
mod notifications;
mod replies;
mod requests;
mod schema;
mod sdn;
mod secrets;
mod spellings;
mod storage;
mod sweep;
mod telmate;
mod vm;
mod vm2;
