//! The client on the simulator, and on small servers that misbehave.

mod errors;
mod logins;
mod network;
mod parsers;
mod retries;
#[cfg(unix)]
mod ssh;
mod tasks;

use pve::{Client, Config, Error, Kind, Login, Secret};
use pve_sim::{Options, ROOT_TOKEN, Sim};

/// The simulator's defaults, with Proxmox's API schema where `../shared` has it.
fn options() -> Options {
    let schema = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/pve/api-schema.json");
    assert!(schema.exists() || std::env::var_os("CI").is_none(), "{} is missing", schema.display());
    Options { api_schema: schema.exists().then_some(schema), ..Options::default() }
}

fn sim() -> Sim {
    Sim::new(options())
}

fn config(endpoint: &str) -> Config {
    Config::new(endpoint.parse().unwrap(), Login::token(ROOT_TOKEN).unwrap())
}

fn password(password: &str, otp: Option<&str>) -> Login {
    Login::Password { user: "root@pam".into(), password: Secret::new(password), otp: otp.map(Secret::new) }
}

/// A client that reaches `sim` without a socket.
fn client(sim: &Sim) -> Client {
    client_with(sim, |_| {})
}

fn client_with(sim: &Sim, edit: impl FnOnce(&mut Config)) -> Client {
    let mut config = config("https://pve.test:8006");
    edit(&mut config);
    let sim = sim.clone();
    let transport = pve::transport::from_fn(move |request| {
        let sim = sim.clone();
        async move { sim.handle(request).await.map_err(|lost| Error::new(Kind::OutcomeUnknown, lost.to_string())) }
    });
    Client::with_transport(config, transport).unwrap()
}

fn count(sim: &Sim, method: &str, path: &str) -> usize {
    sim.requests().iter().filter(|request| request.is(method, path)).count()
}

#[track_caller]
fn assert_says(error: &Error, phrases: &[&str]) {
    for phrase in phrases {
        assert!(error.to_string().contains(phrase), "{phrase:?} is not in:\n{error}");
    }
}
