//! `/etc/pve/lxc/<id>.conf`, where an editor on the node can change the raw `lxc.*` keys.

use crate::cluster::State;
use crate::guests::Kind;

/// The id and the file's text of each container on a node.
pub fn container_files(state: &State, node: &str) -> Vec<(u32, String)> {
    let guests = state.guests.by_id.iter();
    let containers = guests.filter(|(_, guest)| guest.kind == Kind::Container && guest.node == node);
    let files = containers.map(|(&id, guest)| {
        let config = &guest.config;
        let mut text = config.current.print();
        text.extend(config.raw.iter().map(|(key, value)| format!("{key}: {value}\n")));
        let pending = [("pve:pending", &config.pending)].into_iter().filter(|(_, s)| !s.0.is_empty());
        let snapshots = config.snapshots.iter().map(|(name, section)| (name.as_str(), section));
        for (name, section) in pending.chain(snapshots) {
            text += &format!("\n[{name}]\n{}", section.print());
        }
        (id, text)
    });
    files.collect()
}

/// Takes over the raw keys of an edited file. Lines appended after a section's heading belong to
/// that section, and so have no effect.
pub fn write_container_file(state: &mut State, id: u32, text: &str) {
    if let Some(guest) = state.guests.by_id.get_mut(&id) {
        let main = text.lines().take_while(|line| !line.starts_with('['));
        let pairs = main.filter(|line| line.starts_with("lxc.")).filter_map(|line| line.split_once([':', '=']));
        guest.config.raw = pairs.map(|(key, value)| (key.trim().into(), value.trim().into())).collect();
    }
}
