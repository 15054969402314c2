//! A node's files by path: the volumes of directory storages, containers' configurations, and whatever else was left.

use std::collections::{BTreeMap, BTreeSet};

use super::Login;
use crate::storage::{FILE_CONTENT, directory_of};
use crate::{Blob, guests};

const CONTAINERS: &str = "/etc/pve/lxc";

impl Login {
    pub(super) fn files(&self) -> BTreeMap<String, Blob> {
        let mut files = BTreeMap::new();
        for ((_, path), blob) in self.server.shared().stray.iter().filter(|((node, _), _)| *node == self.node) {
            files.insert(path.clone(), blob.clone());
        }
        let state = self.cluster.state();
        for storage in state.storage.definitions.values().filter(|storage| storage.is_on(&self.node)) {
            let volumes = state.storage.list(&self.node, storage).into_iter();
            files.extend(
                volumes.filter_map(|(volid, volume)| Some((state.storage.path(&volid).ok()?, volume.blob.clone()?))),
            );
        }
        let containers = guests::container_files(&state, &self.node).into_iter();
        files.extend(containers.map(|(vmid, text)| (format!("{CONTAINERS}/{vmid}.conf"), text.into())));
        files.extend(
            state
                .settings
                .metric_tokens
                .iter()
                .map(|(id, token)| (format!("/etc/pve/priv/metricserver/{id}.pw"), format!("{token}\n").into())),
        );
        files
    }

    /// Every directory, parents included.
    pub(super) fn directories(&self) -> BTreeSet<String> {
        let mut leaves: Vec<_> = ["/root", "/home/ops", "/tmp", "/var/tmp", CONTAINERS].map(String::from).into();
        let made = self.server.shared().made.clone();
        leaves.extend(made.into_iter().filter(|(node, _)| *node == self.node).map(|(_, path)| path));
        leaves.extend(self.files().keys().map(|path| parent(path).to_owned()));
        for storage in self.cluster.state().storage.definitions.values().filter(|storage| storage.is_on(&self.node)) {
            let Some(root) = storage.path() else { continue };
            let held = FILE_CONTENT.into_iter().filter(|content| storage.holds(content));
            leaves.extend(held.map(|content| format!("{root}/{}", directory_of(content))).chain([root.into()]));
        }
        let lineage = leaves.iter().flat_map(|leaf| std::path::Path::new(leaf).ancestors());
        lineage.map(|path| path.to_string_lossy().into_owned()).collect()
    }

    pub(super) fn make_directory(&self, path: &str) {
        self.server.shared().made.insert((self.node.clone(), path.into()));
    }

    /// Writes a file, or removes it if there is no content.
    pub(super) fn store(&self, path: &str, content: Option<Blob>) {
        let mut state = self.cluster.state();
        let container =
            path.strip_prefix(CONTAINERS).and_then(|name| name.strip_prefix('/')?.strip_suffix(".conf")?.parse().ok());
        let key = (self.node.clone(), path.to_owned());
        match (state.storage.file_at(&self.node, path), container, content) {
            (Some(volid), _, Some(blob)) => drop(state.storage.put_file(&self.node, &volid, blob)),
            (Some(volid), _, None) => drop(state.storage.free(&self.node, &volid)),
            (_, Some(vmid), Some(blob)) => {
                guests::write_container_file(
                    &mut state,
                    vmid,
                    &String::from_utf8_lossy(&blob.bytes.unwrap_or_default()),
                );
            }
            (.., Some(blob)) => drop(self.server.shared().stray.insert(key, blob)),
            (.., None) => drop(self.server.shared().stray.remove(&key)),
        }
    }

    pub(super) fn may_write(&self, path: &str) -> bool {
        self.is_root()
            || ["/home/ops", "/tmp", "/var/tmp"].iter().any(|own| std::path::Path::new(path).starts_with(own))
    }
}

pub fn parent(path: &str) -> &str {
    path.rsplit_once('/').map(|(parent, _)| parent).filter(|parent| !parent.is_empty()).unwrap_or("/")
}
