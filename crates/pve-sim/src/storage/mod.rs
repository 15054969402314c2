//! Storages and the volumes on them.

mod blob;
mod content;
mod definitions;
mod names;
mod transfers;
mod volumes;

use std::collections::BTreeMap;
use std::path::PathBuf;

pub use blob::{Blob, BlobWriter, Download, FILE_MODE};

pub use names::{FILE_CONTENT, Feature, VolumeName, directory_of, split_volid};
pub use volumes::Volume;

use crate::error::{Error, Result};
use crate::nodes::Node;
use crate::registry::Registry;
use crate::timing::Clock;
use crate::util::split_list;

/// What every storage claims to hold.
pub const CAPACITY: u64 = 500 << 30;

pub fn register(registry: &mut Registry) {
    names::register(registry);
    definitions::register(registry);
    content::register(registry);
    transfers::register(registry);
}

pub struct Storages {
    pub definitions: BTreeMap<String, Storage>,
    /// By place, so that data outlives a definition and two definitions of one directory see the same files.
    volumes: BTreeMap<Place, BTreeMap<String, Volume>>,
    pub downloads: BTreeMap<String, Download>,
    web_root: Option<PathBuf>,
    clock: Clock,
    next_data_id: u64,
}

/// A node, or nothing for a shared storage; and the directory, volume group or pool.
type Place = (String, String);

/// One entry of `storage.cfg`.
#[derive(Clone)]
pub struct Storage {
    pub id: String,
    /// `dir`, `lvmthin` and so on.
    pub kind: String,
    pub options: BTreeMap<String, String>,
}

impl Storages {
    pub fn new(clock: Clock, nodes: &[Node], web_root: Option<PathBuf>) -> Self {
        let define = |id: &str, kind: &str, options: &[(&str, &str)]| {
            let options = options.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect();
            (id.to_owned(), Storage { id: id.into(), kind: kind.into(), options })
        };
        let definitions = [
            define("local", "dir", &[("path", "/var/lib/vz"), ("content", "backup,import,iso,snippets,vztmpl")]),
            define("local-lvm", "lvmthin", &[("vgname", "pve"), ("thinpool", "data"), ("content", "images,rootdir")]),
            define("other", "dir", &[("path", "/srv/other"), ("content", "images,rootdir")]),
            define(
                "shared",
                "nfs",
                &[
                    ("path", "/mnt/pve/shared"),
                    ("server", "nfs.invalid"),
                    ("export", "/export/shared"),
                    ("content", "backup,images,import,iso,rootdir,snippets,vztmpl"),
                ],
            ),
        ];
        let downloads = blob::known_downloads();
        let mut all = Self {
            definitions: definitions.into(),
            volumes: BTreeMap::new(),
            downloads,
            web_root,
            clock,
            next_data_id: 1,
        };
        for node in nodes {
            for (volid, size) in
                [("local:iso/tiny.iso", blob::TINY_ISO), ("local:vztmpl/tiny.tar.gz", blob::TINY_TEMPLATE)]
            {
                all.put_file(&node.name, volid, Blob::of_size(size)).expect("the names are valid");
            }
        }
        all
    }

    pub fn get(&self, id: &str) -> Result<&Storage> {
        self.definitions.get(id).ok_or_else(|| Error::new(format!("storage '{id}' does not exist")))
    }

    /// A storage that the node can use.
    pub fn enabled(&self, node: &str, id: &str) -> Result<&Storage> {
        match self.get(id)? {
            storage if storage.is_disabled() => fail!("storage '{id}' is disabled"),
            storage if !storage.is_on(node) => {
                fail!("storage '{id}' is not available on node '{node}'")
            }
            storage => Ok(storage),
        }
    }
}

impl Storage {
    pub fn get(&self, option: &str) -> Option<&str> {
        self.options.get(option).map(String::as_str)
    }

    pub fn is_disabled(&self) -> bool {
        self.get("disable") == Some("1")
    }

    pub fn is_on(&self, node: &str) -> bool {
        self.get("nodes").is_none_or(|nodes| split_list(nodes).contains(&node))
    }

    pub fn is_shared(&self) -> bool {
        let always = ["nfs", "cifs", "cephfs", "rbd", "iscsi", "iscsidirect", "zfs", "pbs"];
        always.contains(&self.kind.as_str()) || self.get("shared") == Some("1")
    }

    /// Whether a content type such as `images` is switched on.
    pub fn holds(&self, content: &str) -> bool {
        split_list(self.get("content").unwrap_or_default()).contains(&content)
    }

    /// Its directory, if it keeps volumes as files.
    pub fn path(&self) -> Option<&str> {
        self.get("path")
    }

    /// The formats that guests' volumes may have.
    pub fn formats(&self) -> &'static [&'static str] {
        match self.kind.as_str() {
            "dir" => &["raw", "qcow2", "vmdk", "subvol"],
            "nfs" | "cifs" => &["raw", "qcow2", "vmdk"],
            "btrfs" | "zfspool" => &["raw", "subvol"],
            "lvm" if self.get("snapshot-as-volume-chain") == Some("1") => &["qcow2", "raw"],
            _ => &["raw"],
        }
    }

    pub fn default_format(&self) -> &str {
        self.get("format").unwrap_or(self.formats()[0])
    }

    fn place(&self, node: &str) -> Place {
        let parts =
            ["path", "vgname", "thinpool", "pool", "datastore", "target"].map(|key| self.get(key).unwrap_or_default());
        (if self.is_shared() { String::new() } else { node.into() }, parts.concat())
    }
}
