//! Runs the recorded cases on the simulator with a peer and with pveform, and hands each one's state to the other.

use std::collections::BTreeSet;
use std::num::NonZeroU8;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use pve_sim::Options;
use tokio::sync::Semaphore;
use tokio::task::JoinSet;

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
    /// How many runs go at once. The peers spend most of theirs asleep.
    #[arg(long, value_name = "N", default_value = "8")]
    jobs: NonZeroU8,
}

/// A provider's name and binary.
type Provider<'a> = (&'a str, &'a Path);

struct Case {
    folder: PathBuf,
    dialect: Dialect,
    cli: PathBuf,
    cap: Duration,
}

pub async fn run(args: Args) -> Result<()> {
    let cli = args.cli.unwrap_or_else(Cli::preferred).program().await?;
    let pveform = match args.pveform {
        Some(binary) => binary,
        None => workspace::build_debug("pveform")?,
    };
    let turns = Arc::new(Semaphore::new(args.jobs.get().into()));
    let mut runs = JoinSet::new();
    // Telmate's cases take the longest, so they start first.
    for dialect in [Dialect::Telmate, Dialect::Bpg] {
        let Some(peer) = args.peers.of(dialect) else {
            continue;
        };
        let (peer, ours) = ((dialect.name(), peer.to_owned()), ("pveform", pveform.clone()));
        for name in case_names(dialect, &args.filters)? {
            for (builder, heir) in [(peer.clone(), ours.clone()), (ours.clone(), peer.clone())] {
                let folder = workspace::shared("cases")?.join(&name);
                let case = Case { folder, dialect, cli: cli.clone(), cap: Duration::from_secs(args.cap) };
                let title = format!("{name}, built by {}", builder.0);
                let turn = turns.clone().acquire_owned().await?;
                runs.spawn(async move {
                    let outcome = case.run((builder.0, &builder.1), (heir.0, &heir.1)).await;
                    drop(turn);
                    report(&title, &outcome.unwrap_or_else(|error| vec![error]))
                });
            }
        }
    }
    let verdicts = runs.join_all().await;
    ensure!(!verdicts.is_empty(), "no case was chosen: give --bpg or --telmate, and a filter that fits");
    let failed = verdicts.iter().filter(|passed| !**passed).count();
    println!("{} passed, {failed} failed", verdicts.len() - failed);
    ensure!(failed == 0, "some cases failed");
    Ok(())
}

/// Prints a run's result in one piece, and says whether it passed.
fn report(title: &str, faults: &[anyhow::Error]) -> bool {
    let verdict = if faults.is_empty() { "ok    " } else { "FAILED" };
    let indented = |fault| format!("\n    {}", format!("{fault:#}").replace('\n', "\n        "));
    println!("{verdict} {title}{}", faults.iter().map(indented).collect::<String>());
    faults.is_empty()
}

fn case_names(dialect: Dialect, filters: &[String]) -> Result<BTreeSet<String>> {
    let mut names = BTreeSet::new();
    for entry in workspace::shared(&format!("cases/{}", dialect.name()))?.read_dir()? {
        names.insert(format!("{}/{}", dialect.name(), entry?.file_name().display()));
    }
    names.retain(|name| filters.is_empty() || filters.iter().any(|it| name.contains(it)));
    Ok(names)
}

impl Case {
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
        let project = Project::new(&self.cli)?;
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
            let own_plan = self.plans_empty(&project, builder, builder).await;
            let settles = own_plan.is_ok();
            note(own_plan);
            note(self.hand_over(&cluster, &project, builder, heir, settles).await);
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
    /// That last step is asked only of a builder that `settles`, with an empty plan on its own state.
    async fn hand_over(
        &self,
        cluster: &Cluster,
        project: &Project,
        builder: Provider<'_>,
        heir: Provider<'_>,
        settles: bool,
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
            if settles { self.plans_empty(project, builder, heir).await } else { Ok(()) }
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
