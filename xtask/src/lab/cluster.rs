//! The simulator, served on loopback, and the provider blocks that reach it.

use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use pve_sim::{Listener, Options, ROOT_TOKEN, Sim};
use serde_json::{Value, json};

/// Whose configuration language a project is written in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum, serde::Serialize, serde::Deserialize)]
pub enum Dialect {
    Bpg,
    Telmate,
}

impl Dialect {
    pub fn name(self) -> &'static str {
        match self {
            Self::Bpg => "bpg",
            Self::Telmate => "telmate",
        }
    }
}

#[derive(Clone, Copy)]
pub enum Login {
    Token,
    /// Proxmox keeps some settings from every token, even root's.
    Password,
}

pub struct Cluster {
    pub sim: Sim,
    pub nodes: Vec<String>,
    listener: Listener,
    ssh_port: u16,
    password: String,
}

impl Cluster {
    /// Serves the API and SSH. The password is random, since SSH gives a real shell.
    pub async fn start(options: Options) -> Result<Self> {
        let mut secret = [0; 16];
        aws_lc_rs::rand::fill(&mut secret).map_err(|_| anyhow!("no source of randomness"))?;
        let password = hex::encode(secret);
        let name = |number| match number {
            1 => "pve".to_owned(),
            _ => format!("pve{number}"),
        };
        let nodes = (1..=options.nodes).map(name).collect();
        let sim = Sim::try_new(Options { password: Some(password.clone()), ..options })?;
        Ok(Self { listener: sim.listen(0).await?, ssh_port: sim.listen_ssh(0).await?.port, sim, nodes, password })
    }

    pub fn url(&self) -> String {
        self.listener.url()
    }

    /// Waits until each row of the cluster's list of guests passes a test. That list lags, and Telmate believes it.
    pub async fn await_list(&self, is_fresh: impl Fn(&Value) -> bool) -> Result<()> {
        for _ in 0..300 {
            let query = json!({"type": "vm"});
            let list = self.sim.call("GET", "/cluster/resources", query).await?;
            if list.as_array().into_iter().flatten().all(&is_fresh) {
                return Ok(());
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        bail!("the cluster's list of guests did not come to what was expected")
    }

    /// The body of a provider block.
    pub fn settings(&self, dialect: Dialect, login: Login) -> String {
        let (url, password) = (self.url(), &self.password);
        let (id, secret) = ROOT_TOKEN.split_once('=').unwrap_or_default();
        let login = match (dialect, login) {
            (Dialect::Bpg, Login::Token) => format!("api_token = {ROOT_TOKEN:?}"),
            (Dialect::Bpg, Login::Password) => {
                format!("username = \"root@pam\"\npassword = {password:?}")
            }
            (Dialect::Telmate, Login::Token) => {
                format!("pm_api_token_id = {id:?}\npm_api_token_secret = {secret:?}")
            }
            (Dialect::Telmate, Login::Password) => {
                format!("pm_user = \"root@pam\"\npm_password = {password:?}")
            }
        };
        match dialect {
            Dialect::Bpg => format!("endpoint = {url:?}\ninsecure = true\n{login}\n{}", self.ssh_block()),
            Dialect::Telmate => {
                format!("pm_api_url = \"{url}/api2/json\"\npm_tls_insecure = true\n{login}\n")
            }
        }
    }

    fn ssh_block(&self) -> String {
        let (password, port) = (&self.password, self.ssh_port);
        let node =
            |(name, host)| format!("node {{\nname = {name:?}\naddress = \"127.0.0.{host}\"\nport = {port}\n}}\n");
        let nodes: String = self.nodes.iter().zip(1..).map(node).collect();
        format!("ssh {{\nusername = \"root\"\npassword = {password:?}\n{nodes}}}\n")
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        self.listener.stop();
    }
}
