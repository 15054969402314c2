//! The plugin's life: the handshake line, the socket, gRPC framing and shutdown.

use std::convert::Infallible;
use std::future::{Ready, ready};
use std::io::{self, Write};
use std::sync::Arc;

use bytes::{Buf, BufMut, Bytes};
use futures_util::stream::{self, BoxStream, StreamExt};
use hyper::server::conn::http2;
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_rustls::TlsAcceptor;
use tokio_util::either::Either;
use tonic::Status;
use tonic::codec::{Codec, DecodeBuf, Decoder, EncodeBuf, Encoder};
use tonic::server::{Grpc, ServerStreamingService};

use crate::rpc::Rpc;
use crate::{Call, CancellationToken, Provider, log, tls};

const MAGIC_COOKIE: &str = "d602bf8f470bc67ca7faa0386276bbdd4330efaf76d1a219cb4d6991ca9872b2";
const MAX_REQUEST_BYTES: usize = 256 << 20;

/// Whether Terraform or OpenTofu started this process as a plugin.
pub fn started_by_cli() -> bool {
    std::env::var("TF_PLUGIN_MAGIC_COOKIE").is_ok_and(|cookie| cookie == MAGIC_COOKIE)
}

/// Serves `provider` until the CLI says to shut down. The process must then exit at once, or the CLI waits for it.
pub async fn serve(provider: Arc<dyn Provider>) -> io::Result<()> {
    // A panic's message may quote a secret, so log only its place.
    std::panic::set_hook(Box::new(|panic| {
        log::error(format_args!("panic at {}", panic.location().map(ToString::to_string).unwrap_or_default()));
    }));
    // Ctrl-C reaches us too. The CLI follows it with StopProvider, and waits to save what is half made.
    #[cfg(unix)]
    let _interrupts = tokio::signal::unix::signal(tokio::signal::unix::SignalKind::interrupt())?;
    #[cfg(windows)]
    let _interrupts = tokio::signal::windows::ctrl_c()?;

    let (acceptor, certificate) = match std::env::var("PLUGIN_CLIENT_CERT") {
        Ok(client) if !client.is_empty() => {
            let (acceptor, certificate) = tls::acceptor(&client).map_err(io::Error::other)?;
            (Some(acceptor), certificate)
        }
        _ => (None, String::new()),
    };
    #[cfg(unix)]
    let (listener, address, _folder) = listen()?;
    #[cfg(windows)]
    let (listener, address) = listen().await?;
    writeln!(io::stdout(), "1|6|{address}|grpc|{certificate}")?;

    let server = Server { provider, stop: CancellationToken::new(), shutdown: CancellationToken::new() };
    while let Some(accepted) = server.shutdown.run_until_cancelled(listener.accept()).await {
        let connection = server.clone().connection(accepted?.0, acceptor.clone());
        tokio::spawn(async {
            // All that the CLI says of a failure here is "Plugin did not respond".
            if let Err(error) = connection.await {
                log::warn(format_args!("connection to the CLI ended: {error}"));
            }
        });
    }
    Ok(())
}

#[cfg(unix)]
fn listen() -> io::Result<(tokio::net::UnixListener, String, tempfile::TempDir)> {
    use std::os::unix::fs::PermissionsExt;

    let parent = std::env::var_os("PLUGIN_UNIX_SOCKET_DIR").map_or_else(std::env::temp_dir, Into::into);
    let folder = tempfile::Builder::new().permissions(PermissionsExt::from_mode(0o700)).tempdir_in(parent)?;
    let path = folder.path().join("plugin");
    Ok((tokio::net::UnixListener::bind(&path)?, format!("unix|{}", path.display()), folder))
}

#[cfg(windows)]
async fn listen() -> io::Result<(tokio::net::TcpListener, String)> {
    let listener = tokio::net::TcpListener::bind((std::net::Ipv4Addr::LOCALHOST, 0)).await?;
    let address = format!("tcp|{}", listener.local_addr()?);
    Ok((listener, address))
}

#[derive(Clone)]
struct Server {
    provider: Arc<dyn Provider>,
    stop: CancellationToken,
    shutdown: CancellationToken,
}

impl Server {
    async fn connection(
        self,
        socket: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
        acceptor: Option<TlsAcceptor>,
    ) -> io::Result<()> {
        let socket = match acceptor {
            Some(acceptor) => Either::Left(acceptor.accept(socket).await?),
            None => Either::Right(socket),
        };
        let service = hyper::service::service_fn(move |request: http::Request<hyper::body::Incoming>| {
            let route = Route { server: self.clone(), path: request.uri().path().to_owned() };
            async move {
                if route.path == "/plugin.GRPCController/Shutdown" {
                    route.server.shutdown.cancel();
                }
                if !route.path.starts_with("/tfplugin6.Provider/") {
                    return Ok(Status::unimplemented("").into_http());
                }
                // On the wire, a single reply is a stream of one.
                let mut grpc = Grpc::new(Undecoded).max_decoding_message_size(MAX_REQUEST_BYTES);
                Ok::<_, Infallible>(grpc.server_streaming(route, request).await)
            }
        });
        // Without a limit on streams, `-parallelism` alone decides how much runs at once.
        let mut http = http2::Builder::new(TokioExecutor::new());
        http.max_concurrent_streams(None);
        http.serve_connection(TokioIo::new(socket), service).await.map_err(io::Error::other)
    }
}

struct Route {
    server: Server,
    path: String,
}

impl ServerStreamingService<Bytes> for Route {
    type Response = Vec<u8>;
    type ResponseStream = BoxStream<'static, Result<Vec<u8>, Status>>;
    type Future = Ready<Result<tonic::Response<Self::ResponseStream>, Status>>;

    fn call(&mut self, request: tonic::Request<Bytes>) -> Self::Future {
        let (replies, mut receiver) = tokio::sync::mpsc::unbounded_channel();
        let rpc = Rpc {
            provider: self.server.provider.clone(),
            call: Call::new(self.server.stop.clone()),
            request: request.into_inner(),
            replies,
        };
        let method = self.path.rsplit('/').next().unwrap_or_default().to_owned();
        // A task of its own, so that a dropped request cannot abandon a write half way.
        tokio::spawn(async move { rpc.answer(&method).await });
        ready(Ok(tonic::Response::new(stream::poll_fn(move |cx| receiver.poll_recv(cx)).boxed())))
    }
}

/// Leaves messages as bytes, so that one instance of tonic's generic machinery serves every method.
struct Undecoded;

impl Codec for Undecoded {
    type Encode = Vec<u8>;
    type Decode = Bytes;
    type Encoder = Self;
    type Decoder = Self;

    fn encoder(&mut self) -> Self {
        Self
    }

    fn decoder(&mut self) -> Self {
        Self
    }
}

impl Encoder for Undecoded {
    type Item = Vec<u8>;
    type Error = Status;

    fn encode(&mut self, message: Vec<u8>, buffer: &mut EncodeBuf<'_>) -> Result<(), Status> {
        buffer.put_slice(&message);
        Ok(())
    }
}

impl Decoder for Undecoded {
    type Item = Bytes;
    type Error = Status;

    fn decode(&mut self, buffer: &mut DecodeBuf<'_>) -> Result<Option<Bytes>, Status> {
        Ok(Some(buffer.copy_to_bytes(buffer.remaining())))
    }
}
