//! The simulator's command line.

use std::error::Error;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use clap::Parser;
use pve_sim::{Options, ROOT_TOKEN, Release, Sim, Timing};

/// Serves a simulated Proxmox VE cluster on 127.0.0.1.
#[derive(Parser)]
#[command(version)]
struct Arguments {
    /// The API's port; 0 takes any free one
    #[arg(long, value_name = "N")]
    port: u16,
    /// How many nodes: pve, pve2, pve3 and so on
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u8).range(1..=200))]
    nodes: u8,
    /// The major release of Proxmox VE
    #[arg(long, value_enum, default_value_t)]
    pve: Release,
    /// How long the cluster's work takes
    #[arg(long, value_enum, default_value_t)]
    timing: Timing,
    /// Check parameters and privileges against this description of the API
    #[arg(long, value_name = "FILE")]
    api_schema: Option<PathBuf>,
    /// The password of root@pam and of the SSH accounts [default: pveform, for the API only]
    #[arg(long, value_name = "P")]
    password: Option<String>,
    /// Serve SSH too. It gives a real shell on this machine to whoever has the password
    #[arg(long, value_name = "N", requires = "password")]
    ssh_port: Option<u16>,
    /// Milliseconds added to every round trip
    #[arg(long, value_name = "MS", default_value_t = 0)]
    latency: u64,
    /// What nodes download: the URL https://HOST/PATH gives the file DIR/HOST/PATH
    #[arg(long, value_name = "DIR")]
    web_root: Option<PathBuf>,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    match serve(Arguments::parse()).await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("pve-sim: {error}");
            ExitCode::FAILURE
        }
    }
}

async fn serve(arguments: Arguments) -> Result<(), Box<dyn Error>> {
    let Arguments { port, nodes, pve, timing, api_schema, password, ssh_port, latency, web_root } = arguments;
    let latency = Duration::from_millis(latency);
    let sim = Sim::try_new(Options {
        nodes: nodes.into(),
        pve,
        timing,
        api_schema,
        password,
        latency,
        web_root,
        ..Options::default()
    })?;
    sim.stop_logging();
    let api = sim.listen(port).await.map_err(|error| format!("cannot listen on port {port}: {error}"))?;
    let ssh = match ssh_port {
        Some(port) => format!(
            ", and SSH on port {}",
            listen_ssh(&sim, port).await.map_err(|error| format!("cannot serve SSH on port {port}: {error}"))?
        ),
        None => String::new(),
    };
    println!("ready at {} with the token {ROOT_TOKEN}{ssh}", api.url());
    Ok(tokio::signal::ctrl_c().await?)
}

#[cfg(unix)]
async fn listen_ssh(sim: &Sim, port: u16) -> std::io::Result<u16> {
    Ok(sim.listen_ssh(port).await?.port)
}

#[cfg(not(unix))]
async fn listen_ssh(_: &Sim, _: u16) -> std::io::Result<u16> {
    Err(std::io::Error::other("it needs a Unix shell"))
}
