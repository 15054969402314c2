//! Runs the recorded cases on the simulator with a peer and with pveform, and hands each one's state to the other.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use pve_sim::Options;

use crate::clis::Cli;
use crate::lab::{Cluster, Dialect, Finished, Login, Peers, Project};
use crate::workspace::{self, existing_file, read, read_json};

const STAGES: [(&str, &str); 2] = [("main.tf", "after.json"), ("update.tf", "after-update.json")];

#[derive(clap::Args)]
pub struct Args {
    /// Only the cases whose name, such as bpg/vm-minimal, holds one of these
    #[arg(value_name = "FILTER")]
    filters: Vec<String>,
    #[command(flatten)]
    peers: Peers,
    /// A binary of pveform [default: a debug build]
    #[arg(long, value_name = "FILE", value_parser = existing_file)]
    pveform: Option<PathBuf>,
    /// [default: the one at hand, or else tofu]
    #[arg(long, value_enum)]
    cli: Option<Cli>,
    /// Seconds after which a command counts as failed
    #[arg(long, value_name = "S", default_value_t = 300)]
    cap: u64,
}

/// A provider's name and binary.
type Provider<'a> = (&'a str, &'a Path);

struct Case<'a> {
    folder: PathBuf,
    dialect: Dialect,
    cli: &'a Path,
    cap: Duration,
}

pub async fn run(args: Args) -> Result<()> {
    let cli = args.cli.unwrap_or_else(Cli::preferred).program().await?;
    let pveform = match args.pveform {
        Some(binary) => binary,
        None => workspace::build_debug("pveform")?,
    };
    let (mut passed, mut failed) = (0, 0);
    for &dialect in Dialect::value_variants() {
        let Some(peer) = args.peers.of(dialect) else {
            continue;
        };
        let (peer, ours) = ((dialect.name(), peer), ("pveform", pveform.as_path()));
        for name in case_names(dialect, &args.filters)? {
            let case = Case {
                folder: workspace::shared("cases")?.join(&name),
                dialect,
                cli: &cli,
                cap: Duration::from_secs(args.cap),
            };
            let (theirs, own) = tokio::join!(case.run(peer, ours), case.run(ours, peer));
            for (builder, outcome) in [(peer.0, theirs), (ours.0, own)] {
                let faults = outcome.unwrap_or_else(|error| vec![error]);
                let (verdict, count) = match faults.is_empty() {
                    true => ("ok    ", &mut passed),
                    false => ("FAILED", &mut failed),
                };
                *count += 1;
                println!("{verdict} {name}, built by {builder}");
                for fault in faults {
                    println!("    {}", format!("{fault:#}").replace('\n', "\n        "));
                }
            }
        }
    }
    ensure!(passed + failed > 0, "no case was chosen: give --bpg or --telmate, and a filter that fits");
    println!("{passed} passed, {failed} failed");
    ensure!(failed == 0, "some cases failed");
    Ok(())
}

fn case_names(dialect: Dialect, filters: &[String]) -> Result<BTreeSet<String>> {
    let mut names = BTreeSet::new();
    for entry in workspace::shared(&format!("cases/{}", dialect.name()))?.read_dir()? {
        names.insert(format!("{}/{}", dialect.name(), entry?.file_name().display()));
    }
    names.retain(|name| filters.is_empty() || filters.iter().any(|it| name.contains(it)));
    Ok(names)
}

impl Case<'_> {
    /// Applies each stage with `builder`, shows the result to `heir`, and gives every fault found.
    async fn run(&self, builder: Provider<'_>, heir: Provider<'_>) -> Result<Vec<anyhow::Error>> {
        let cluster = Cluster::start(Options {
            api_schema: Some(workspace::shared("pve/api-schema.json")?),
            ..Options::default()
        })
        .await?;
        cluster.sim.remove_storage("shared");
        let setup = self.folder.join("setup.json");
        if setup.exists() {
            cluster.sim.call_each(&read_json(&setup)?).await?;
            cluster.await_list(|guest| guest["status"] != "unknown").await?;
        }
        let project = Project::new(self.cli)?;
        project.connect(&cluster.settings(self.dialect, Login::Password))?;

        let mut faults = Vec::new();
        for (config, recorded) in STAGES {
            if !self.folder.join(config).exists() {
                continue;
            }
            project.write("main.tf", &read(&self.folder.join(config))?)?;
            let mut note = |outcome: Result<()>| {
                faults.extend(outcome.context(config).err());
            };
            if let Err(error) = self.apply(&project, builder).await {
                note(Err(error));
                break;
            }
            note(matches_recording(&cluster, &self.folder.join(recorded)).await);
            note(self.plans_empty(&project, builder, builder).await);
            note(self.hand_over(&cluster, &project, builder, heir).await);
        }
        Ok(faults)
    }

    async fn apply(&self, project: &Project, builder: Provider<'_>) -> Result<()> {
        let applied = self.cli(project, builder, &["apply", "-auto-approve"]).await;
        let applied = applied.with_context(|| format!("{} cannot apply it", builder.0))?;
        ensure!(!applied.output.contains("must be replaced"), "{} replaced something", builder.0);
        Ok(())
    }

    /// `heir` plans empty on `builder`'s state and rewrites it with no write to Proxmox, and `builder` takes it back.
    async fn hand_over(
        &self,
        cluster: &Cluster,
        project: &Project,
        builder: Provider<'_>,
        heir: Provider<'_>,
    ) -> Result<()> {
        let state = read(&project.state_file())?;
        cluster.sim.take_requests();
        let outcome = async {
            self.plans_empty(project, heir, builder).await?;
            let refresh = ["apply", "-auto-approve", "-refresh-only"];
            let refreshed = self.cli(project, heir, &refresh).await;
            refreshed.with_context(|| format!("{} cannot refresh", heir.0))?;
            let requests = cluster.sim.take_requests();
            if let Some(write) = requests.iter().find(|request| request.is_write()) {
                anyhow::bail!("{} wrote to Proxmox: {write}", heir.0);
            }
            self.plans_empty(project, builder, heir).await
        }
        .await;
        std::fs::write(project.state_file(), state)?;
        outcome
    }

    async fn plans_empty(&self, project: &Project, planner: Provider<'_>, writer: Provider<'_>) -> Result<()> {
        let plan = ["plan", "-detailed-exitcode", "-compact-warnings"];
        let planned = self.cli(project, planner, &plan).await;
        planned.map(drop).with_context(|| format!("{} has no empty plan on {}'s state", planner.0, writer.0))
    }

    async fn cli(&self, project: &Project, (_, binary): Provider<'_>, args: &[&str]) -> Result<Finished> {
        project.use_provider(binary)?;
        project.run(args, self.cap).await?.success()
    }
}

async fn matches_recording(cluster: &Cluster, recorded: &Path) -> Result<()> {
    let differences = cluster.sim.differences(&read_json(recorded)?).await;
    ensure!(differences.is_empty(), "the cluster differs from the recorded one\n{}", differences.join("\n"));
    Ok(())
}
