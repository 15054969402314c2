//! Serves the API over TLS on loopback, with pveproxy's rules for connections.

use std::io;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use futures_util::TryStreamExt;
use http::{HeaderValue, Request, header};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper_util::rt::{TokioIo, TokioTimer};
use rustls::pki_types::PrivatePkcs8KeyDer;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;

use crate::Sim;
use crate::cluster::Cluster;
use crate::faults::ReplyLost;

const IDLE_LIMIT: Duration = Duration::from_secs(5);
const REQUESTS_PER_CONNECTION: usize = 100;
const TLS_HANDSHAKE: u8 = 0x16;

/// The API's socket. It serves until `stop`, or until the runtime ends.
pub struct Listener {
    pub port: u16,
    /// The self-signed certificate, valid for `127.0.0.1` and `localhost`.
    pub certificate_pem: String,
    stopped: CancellationToken,
}

impl Listener {
    /// `https://127.0.0.1:PORT`
    pub fn url(&self) -> String {
        format!("https://127.0.0.1:{}", self.port)
    }

    /// Closes the socket and every connection.
    pub fn stop(&self) {
        self.stopped.cancel();
    }
}

impl Sim {
    /// Serves the API on 127.0.0.1, on the current runtime. Port 0 takes any free one.
    pub async fn listen(&self, port: u16) -> io::Result<Listener> {
        let identity =
            rcgen::generate_simple_self_signed(["127.0.0.1".into(), "localhost".into()]).map_err(io::Error::other)?;
        let key = PrivatePkcs8KeyDer::from(identity.signing_key.serialize_der());
        let tls = rustls::ServerConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into())
            .with_safe_default_protocol_versions()
            .and_then(|builder| {
                builder.with_no_client_auth().with_single_cert(vec![identity.cert.der().clone()], key.into())
            })
            .map_err(io::Error::other)?;
        let digest = aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, identity.cert.der());
        let pairs: Vec<_> = digest.as_ref().iter().map(|byte| format!("{byte:02X}")).collect();
        self.cluster.state().nodes[0].fingerprint = pairs.join(":");

        let socket = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await?;
        let stopped = CancellationToken::new();
        let listener = Listener {
            port: socket.local_addr()?.port(),
            certificate_pem: identity.cert.pem(),
            stopped: stopped.clone(),
        };
        let (cluster, acceptor) = (self.cluster.clone(), TlsAcceptor::from(Arc::new(tls)));
        tokio::spawn(async move {
            while let Some(accepted) = stopped.run_until_cancelled(socket.accept()).await {
                if let Ok((stream, _)) = accepted {
                    let connection = serve(cluster.clone(), acceptor.clone(), stream);
                    tokio::spawn(stopped.clone().run_until_cancelled_owned(connection));
                }
            }
        });
        Ok(listener)
    }
}

async fn serve(cluster: Cluster, acceptor: TlsAcceptor, mut stream: TcpStream) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let mut first = [0];
    stream.peek(&mut first).await?;
    if first != [TLS_HANDSHAKE] {
        return redirect(&mut stream).await;
    }
    let latency = cluster.with(|state| {
        state.traffic.connections += 1;
        state.traffic.latency
    });
    // One round trip for TCP's handshake, and one for TLS's.
    crate::timing::pause(latency * 2).await;
    let stream = acceptor.accept(stream).await?;
    let served = AtomicUsize::new(0);
    let service = hyper::service::service_fn(|request: Request<Incoming>| {
        let exhausted = served.fetch_add(1, Ordering::Relaxed) + 1 >= REQUESTS_PER_CONNECTION;
        let is_upload = request.uri().path().ends_with("/upload");
        let cluster = cluster.clone();
        async move {
            let (head, body) = request.into_parts();
            let body = Box::pin(body.into_data_stream().map_err(|_| ReplyLost));
            let mut response = super::answer(&cluster, head, body).await?.map(Full::new);
            let last = exhausted || is_upload || response.status().as_u16() >= 400;
            response
                .headers_mut()
                .insert(header::CONNECTION, HeaderValue::from_static(if last { "close" } else { "Keep-Alive" }));
            Ok::<_, ReplyLost>(response)
        }
    });
    hyper::server::conn::http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(IDLE_LIMIT)
        .title_case_headers(true)
        .serve_connection(TokioIo::new(stream), service)
        .await
        .map_err(io::Error::other)
}

/// Answers plain HTTP with a redirect to HTTPS.
async fn redirect(stream: &mut TcpStream) -> io::Result<()> {
    let mut head = vec![0; 8192];
    let length = stream.read(&mut head).await?;
    let head = String::from_utf8_lossy(&head[..length]);
    let status = if head.starts_with("GET ") { "301 Moved Permanently" } else { "308 Permanent Redirect" };
    let location = format!("https://{}{}", stream.local_addr()?, head.split(' ').nth(1).unwrap_or("/"));
    stream.write_all(format!("HTTP/1.1 {status}\r\nLocation: {location}\r\nConnection: close\r\n\r\n").as_bytes()).await
}
