//! Real sockets, all on loopback.

use std::sync::{Arc, Mutex};

use pve::{Content, Params};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpSocket};

use crate::*;

type Heard = Arc<Mutex<String>>;

/// Answers every request with `reply` and then, until the client leaves, `repeated`.
async fn serve(reply: String, repeated: &'static [u8]) -> (String, Heard) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (url, heard) = (format!("http://{}", listener.local_addr().unwrap()), Heard::default());
    let log = heard.clone();
    tokio::spawn(async move {
        while let Ok((mut stream, _)) = listener.accept().await {
            let mut request = vec![0; 8192];
            let length = stream.read(&mut request).await.unwrap();
            log.lock().unwrap().push_str(&String::from_utf8_lossy(&request[..length]));
            stream.write_all(reply.as_bytes()).await.unwrap();
            while !repeated.is_empty() && stream.write_all(repeated).await.is_ok() {}
        }
    });
    (url, heard)
}

/// A port that is ours, and on which nothing listens.
pub fn closed_port() -> (TcpSocket, u16) {
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let port = socket.local_addr().unwrap().port();
    (socket, port)
}

async fn version(url: &str, edit: impl FnOnce(&mut Config)) -> pve::Result<pve::Version> {
    let mut config = config(url);
    edit(&mut config);
    Client::new(config)?.version().await
}

#[tokio::test]
async fn only_the_right_fingerprint_or_authority_is_trusted() {
    let (server, other) = (sim().listen(0).await.unwrap(), sim().listen(0).await.unwrap());
    let url = server.url();
    let error = version(&url, |config| config.tls.authority = other.certificate_pem.parse().ok()).await.unwrap_err();
    assert_eq!(error.kind(), Kind::Untrusted);
    let shown = error.to_string().split('"').nth(1).unwrap().to_lowercase();
    version(&url, |config| config.tls.fingerprints = vec![shown.parse().unwrap()]).await.unwrap();
    version(&url, |config| config.tls.authority = server.certificate_pem.replace('\n', "\r\n  ").parse().ok())
        .await
        .unwrap();

    let pinned_and_insecure =
        |config: &mut Config| (config.tls.insecure, config.tls.fingerprints) = (true, vec![shown.parse().unwrap()]);
    assert_says(
        &version(&other.url(), pinned_and_insecure).await.unwrap_err(),
        &["does not match the configured fingerprint"],
    );
}

#[tokio::test]
async fn a_write_fails_over_to_the_next_endpoint_whose_connection_is_then_reused() {
    let (sim, (_held, port)) = (sim(), closed_port());
    let (server, mut config) = (sim.listen(0).await.unwrap(), config(&format!("https://127.0.0.1:{port}")));
    config.endpoints.push(format!("{}/api2/json/", server.url()).parse().unwrap());
    config.tls.insecure = true;
    let log = Heard::default();
    let lines = log.clone();
    config.log = Some(Arc::new(move |line, _| lines.lock().unwrap().push_str(line)));
    let client = Client::new(config).unwrap();
    for pool in ["a", "b", "c"] {
        client.post("/pools", Params::new().with("poolid", pool)).await.unwrap();
    }
    assert_eq!((log.lock().unwrap().matches("Unreachable").count(), sim.connections()), (1, 1));
}

#[tokio::test]
async fn credentials_never_follow_a_redirect() {
    let (elsewhere, heard) = serve("HTTP/1.1 200 OK\r\n\r\n".into(), b"").await;
    let (url, _) =
        serve(format!("HTTP/1.1 307 Moved\r\nLocation: {elsewhere}/x\r\nContent-Length: 0\r\n\r\n"), b"").await;
    assert_says(&version(&url, |_| {}).await.unwrap_err(), &["redirects to", &elsewhere]);
    assert_eq!(*heard.lock().unwrap(), "");
}

#[tokio::test]
async fn a_proxy_and_headers_are_used() {
    let (proxy, heard) = serve("HTTP/1.1 200 OK\r\n\r\n{\"data\":{\"version\":\"8.4.1\"}}".into(), b"").await;
    let (_held, port) = closed_port();
    let url = format!("http://127.0.0.1:{port}");
    let found = version(&url, |config| {
        config.proxy = Some(Secret::new(proxy));
        config.headers.push(("X-Gate".into(), Secret::new("open")));
    });
    assert_eq!(found.await.unwrap(), pve::Version(8, 4, 1));
    assert!(heard.lock().unwrap().contains("X-Gate: open\r\n"));
}

#[tokio::test]
async fn a_reply_that_is_endless_or_cut_short_is_an_error() {
    let (url, _) = serve("HTTP/1.1 200 OK\r\n\r\n".into(), &[b' '; 1 << 16]).await;
    assert_says(&version(&url, |_| {}).await.unwrap_err(), &["limit of 64 MiB"]);
    let (url, _) = serve("HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\n{".into(), b"").await;
    let error = Client::new(config(&url)).unwrap().post("/pools", Params::new()).await.unwrap_err();
    assert_eq!(error.kind(), Kind::OutcomeUnknown);
    assert_says(&error, &["cut short"]);
}

#[tokio::test]
async fn an_upload_arrives_whole_and_an_interrupted_one_leaves_nothing() {
    let sim = sim();
    let server = sim.listen(0).await.unwrap();
    let mut config = config(&server.url());
    config.tls.insecure = true;
    let client = Client::new(config).unwrap();
    let data: Vec<u8> = b"\r\n--x\r\n".iter().copied().cycle().take(700_000).collect();
    client.upload("pve", &"local:iso/a.iso".parse().unwrap(), &Content::Bytes(data.clone().into())).await.unwrap();
    assert!(sim.file("pve", "local:iso/a.iso").unwrap() == data);

    let huge = tempfile::NamedTempFile::new().unwrap();
    huge.as_file().set_len(64 << 30).unwrap();
    let (client, content) =
        (client.with_timeout(std::time::Duration::from_millis(200)), Content::File(huge.path().into()));
    let error = client.upload("pve", &"local:iso/b.iso".parse().unwrap(), &content).await.unwrap_err();
    assert_eq!(error.kind(), Kind::TimedOut);
    sim.settle().await;
    assert!(sim.volume("pve", "local:iso/b.iso").is_none());
}
