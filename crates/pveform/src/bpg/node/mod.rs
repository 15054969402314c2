//! What belongs to one node: its settings, certificates, package sources, pools of disks and hardware.

mod acme;
mod acme_certificate;
mod apt;
mod ceph;
mod certificate;
mod data_pool;
mod pci;
mod settings;
mod zfs;

use crate::prelude::*;

pub fn types() -> Vec<Registration> {
    let renamed = [
        Registration::resource("proxmox_acme_account", acme::account),
        Registration::resource("proxmox_acme_certificate", acme_certificate::certificate),
        Registration::resource("proxmox_acme_dns_plugin", acme::dns_plugin),
        Registration::resource("proxmox_apt_repository", apt::repository),
        Registration::resource("proxmox_apt_standard_repository", apt::standard),
        Registration::data_source("proxmox_acme_account", acme::account_lookup),
        Registration::data_source("proxmox_acme_accounts", acme::account_listing),
        Registration::data_source("proxmox_acme_plugin", acme::plugin_lookup),
        Registration::data_source("proxmox_acme_plugins", acme::plugin_listing),
        Registration::data_source("proxmox_apt_repository", apt::repository_lookup),
        Registration::data_source("proxmox_apt_standard_repository", apt::standard_lookup),
    ];
    let others = [
        Registration::resource("proxmox_ceph_pool", ceph::pool),
        Registration::resource("proxmox_node_config", settings::config),
        Registration::resource("proxmox_node_disk_zfs", zfs::pool),
        Registration::resource("proxmox_virtual_environment_certificate", certificate::certificate),
        Registration::resource("proxmox_virtual_environment_dns", settings::dns),
        Registration::resource("proxmox_virtual_environment_hosts", settings::hosts),
        Registration::resource("proxmox_virtual_environment_time", settings::time),
        Registration::data_source("proxmox_ceph_status", || ceph::Status),
        Registration::data_source("proxmox_hardware_pci", || pci::Devices),
        Registration::data_source("proxmox_node_config", || settings::config().lookup("The notes of a node.")),
        Registration::data_source("proxmox_virtual_environment_dns", || {
            settings::dns().lookup("The resolver settings of a node.")
        }),
        Registration::data_source("proxmox_virtual_environment_hosts", settings::hosts_lookup),
        Registration::data_source("proxmox_virtual_environment_time", || {
            settings::time().lookup("The time and the time zone of a node.")
        }),
    ];
    renamed.into_iter().map(Registration::with_long_name).chain(others).collect()
}

fn node_name() -> Field {
    string("node_name").required().replace().unsent().doc("Name of the node.")
}

/// Seconds since 1970, in RFC 3339.
fn timestamp(name: &'static str) -> Field {
    string(name).computed().convert(Value::clone, |seconds| moment(seconds).map(|time| time.to_string()).into())
}

fn moment(seconds: &Value) -> Option<jiff::Timestamp> {
    jiff::Timestamp::from_second(seconds.to_string().parse().ok()?).ok()
}

/// Names each new value of a setting that Proxmox takes only at creation, where that does not replace the object.
fn warn_of_unapplied(cx: &Context, plan: &Plan, names: &[&str]) {
    let is_update = plan.prior.is_set() && plan.replace.is_empty();
    let is_new =
        |name: &str| !plan.planned[name].is_null() && cx.definition().differs(name, &plan.prior, &plan.planned);
    for name in names.iter().filter(|name| is_update && is_new(name)) {
        let warning = Diagnostic::warning(
            format!("{name} is recorded but not applied"),
            "Proxmox takes it only at creation, so the object stays as it is.",
        );
        cx.report(warning.at(*name));
    }
}
