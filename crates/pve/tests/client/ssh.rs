use std::time::Duration;

use pve::Content;
use pve::ssh::{Command, Socks5, Transfer};
use pve_sim::SshServer;
use russh::keys::PrivateKey;
use russh::keys::ssh_key::private::Ed25519Keypair;
use serde_json::json;
use tempfile::TempDir;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream, UnixListener};

use crate::*;

const PATH: &str = "/var/lib/vz/snippets/a.yaml";
const VOLUME: &str = "local:snippets/a.yaml";

struct Node {
    sim: Sim,
    server: SshServer,
    password: String,
    home: TempDir,
}

impl Node {
    async fn new() -> Self {
        let password = format!("{:032x}", fastrand::u128(..));
        let sim = Sim::new(Options { password: Some(password.clone()), ..options() });
        Self { server: sim.listen_ssh(0).await.unwrap(), sim, password, home: TempDir::new().unwrap() }
    }

    fn client(&self, user: &str, edit: impl FnOnce(&mut pve::ssh::Config)) -> Client {
        client_with(&self.sim, |config| {
            config.ssh.user = user.into();
            config.ssh.password = Some(Secret::new(&self.password));
            config.ssh.nodes.insert("pve".into(), ("127.0.0.1".into(), self.server.port));
            config.ssh.known_hosts = Some(self.home.path().join("known_hosts"));
            edit(&mut config.ssh);
        })
    }

    async fn write(&self, user: &str, path: &str, text: &'static str, transfer: Transfer) -> pve::Result<()> {
        self.client(user, |_| {}).ssh("pve").await?.write(path, &Content::Bytes(text.into()), None, transfer).await
    }
}

async fn whoami(client: &Client) -> pve::Result<String> {
    client.ssh("pve").await?.run(&Command::new("id").arg("-un")).await
}

fn new_key() -> PrivateKey {
    Ed25519Keypair::from_seed(&std::array::from_fn(|_| fastrand::u8(..))).into()
}

