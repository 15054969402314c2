//! What is known of a file's content, and the URLs that a node can download.

use std::collections::BTreeMap;

use aws_lc_rs::digest;
use bytes::Bytes;
use md5::{Digest, Md5};

pub const TINY_ISO: u64 = 368_640;
pub const TINY_TEMPLATE: u64 = 1_067_413;
/// The permissions of a file that nobody gave any.
pub const FILE_MODE: u32 = 0o644;
/// The bytes of a longer file are not kept.
const KEPT_BYTES: usize = 4 << 20;

/// A file's content, of which only a small file's bytes are kept.
#[derive(Clone, Debug, Default)]
pub struct Blob {
    pub size: u64,
    pub bytes: Option<Bytes>,
    /// The size of the disk inside, if the file is an image that is not raw.
    pub disk_size: Option<u64>,
    /// Hex digests by algorithm, for a file whose bytes are not kept.
    pub checksums: BTreeMap<String, String>,
    /// Its permissions, if it was written over SSH.
    pub mode: Option<u32>,
}

impl Blob {
    /// A file of which only the length is known. Any checksum is right for it.
    pub fn of_size(size: u64) -> Self {
        Self { size, ..Self::default() }
    }

    pub(crate) fn read(file: &mut std::fs::File, mode: u32) -> std::io::Result<Self> {
        let (mut writer, mut piece) = (BlobWriter::new(None), vec![0; 1 << 16]);
        while let count @ 1.. = std::io::Read::read(file, &mut piece)? {
            writer.write(&piece[..count]);
        }
        Ok(Self { mode: Some(mode & 0o7777), ..writer.finish() })
    }

    /// The hex digest under `md5`, `sha1`, `sha256` and so on, if it can be known.
    pub fn checksum(&self, algorithm: &str) -> Option<String> {
        let Some(bytes) = &self.bytes else {
            return self.checksums.get(algorithm).cloned();
        };
        let mut hasher = Hasher::new(algorithm)?;
        hasher.update(bytes);
        Some(hasher.finish())
    }
}

impl<T: AsRef<[u8]>> From<T> for Blob {
    fn from(bytes: T) -> Self {
        let mut writer = BlobWriter::new(None);
        writer.write(bytes.as_ref());
        writer.finish()
    }
}

/// What a node finds at a URL.
#[derive(Clone, Debug)]
pub enum Download {
    File(Blob),
    /// A file whose server does not say how long it is.
    Unsized(Blob),
    /// A refusal, such as 404.
    Status(u16),
}

pub fn known_downloads() -> BTreeMap<String, Download> {
    let sha256 = "e8c8a1874cd24f50a042e178eca3931be7ddbc8d66c49a3742060471dd2f5ce7";
    let checksums = [("sha256".into(), sha256.into())].into();
    let disk = Blob { size: 393_216, bytes: None, disk_size: Some(8 << 20), mode: None, checksums };
    let table = [
        ("tiny.qcow2", Download::File(disk.clone())),
        ("tiny.img", Download::File(disk)),
        ("tiny.iso", Download::File(Blob::of_size(TINY_ISO))),
        ("tiny.tar.gz", Download::File(Blob::of_size(TINY_TEMPLATE))),
        ("missing.iso", Download::Status(404)),
    ];
    table.into_iter().map(|(name, download)| (format!("http://127.0.0.1:8080/{name}"), download)).collect()
}

/// Takes a file in pieces, in bounded memory.
pub struct BlobWriter {
    size: u64,
    head: Vec<u8>,
    hashers: BTreeMap<String, Hasher>,
}

impl BlobWriter {
    /// Computes SHA-256, and `algorithm` too.
    pub fn new(algorithm: Option<&str>) -> Self {
        let names = algorithm.into_iter().chain(["sha256"]);
        Self {
            size: 0,
            head: Vec::new(),
            hashers: names.filter_map(|name| Some((name.into(), Hasher::new(name)?))).collect(),
        }
    }

    pub fn write(&mut self, bytes: &[u8]) {
        self.size += bytes.len() as u64;
        self.head.extend_from_slice(&bytes[..bytes.len().min(KEPT_BYTES - self.head.len())]);
        self.hashers.values_mut().for_each(|hasher| hasher.update(bytes));
    }

    pub fn finish(self) -> Blob {
        let field = |at: usize| self.head.get(at..at + 8)?.try_into().ok();
        let disk_size = match self.head.get(..4) {
            Some(b"QFI\xfb") => field(24).map(u64::from_be_bytes),
            Some(b"KDMV") => field(12).and_then(|sectors| u64::from_le_bytes(sectors).checked_mul(512)),
            _ => None,
        };
        Blob {
            size: self.size,
            mode: None,
            disk_size,
            bytes: (self.size == self.head.len() as u64).then(|| self.head.into()),
            checksums: self.hashers.into_iter().map(|(name, hasher)| (name, hasher.finish())).collect(),
        }
    }
}

enum Hasher {
    Md5(Md5),
    Sha(digest::Context),
}

impl Hasher {
    fn new(algorithm: &str) -> Option<Self> {
        Some(Self::Sha(digest::Context::new(match algorithm {
            "md5" => return Some(Self::Md5(Md5::new())),
            "sha1" => &digest::SHA1_FOR_LEGACY_USE_ONLY,
            "sha224" => &digest::SHA224,
            "sha256" => &digest::SHA256,
            "sha384" => &digest::SHA384,
            "sha512" => &digest::SHA512,
            _ => return None,
        })))
    }

    fn update(&mut self, bytes: &[u8]) {
        match self {
            Self::Md5(hasher) => hasher.update(bytes),
            Self::Sha(hasher) => hasher.update(bytes),
        }
    }

    fn finish(self) -> String {
        match self {
            Self::Md5(hasher) => hex::encode(hasher.finalize()),
            Self::Sha(hasher) => hex::encode(hasher.finish()),
        }
    }
}
