//! Finds a node, connects to it and logs in.

use std::error::Error as StdError;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use russh::Channel;
use russh::client::{self, ChannelOpenHandle, Handle, Msg, Session};
use russh::keys::agent::AgentIdentity;
use russh::keys::agent::client::AgentClient;
use russh::keys::{HashAlg, PrivateKeyWithHashAlg, PublicKeyOrCertificate, decode_secret_key};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_socks::tcp::Socks5Stream;

use super::known_hosts::KnownHost;
use super::{Config, Socks5};
use crate::transport::CONNECT_LIMIT;
use crate::{Client, Error, Kind, Lenient, Params, Result, Secret, lock, path};

/// Long enough to touch a security key.
const LOGIN_LIMIT: Duration = Duration::from_secs(60);
const KEEPALIVE: Duration = Duration::from_secs(15);

type Reason = Box<dyn StdError + Send + Sync>;

pub(crate) struct Connection {
    pub(super) handle: Box<dyn Link>,
    /// Names the node, user and host in errors.
    pub(super) name: String,
}

/// Hides russh's types. In every future that holds a [`Client`], the compiler would otherwise prove all of their
/// cryptography `Sync` again, which takes it minutes.
pub(super) trait Link: Send + Sync {
    fn is_closed(&self) -> bool;
    fn channel_open_session(&self) -> BoxFuture<'_, Result<Channel<Msg>, russh::Error>>;
}

impl Link for Handle<Events> {
    fn is_closed(&self) -> bool {
        Handle::is_closed(self)
    }

    fn channel_open_session(&self) -> BoxFuture<'_, Result<Channel<Msg>, russh::Error>> {
        Box::pin(Handle::channel_open_session(self))
    }
}

impl Connection {
    pub(super) fn open<'a>(client: &'a Client, node: &'a str) -> BoxFuture<'a, Result<Self>> {
        Box::pin(async move {
            let config = &client.config().ssh;
            if config.user.is_empty() || !(config.agent || config.private_key.is_some() || config.password.is_some()) {
                return Err(Error::new(Kind::Ssh, format!("This needs SSH to the node {node}, as the API cannot do it, and no SSH login is configured."))
                    .advise("Add an ssh block to the provider, with a username and one of agent = true, private_key or password."));
            }
            let (host, port) = address(client, node).await?;
            let name = format!("SSH to {node} as {} at {host} port {port}", config.user);
            let failed = |why: Reason| Error::new(Kind::Ssh, why.to_string()).during(&name);
            let stream = within(CONNECT_LIMIT, dial(config.socks5.as_ref(), &host, port)).await.map_err(|why| {
                failed(why).advise(format!(
                    "If this machine reaches the node at another address, add this to the provider's ssh block:\n\n  \
                     node {{\n    name    = \"{node}\"\n    address = \"...\"\n  }}"
                ))
            })?;
            let mut handle = within(CONNECT_LIMIT, handshake(client, stream, &host, port)).await.map_err(failed)?;
            within(LOGIN_LIMIT, log_in(&mut handle, config)).await.map_err(|why| {
                failed(why).advise(
                    "Check the provider's ssh block. The account must exist on the node itself, and ~/.ssh/config is not read.",
                )
            })?;
            Ok(Self { handle: Box::new(handle), name })
        })
    }
}

async fn within<T>(limit: Duration, step: impl Future<Output = Result<T, Reason>>) -> Result<T, Reason> {
    timeout(limit, step).await.map_err(|_| format!("no answer within {} s", limit.as_secs()))?
}

async fn address(client: &Client, node: &str) -> Result<(String, u16)> {
    let config = &client.config().ssh;
    if let Some(address) = config.nodes.get(node) {
        return Ok(address.clone());
    }
    if config.addresses_from_dns {
        return Ok((node.into(), 22));
    }
    let mut interfaces = client.get_list(path!("/nodes/{}/network", node), Params::new()).await?;
    interfaces.sort_by_key(|interface| interface["iface"].text());
    // The interface with the gateway is the one most likely to be reachable from outside.
    let preferences =
        [("address", "gateway"), ("address6", "gateway6"), ("address", "address"), ("address6", "address6")];
    let found = preferences.iter().find_map(|(address, sign)| {
        interfaces
            .iter()
            .filter(|interface| !interface[sign].is_null())
            .find_map(|interface| interface[address].as_str())
    });
    Ok((found.and_then(|address| address.split('/').next()).unwrap_or(node).into(), 22))
}

async fn dial(proxy: Option<&Socks5>, host: &str, port: u16) -> Result<TcpStream, Reason> {
    let stream = match proxy {
        None => TcpStream::connect((host, port)).await?,
        Some(Socks5 { server, login }) => match login {
            None => Socks5Stream::connect(server.as_str(), (host, port)).await,
            Some((user, password)) => {
                Socks5Stream::connect_with_password(server.as_str(), (host, port), user, password.expose()).await
            }
        }
        .map_err(|why| format!("through the SOCKS5 proxy {server}: {why}"))?
        .into_inner(),
    };
    stream.set_nodelay(true)?;
    Ok(stream)
}