#[tokio::test]
async fn f43_arguments_stay_text_under_any_login_shell_on_one_connection() {
    let node = Node::new().await;
    let client = node.client("root", |_| {});
    let words = ["$(echo x)", "`echo x`", "it's \"q\"", r"a\\b\", "!!", "*", "a;b|c&d", "", "é ~ {a,b} %s"];
    let shells = ["/bin/sh", "/bin/bash", "/usr/bin/zsh", "/usr/bin/fish", "/usr/bin/tcsh"];
    for shell in shells.into_iter().filter(|shell| std::path::Path::new(shell).exists()) {
        node.server.set_login_shell(shell);
        let session = client.ssh("pve").await.unwrap();
        let printed = session.run(&Command::new("printf").arg(r"%s\n").args(words)).await.unwrap();
        assert_eq!(printed.lines().collect::<Vec<_>>(), words, "{shell}");
        session.write(PATH, &Content::Bytes(shell.into()), Some(0o750), Transfer::Stream).await.unwrap();
        assert_eq!(node.sim.file("pve", VOLUME).unwrap(), shell);
    }
    assert_eq!(node.server.connections(), 1);
}

#[tokio::test]
async fn f43_an_account_that_is_not_root_uses_sudo_or_is_told_the_rule() {
    let node = Node::new().await;
    node.write("ops", PATH, "one", Transfer::Stream).await.unwrap();
    assert_says(
        &node.write("ops", PATH, "two", Transfer::Sftp).await.unwrap_err(),
        &["ops needs the right to write in /var/lib/vz/snippets"],
    );

    let storage = json!({"storage": "far", "type": "dir", "path": "/mnt/far", "content": "snippets"});
    node.sim.call("POST", "/storage", storage).await.unwrap();
    let far = || node.write("ops", "/mnt/far/snippets/a.yaml", "far", Transfer::Stream);
    let error = far().await.unwrap_err().to_string();
    let rule = error.split_once("ops ALL=(root) NOPASSWD: ").expect(&error).1;
    node.server.set_sudo_rules(&[rule]);
    far().await.unwrap();
    assert_eq!(node.sim.file("pve", "far:snippets/a.yaml").unwrap(), "far");

    node.server.uninstall_sudo();
    assert_says(
        &node.write("ops", PATH, "two", Transfer::Stream).await.unwrap_err(),
        &["as ops at 127.0.0.1", PATH, "install sudo"],
    );
    assert_eq!(node.sim.file("pve", VOLUME).unwrap(), "one");
    assert_eq!(node.server.stray_files(), [""; 0]);
}

#[tokio::test]
async fn f43_an_interrupted_write_leaves_the_old_file_and_nothing_else() {
    let node = Node::new().await;
    let huge = tempfile::NamedTempFile::new().unwrap();
    huge.as_file().set_len(64 << 30).unwrap();
    for transfer in [Transfer::Stream, Transfer::Sftp] {
        node.write("root", PATH, "old", transfer).await.unwrap();
        let client = node.client("root", |_| {});
        whoami(&client).await.unwrap();
        let shell = client.with_timeout(Duration::from_millis(150)).ssh("pve").await.unwrap();
        let error = shell.write(PATH, &Content::File(huge.path().into()), None, transfer).await.unwrap_err();
        assert_eq!(error.kind(), Kind::TimedOut);
        whoami(&client).await.unwrap();
        assert_eq!(node.sim.file("pve", VOLUME).unwrap(), "old");
        assert_eq!(node.server.stray_files(), [""; 0]);
    }
}

#[tokio::test]
async fn f42_a_failure_to_connect_names_host_user_and_reason() {
    let node = Node::new().await;
    let (_held, port) = network::closed_port();
    let closed = node.client("ops", |ssh| _ = ssh.nodes.insert("pve".into(), ("127.0.0.1".into(), port)));
    assert_says(
        &whoami(&closed).await.unwrap_err(),
        &[&format!("pve as ops at 127.0.0.1 port {port}"), "refused", "address ="],
    );
    let wrong = node.client("ops", |ssh| {
        (ssh.password, ssh.private_key) = (Some(Secret::new("no")), Some(Secret::new("~/.ssh/id")))
    });
    assert_says(&whoami(&wrong).await.unwrap_err(), &["not a path", "the password was refused"]);
    assert_says(&whoami(&client(&node.sim)).await.unwrap_err(), &["Add an ssh block"]);
}

#[tokio::test]
async fn a_key_logs_in_as_text_or_through_an_agent() {
    let (node, key) = (Node::new().await, new_key());
    node.server.authorize_key("ops", &key.public_key().to_openssh().unwrap()).unwrap();
    let pem = key.to_openssh(russh::keys::ssh_key::LineEnding::CRLF).unwrap();
    let by_text = node.client("ops", |ssh| (ssh.password, ssh.private_key) = (None, Some(Secret::new(pem.as_str()))));
    assert_eq!(whoami(&by_text).await.unwrap(), "ops\n");

    let socket = node.home.path().join("agent");
    let accept = async |listener: UnixListener| Some((listener.accept().await.map(|(stream, _)| stream), listener));
    let connections = Box::pin(futures_util::stream::unfold(UnixListener::bind(&socket).unwrap(), accept));
    tokio::spawn(russh::keys::agent::server::serve(connections, ()));
    let mut agent = russh::keys::agent::client::AgentClient::connect_uds(&socket).await.unwrap();
    agent.add_identity(&new_key(), &[]).await.unwrap();
    agent.add_identity(&key, &[]).await.unwrap();
    let by_agent = node.client("ops", |ssh| {
        (ssh.password, ssh.agent, ssh.agent_forwarding, ssh.agent_socket) = (None, true, true, Some(socket))
    });
    assert_eq!(whoami(&by_agent).await.unwrap(), "ops\n");
}

#[tokio::test]
async fn a_new_host_key_is_accepted_once_and_a_changed_one_never() {
    let node = Node::new().await;
    let strict = || node.client("root", |ssh| ssh.strict_host_keys = true);
    assert_says(&whoami(&strict()).await.unwrap_err(), &["not in known_hosts"]);
    for (client, warnings) in [(node.client("root", |_| {}), 1), (strict(), 0)] {
        whoami(&client).await.unwrap();
        assert_eq!(client.take_warnings().len(), warnings);
    }
    let (port, other) = (node.server.port, new_key().public_key().to_openssh().unwrap());
    let salt = aws_lc_rs::hmac::Key::new(aws_lc_rs::hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY, &[0; 20]);
    let hash = aws_lc_rs::hmac::sign(&salt, format!("[127.0.0.1]:{port}").as_bytes());
    let hash = base64::Engine::encode(&base64::engine::general_purpose::STANDARD, hash);
    for (line, phrase) in [
        (format!("[127.0.0.1]:{port} {other}"), "has changed"),
        (format!("other,[127.0.*]:{port}\t{other}\r"), "has changed"),
        (format!("|1|AAAAAAAAAAAAAAAAAAAAAAAAAAA=|{hash} {other}"), "has changed"),
        (format!("@revoked * {}", node.server.host_key), "revoked"),
    ] {
        std::fs::write(node.home.path().join("known_hosts"), line + "\n").unwrap();
        assert_says(&whoami(&node.client("root", |_| {})).await.unwrap_err(), &[phrase]);
    }
}

#[tokio::test]
async fn a_node_is_found_by_api_or_by_name_through_a_socks5_proxy() {
    let node = Node::new().await;
    let proxy = TcpListener::bind("127.0.0.1:0").await.unwrap();
    for (by_name, expected) in
        [(false, &b"\x05\x01\x00\x01\x7f\x00\x00\x01\x00\x16"[..]), (true, b"\x05\x01\x00\x03\x03pve\x00\x16")]
    {
        let client = node.client("root", |ssh| {
            ssh.socks5 = Some(Socks5 {
                server: proxy.local_addr().unwrap().to_string(),
                login: Some(("u".into(), Secret::new("p"))),
            });
            ssh.addresses_from_dns = by_name;
            ssh.nodes.clear();
        });
        // Whatever is asked for, this proxy connects only to the simulator.
        let relay = async {
            let (mut stream, _) = proxy.accept().await.unwrap();
            for (heard, reply) in [
                (&b"\x05\x02\x00\x02"[..], &b"\x05\x02"[..]),
                (b"\x01\x01u\x01p", b"\x01\x00"),
                (expected, b"\x05\0\0\x01\0\0\0\0\0\0"),
            ] {
                let mut request = vec![0; heard.len()];
                stream.read_exact(&mut request).await.unwrap();
                assert_eq!(request, heard);
                stream.write_all(reply).await.unwrap();
            }
            let mut target = TcpStream::connect(("127.0.0.1", node.server.port)).await.unwrap();
            tokio::spawn(async move { tokio::io::copy_bidirectional(&mut stream, &mut target).await });
        };
        assert_eq!(tokio::join!(whoami(&client), relay).0.unwrap(), "root\n");
    }
}
