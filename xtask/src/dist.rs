//! Packs a release the way provider registries and mirrors expect it.

use std::collections::BTreeSet;
use std::env::consts;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use pveform::commands::install::{PLUGIN, VERSION, platform};
use serde_json::json;

use crate::archive::{self, Entry};
use crate::workspace;

#[derive(clap::Args)]
pub struct Args {
    /// A Rust target, such as aarch64-unknown-linux-musl [default: this machine's]
    #[arg(long, value_name = "TRIPLE")]
    target: Option<String>,
}

pub fn run(Args { target }: Args) -> Result<()> {
    let platform = match &target {
        Some(triple) => platform_of(triple)?,
        None => platform(consts::OS, consts::ARCH),
    };
    let binary = fs::read(workspace::build_release(target.as_deref())?)?;
    let folder = workspace::target_dir().join("dist");
    for file in pack(&folder, &platform, binary)? {
        println!("{}", folder.join(file).display());
    }
    Ok(())
}

fn platform_of(triple: &str) -> Result<String> {
    let parts: Vec<_> = triple.split('-').collect();
    let os = ["linux", "darwin", "windows", "freebsd"]
        .into_iter()
        .find(|os| parts.contains(os))
        .with_context(|| format!("{triple} is not for Linux, macOS, Windows or FreeBSD"))?;
    Ok(platform(os, parts[0]))
}

/// Adds one platform's archive to `folder`, and gives the names of all this version's files there.
fn pack(folder: &Path, platform: &str, binary: Vec<u8>) -> Result<BTreeSet<String>> {
    let suffix = if platform.starts_with("windows") { ".exe" } else { "" };
    let mut entries = vec![Entry { name: format!("{PLUGIN}_v{VERSION}{suffix}"), mode: 0o755, content: binary }];
    for name in ["LICENSE-APACHE", "LICENSE-MIT"] {
        entries.push(Entry { name: name.into(), mode: 0o644, content: fs::read(workspace::root().join(name))? });
    }
    let stem = format!("{PLUGIN}_{VERSION}_");
    let write = |ending: &str, content: &[u8]| fs::write(folder.join(format!("{stem}{ending}")), content);
    fs::create_dir_all(folder)?;
    write(&format!("{platform}.zip"), &archive::pack(&entries)?)?;
    let manifest = json!({"version": 1, "metadata": {"protocol_versions": ["6.0"]}});
    write("manifest.json", format!("{manifest:#}\n").as_bytes())?;

    let mut files = BTreeSet::new();
    for entry in folder.read_dir()? {
        files.insert(entry?.file_name().display().to_string());
    }
    files.retain(|name| name.starts_with(&stem) && !name.contains("SHA256SUMS"));
    let mut sums = String::new();
    for name in &files {
        sums += &(archive::checksum_line(name, &fs::read(folder.join(name))?) + "\n");
    }
    write("SHA256SUMS", sums.as_bytes())?;
    files.insert(format!("{stem}SHA256SUMS"));
    Ok(files)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_checksums_cover_every_platform_and_the_manifest() {
        let folder = tempfile::tempdir().unwrap();
        for triple in ["x86_64-pc-windows-msvc", "aarch64-apple-darwin"] {
            pack(folder.path(), &platform_of(triple).unwrap(), triple.into()).unwrap();
        }
        let name = |ending| format!("terraform-provider-proxmox_{VERSION}_{ending}");
        let file = |ending| fs::read(folder.path().join(name(ending))).unwrap();
        let expected = ["darwin_arm64.zip", "manifest.json", "windows_amd64.zip"]
            .map(|ending| archive::checksum_line(&name(ending), &file(ending)) + "\n");
        assert_eq!(file("SHA256SUMS"), expected.concat().into_bytes());

        let program = format!("terraform-provider-proxmox_v{VERSION}.exe");
        let program = archive::unpack(&file("windows_amd64.zip"), &program).unwrap();
        assert_eq!(program, b"x86_64-pc-windows-msvc");
    }
}
