//! The ids of guests, volumes and tasks.

use std::{fmt, str::FromStr};

use crate::{Error, Result};

/// The id of a VM or container.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct VmId(u32);

impl VmId {
    pub fn new(id: i64) -> Result<Self> {
        match id {
            100..=999_999_999 => Ok(Self(id as u32)),
            _ => Err(Self::invalid(id)),
        }
    }

    pub fn get(self) -> u32 {
        self.0
    }

    fn invalid(id: impl fmt::Debug) -> Error {
        Error::invalid(format!("{id:?} is not a guest id, which is a number from 100 to 999999999."))
    }
}

impl FromStr for VmId {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::new(text.trim().parse().map_err(|_| Self::invalid(text))?)
    }
}

impl fmt::Display for VmId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A volume on a storage, such as `local:iso/debian.iso` or `local-lvm:vm-100-disk-0`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct VolumeId {
    pub storage: String,
    pub name: String,
}

impl VolumeId {
    pub fn new(storage: impl Into<String>, name: impl Into<String>) -> Self {
        Self { storage: storage.into(), name: name.into() }
    }

    /// The guest that owns the volume, which only its name records.
    pub fn owner(&self) -> Option<VmId> {
        // A linked clone's name starts with its base, so only the last two parts count.
        let mut parts = self.name.rsplit('/');
        let file = parts.next()?;
        match parts.next() {
            Some("iso" | "vztmpl" | "import" | "snippets" | "backup") => return None,
            Some(folder) if folder.parse::<VmId>().is_ok() => return folder.parse().ok(),
            _ => {}
        }
        let (prefix, rest) = file.split_once('-')?;
        let id = rest.split_once('-')?.0.parse().ok();
        id.filter(|_| matches!(prefix, "vm" | "base" | "subvol" | "basevol"))
    }
}

impl FromStr for VolumeId {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let is_storage = |id: &str| {
            id.starts_with(|c: char| c.is_ascii_alphabetic())
                && id.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
        };
        match text.trim().split_once(':') {
            Some((storage, name)) if is_storage(storage) && !name.is_empty() => Ok(Self::new(storage, name)),
            _ => Err(Error::invalid(format!("{text:?} is not a volume id. Write it like local:iso/debian.iso."))),
        }
    }
}

impl fmt::Display for VolumeId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.storage, self.name)
    }
}

/// The id of a task: `UPID:<node>:<pid>:<pstart>:<start>:<kind>:<subject>:<user>:`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Upid {
    text: String,
    /// The node that runs the task, which need not be the node that was asked.
    pub node: String,
    /// Seconds since 1970 on that node's clock.
    pub started: i64,
    /// Such as `qmclone`.
    pub kind: String,
    /// Usually a guest's id; for a clone, the source's.
    pub subject: String,
    pub user: String,
}

impl FromStr for Upid {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let invalid = || Error::invalid(format!("{text:?} is not a task id."));
        let parts: Vec<_> = text.split(':').collect();
        let ["UPID", node, _, _, started, kind, subject, user, ""] = parts[..] else {
            return Err(invalid());
        };
        Ok(Self {
            text: text.into(),
            node: node.into(),
            started: u32::from_str_radix(started, 16).map_err(|_| invalid())?.into(),
            kind: kind.into(),
            subject: subject.into(),
            user: user.into(),
        })
    }
}

impl fmt::Display for Upid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}
