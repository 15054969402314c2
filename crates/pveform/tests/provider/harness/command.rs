//! Runs the built program as a command, against a [`Cli`]'s simulator.

use std::process::Stdio;

use tokio::process::{Child, Command};

use super::{Cli, Output};

impl Cli {
    /// Logs in with root's token, unless `env` says otherwise.
    pub fn spawn_pveform(&self, args: &[&str], env: &[(&str, &str)]) -> Child {
        Command::new(env!("CARGO_BIN_EXE_pveform"))
            .args(args)
            .env_clear()
            .envs(std::env::vars_os().filter(|(name, _)| name == "SYSTEMROOT"))
            .env("HOME", self.home())
            .env("PROXMOX_VE_ENDPOINT", self.listener.url())
            .env("PROXMOX_VE_API_TOKEN", pve_sim::ROOT_TOKEN)
            .env("PROXMOX_VE_INSECURE", "true")
            .envs(env.iter().copied())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .kill_on_drop(true)
            .spawn()
            .unwrap()
    }

    pub async fn pveform(&self, args: &[&str], env: &[(&str, &str)]) -> Output {
        Output::of(self.spawn_pveform(args, env)).await
    }
}

impl Output {
    pub async fn of(child: Child) -> Self {
        let output = child.wait_with_output().await.unwrap();
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self { code: output.status.code(), stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }
}