async fn handshake(client: &Client, stream: TcpStream, host: &str, port: u16) -> Result<Handle<Events>, Reason> {
    let known = KnownHost::read(&client.config().ssh, host, port)?;
    let mut settings = client::Config::default();
    settings.keepalive_interval = Some(KEEPALIVE);
    settings.preferred.key.to_mut().sort_by_key(|algorithm| !known.has(algorithm));
    let (warn, warned) = std::sync::mpsc::channel();
    let events = Events { config: client.config().ssh.clone(), known, warn };
    let handle = client::connect_stream(Arc::new(settings), stream, events).await?;
    lock(&client.inner.warnings).extend(warned.try_iter());
    Ok(handle)
}

async fn log_in(handle: &mut Handle<Events>, config: &Config) -> Result<(), Reason> {
    let mut refusals = Vec::new();
    let mut accepted = |means: &str, outcome: Result<bool, Reason>| {
        match outcome {
            Ok(true) => return true,
            Ok(false) => refusals.push(format!("{means} was refused")),
            Err(why) => refusals.push(format!("{means} could not be used ({why})")),
        }
        false
    };
    if config.agent && accepted("the agent", with_agent(handle, config).await) {
        return Ok(());
    }
    if let Some(key) = &config.private_key
        && accepted("the private key", with_key(handle, &config.user, key).await)
    {
        return Ok(());
    }
    if let Some(password) = &config.password
        && accepted("the password", with_password(handle, &config.user, password).await)
    {
        return Ok(());
    }
    Err(refusals.join("; ").into())
}

async fn with_agent(handle: &mut Handle<Events>, config: &Config) -> Result<bool, Reason> {
    let mut agent = AgentClient::connect(open_agent(config).await?);
    let identities = agent.request_identities().await?;
    if identities.is_empty() {
        return Err("it holds no keys; see `ssh-add -L`".into());
    }
    for identity in identities {
        let outcome = match identity {
            AgentIdentity::PublicKey { key, .. } => {
                let hash = rsa_hash(handle, key.algorithm().is_rsa()).await?;
                handle.authenticate_publickey_with(&config.user, key, hash, &mut agent).await?
            }
            AgentIdentity::Certificate { certificate, .. } => {
                let hash = rsa_hash(handle, certificate.algorithm().is_rsa()).await?;
                handle.authenticate_certificate_with(&config.user, certificate, hash, &mut agent).await?
            }
        };
        if outcome.success() {
            return Ok(true);
        }
    }
    Ok(false)
}

async fn with_key(handle: &mut Handle<Events>, user: &str, pem: &Secret) -> Result<bool, Reason> {
    let lines: Vec<_> = pem.expose().trim_start_matches('\u{feff}').trim().lines().map(str::trim).collect();
    let key = decode_secret_key(&lines.join("\n"), None)
        .map_err(|why| format!("{why}; it must be the key's text, not a path, and have no passphrase"))?;
    let hash = rsa_hash(handle, key.algorithm().is_rsa()).await?;
    Ok(handle.authenticate_publickey(user, PrivateKeyWithHashAlg::new(Arc::new(key), hash)).await?.success())
}

async fn rsa_hash(handle: &Handle<Events>, is_rsa: bool) -> Result<Option<HashAlg>, Reason> {
    Ok(if is_rsa { handle.best_supported_rsa_hash().await?.unwrap_or(Some(HashAlg::Sha256)) } else { None })
}

async fn with_password(handle: &mut Handle<Events>, user: &str, password: &Secret) -> Result<bool, Reason> {
    Ok(handle.authenticate_password(user, password.expose()).await?.success())
}

async fn open_agent(config: &Config) -> Result<impl AsyncRead + AsyncWrite + Unpin + Send + use<>, Reason> {
    #[cfg(unix)]
    let (socket, stream) = {
        let socket = config.agent_socket.clone().ok_or("SSH_AUTH_SOCK is not set")?;
        (socket.clone(), tokio::net::UnixStream::connect(socket).await)
    };
    #[cfg(windows)]
    let (socket, stream) = {
        let socket = config.agent_socket.clone().unwrap_or(r"\\.\pipe\openssh-ssh-agent".into());
        (socket.clone(), tokio::net::windows::named_pipe::ClientOptions::new().open(socket))
    };
    Ok(stream.map_err(|why| format!("{}: {why}", socket.display()))?)
}

/// Answers what the server asks of us.
pub(super) struct Events {
    config: Config,
    known: KnownHost,
    warn: std::sync::mpsc::Sender<String>,
}

impl client::Handler for Events {
    type Error = Reason;

    async fn check_server_key(&mut self, presented: &PublicKeyOrCertificate) -> Result<bool, Reason> {
        let PublicKeyOrCertificate::PublicKey { key, .. } = presented else {
            return Err("host certificates are not supported".into());
        };
        if let Some(warning) = self.known.check(&self.config, key)? {
            self.warn.send(warning)?;
        }
        Ok(true)
    }

    async fn server_channel_open_agent_forward(
        &mut self,
        channel: Channel<Msg>,
        reply: ChannelOpenHandle,
        _: &mut Session,
    ) -> Result<(), Reason> {
        // Dropping the reply refuses the channel.
        if self.config.agent_forwarding
            && let Ok(mut agent) = open_agent(&self.config).await
        {
            reply.accept().await;
            tokio::spawn(async move { tokio::io::copy_bidirectional(&mut channel.into_stream(), &mut agent).await });
        }
        Ok(())
    }
}
