//! The TLS socket: keep-alive, compression and uploads.

use std::sync::Arc;

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::client::conn::http1::SendRequest;
use pve_sim::{Listener, ROOT_TOKEN, Sim};
use rustls::pki_types::{CertificateDer, pem::PemObject};

use crate::options;

type Connection = SendRequest<Full<Bytes>>;

async fn connect(listener: &Listener) -> Connection {
    let mut roots = rustls::RootCertStore::empty();
    roots.add(CertificateDer::from_pem_slice(listener.certificate_pem.as_bytes()).unwrap()).unwrap();
    let tls = rustls::ClientConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_root_certificates(roots)
        .with_no_client_auth();
    let socket = tokio::net::TcpStream::connect(("127.0.0.1", listener.port)).await.unwrap();
    let stream =
        tokio_rustls::TlsConnector::from(Arc::new(tls)).connect("127.0.0.1".try_into().unwrap(), socket).await.unwrap();
    let (connection, driver) =
        hyper::client::conn::http1::handshake(hyper_util::rt::TokioIo::new(stream)).await.unwrap();
    tokio::spawn(driver);
    connection
}

async fn send(
    connection: &mut Connection,
    path: &str,
    upload: Option<Vec<u8>>,
) -> hyper::Result<http::response::Parts> {
    let request = http::Request::builder()
        .method(if upload.is_some() { "POST" } else { "GET" })
        .uri(format!("/api2/json{path}"))
        .header("Authorization", format!("PVEAPIToken={ROOT_TOKEN}"))
        .header("Accept-Encoding", "gzip")
        .header("Content-Type", "multipart/form-data; boundary=b");
    connection.ready().await?;
    let (head, body) =
        connection.send_request(request.body(upload.unwrap_or_default().into()).unwrap()).await?.into_parts();
    body.collect().await?;
    Ok(head)
}

#[tokio::test]
async fn a_connection_lasts_until_an_error_or_its_hundredth_request() {
    let listener = Sim::new(options()).listen(0).await.unwrap();
    let mut connection = connect(&listener).await;
    assert_eq!(send(&mut connection, "/access/roles", None).await.unwrap().headers["content-encoding"], "gzip");
    let refusal = send(&mut connection, "/pools/x", None).await.unwrap();
    assert_eq!(refusal.extensions.get::<hyper::ext::ReasonPhrase>().unwrap().as_bytes(), b"pool 'x' does not exist");
    assert!(send(&mut connection, "/version", None).await.is_err());

    let mut connection = connect(&listener).await;
    let mut served = 0;
    while served < 200 && send(&mut connection, "/version", None).await.is_ok() {
        served += 1;
    }
    assert_eq!(served, 100);
}

#[tokio::test]
async fn an_idle_connection_is_closed() {
    let listener = Sim::new(options()).listen(0).await.unwrap();
    let mut connection = connect(&listener).await;
    send(&mut connection, "/version", None).await.unwrap();
    tokio::time::pause();
    tokio::time::sleep(std::time::Duration::from_secs(6)).await;
    tokio::time::resume();
    assert!(send(&mut connection, "/version", None).await.is_err());
}

#[tokio::test]
async fn only_a_small_upload_keeps_its_bytes() {
    let sim = Sim::new(options());
    let listener = sim.listen(0).await.unwrap();
    for (length, kept) in [(1000, true), (5 << 20, false)] {
        let content = b"\r\n--b\r\nxyz".repeat(length / 10);
        let head = "--b\r\nContent-Disposition: form-data; name=\"filename\"; filename=\"a.iso\"\r\n\r\n";
        let body = [head.as_bytes(), &content, b"\r\n--b--\r\n"].concat();
        let reply = send(&mut connect(&listener).await, "/nodes/pve/storage/local/upload?content=iso", Some(body))
            .await
            .unwrap();
        assert_eq!(reply.status, 200);
        sim.settle().await;
        assert_eq!(sim.volume("pve", "local:iso/a.iso").unwrap().size, length as u64);
        assert_eq!(sim.file("pve", "local:iso/a.iso"), kept.then(|| content.into()));
    }
}
