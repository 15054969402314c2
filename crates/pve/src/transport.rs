//! Carries one request to a server and its reply back, with no retry and no login.

use std::error::Error as StdError;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::{Bytes, BytesMut};
use futures_util::TryStreamExt;
use futures_util::stream::BoxStream;
use http::{Request, Response};
use reqwest::Url;
use rustls::CertificateError;

use crate::tls::Refused;
use crate::{Config, Error, Kind, Result, Tls};

/// The largest reply, after decompression. Listing 10,000 guests takes about 5 MiB.
pub const REPLY_LIMIT: usize = 64 << 20;
pub(crate) const CONNECT_LIMIT: Duration = Duration::from_secs(10);
/// pveproxy closes an idle connection after 5 s without a word, which would cost a write its reply.
const IDLE_LIMIT: Duration = Duration::from_secs(3);

#[async_trait]
pub trait Transport: Send + Sync {
    /// Fails with [`Kind::Unreachable`] only if nothing was sent, and with
    /// [`Kind::OutcomeUnknown`] if the connection broke afterwards.
    async fn send(&self, request: Request<Body>) -> Result<Response<Bytes>>;
}

pub enum Body {
    Whole(Bytes),
    Streamed(BoxStream<'static, io::Result<Bytes>>),
}

/// A transport that calls `handle` and opens no socket.
pub fn from_fn<F, R>(handle: F) -> Arc<dyn Transport>
where
    F: Fn(Request<Bytes>) -> R + Send + Sync + 'static,
    R: Future<Output = Result<Response<Bytes>>> + Send,
{
    Arc::new(FromFn(handle))
}

struct FromFn<F>(F);

#[async_trait]
impl<F, R> Transport for FromFn<F>
where
    F: Fn(Request<Bytes>) -> R + Send + Sync,
    R: Future<Output = Result<Response<Bytes>>> + Send,
{
    async fn send(&self, request: Request<Body>) -> Result<Response<Bytes>> {
        let (head, body) = request.into_parts();
        let body = match body {
            Body::Whole(bytes) => bytes,
            Body::Streamed(chunks) => {
                let whole = chunks.try_collect::<BytesMut>().await;
                whole.map_err(|why| Error::new(Kind::OutcomeUnknown, why.to_string()))?.freeze()
            }
        };
        self.0(Request::from_parts(head, body)).await
    }
}

/// The real network.
pub(crate) struct Network(reqwest::Client);

impl Network {
    pub fn new(config: &Config) -> Result<Self> {
        let urls: Vec<_> = config.endpoints.iter().map(|endpoint| endpoint.url()).collect();
        let mut builder = http_client(&config.tls, &urls)?
            .redirect(reqwest::redirect::Policy::none())
            .http1_only()
            .http1_title_case_headers()
            .pool_idle_timeout(IDLE_LIMIT);
        if let Some(proxy) = &config.proxy {
            let proxy = reqwest::Proxy::all(proxy.expose().trim())
                .map_err(|_| Error::invalid("The proxy is not a URL. Write it like http://proxy.example.com:3128."))?;
            builder = builder.proxy(proxy);
        }
        builder.build().map(Self).map_err(|why| Error::new(Kind::Other, root_cause(&why)))
    }
}

#[async_trait]
impl Transport for Network {
    async fn send(&self, request: Request<Body>) -> Result<Response<Bytes>> {
        let server = request.uri().authority().map(ToString::to_string).unwrap_or_default();
        let failed = |why| network_error(&server, why);
        let request = request.map(|body| match body {
            Body::Whole(bytes) => reqwest::Body::from(bytes),
            Body::Streamed(chunks) => reqwest::Body::wrap_stream(chunks),
        });
        let mut reply = self.0.execute(request.try_into().map_err(failed)?).await.map_err(failed)?;
        let mut body = Vec::new();
        while let Some(chunk) = reply.chunk().await.map_err(failed)? {
            if body.len() + chunk.len() > REPLY_LIMIT {
                let limit = REPLY_LIMIT >> 20;
                return Err(Error::new(
                    Kind::BadReply,
                    format!("the reply from {server} is over the limit of {limit} MiB"),
                ));
            }
            body.extend_from_slice(&chunk);
        }
        Ok(Response::from(reply).map(|_| body.into()))
    }
}

/// What every HTTP client of ours has in common. `urls` are the servers that it is meant for.
pub(crate) fn http_client(tls: &Tls, urls: &[&Url]) -> Result<reqwest::ClientBuilder> {
    let builder = reqwest::Client::builder()
        .tls_backend_preconfigured(tls.client_config()?)
        .user_agent(concat!("pveform/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(CONNECT_LIMIT);
    // A tunnel on this machine is out of reach for a proxy that the environment names.
    Ok(if urls.iter().all(|url| is_local(url)) { builder.no_proxy() } else { builder })
}

pub(crate) fn is_local(url: &Url) -> bool {
    matches!(url.host_str(), Some("localhost" | "127.0.0.1" | "[::1]"))
}

pub(crate) fn network_error(server: &str, error: reqwest::Error) -> Error {
    let error = error.without_url();
    let cause = root_cause(&error);
    if let Some(Refused { reason, fingerprint }) = causes(&error).find_map(refusal) {
        return Error::new(Kind::Untrusted, format!("the certificate of {server} is not trusted: {reason}")).advise(
            format!(
                "If `pvenode cert info` on the node shows the same fingerprint, add this line to the \
             provider block:\n\n  fingerprint = \"{fingerprint}\"\n\nOr set ca_certificate to the \
             cluster's /etc/pve/pve-root-ca.pem, which also covers other nodes and renewals."
            ),
        );
    }
    if error.is_connect() || error.is_builder() {
        return Error::new(Kind::Unreachable, format!("cannot connect to {server}: {cause}"));
    }
    Error::new(Kind::OutcomeUnknown, format!("the reply from {server} was cut short: {cause}"))
}

fn refusal<'a>(error: &'a (dyn StdError + 'static)) -> Option<&'a Refused> {
    match error.downcast_ref()? {
        rustls::Error::InvalidCertificate(CertificateError::Other(other)) => other.0.downcast_ref(),
        _ => None,
    }
}

fn causes<'a>(error: &'a (dyn StdError + 'static)) -> impl Iterator<Item = &'a (dyn StdError + 'static)> {
    // The `source` of an `io::Error` skips the error that it wraps.
    std::iter::successors(Some(error), |error| match error.downcast_ref::<io::Error>() {
        Some(error) => error.get_ref().map(|inner| inner as _),
        None => (*error).source(),
    })
}

pub(crate) fn root_cause(error: &(dyn StdError + 'static)) -> String {
    causes(error).last().unwrap_or(error).to_string()
}
