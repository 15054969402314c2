//! An object as replies show it: desired, running, or running with what is pending.

use serde_json::{Value, json};

use super::{Kind, Sdn};
use crate::call::Call;
use crate::network::value;
use crate::sections::{Section, props_to_json, to_json};
use crate::util::{members, sha1};

const NUMERIC: &str = "mtu tag vlanaware isolate-ports snat asn vrf-vxlan vxlan-port advertise-subnets ebgp \
    ebgp-multihop exitnodes-local-routing disable-arp-nd-suppression bridge-disable-mac-learning \
    bgp-multipath-as-path-relax hello_interval csnp_interval ttl section";

impl Sdn {
    pub(super) fn digest(&self, kind: Kind) -> String {
        sha1(&format!("{:?}", self.desired.all(kind).collect::<Vec<_>>()))
    }

    /// The view that `call` asks for, if the object is in it.
    pub(super) fn view(&self, kind: Kind, id: &str, call: &Call, digest: &str) -> Option<Value> {
        let [desired, running] = [&self.desired, &self.running].map(|config| config.get(kind, id).map(settings));
        // Only the lists of fabrics and their nodes heed these parameters (pve-network, `get_fabric`).
        let asks = |view| call.flag(view) && !(kind.is_of_fabric() && call.has(kind.key()));
        let mut row = if asks("pending") {
            with_pending(running, desired)?
        } else if asks("running") {
            running?
        } else {
            desired?
        };
        row["digest"] = json!((!asks("pending") && !asks("running")).then_some(digest));
        if kind != Kind::FabricNode {
            row[kind.key()] = json!(id);
        }
        if let (Kind::Subnet, [zone, network, mask]) = (kind, &id.split('-').collect::<Vec<_>>()[..]) {
            let cidr = format!("{network}/{mask}");
            for (key, part) in [("id", id), ("zone", zone), ("network", network), ("mask", mask), ("cidr", &cidr)] {
                row[key] = json!(part);
            }
            if row["dhcp-range"].is_null() {
                row["dhcp-range"] = json!([]);
            }
        }
        Some(row)
    }
}

fn settings(section: &Section) -> Value {
    let mut row = to_json(section, NUMERIC);
    if section.contains_key("dhcp-range") {
        row["dhcp-range"] = value(section, "dhcp-range").lines().map(|range| props_to_json(range, None, &[])).collect();
    }
    if section.contains_key("interfaces") {
        row["interfaces"] = value(section, "interfaces").lines().collect();
    }
    row
}

fn with_pending(running: Option<Value>, desired: Option<Value>) -> Option<Value> {
    let state = match (&running, &desired) {
        _ if running == desired => return running,
        (None, _) => "new",
        (_, None) => "deleted",
        _ => "changed",
    };
    let (mut row, mut pending) = (running.unwrap_or(json!({})), json!({}));
    if let Some(desired) = desired {
        for (key, _) in members(&row).filter(|(key, _)| desired[key].is_null()) {
            pending[key] = json!("deleted");
        }
        for (key, wanted) in members(&desired) {
            if key == "type" || key == "vnet" {
                row[key] = wanted.clone();
            } else if row.get(key) != Some(wanted) {
                pending[key] = wanted.clone();
            }
        }
    }
    row["state"] = json!(state);
    row["pending"] = pending;
    Some(row)
}
