//! A named set of addresses, which is edited entry by entry so that rules never see it empty.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::LazyLock;

use ipnet::IpNet;
use pve::{Method, Params, Path};

use super::alias::without_host_prefix;
use super::named::{Collection, refuse_node};
use super::{comment, lower_case, scope};
use crate::prelude::*;

static ENTRY: LazyLock<Table> = LazyLock::new(|| {
    Table::from([
        string("name").api("cidr").required().normalize(as_stored).doc("IP address, network in CIDR form, or alias."),
        flag("nomatch").default(false).zero_means_unset().doc("Takes these addresses out of the set."),
        comment(),
    ])
});

pub struct IpSet;

impl Handler for IpSet {
    fn definition(&self) -> Definition {
        let fields = [
            string("name").required().normalize(lower_case).doc("Name of the set, which rules write as `+name`."),
            comment(),
            blocks("cidr", ENTRY.clone()).keyed_by("name").local().doc("An entry. Their order means nothing."),
        ];
        Definition::sdk(
            "A set of addresses, in the cluster's firewall or a guest's.",
            fields.into_iter().chain(scope::fields()),
        )
        .example(
            r#"resource "proxmox_virtual_environment_firewall_ipset" "admins" {
  name = "admins"

  cidr {
    name = "192.0.2.0/24"
  }
}"#,
        )
        .import_id("cluster/admins")
    }

    fn validate(&self, _call: &Call, config: &Value) -> Result<()> {
        refuse_node(config)
    }
}

#[async_trait]
impl Collection for IpSet {
    fn list(&self, object: &Value) -> Path {
        scope::path(object, "ipset")
    }

    async fn read_members(&self, cx: &Context, path: &Path, _prior: &Value, state: Value) -> Result<Value> {
        Ok(state.with("cidr", entries(cx, path).await?))
    }

    async fn write_members(&self, cx: &Context, path: &Path, wanted: &Value) -> Result<()> {
        let live = entries(cx, path).await?;
        let mut live: BTreeMap<_, _> = live.iter().map(|entry| (as_stored(entry["name"].text()), entry)).collect();
        // An exception comes before its network and goes after it, so the set is never wider than it was or will be.
        let mut writes = Vec::new();
        for entry in wanted["cidr"].items() {
            let (turn, mut new) = (u8::from(!entry["nomatch"].is_true()), ENTRY.params(entry)?);
            match live.remove(entry["name"].text()) {
                None => writes.push((turn, Method::POST, path.clone(), new)),
                Some(old) if ENTRY.params(&ENTRY.canonical(old.clone()))? != new => {
                    new.remove("cidr");
                    writes.push((turn, Method::PUT, path.join(old["name"].text()), new));
                }
                Some(_) => {}
            }
        }
        for old in live.into_values() {
            writes.push((
                2 + u8::from(old["nomatch"].is_true()),
                Method::DELETE,
                path.join(old["name"].text()),
                Params::new(),
            ));
        }
        writes.sort_by_key(|(turn, ..)| *turn);
        for (_, method, path, params) in writes {
            let outcome = cx.client()?.request(method, path, params).await;
            outcome.map_err(|error| Diagnostic::from(error).at("cidr"))?;
        }
        Ok(())
    }
}

/// Each under the exact text that later calls must name it by.
async fn entries(cx: &Context, path: &Path) -> Result<Vec<Value>> {
    let rows = cx.client()?.get_list(path, Params::new()).await?;
    Ok(rows.iter().map(|row| ENTRY.read_api(&row.into(), &Value::Null)).collect())
}

/// Proxmox masks host bits, compresses IPv6, and reads an alias without regard to case.
fn as_stored(entry: &str) -> String {
    let entry = lower_case(entry);
    let network = entry.parse::<IpNet>().ok().or_else(|| entry.parse::<IpAddr>().ok().map(IpNet::from));
    network.map_or(entry, |network| without_host_prefix(&network.trunc().to_string()))
}
