//! Times pveform and its peers on the simulator, each on a cluster of its own that it filled itself.

mod chart;
mod commands;
mod floor;
mod scenarios;
mod shelf;
mod stand;
mod table;

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

pub use floor::serve_instant_provider;
use scenarios::{Job, SCENARIOS, Scenario};
use stand::{Setting, Stand};

use crate::clis::Cli;
use crate::lab::{Dialect, Finished, Peers};
use crate::workspace::{self, existing_file};

#[derive(clap::Args)]
#[command(after_help = scenarios::help())]
pub struct Args {
    /// Only the scenarios whose name starts with one of these
    #[arg(value_name = "SCENARIO")]
    filters: Vec<String>,
    #[command(flatten)]
    peers: Peers,
    /// A binary of pveform [default: a release build]
    #[arg(long, value_name = "FILE", value_parser = existing_file)]
    pveform: Option<PathBuf>,
    #[arg(long, value_enum, value_delimiter = ',', default_value = "tofu,terraform")]
    cli: Vec<Cli>,
    #[arg(long, value_enum, value_delimiter = ',', default_value = "bpg,telmate")]
    dialect: Vec<Dialect>,
    /// How often each provider runs each scenario
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = clap::value_parser!(u64).range(1..))]
    runs: u64,
    /// Sizes to run each scenario at, in place of its own
    #[arg(long, value_name = "N", value_delimiter = ',', value_parser = clap::value_parser!(u32).range(1..=100_000))]
    size: Vec<u32>,
    /// How many nodes the guests are spread over, in place of the scenario's own number
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(1..=200))]
    nodes: Option<u8>,
    /// Milliseconds added to every round trip, in place of the scenario's own
    #[arg(long, value_name = "MS")]
    latency: Option<u64>,
    /// How many resources the CLI works on at once, in place of its ten
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=1000))]
    parallelism: Option<u32>,
    /// Seconds after which a run is ended, reported as a lower bound, and not repeated
    #[arg(long, value_name = "S", default_value_t = 300)]
    cap: u64,
    /// A variable for the peer alone. Some builds of Telmate restart a VM only with automatic_reboot=false
    #[arg(long, value_name = "NAME=VALUE")]
    peer_var: Vec<String>,
    /// Keep each finished row in this folder, and take the rows that it holds in place of running them again
    #[arg(long, value_name = "DIR")]
    keep: Option<PathBuf>,
    /// Also draw the first CLI's results, as in docs/performance.svg
    #[arg(long, value_name = "FILE")]
    chart: Option<PathBuf>,
    /// Use debug builds of the simulator and pveform, to try the benchmark itself. The times mean nothing
    #[arg(long)]
    smoke: bool,
}

/// One timed command.
#[derive(Serialize, Deserialize)]
struct Sample {
    seconds: f64,
    /// The cap ended it, so it would have taken longer.
    capped: bool,
    requests: usize,
    peak_memory: Option<u64>,
}

/// One contender's runs of one scenario.
#[derive(Default, Serialize, Deserialize)]
struct Series {
    samples: Vec<Sample>,
    failed: bool,
}

/// One scenario, at one size, in one dialect.
#[derive(Default, Serialize, Deserialize)]
struct Row {
    title: String,
    dialect: Option<Dialect>,
    floor: Series,
    ours: Series,
    peer: Series,
}

pub async fn run(args: Args) -> Result<()> {
    if cfg!(debug_assertions) && !args.smoke {
        // The simulator runs in this process, and unoptimised it would be what is measured.
        let mut again = workspace::cargo(&["run", "--release", "--package", "xtask", "--"]);
        again.current_dir(std::env::current_dir()?);
        return workspace::run(again.args(std::env::args_os().skip(1)));
    }
    let scenarios = args.scenarios()?;
    let pveform = match &args.pveform {
        Some(binary) => binary.clone(),
        None if args.smoke => workspace::build_debug("pveform")?,
        None => workspace::build_release(None)?,
    };

    let mut tables = Vec::new();
    for cli in &args.cli {
        let (program, mut rows) = (cli.program().await?, Vec::new());
        for scenario in &scenarios {
            let Job::Cli(workload) = scenario.job else {
                continue;
            };
            for &dialect in &args.dialect {
                if workload.hcl(dialect).is_some() {
                    let setting = Setting { scenario, workload, dialect, cli: &program, overrides: &[] };
                    let name = format!("{} {} {}", cli.name(), dialect.name(), scenario.describe());
                    rows.push(shelf::kept(args.keep.as_deref(), &name, args.race(setting, &pveform)).await?);
                }
            }
        }
        if !rows.is_empty() {
            println!("{}", table::of_providers(cli.name(), &rows));
            tables.push(rows);
        }
    }
    if let Some((file, rows)) = args.chart.as_ref().zip(tables.first()) {
        std::fs::write(file, chart::draw(rows)?).with_context(|| format!("cannot write {}", file.display()))?;
    }

    let mut rows = Vec::new();
    for scenario in &scenarios {
        let Job::Command(command) = scenario.job else {
            continue;
        };
        let measure = args.repeat(command, scenario, &pveform);
        rows.push(shelf::kept(args.keep.as_deref(), &scenario.describe(), measure).await?);
    }
    if !rows.is_empty() {
        println!("{}", table::of_commands(&rows));
        tables.push(rows);
    }
    ensure!(!tables.iter().flatten().any(Row::failed), "some runs failed");
    Ok(())
}

