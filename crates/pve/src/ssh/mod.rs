//! Runs commands and writes files on a node, for the few things that the API cannot do.
//!
//! Invariant: text reaches a shell only through `command::quote`.

mod command;
mod connect;
mod known_hosts;
mod write;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use async_recursion::async_recursion as boxed;
use russh::client::Msg;
use russh::{Channel, ChannelMsg, ChannelReadHalf};

pub use command::Command;
pub(crate) use connect::Connection;
pub use write::Transfer;

use crate::{Client, Contended, Content, Error, Kind, Permit, Result, Secret};

/// sshd allows ten sessions on a connection.
const SESSIONS: usize = 8;
/// How much of a command's output, and of its complaints, is kept.
const OUTPUT_LIMIT: usize = 4 << 20;

/// Logins are tried in this order: the agent's keys, `private_key`, `password`.
#[derive(Clone, Debug, Default)]
pub struct Config {
    pub user: String,
    pub password: Option<Secret>,
    pub private_key: Option<Secret>,
    pub agent: bool,
    pub agent_forwarding: bool,
    pub agent_socket: Option<PathBuf>,
    /// The host and port of a node, by its name.
    pub nodes: BTreeMap<String, (String, u16)>,
    /// Finds the other nodes by their names in DNS, instead of asking the API for their addresses.
    pub addresses_from_dns: bool,
    pub socks5: Option<Socks5>,
    pub known_hosts: Option<PathBuf>,
    /// Refuses a host that is not in `known_hosts`, instead of adding it.
    pub strict_host_keys: bool,
}

#[derive(Clone, Debug)]
pub struct Socks5 {
    /// `host:port`
    pub server: String,
    pub login: Option<(String, Secret)>,
}

/// A node's SSH connection, under the deadline and cancellation of the client that gave it.
pub struct Shell {
    client: Client,
    connection: Arc<Connection>,
}

impl Client {
    /// Connects to a node, or reuses the connection. See also [`Client::take_warnings`].
    pub async fn ssh(&self, node: &str) -> Result<Shell> {
        let what = format!("SSH to {node}");
        let connect = || self.waiter().guard(&what, self.inner.shells.get(node.into(), Connection::open(self, node)));
        let mut connection = connect().await??;
        if connection.handle.is_closed() {
            self.inner.shells.forget(&node.into());
            connection = connect().await??;
        }
        Ok(Shell { client: self.clone(), connection })
    }
}

struct Output {
    status: Option<u32>,
    stdout: Vec<u8>,
    stderr: Vec<u8>,
}

impl Shell {
    /// Returns what the command printed. Any exit status but 0 is an error.
    #[boxed]
    pub async fn run(&self, command: &Command) -> Result<String> {
        let script = command.script(self.user())?;
        let right = command.sudo_rule(self.user());
        self.run_script(&script, command.input.as_ref(), &format!("`{script}`"), right.as_deref()).await
    }

    fn user(&self) -> &str {
        &self.client.config().ssh.user
    }

    /// `rights` is what sudoers has to allow, if the script uses sudo.
    async fn run_script(
        &self,
        script: &str,
        input: Option<&Content>,
        what: &str,
        rights: Option<&str>,
    ) -> Result<String> {
        // The login shell may be fish or csh, so all that it sees is one call of sh.
        let line = format!("/bin/sh -c {}", command::quote(script)?);
        let input = match input {
            Some(content) => Some(content.open().await.map_err(|why| content.unreadable(why))?),
            None => None,
        };
        let (_turn, channel) = self.session().await?;
        if self.client.config().ssh.agent_forwarding {
            channel.agent_forward(false).await.map_err(|why| self.failed(what, why))?;
        }
        channel.exec(true, line).await.map_err(|why| self.failed(what, why))?;
        let (mut reader, writer) = channel.split();
        let feed = async {
            // A command that ends early stops reading, and its own complaint says why.
            if let Some(input) = input {
                _ = writer.data(input).await;
            }
            _ = writer.eof().await;
            std::future::pending().await
        };
        let exchange = async {
            tokio::select! {
                output = collect(&mut reader) => output,
                never = feed => never,
            }
        };
        let output = self.client.waiter().guard(what, exchange).await;
        _ = writer.close().await;
        let Output { status, stdout, stderr } = output?;
        let complaint = String::from_utf8_lossy(if stderr.is_empty() { &stdout } else { &stderr });
        let lines: Vec<_> = complaint.trim().lines().collect();
        let complaint = lines[lines.len().saturating_sub(10)..].join("\n");
        let error = match status {
            Some(0) => return Ok(String::from_utf8_lossy(&stdout).into()),
            Some(status) => self.failed(what, format!("exit status {status}: {complaint}")),
            None => self.failed(what, format!("it was refused, or the connection broke. {complaint}").trim_end()),
        };
        let user = self.user();
        Err(match rights {
            Some(rights) if complaint.contains("sudo") || complaint.contains("not allowed to execute") => {
                error.advise(format!(
                    "Connect as root, or install sudo on the node and add this to /etc/sudoers.d/{user}:\n\n  \
                 {user} ALL=(root) NOPASSWD: {rights}"
                ))
            }
            _ => error,
        })
    }

    async fn session(&self) -> Result<(Permit, Channel<Msg>)> {
        let turn = self.client.acquire(Contended::Named(self.connection.name.clone(), SESSIONS)).await?;
        let channel =
            self.client.waiter().guard("an SSH session", self.connection.handle.channel_open_session()).await?;
        Ok((turn, channel.map_err(|why| self.failed("opening a session", why))?))
    }

    fn failed(&self, what: &str, why: impl std::fmt::Display) -> Error {
        Error::new(Kind::Ssh, why.to_string()).during(format!("{}: {what}", self.connection.name))
    }
}

async fn collect(channel: &mut ChannelReadHalf) -> Output {
    let mut output = Output { status: None, stdout: Vec::new(), stderr: Vec::new() };
    let keep_end = |kept: &mut Vec<u8>, data: &[u8]| {
        if kept.len() > OUTPUT_LIMIT {
            kept.drain(..OUTPUT_LIMIT / 2);
        }
        kept.extend_from_slice(data);
    };
    while let Some(message) = channel.wait().await {
        match message {
            ChannelMsg::Data { data } => keep_end(&mut output.stdout, &data),
            ChannelMsg::ExtendedData { data, .. } => keep_end(&mut output.stderr, &data),
            ChannelMsg::ExitStatus { exit_status } => output.status = Some(exit_status),
            ChannelMsg::Failure | ChannelMsg::Close => break,
            _ => {}
        }
    }
    output
}
