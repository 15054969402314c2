//! The steps that bring a guest to another node, and what must leave it first.

use std::collections::BTreeMap;

use super::{Edit, Step, Work};
use crate::{Kind, Observed, Problem, Spec, keys};

pub(super) fn steps(spec: &Spec, guest: &Observed, work: &mut Work) -> Result<Vec<Step>, Problem> {
    let Some(node) = spec.node.clone().filter(|node| *node != guest.place.node) else {
        return Ok(Vec::new());
    };
    let mut before = Edit::default();
    let mut offline = guest.place.kind == Kind::Container || guest.in_force("amd-sev").is_some();
    for key in guest.config.keys() {
        match (tie(guest, key), work.edit.get(key).is_some()) {
            (Tie::None, _) | (Tie::Medium, false) => {}
            (Tie::Medium | Tie::HostDrive, true) => before.put(key, Some("none,media=cdrom".to_owned())),
            (Tie::Mapped, false) => offline = true,
            (Tie::Mapped | Tie::Node, true) => {
                before.put(key, None);
                offline = true;
            }
            (Tie::Node | Tie::HostDrive, false) => {
                return Err(Problem::new(
                    key,
                    format!("{} cannot migrate to {node}", guest.place),
                    format!(
                        "{key} ties it to the node {}. Remove that device, name it through a mapping (or mark a mount as shared), \
                         or have the guest rebuilt on {node} by marking it with `taint`.",
                        guest.place.node
                    ),
                ));
            }
        }
    }
    if offline {
        work.offline.insert("node".to_owned());
    }
    let migrate = Step::Migrate { node, storages: storages(spec, guest) };
    Ok((!before.is_empty()).then_some(Step::Configure(before)).into_iter().chain([migrate]).collect())
}

/// How a key binds a guest to its node (qemu-server, `check_local_resources`).
enum Tie {
    None,
    /// An ISO, which may be on local storage.
    Medium,
    /// The node's own CD-ROM drive.
    HostDrive,
    /// A device that other nodes may have too, but that cannot follow a running VM.
    Mapped,
    Node,
}

fn tie(guest: &Observed, key: &str) -> Tie {
    let properties = guest.properties(key);
    match guest.drive(key).filter(|_| keys::is_volume_slot(key)) {
        Some(drive) if drive.volume == "cdrom" => Tie::HostDrive,
        Some(drive) if drive.is_cdrom() && drive.volume != "none" => Tie::Medium,
        Some(drive) if drive.volume.starts_with('/') && properties.flag("shared") != Some(true) => Tie::Node,
        _ if !keys::is_host_device(key) => Tie::None,
        _ if properties.get("mapping").or(properties.get("dirid")).is_some() => Tie::Mapped,
        _ if guest.get(key) == Some("socket") || properties.get("host") == Some("spice") => Tie::None,
        _ => Tie::Node,
    }
}

/// The storages that all of their volumes are leaving, since the new node may not have them.
fn storages(spec: &Spec, guest: &Observed) -> BTreeMap<String, String> {
    let mut destinations: BTreeMap<String, Option<String>> = BTreeMap::new();
    for drive in guest.drives().filter(|drive| !drive.is_cdrom()) {
        let Some(storage) = drive.storage() else {
            continue;
        };
        let leaving_for = spec.storage_for(&drive).filter(|destination| *destination != storage).map(str::to_owned);
        let entry = destinations.entry(storage.to_owned()).or_insert_with(|| leaving_for.clone());
        entry.take_if(|_| leaving_for.is_none());
    }
    destinations.into_iter().filter_map(|(from, to)| Some((from, to?))).collect()
}
