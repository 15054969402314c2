//! The nodes' SSH server, which hands commands to a real shell.
//!
//! It is no sandbox: whoever logs in can run programs on this machine.

mod files;
mod scratch;
mod session;
mod sftp;
mod shell;
mod shims;

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::net::Ipv4Addr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use russh::keys::ssh_key::private::Ed25519Keypair;
use russh::keys::{PrivateKey, PublicKey};
use tokio::net::TcpListener;

use crate::cluster::Cluster;
use crate::{Blob, Sim};

/// What bpg/proxmox's manual asks sudoers to allow.
const SUDO_RULES: [&str; 5] = [
    "/usr/sbin/pvesm",
    "/usr/sbin/qm",
    "/usr/bin/tee /var/lib/vz/snippets/[a-zA-Z0-9_][a-zA-Z0-9_.-]*",
    "/usr/bin/sed -i * /etc/pve/lxc/*.conf",
    "/usr/bin/tee -a /etc/pve/lxc/*.conf",
];

/// The running SSH server. Its accounts are `root` and `ops`, with the cluster's password.
#[derive(Clone)]
pub struct SshServer {
    pub port: u16,
    /// The public key of every node, as a line of `known_hosts` holds it.
    pub host_key: String,
    shared: Arc<Mutex<Shared>>,
}

struct Shared {
    password: String,
    authorized: Vec<(String, PublicKey)>,
    login_shell: String,
    /// `None` if sudo is not installed.
    sudo_rules: Option<Vec<String>>,
    /// Files that are neither volumes nor configurations, by node and path.
    stray: BTreeMap<(String, String), Blob>,
    /// Directories that a client made, by node and path.
    made: BTreeSet<(String, String)>,
    commands: Vec<String>,
    connections: usize,
}

/// One account on one node.
#[derive(Clone)]
struct Login {
    cluster: Cluster,
    server: SshServer,
    node: String,
    user: String,
}

impl Login {
    fn is_root(&self) -> bool {
        self.user == "root"
    }

    fn home(&self) -> &'static str {
        if self.is_root() { "/root" } else { "/home/ops" }
    }
}

impl Sim {
    /// Serves SSH on the current runtime; port 0 takes any free one. The nodes' addresses become 127.0.0.1, 127.0.0.2
    /// and so on. `Options::password` must have been given.
    pub async fn listen_ssh(&self, mut port: u16) -> io::Result<SshServer> {
        let password = self.password.clone().ok_or_else(|| io::Error::other("SSH needs a password to be given"))?;
        let mut seed = [0; 32];
        aws_lc_rs::rand::fill(&mut seed).map_err(|_| io::Error::other("no source of randomness"))?;
        let key = PrivateKey::from(Ed25519Keypair::from_seed(&seed));
        let host_key = key.public_key().to_openssh().map_err(io::Error::other)?;
        let mut config = russh::server::Config::default();
        config.keys = vec![key];
        config.auth_rejection_time = Duration::ZERO;
        let config = Arc::new(config);
        let shared = Arc::new(Mutex::new(Shared {
            password,
            authorized: Vec::new(),
            login_shell: "/bin/sh".into(),
            sudo_rules: Some(SUDO_RULES.map(String::from).into()),
            stray: BTreeMap::new(),
            made: BTreeSet::new(),
            commands: Vec::new(),
            connections: 0,
        }));
        let mut server = SshServer { port, host_key, shared };
        for index in 0..self.cluster.with(|state| state.nodes.len()) {
            let address = Ipv4Addr::from_bits(Ipv4Addr::LOCALHOST.to_bits() + index as u32);
            let socket = TcpListener::bind((address, port)).await?;
            port = socket.local_addr()?.port();
            server.port = port;
            let node = self.cluster.with(|state| {
                state.nodes[index].address = address;
                state.nodes[index].name.clone()
            });
            let login = Login { cluster: self.cluster.clone(), server: server.clone(), node, user: String::new() };
            tokio::spawn(session::accept(socket, config.clone(), login));
        }
        Ok(server)
    }
}

impl SshServer {
    /// Lets an account log in with a key, given as a line of `authorized_keys`.
    pub fn authorize_key(&self, user: &str, public_key: &str) -> io::Result<()> {
        let key = PublicKey::from_openssh(public_key).map_err(io::Error::other)?;
        self.shared().authorized.push((user.into(), key));
        Ok(())
    }

    /// Replaces what `ops` may run through sudo. Each rule is a command as sudoers spells it, or `ALL`.
    pub fn set_sudo_rules(&self, rules: &[&str]) {
        self.shared().sudo_rules = Some(rules.iter().map(|rule| rule.to_string()).collect());
    }

    /// Makes `sudo` a command that is not found, as on a fresh Proxmox VE.
    pub fn uninstall_sudo(&self) {
        self.shared().sudo_rules = None;
    }

    /// Names the program on this machine that both accounts' commands are given to, with `-c`.
    pub fn set_login_shell(&self, program: &str) {
        self.shared().login_shell = program.into();
    }

    /// The command lines received so far.
    pub fn commands(&self) -> Vec<String> {
        self.shared().commands.clone()
    }

    pub fn connections(&self) -> usize {
        self.shared().connections
    }

    /// The paths of files that clients left on a node and that no storage lists.
    pub fn stray_files(&self) -> Vec<String> {
        self.shared().stray.keys().map(|(_, path)| path.clone()).collect()
    }

    fn shared(&self) -> MutexGuard<'_, Shared> {
        self.shared.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
