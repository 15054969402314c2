//! Settings of the cluster and its nodes that no other area depends on much.

mod acme;
mod apt;
mod backup;
mod ceph;
mod certificates;
mod mappings;
mod metrics;
mod node;
mod notifications;
mod options;
mod pci;
mod zfs;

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
    /// InfluxDB tokens by server. Proxmox keeps each in a file, and never returns it.
    pub metric_tokens: BTreeMap<String, String>,
    pub nodes: BTreeMap<String, node::NodeSettings>,
    acme: acme::Acme,
    /// By node, like `certificates` and `zfs`.
    apt: BTreeMap<String, Vec<apt::Repository>>,
    certificates: BTreeMap<String, certificates::Custom>,
    zfs: BTreeMap<String, zfs::Disks>,
    ceph_pools: BTreeMap<String, Section>,
    notifications: notifications::Notifications,
}

pub fn register(registry: &mut Registry) {
    acme::register(registry);
    apt::register(registry);
    backup::register(registry);
    ceph::register(registry);
    certificates::register(registry);
    mappings::register(registry);
    metrics::register(registry);
    node::register(registry);
    notifications::register(registry);
    options::register(registry);
    pci::register(registry);
    zfs::register(registry);
}
