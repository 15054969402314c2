//! Times pveform's own commands.

use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use pve_sim::{Options, ROOT_TOKEN, Timing};
use serde_json::json;

use super::Sample;
use super::scenarios::Scenario;
use crate::lab::{Cluster, Project, watch};

#[derive(Clone, Copy)]
pub enum Command {
    Migrate,
    Import,
    Doctor,
}

const ON_TELMATE: &str = r#"terraform {
  required_providers {
    proxmox = { source = "Telmate/proxmox" }
  }
}
"#;

/// A VM in the syntax of Telmate 2.9, which `migrate` rewrites.
const OLD_VM: &str = include_str!("hcl/telmate-2.9.tf");

pub async fn time(command: Command, scenario: &Scenario, pveform: &Path, cap: Duration) -> Result<Sample> {
    let cluster = Cluster::start(Options { nodes: scenario.nodes, ..Options::default() }).await?;
    let (sim, project) = (&cluster.sim, Project::new(pveform)?);
    let name = match command {
        Command::Migrate => {
            project.write("versions.tf", ON_TELMATE)?;
            for index in 0..scenario.size {
                let hcl = OLD_VM.replace("old-vm", &format!("vm-{index}"));
                project.write(&format!("vm-{index}.tf"), &hcl)?;
            }
            "migrate"
        }
        Command::Import => {
            for (index, node) in (0..scenario.size).zip(cluster.nodes.iter().cycle()) {
                let settings = json!({
                    "vmid": 1000 + index, "name": format!("guest-{index}"), "memory": 1024,
                    "scsi0": "local-lvm:4", "net0": "virtio,bridge=vmbr0",
                });
                sim.call("POST", &format!("/nodes/{node}/qemu"), settings).await?;
            }
            "import"
        }
        Command::Doctor => "doctor",
    };
    sim.set_timing(Timing::Realistic);
    sim.set_latency(scenario.latency);
    let mut command = project.command(pveform, &[name]);
    command
        .env("PROXMOX_VE_ENDPOINT", cluster.url())
        .env("PROXMOX_VE_API_TOKEN", ROOT_TOKEN)
        .env("PROXMOX_VE_INSECURE", "true");
    Sample::of(watch(command, cap).await?, sim.take_requests().len())
}
