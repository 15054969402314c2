//! Tables: one [`Field`] entry states everything about an attribute, and the rest follows from it.
//!
//! ```text
//! Definition::framework("A VLAN on a node.", [
//!     string("name").required().replace().doc("Name of the interface."),
//!     int("vlan_id").api("tag").range(1..=4094).doc("VLAN that traffic is tagged with."),
//! ])
//! ```
//!
//! Invariant: no I/O.

mod api;
mod configuration;
mod definition;
mod field;
mod meaning;
mod plan;
mod validate;

pub use api::{Api, Codec, Encoded, params};
pub use definition::{Definition, Flavour, Table};
pub use field::{
    Field, Presence, Shape, block, blocks, flag, float, int, list, map, nested, objects, set, single_block, string,
};
pub use validate::{Rule, exactly_one_of};
