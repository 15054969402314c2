//! What the whole cluster shares: options, high availability, jobs, metric servers and hardware mappings.

mod backup;
pub mod ha;
mod ha_rules;
mod mappings;
mod metrics;
mod options;
mod replication;

use crate::prelude::*;

pub fn types() -> Vec<Registration> {
    let renamed = [
        Registration::resource("proxmox_cluster_options", options::options),
        Registration::resource("proxmox_hagroup", ha::group),
        Registration::resource("proxmox_hardware_mapping_dir", mappings::directory),
        Registration::resource("proxmox_hardware_mapping_pci", mappings::pci),
        Registration::resource("proxmox_hardware_mapping_usb", mappings::usb),
        Registration::resource("proxmox_haresource", ha::resource),
        Registration::resource("proxmox_harule", ha_rules::rule),
        Registration::resource("proxmox_metrics_server", metrics::server),
        Registration::resource("proxmox_replication", replication::job),
        Registration::data_source("proxmox_hagroup", || ha::group().lookup("One HA group of Proxmox VE 8.")),
        Registration::data_source("proxmox_hagroups", ha::group_listing),
        Registration::data_source("proxmox_hardware_mapping_dir", || {
            mappings::directory().lookup("One directory mapping.")
        }),
        Registration::data_source("proxmox_hardware_mapping_pci", || mappings::pci().lookup("One PCI mapping.")),
        Registration::data_source("proxmox_hardware_mapping_usb", || mappings::usb().lookup("One USB mapping.")),
        Registration::data_source("proxmox_hardware_mappings", || mappings::Mappings),
        Registration::data_source("proxmox_haresource", || ha::resource().lookup("The HA settings of one guest.")),
        Registration::data_source("proxmox_haresources", || ha::Resources),
        Registration::data_source("proxmox_metrics_server", || metrics::server().lookup("One metric server.")),
        Registration::data_source("proxmox_replication", || replication::job().lookup("One replication job.")),
        Registration::data_source("proxmox_replications", replication::listing),
    ];
    let others = [
        Registration::resource("proxmox_backup_job", backup::job),
        Registration::data_source("proxmox_backup_jobs", backup::listing),
    ];
    renamed.into_iter().map(Registration::with_long_name).chain(others).collect()
}

/// The name of an entry in one of Proxmox's configuration files.
pub(super) fn entry_name(name: &'static str) -> Field {
    string(name)
        .required()
        .replace()
        .pattern("[A-Za-z][A-Za-z0-9_.-]+", "a letter, and then letters, digits, `-`, `_` or `.`")
}

pub(super) fn comment() -> Field {
    string("comment").normalize(|text| text.trim().into()).doc("Free text about it.")
}

/// Notes that Proxmox keeps as a file's comment lines, so that they read back with a final line break.
pub(super) fn notes() -> Field {
    fn trimmed(text: &Value) -> Value {
        text.text().trim_end().into()
    }
    string("description").convert(trimmed, trimmed).normalize(|text| text.replace("\r\n", "\n").trim_end().into())
}

/// Proxmox takes `disable=0` for no change in some places, so the key is unset instead.
pub(super) fn disable() -> Field {
    flag("disable").default(false).zero_means_unset()
}
