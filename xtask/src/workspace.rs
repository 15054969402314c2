//! The workspace's folders, and running cargo in it.

use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("xtask is inside the workspace")
}

pub fn target_dir() -> PathBuf {
    root().join(env::var_os("CARGO_TARGET_DIR").unwrap_or("target".into()))
}

/// A path under `../shared`, which holds the test data that is not ours to publish.
pub fn shared(path: &str) -> Result<PathBuf> {
    let path = root().join("../shared").join(path);
    ensure!(path.exists(), "{} is missing", path.display());
    Ok(path)
}

pub fn read(path: &Path) -> Result<String> {
    std::fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))
}

#[cfg(unix)]
pub fn read_json(path: &Path) -> Result<Value> {
    serde_json::from_str(&read(path)?).with_context(|| format!("{} is not JSON", path.display()))
}

/// Parses an argument that names a program, which is later started from other folders.
#[cfg(unix)]
pub fn existing_file(path: &str) -> std::io::Result<PathBuf> {
    std::fs::canonicalize(path)
}

pub fn cargo(args: &[&str]) -> Command {
    let mut command = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
    command.args(args).current_dir(root());
    // Build scripts that watch what `cargo run` set for us would otherwise run again.
    for (name, _) in env::vars_os() {
        let text = name.to_string_lossy();
        if text.starts_with("CARGO_PKG_") || text.starts_with("CARGO_MANIFEST_") {
            command.env_remove(name);
        }
    }
    command
}

/// Builds one binary with the features that xtask itself was built with, which spares most of the work.
pub fn build_debug(binary: &str) -> Result<PathBuf> {
    build(&["--workspace", "--bin", binary])
}

/// Builds the provider as it is shipped.
pub fn build_release(target: Option<&str>) -> Result<PathBuf> {
    let mut args = vec!["--release", "--locked", "--package", "pveform"];
    args.extend(target.iter().flat_map(|target| ["--target", target]));
    build(&args)
}

fn build(args: &[&str]) -> Result<PathBuf> {
    let output =
        cargo(&["build", "--message-format=json-render-diagnostics"]).args(args).stderr(Stdio::inherit()).output()?;
    ensure!(output.status.success(), "the build failed");
    serde_json::Deserializer::from_slice(&output.stdout)
        .into_iter::<Value>()
        .find_map(|message| Some(message.ok()?["executable"].as_str()?.into()))
        .context("cargo built no program")
}

/// Runs a command on our own terminal, and demands success.
pub fn run(command: &mut Command) -> Result<()> {
    let name = command.get_program().display().to_string();
    let status = command.status().with_context(|| format!("cannot start {name}"))?;
    ensure!(status.success(), "{name} failed ({status})");
    Ok(())
}
