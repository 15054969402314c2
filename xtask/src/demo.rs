//! Does what a new user does, on a simulated cluster and in a scratch home.

use std::process::Command;

use anyhow::{Result, ensure};
use pve_sim::{Options, Timing};
use tokio::io::{AsyncBufReadExt, BufReader};

use crate::clis::Cli;
use crate::lab::{Cluster, Dialect, Login, Project};
use crate::workspace;

#[derive(clap::Args)]
pub struct Args {
    /// [default: the one at hand, or else tofu]
    #[arg(long, value_enum)]
    cli: Option<Cli>,
    /// How long the cluster's work takes
    #[arg(long, value_enum, default_value_t)]
    timing: Timing,
}

pub async fn run(Args { cli, timing }: Args) -> Result<()> {
    let cli = cli.unwrap_or_else(Cli::preferred);
    let project = Project::new(&cli.program().await?)?;
    let pveform = workspace::build_debug("pveform")?;
    let cluster = Cluster::start(Options {
        timing,
        api_schema: workspace::shared("pve/api-schema.json").ok(),
        ..Options::default()
    })
    .await?;
    println!("A simulated Proxmox VE cluster is at {}", cluster.url());

    let example = workspace::root().join("examples/quickstart/main.tf");
    project.write("main.tf", &workspace::read(&example)?)?;
    let settings = cluster.settings(Dialect::Bpg, Login::Token);
    project.write("simulator_override.tf", &format!("provider \"proxmox\" {{\n{settings}}}\n"))?;

    show("pveform", project.command(&pveform, &["install"])).await?;
    let steps: [&[&str]; 5] = [
        &["init"],
        &["apply", "-auto-approve"],
        &["plan", "-detailed-exitcode"],
        &["output", "addresses"],
        &["destroy", "-auto-approve"],
    ];
    for args in steps {
        show(cli.name(), project.cli(args)).await?;
    }
    println!("\nThe second plan was empty, and everything is gone again.");
    println!("To use a real host, see {}", example.display());
    Ok(())
}

/// Runs a command, and prints what it says apart from the attributes that it plans.
async fn show(name: &str, command: Command) -> Result<()> {
    let args: Vec<_> = command.get_args().map(|it| it.to_string_lossy()).collect();
    let line = format!("{name} {}", args.join(" "));
    println!("\n$ {line}");
    let mut child = tokio::process::Command::from(command)
        .env("TF_CLI_ARGS", "-no-color")
        .stdout(std::process::Stdio::piped())
        .kill_on_drop(true)
        .spawn()?;
    if let Some(stdout) = child.stdout.take() {
        let (mut lines, mut in_resource) = (BufReader::new(stdout).lines(), false);
        while let Some(line) = lines.next_line().await? {
            in_resource |= line.starts_with("  + resource ") || line.starts_with("  - resource ");
            if !in_resource && !line.is_empty() {
                println!("{line}");
            }
            in_resource &= line != "    }";
        }
    }
    let status = child.wait().await?;
    ensure!(status.success(), "`{line}` failed ({status})");
    Ok(())
}
