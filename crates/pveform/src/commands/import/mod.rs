//! `pveform import`: prints the configuration of guests that exist, with the blocks that import them.
//!
//! Invariant: it only reads, and standard output holds nothing but HCL.

mod fit;
mod hcl;
mod names;

use std::collections::BTreeSet;
use std::io::{self, BufWriter, Write};

use anyhow::{Result, ensure};
use pve::VmId;
use tf_plugin::{Call, Found, Kind, Provider, Query, Value};

use super::session::{self, count, show_progress};
use crate::plugin::{Pveform, Registration, registration};

#[derive(clap::Args)]
#[command(after_help = "The cluster and the login come from the provider's variables: PROXMOX_VE_* or PM_*.\n\n\
                  Example:\n  pveform import --pool production > imported.tf && tofu plan")]
pub struct Args {
    /// Only guests on one of these nodes
    #[arg(long, value_delimiter = ',')]
    node: Vec<String>,
    /// Only guests in one of these pools
    #[arg(long, value_delimiter = ',')]
    pool: Vec<String>,
    /// Only guests that have all of these tags
    #[arg(long, value_delimiter = ',')]
    tag: Vec<String>,
    /// Only the VMs or containers with these ids
    #[arg(long, value_delimiter = ',', value_name = "ID")]
    vm: Vec<VmId>,
}

pub async fn run(args: Args) -> Result<()> {
    let call = Call::default();
    let (provider, _) = Pveform::with_settings(session::settings(&call, &Value::Null)?)?;
    for warning in call.take_diagnostics() {
        eprintln!("warning: {warning}");
    }
    let guests = find(&provider, &call, &args).await?;
    let gaps: BTreeSet<_> =
        (call.take_diagnostics().iter()).map(|gap| format!("{}. {}", gap.summary, gap.detail)).collect();
    ensure!(
        !guests.is_empty() || !gaps.is_empty(),
        "no guest matches. The account sees a guest only with VM.Audit on it, and its pool only with Pool.Audit"
    );

    let names = names::unique(guests.iter().map(|(_, found)| found));
    let mut out = BufWriter::new(io::stdout());
    for (index, ((resource, found), name)) in guests.iter().zip(names).enumerate() {
        let fitted = fit::configuration(resource, &found.state).await;
        if !fitted.ignored.is_empty() {
            eprintln!(
                "warning: {name} ignores changes to {}, which cannot be written as the guest has it",
                fitted.ignored.join(", ")
            );
        }
        let id = format!("{}/{}", found.state["node_name"], found.state["id"]);
        let gap = if index == 0 { "" } else { "\n" };
        write!(out, "{gap}{}", hcl::adoption(resource, &name, &id, &fitted))?;
    }
    out.flush()?;
    eprintln!("Found {}.", count(guests.len(), "guest"));
    ensure!(gaps.is_empty(), "{}", Vec::from_iter(gaps).join("\n"));
    Ok(())
}

/// Each guest with the type that describes it, in the order of their ids.
async fn find(provider: &Pveform, call: &Call, args: &Args) -> Result<Vec<(&'static Registration, Found)>> {
    let ids: Value = args.vm.iter().map(|id| id.get()).collect();
    let query = Query {
        config: Value::object([
            ("node_names", args.node.clone().into()),
            ("pool_ids", args.pool.clone().into()),
            ("tags", args.tag.clone().into()),
            ("vm_ids", ids),
        ]),
        full: true,
        limit: usize::MAX,
    };
    let names = provider.names(Kind::List);
    let resources = names.iter().filter_map(|name| registration(Kind::Resource, name));
    let mut guests = Vec::new();
    for resource in resources {
        let name = resource.name;
        let call = call.clone().on_progress(move |found| show_progress(&format!("Reading {name}: {found}")));
        let found = provider.list(&call, name, query.clone()).await;
        show_progress("");
        let found = found.map_err(session::error)?;
        guests.extend(found.into_iter().map(|found| (resource, found)));
    }
    guests.sort_by_key(|(_, found)| found.state["vm_id"].as_i64());
    Ok(guests)
}
