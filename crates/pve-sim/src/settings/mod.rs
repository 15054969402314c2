//! Settings of the cluster and its nodes that no other area depends on much.

mod backup;
mod mappings;
mod metrics;
mod node;
mod options;

use std::collections::BTreeMap;

use crate::registry::Registry;
use crate::sections::Section;

#[derive(Default)]
pub struct Settings {
    pub backup_jobs: backup::Jobs,
    /// By kind (`pci`, `usb` or `dir`) and id.
    pub mappings: BTreeMap<(String, String), mappings::Mapping>,
    /// Each server's type and options.
    metric_servers: BTreeMap<String, (String, Section)>,
    pub nodes: BTreeMap<String, node::NodeSettings>,
}

pub fn register(registry: &mut Registry) {
    backup::register(registry);
    mappings::register(registry);
    metrics::register(registry);
    node::register(registry);
    options::register(registry);
}
