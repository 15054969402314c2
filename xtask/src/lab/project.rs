//! A root module in a scratch folder, with a scratch home.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::Result;
use pveform::commands::install::ADDRESS;
use tempfile::TempDir;

use super::{Finished, watch};

pub struct Project {
    cli: PathBuf,
    scratch: TempDir,
}

impl Project {
    pub fn new(cli: &Path) -> Result<Self> {
        let scratch = TempDir::new()?;
        for folder in ["work", "home", "tmp", "plugin"] {
            fs::create_dir(scratch.path().join(folder))?;
        }
        Ok(Self { cli: cli.into(), scratch })
    }

    /// Makes `binary` the provider, with no `init`. Every binary gets one address, so any can take over the state.
    pub fn use_provider(&self, binary: &Path) -> Result<()> {
        let folder = self.scratch.path().join("plugin");
        let link = folder.join("terraform-provider-proxmox");
        if link.is_symlink() {
            fs::remove_file(&link)?;
        }
        std::os::unix::fs::symlink(binary, link)?;
        let overrides =
            format!("provider_installation {{\n  dev_overrides {{\n    {ADDRESS:?} = {folder:?}\n  }}\n}}\n");
        Ok(fs::write(self.home().join(".terraformrc"), overrides)?)
    }

    /// Writes the provider's requirement, and its block with this body.
    pub fn connect(&self, settings: &str) -> Result<()> {
        let required = format!("required_providers {{\nproxmox = {{ source = {ADDRESS:?} }}\n}}");
        self.write("provider.tf", &format!("terraform {{\n{required}\n}}\nprovider \"proxmox\" {{\n{settings}}}\n"))
    }

    pub fn dir(&self) -> PathBuf {
        self.scratch.path().join("work")
    }

    pub fn state_file(&self) -> PathBuf {
        self.dir().join("terraform.tfstate")
    }

    pub fn write(&self, file: &str, text: &str) -> Result<()> {
        Ok(fs::write(self.dir().join(file), text)?)
    }

    /// Runs the CLI without colour, and ends it after `cap`.
    pub async fn run(&self, args: &[&str], cap: Duration) -> Result<Finished> {
        let mut command = self.cli(args);
        command.arg("-no-color");
        watch(command, cap).await
    }

    pub fn cli(&self, args: &[&str]) -> Command {
        self.command(&self.cli, args)
    }

    pub fn command(&self, program: &Path, args: &[&str]) -> Command {
        let mut command = Command::new(program);
        command
            .args(args)
            .current_dir(self.dir())
            .stdin(Stdio::null())
            .env_clear()
            .envs(std::env::var_os("PATH").map(|path| ("PATH", path)))
            .env("HOME", self.home())
            .env("TMPDIR", self.scratch.path().join("tmp"))
            .envs([("CHECKPOINT_DISABLE", "1"), ("TF_INPUT", "0"), ("TF_IN_AUTOMATION", "1")]);
        command
    }

    fn home(&self) -> PathBuf {
        self.scratch.path().join("home")
    }
}
