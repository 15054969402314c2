//! Connections: logging in, and starting a command or SFTP on a channel.

use std::collections::HashMap;
use std::sync::Arc;

use russh::server::{Auth, ChannelOpenHandle, Config, Handler, Msg, Session, VerifiedPublicKey};
use russh::{Channel, ChannelId};
use tokio::net::TcpListener;

use super::{Login, sftp, shell};

pub(super) async fn accept(socket: TcpListener, config: Arc<Config>, login: Login) {
    loop {
        let Ok((stream, _)) = socket.accept().await else {
            continue;
        };
        if !login.cluster.with(|state| state.node(&login.node).is_ok_and(|node| node.online))
            || stream.set_nodelay(true).is_err()
        {
            continue;
        }
        login.server.shared().connections += 1;
        let (config, connection) = (config.clone(), Connection { login: login.clone(), channels: HashMap::new() });
        tokio::spawn(async move { russh::server::run_stream(config, stream, connection).await?.await });
    }
}

struct Connection {
    login: Login,
    /// Channels on which nothing has started yet.
    channels: HashMap<ChannelId, Channel<Msg>>,
}

impl Connection {
    fn admit(&mut self, user: &str, proven: bool) -> Auth {
        self.login.user = user.into();
        if proven && matches!(user, "root" | "ops") { Auth::Accept } else { Auth::reject() }
    }
}

impl Handler for Connection {
    type Error = russh::Error;

    async fn auth_password(&mut self, user: &str, password: &str) -> Result<Auth, Self::Error> {
        let proven = self.login.server.shared().password == password;
        Ok(self.admit(user, proven))
    }

    async fn auth_publickey(&mut self, user: &str, key: VerifiedPublicKey<'_>) -> Result<Auth, Self::Error> {
        let offered = key.public_key.key_data();
        let proven =
            self.login.server.shared().authorized.iter().any(|(owner, key)| owner == user && key.key_data() == offered);
        Ok(self.admit(user, proven))
    }

    async fn channel_open_session(
        &mut self,
        channel: Channel<Msg>,
        reply: ChannelOpenHandle,
        _: &mut Session,
    ) -> Result<(), Self::Error> {
        self.channels.insert(channel.id(), channel);
        reply.accept().await;
        Ok(())
    }

    async fn channel_close(&mut self, id: ChannelId, _: &mut Session) -> Result<(), Self::Error> {
        self.channels.remove(&id);
        Ok(())
    }

    async fn agent_request(&mut self, _: ChannelId, _: &mut Session) -> Result<bool, Self::Error> {
        Ok(true)
    }

    async fn exec_request(&mut self, id: ChannelId, line: &[u8], session: &mut Session) -> Result<(), Self::Error> {
        let Some(channel) = self.channels.remove(&id) else {
            return session.channel_failure(id);
        };
        tokio::spawn(shell::serve(self.login.clone(), String::from_utf8_lossy(line).into(), channel));
        session.channel_success(id)
    }

    async fn subsystem_request(&mut self, id: ChannelId, name: &str, session: &mut Session) -> Result<(), Self::Error> {
        let Some(channel) = self.channels.remove(&id).filter(|_| name == "sftp") else {
            return session.channel_failure(id);
        };
        russh_sftp::server::run(channel.into_stream(), sftp::Sftp::new(self.login.clone())).await;
        session.channel_success(id)
    }
}