impl Args {
    /// The chosen scenarios, at each size.
    fn scenarios(&self) -> Result<Vec<Scenario>> {
        for filter in &self.filters {
            ensure!(
                SCENARIOS.iter().any(|it| it.name.starts_with(filter)),
                "no scenario starts with {filter}\n\n{}",
                scenarios::help()
            );
        }
        let mut chosen = Vec::new();
        for scenario in SCENARIOS {
            let wanted = |filter: &String| scenario.name.starts_with(filter);
            if !self.filters.is_empty() && !self.filters.iter().any(wanted) {
                continue;
            }
            let own = self.size.is_empty().then_some(scenario.size);
            chosen.extend(self.size.iter().copied().chain(own).map(|size| Scenario {
                size,
                nodes: self.nodes.map_or(scenario.nodes, Into::into),
                latency: self.latency.map_or(scenario.latency, Duration::from_millis),
                parallelism: self.parallelism.unwrap_or(scenario.parallelism),
                ..*scenario
            }));
        }
        Ok(chosen)
    }

    fn cap(&self) -> Duration {
        Duration::from_secs(self.cap)
    }

    async fn repeat(&self, command: commands::Command, scenario: &Scenario, pveform: &Path) -> Row {
        let mut row = Row::new(scenario, None);
        for _ in 0..self.runs {
            row.ours.extend(&row.title, commands::time(command, scenario, pveform, self.cap())).await;
        }
        row
    }

    /// Runs pveform and the peer in turns, so that a change in the machine's load strikes both.
    async fn race(&self, setting: Setting<'_>, pveform: &Path) -> Row {
        let mut row = Row::new(setting.scenario, Some(setting.dialect));
        let peer = self.peers.of(setting.dialect);
        let label = |who: &str| format!("{} ({}), {who}", row.title, setting.dialect.name());
        let (mut ours, mut theirs) = (None, None);
        for seed in 1..=self.runs {
            let run = async {
                let stand = Stand::ready(&mut ours, setting, pveform, seed).await?;
                stand.time(self.cap()).await
            };
            row.ours.extend(&label("pveform"), run).await;
            if let Some(stand) = &ours {
                let run = stand.floor(self.cap());
                row.floor.extend(&label("the floor"), run).await;
            }
            if let Some(peer) = peer.filter(|_| setting.scenario.against_peers) {
                let run = async {
                    let setting = Setting { overrides: &self.peer_var, ..setting };
                    let stand = Stand::ready(&mut theirs, setting, peer, seed).await?;
                    stand.time(self.cap()).await
                };
                row.peer.extend(&label("the peer"), run).await;
            }
        }
        row
    }
}

impl Row {
    fn new(scenario: &Scenario, dialect: Option<Dialect>) -> Self {
        Self { title: scenario.describe(), dialect, ..Self::default() }
    }

    fn failed(&self) -> bool {
        self.ours.failed || self.peer.failed || self.floor.failed
    }
}

impl Sample {
    /// Fails if the command did.
    fn of(finished: Finished, requests: usize) -> Result<Self> {
        let sample = Self {
            seconds: finished.elapsed.as_secs_f64(),
            capped: finished.status.is_none(),
            requests,
            peak_memory: finished.peak_memory,
        };
        if !sample.capped {
            finished.success()?;
        }
        Ok(sample)
    }
}

impl Series {
    /// Adds a run, unless an earlier one failed or met the cap.
    async fn extend(&mut self, label: &str, run: impl Future<Output = Result<Sample>>) {
        if self.failed || self.capped() {
            return;
        }
        match run.await {
            Ok(sample) => {
                eprintln!("{label}: {:.2} s", sample.seconds);
                self.samples.push(sample);
            }
            Err(error) => {
                eprintln!("{label}: FAILED: {error:#}");
                self.failed = true;
            }
        }
    }

    fn capped(&self) -> bool {
        self.samples.iter().any(|sample| sample.capped)
    }

    /// One figure of each run, in order of size. Empty after a failure.
    fn sorted(&self, figure: fn(&Sample) -> f64) -> Vec<f64> {
        let runs = self.samples.iter().filter(|_| !self.failed);
        let mut figures: Vec<_> = runs.map(figure).collect();
        figures.sort_by(f64::total_cmp);
        figures
    }

    fn median(&self, figure: fn(&Sample) -> f64) -> Option<f64> {
        let figures = self.sorted(figure);
        let last = figures.len().checked_sub(1)?;
        Some(figures[last / 2].midpoint(figures[last.div_ceil(2)]))
    }

    fn seconds(&self) -> Option<f64> {
        self.median(|sample| sample.seconds)
    }
}
