//! A name for an address or a network.

use pve::{Method, Params, Path};

use super::named::{Collection, refuse_node};
use super::{comment, scope, trimmed};
use crate::prelude::*;

pub struct Alias;

impl Handler for Alias {
    fn definition(&self) -> Definition {
        let fields = [
            string("name").required().normalize(trimmed).doc("Name that rules and IP sets use."),
            string("cidr").required().normalize(without_host_prefix).doc("IP address, or network in CIDR form."),
            comment(),
        ];
        Definition::sdk(
            "A name for an address or a network, in the cluster's firewall or a guest's.",
            fields.into_iter().chain(scope::fields()),
        )
        .example(
            r#"resource "proxmox_virtual_environment_firewall_alias" "office" {
  name = "office"
  cidr = "203.0.113.0/25"
}"#,
        )
        .import_id("cluster/office")
    }

    fn validate(&self, _call: &Call, config: &Value) -> Result<()> {
        refuse_node(config)
    }
}

impl Collection for Alias {
    fn list(&self, object: &Value) -> Path {
        scope::path(object, "aliases")
    }

    /// The name in the path is stored in the case that it is given in.
    fn edit(&self, list: Path, old: &str, new: &str, mut row: Params) -> (Method, Path, Params) {
        row.remove("name");
        if old.eq_ignore_ascii_case(new) {
            return (Method::PUT, list.join(new), row);
        }
        (Method::PUT, list.join(old), row.with("rename", new))
    }
}

/// Proxmox drops the prefix length of a single host.
pub fn without_host_prefix(cidr: &str) -> String {
    let suffix = if cidr.contains(':') { "/128" } else { "/32" };
    cidr.trim().trim_end_matches(suffix).into()
}
