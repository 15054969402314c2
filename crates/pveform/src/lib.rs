//! The Proxmox VE provider for Terraform and OpenTofu.

#![cfg_attr(all(unix, not(test)), warn(unused_crate_dependencies))]

pub mod bpg;
pub mod commands;
pub mod generic;
pub mod guest;
pub mod plugin;
pub mod provider;
pub mod table;
pub mod telmate;

/// What a module that defines types needs: `use crate::prelude::*`.
pub mod prelude {
    pub use async_trait::async_trait;
    pub use tf_plugin::{Call, Change, Diagnostic, Found, Instance, Plan, Private, Query, Result, Value};

    pub use crate::generic::{Generic, Hooks, Listing, Lookup, Operation, Request, Updates, id, invalid_import_id};
    pub use crate::plugin::{Action, Context, DataSource, Ephemeral, Handler, Lister, Registration, Resource};
    pub use crate::table::*;
}

/// Every type that the provider serves.
fn types() -> Vec<plugin::Registration> {
    let families = [bpg::types(), telmate::types()];
    families.into_iter().flatten().collect()
}
