//! `pveform doctor`: checks that the provider can do its work on a cluster, and says what to change.
//!
//! Invariant: only the trial writes, to the cluster or to this machine's files.

mod addresses;
mod connection;
mod nodes;
mod privileges;
mod report;
mod trial;

use anyhow::{Context, Result};
use pve::VmId;
use tf_plugin::{Call, Value};

use self::report::{Finding, Report};
use super::session::{self, show_progress};
use crate::plugin::Pveform;
use crate::provider::Settings;

#[derive(clap::Args)]
#[command(after_help = "The cluster and the login come from the provider's variables: PROXMOX_VE_* or PM_*.\n\
                  The exit code is 1 if a check fails, and 0 if there are at most warnings.")]
pub struct Args {
    /// Say why this VM or container has no address, in place of the usual checks
    #[arg(long, value_name = "ID", conflicts_with = "trial")]
    vm: Option<VmId>,
    /// Where SSH reaches a node, as in the provider's ssh.node block
    #[arg(long, value_name = "NODE=HOST[:PORT]", value_parser = ssh_node)]
    ssh_node: Vec<Value>,
    /// After the checks, and after asking, create, change, clone and destroy a tiny VM
    #[arg(long)]
    trial: bool,
    #[command(flatten)]
    trial_options: trial::Options,
}

pub async fn run(args: Args) -> Result<()> {
    let report = Report::new();
    let call = Call::default();
    let ssh = Value::empty().with("node", args.ssh_node.clone());
    let mut settings = session::settings(&call, &Value::empty().with("ssh", [ssh]))?;
    for warning in call.take_diagnostics() {
        report.add(Finding::warning("Endpoint", warning));
    }
    let _copy = spare_known_hosts(&mut settings)?;
    let (provider, client) = Pveform::with_settings(settings)?;

    show_progress("Connecting...");
    let Some(version) = connection::check(&client, &report).await else {
        return report.conclude();
    };
    if let Some(id) = args.vm {
        show_progress("Asking the guest...");
        report.add_all(addresses::explain(&client, id).await);
        return report.conclude();
    }
    report.add_all(privileges::check(&client, version).await);
    show_progress("Checking the nodes...");
    let places = nodes::check(&client, &report).await;
    if args.trial {
        trial::run(&provider, &args.trial_options, &places, &report).await?;
    }
    report.conclude()
}

/// Points SSH at a copy of `known_hosts`, so that the file itself gains no line.
fn spare_known_hosts(settings: &mut Settings) -> Result<Option<tempfile::NamedTempFile>> {
    let ssh = &mut settings.client.ssh;
    let Some(file) = ssh.known_hosts.as_mut().filter(|_| nodes::wants_ssh()) else {
        return Ok(None);
    };
    let copy = tempfile::NamedTempFile::new()?;
    if file.exists() {
        let keys = std::fs::read(&file).with_context(|| format!("cannot read {file:?}"))?;
        std::fs::write(&copy, keys)?;
    }
    *file = copy.path().into();
    Ok(Some(copy))
}

fn ssh_node(text: &str) -> Result<Value> {
    let (name, address) = (text.split_once('=')).context("write it like pve=192.0.2.10:22")?;
    let (host, port) = match address.rsplit_once(':') {
        // Without brackets, the last part of an IPv6 address is no port.
        Some((host, port)) if !host.contains(':') || host.ends_with(']') => {
            (host, port.parse().context("the port is not a number")?)
        }
        _ => (address, 22_u16),
    };
    let node = Value::empty().with("name", name).with("address", host);
    Ok(node.with("port", port))
}
