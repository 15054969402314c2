//! The firewall of the cluster, its nodes and its guests.

mod alias;
mod group;
mod ipset;
mod named;
mod options;
mod reorder;
mod rules;
mod scope;

use crate::prelude::*;

const POLICIES: [&str; 3] = ["ACCEPT", "DROP", "REJECT"];

pub fn types() -> Vec<Registration> {
    vec![
        Registration::resource("proxmox_virtual_environment_cluster_firewall", options::cluster),
        Registration::resource("proxmox_node_firewall", options::node).with_long_name(),
        Registration::resource("proxmox_virtual_environment_firewall_options", || options::Guest),
        Registration::resource("proxmox_virtual_environment_firewall_rules", || rules::Rules),
        Registration::resource("proxmox_virtual_environment_cluster_firewall_security_group", || {
            named::Named(group::Group)
        }),
        Registration::resource("proxmox_virtual_environment_firewall_ipset", || named::Named(ipset::IpSet)),
        Registration::resource("proxmox_virtual_environment_firewall_alias", || named::Named(alias::Alias)),
    ]
}

/// Proxmox writes a comment into its file as it is, where a second line would be read as a rule.
fn comment() -> Field {
    string("comment")
        .default("")
        .normalize(trimmed)
        .pattern(r"[^\r\n]*", "a single line")
        .doc("Free text, on one line.")
}

fn log_level(name: &'static str) -> Field {
    string(name).one_of(["emerg", "alert", "crit", "err", "warning", "notice", "info", "debug", "nolog"])
}

fn trimmed(text: &str) -> String {
    text.trim().into()
}

/// Proxmox reads the names of groups and sets back in lower case, and then finds them by no other spelling.
fn lower_case(name: &str) -> String {
    name.trim().to_lowercase()
}
