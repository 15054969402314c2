//! The folder in which one command runs: the node's files are laid out in it, and what changed is read back.

use std::collections::BTreeMap;
use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use tempfile::TempDir;

use super::Login;
use super::shims::{self, SHIM};
use crate::storage::{Blob, FILE_MODE};

const NOBODY: u32 = 65534;

/// Tells whether a file was touched: its inode, mode, length and time.
type Stamp = (u64, u32, u64, i64);

pub(super) struct Scratch {
    login: Login,
    folder: TempDir,
    /// The unprivileged user that commands run as if the simulator is root, for whom permissions would not hold.
    pub owner: Option<u32>,
    /// The node's root directory.
    pub tree: String,
    /// What the account sees as that root: for `ops`, a read-only copy, which sudo leads out of.
    pub view: String,
    /// The node's paths that command lines may name.
    mapped: Vec<String>,
    stamps: BTreeMap<String, Stamp>,
}

impl Scratch {
    pub fn new(login: &Login) -> io::Result<Self> {
        // Not TMPDIR: this path goes into command lines unquoted, and `owner` must be able to reach it.
        let folder = tempfile::Builder::new()
            .prefix("pve-sim-")
            .permissions(Permissions::from_mode(0o700))
            .tempdir_in("/tmp")?;
        let owner = chown(folder.path(), Some(NOBODY), Some(NOBODY)).is_ok().then_some(NOBODY);
        let tree = format!("{}/tree", folder.path().display());
        let view = if login.is_root() { tree.clone() } else { format!("{}/view", folder.path().display()) };
        let mut mapped: Vec<_> =
            ["/etc/pve", "/var/lib/vz", "/var/tmp", "/home/ops", "/root", "/mnt", "/srv"].map(String::from).into();
        mapped.extend(
            login.cluster.state().storage.definitions.values().filter_map(|storage| storage.path().map(String::from)),
        );
        let mut scratch = Self { login: login.clone(), folder, owner, tree, view, mapped, stamps: BTreeMap::new() };
        scratch.lay_out()?;
        Ok(scratch)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Moves the node's paths in a text under `root`, and points its programs at their shims.
    pub fn map(&self, text: &str, root: &str) -> String {
        let in_name = |c: char| c.is_alphanumeric() || "_.-".contains(c);
        let mut mapped = String::new();
        for (at, c) in text.char_indices() {
            let names = |path: &str| text[at..].strip_prefix(path).is_some_and(|rest| !rest.starts_with(in_name));
            if c == '/' && !text[..at].ends_with(|c| in_name(c) || c == '/') {
                if shims::PROGRAMS.into_iter().any(names) {
                    mapped.push_str(&self.tree);
                } else if self.mapped.iter().any(|path| names(path)) {
                    mapped.push_str(root);
                }
            }
            mapped.push(c);
        }
        mapped
    }

    /// Turns paths back into the node's.
    pub fn unmap(&self, output: Vec<u8>) -> Vec<u8> {
        match String::from_utf8(output) {
            Ok(text) => text.replace(&self.tree, "").replace(&self.view, "").into(),
            Err(binary) => binary.into_bytes(),
        }
    }

    /// Gives the cluster whatever was written or removed since the last look.
    pub fn read_back(&mut self) -> io::Result<()> {
        let mut stamps = BTreeMap::new();
        for (path, metadata) in walk(Path::new(&self.tree))? {
            let name = path.to_string_lossy().replacen(&self.tree, "", 1);
            if metadata.is_dir() && !self.stamps.contains_key(&name) {
                self.login.make_directory(&name);
            } else if metadata.is_file() && self.stamps.get(&name) != Some(&stamp(&metadata)) {
                self.login.store(&name, Some(Blob::read(&mut File::open(&path)?, metadata.mode())?));
            }
            stamps.insert(name, stamp(&metadata));
        }
        self.stamps.keys().filter(|name| !stamps.contains_key(*name)).for_each(|name| self.login.store(name, None));
        self.stamps = stamps;
        Ok(())
    }

    fn lay_out(&mut self) -> io::Result<()> {
        let (directories, files) = (self.login.directories(), self.login.files());
        for root in std::collections::BTreeSet::from([&self.tree, &self.view]) {
            directories.iter().try_for_each(|path| fs::create_dir_all(format!("{root}{path}")))?;
            files.iter().try_for_each(|(path, blob)| write(&format!("{root}{path}"), blob))?;
        }
        let has_sudo = self.login.server.shared().sudo_rules.is_some();
        for program in shims::PROGRAMS {
            let path = format!("{}{program}", self.tree);
            let script = if has_sudo || !program.ends_with("/sudo") { SHIM } else { shims::NOT_FOUND };
            fs::create_dir_all(super::files::parent(&path))?;
            write(&path, &Blob { mode: Some(0o755), ..script.into() })?;
        }
        for (path, metadata) in walk(self.folder.path())? {
            chown(&path, self.owner, self.owner)?;
            match path.to_string_lossy().strip_prefix(&self.tree) {
                Some("") => {}
                Some(name) => drop(self.stamps.insert(name.into(), stamp(&metadata))),
                None => fs::set_permissions(&path, Permissions::from_mode(metadata.mode() & 0o555))?,
            }
        }
        Ok(())
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        // A read-only directory cannot be emptied.
        for (path, _) in walk(self.folder.path()).into_iter().flatten().filter(|(_, metadata)| metadata.is_dir()) {
            let _ = fs::set_permissions(path, Permissions::from_mode(0o700));
        }
    }
}

/// A file whose bytes were not kept becomes a hole of its length.
fn write(path: &str, blob: &Blob) -> io::Result<()> {
    let mut file = File::create(path)?;
    file.write_all(blob.bytes.as_deref().unwrap_or_default())?;
    file.set_len(blob.size)?;
    file.set_permissions(Permissions::from_mode(blob.mode.unwrap_or(FILE_MODE)))?;
    file.set_modified(SystemTime::UNIX_EPOCH)
}

fn stamp(metadata: &fs::Metadata) -> Stamp {
    (metadata.ino(), metadata.mode(), metadata.len(), metadata.mtime())
}

/// Everything below a directory, without following links. What a running command removes meanwhile is left out.
fn walk(directory: &Path) -> io::Result<Vec<(PathBuf, fs::Metadata)>> {
    let mut found = Vec::new();
    for entry in fs::read_dir(directory)?.flatten() {
        let Ok(metadata) = entry.metadata() else {
            continue;
        };
        found.push((entry.path(), metadata.clone()));
        if metadata.is_dir() {
            found.extend(walk(&entry.path())?);
        }
    }
    Ok(found)
}
