//! Zip archives and their checksums, as releases of the CLIs and of providers use them.

use std::io::{Cursor, Read, Write};

use anyhow::{Context, Result};
use aws_lc_rs::digest::{SHA256, digest};
use zip::write::SimpleFileOptions;
use zip::{ZipArchive, ZipWriter};

pub struct Entry {
    pub name: String,
    pub mode: u32,
    pub content: Vec<u8>,
}

pub fn pack(entries: &[Entry]) -> Result<Vec<u8>> {
    let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
    for entry in entries {
        let options = SimpleFileOptions::default().unix_permissions(entry.mode);
        zip.start_file(&entry.name, options)?;
        zip.write_all(&entry.content)?;
    }
    Ok(zip.finish()?.into_inner())
}

pub fn unpack(archive: &[u8], name: &str) -> Result<Vec<u8>> {
    let mut content = Vec::new();
    ZipArchive::new(Cursor::new(archive))?
        .by_name(name)
        .with_context(|| format!("the archive holds no {name}"))?
        .read_to_end(&mut content)?;
    Ok(content)
}

/// A file's line in `SHA256SUMS`.
pub fn checksum_line(name: &str, content: &[u8]) -> String {
    format!("{}  {name}", hex::encode(digest(&SHA256, content)))
}
