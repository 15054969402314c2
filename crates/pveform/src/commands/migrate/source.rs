//! Points a module's provider requirements at pveform.

use std::collections::BTreeSet;

use anyhow::Result;

use super::project::{File, Module};
use super::syntax::{Body, Item};
pub use crate::commands::install::ADDRESS;
use crate::commands::install::VERSION;

/// Whether an address is a peer's, in any letter case and on any registry.
pub fn is_peer(address: &str) -> bool {
    let address = address.to_ascii_lowercase();
    let parts: Vec<&str> = address.split('/').collect();
    matches!(parts[..], ["bpg" | "telmate", "proxmox"] | [_, "bpg" | "telmate", "proxmox"])
}

/// What the modules required before they were rewritten.
#[derive(Default)]
pub struct Requirements {
    /// The peers' addresses, in lower case.
    pub peers: BTreeSet<String>,
    pub pveform: bool,
    /// Some module still requires a peer.
    pub left: bool,
}

pub fn rewrite(module: &mut Module, found: &mut Requirements) -> Result<()> {
    let mut local_names = BTreeSet::new();
    let mut peer_names = BTreeSet::new();
    for (entry, body) in module.files.iter().flat_map(requirements) {
        let address = body.value("source").and_then(|source| source.string()).unwrap_or_default();
        if is_peer(address) {
            found.peers.insert(address.to_ascii_lowercase());
            peer_names.insert(entry.name.clone());
        } else if address.eq_ignore_ascii_case(ADDRESS) {
            found.pveform = true;
        } else {
            continue;
        }
        local_names.insert(entry.name.clone());
    }
    for file in &mut module.files {
        let ours = requirements(file).filter(|(entry, _)| peer_names.contains(&entry.name));
        if local_names.len() > 1 {
            for line in ours.map(|(entry, _)| entry.line).collect::<Vec<_>>() {
                found.left = true;
                file.findings.by_hand(line, format!(
                    "this module has several Proxmox providers, and they would all be {ADDRESS}. Keep one name for it, \
                     and tell the `provider` blocks apart with `alias`."
                ));
            }
            continue;
        }
        // Old configurations constrain the version in the provider block.
        let blocks = file.document.root.blocks("provider").filter(|(block, _)| peer_names.contains(block.label(0)));
        let mut edits = Vec::new();
        for (_, body) in ours.chain(blocks) {
            edits.extend(body.value("source").map(|old| file.set_string(old, ADDRESS)));
            edits.extend(body.value("version").map(|old| file.set_string(old, VERSION)));
        }
        file.edit(edits)?;
    }
    Ok(())
}

fn requirements(file: &File) -> impl Iterator<Item = (&Item, &Body)> {
    let settings = file.document.root.blocks("terraform");
    let lists = settings.flat_map(|(_, body)| body.blocks("required_providers"));
    let entries = lists.flat_map(|(_, body)| body.items());
    entries.filter_map(|entry| Some((entry, entry.body()?)))
}
