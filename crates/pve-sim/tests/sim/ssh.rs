//! The SSH server: logins, the shell's view of the node, sudo and SFTP.

use std::sync::Arc;

use pve_sim::{Options, Sim, SshServer};
use russh::ChannelMsg;
use russh::client::{self, Handle};
use russh::keys::ssh_key::private::Ed25519Keypair;
use russh::keys::{PrivateKey, PrivateKeyWithHashAlg};
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;

use crate::options;

struct Trusting;

impl client::Handler for Trusting {
    type Error = russh::Error;

    async fn check_server_key(&mut self, _: &russh::keys::PublicKeyOrCertificate) -> Result<bool, Self::Error> {
        Ok(true)
    }
}

struct Node {
    sim: Sim,
    server: SshServer,
    password: String,
}

impl Node {
    async fn start() -> Self {
        let password = format!("{:032x}", fastrand::u128(..));
        let sim = Sim::new(Options { password: Some(password.clone()), ..options() });
        Self { server: sim.listen_ssh(0).await.unwrap(), sim, password }
    }

    async fn connect(&self) -> Handle<Trusting> {
        client::connect(Arc::default(), ("127.0.0.1", self.server.port), Trusting).await.unwrap()
    }

    async fn log_in(&self, user: &str) -> Handle<Trusting> {
        let mut session = self.connect().await;
        assert!(session.authenticate_password(user, &self.password).await.unwrap().success());
        session
    }
}

/// The exit status, and both outputs together.
async fn run(session: &Handle<Trusting>, line: &str, input: &str) -> (u32, String) {
    let mut channel = session.channel_open_session().await.unwrap();
    channel.exec(true, line).await.unwrap();
    channel.data(input.as_bytes()).await.unwrap();
    channel.eof().await.unwrap();
    let (mut status, mut output) = (None, Vec::new());
    while let Some(message) = channel.wait().await {
        match message {
            ChannelMsg::Data { data } | ChannelMsg::ExtendedData { data, .. } => output.extend_from_slice(&data),
            ChannelMsg::ExitStatus { exit_status } => status = Some(exit_status),
            _ => {}
        }
    }
    (status.unwrap(), String::from_utf8(output).unwrap())
}

#[tokio::test]
async fn ssh_needs_a_given_password_and_a_known_credential() {
    assert!(Sim::new(options()).listen_ssh(0).await.is_err());
    let node = Node::start().await;
    assert_eq!(node.sim.call("GET", "/cluster/status", Value::Null).await.unwrap()[0]["ip"], "127.0.0.1");
    assert!(!node.connect().await.authenticate_password("root", "pveform").await.unwrap().success());
    let key = Arc::new(PrivateKey::from(Ed25519Keypair::from_seed(&std::array::from_fn(|_| fastrand::u8(..)))));
    node.server.authorize_key("ops", &key.public_key().to_openssh().unwrap()).unwrap();
    for (user, admitted) in [("root", false), ("ops", true)] {
        let outcome =
            node.connect().await.authenticate_publickey(user, PrivateKeyWithHashAlg::new(key.clone(), None)).await;
        assert_eq!(outcome.unwrap().success(), admitted);
    }
}

#[tokio::test]
async fn the_shell_and_the_api_see_the_same_files() {
    let node = Node::start().await;
    let storage = json!({"storage": "extra", "type": "dir", "path": "/data/extra", "content": "snippets"});
    node.sim.call("POST", "/storage", storage).await.unwrap();
    node.sim.put_file("pve", "local:snippets/old", "old\n").unwrap();
    let root = node.log_in("root").await;
    let script = "pvesm path local:snippets/old; cat $(/usr/sbin/pvesm path local:snippets/old); rm /var/lib/vz/snippets/old; \
        cat > /data/extra/snippets/new; chmod 755 /data/extra/snippets/new; touch unquoted name; exit 3";
    assert_eq!(run(&root, script, "new").await, (3, "/var/lib/vz/snippets/old\nold\n".into()));
    assert_eq!(node.sim.file("pve", "local:snippets/old"), None);
    let new = node.sim.volume("pve", "extra:snippets/new").unwrap().blob.unwrap();
    assert_eq!((new.bytes, new.mode), (Some("new".into()), Some(0o755)));
    assert_eq!(node.server.stray_files(), ["/root/name", "/root/unquoted"]);
}

#[tokio::test]
async fn ops_writes_only_what_sudo_allows() {
    let node = Node::start().await;
    let ops = node.log_in("ops").await;
    assert_eq!(run(&ops, "id -u; sudo -n /usr/sbin/pvesm apiinfo | grep -c APIVER", "").await, (0, "1000\n1\n".into()));
    for (line, complaint) in [
        ("tee /var/lib/vz/snippets/a.yaml", "/var/lib/vz/snippets/a.yaml: Permission denied"),
        ("sudo tee /var/lib/vz/import/a.raw", "a password is required"),
        ("/usr/sbin/pvesm apiinfo", "Unable to load access control list"),
    ] {
        let (status, output) = run(&ops, line, "").await;
        assert!(status != 0 && output.contains(complaint), "{line}: {output}");
    }
    assert_eq!(run(&ops, "sudo -n /usr/bin/tee /var/lib/vz/snippets/a.yaml", "text").await, (0, "text".into()));
    assert_eq!(node.sim.file("pve", "local:snippets/a.yaml"), Some("text".into()));
    node.server.uninstall_sudo();
    assert_eq!(run(&ops, "sudo pvesm apiinfo", "").await.0, 127);
}

#[tokio::test]
async fn sftp_writes_for_root_alone() {
    let node = Node::start().await;
    for (user, allowed) in [("ops", false), ("root", true)] {
        let session = node.log_in(user).await;
        let channel = session.channel_open_session().await.unwrap();
        channel.request_subsystem(true, "sftp").await.unwrap();
        let sftp = russh_sftp::client::SftpSession::new(channel.into_stream()).await.unwrap();
        if let Ok(mut file) = sftp.create("/var/lib/vz/snippets/.part").await {
            file.write_all(b"text").await.unwrap();
            file.shutdown().await.unwrap();
            sftp.rename("/var/lib/vz/snippets/.part", "/var/lib/vz/snippets/a").await.unwrap();
        }
        assert_eq!(node.sim.file("pve", "local:snippets/a"), allowed.then(|| "text".into()));
    }
    assert_eq!(node.server.stray_files(), [""; 0]);
}
