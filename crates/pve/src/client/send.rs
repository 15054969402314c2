//! Takes one call through login, failover and retries.

use std::sync::atomic::Ordering;
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use http::{HeaderMap, Method, Request, Response, StatusCode, header};
use jiff::fmt::rfc2822::DateTimeParser;
use serde_json::Value;
use tokio::time::{Instant, timeout};

use crate::transport::Body;
use crate::upload::Form;
use crate::{Client, Contended, Endpoint, Error, Kind, Params, Path, Result, Secret, Wait, lock};

/// How long a reply may take. Proxmox's own hops each give up after 30 s.
pub(crate) const SILENCE_LIMIT: Duration = Duration::from_secs(90);
/// The pauses before each repeat of a request that met a passing fault.
const RETRY_PAUSES_MS: [u64; 4] = [20, 100, 400, 1500];
/// No repeat starts later than this, so that slow failures do not add up.
const RETRY_WINDOW: Duration = Duration::from_secs(75);
/// The same for a node that is down, where each try takes seconds and seldom helps.
const UNREACHABLE_WINDOW: Duration = Duration::from_secs(2);
/// How long to contend for a lock when the caller has set no deadline.
const LOCK_WINDOW: Duration = Duration::from_secs(300);

pub(crate) struct Call {
    method: Method,
    path: Path,
    params: Params,
    pub form: Option<Form>,
    /// Whether running it twice does no harm.
    pub repeatable: bool,
}

impl Call {
    pub fn new(method: Method, path: Path, params: Params) -> Self {
        Self { repeatable: method == Method::GET, method, path, params, form: None }
    }

    fn name(&self) -> String {
        format!("{} {}", self.method, self.path)
    }
}

impl Client {
    /// Returns the whole reply, which is an object that has `data`.
    pub(crate) fn call(&self, call: Call) -> BoxFuture<'_, Result<Value>> {
        Box::pin(async move {
            let credentials = || self.waiter.guard("the login", self.credentials());
            let sent = credentials().await??;
            match self.send(&call, &sent).await {
                Err(error) if error.is(Kind::Unauthenticated) && self.forget_ticket(&sent).await => {
                    self.send(&call, &credentials().await??).await
                }
                outcome => outcome,
            }
        })
    }

    pub(crate) async fn send(&self, call: &Call, credentials: &HeaderMap) -> Result<Value> {
        lock(&self.inner.sent_secrets).extend(call.params.secrets().map(Secret::new));
        let mut wait = self.waiter.start(call.name());
        let mut pauses = RETRY_PAUSES_MS.into_iter().map(Duration::from_millis);
        loop {
            let error = match self.send_to_any(call, credentials).await {
                Ok(reply) => return Ok(reply),
                Err(error) => error,
            };
            let window = match error.kind() {
                Kind::LockTimeout => {
                    self.pause_for_lock(&mut wait, error).await?;
                    continue;
                }
                Kind::Unreachable => UNREACHABLE_WINDOW,
                Kind::OutcomeUnknown if call.repeatable => RETRY_WINDOW,
                _ => return Err(error),
            };
            match pauses.next().filter(|_| wait.elapsed() < window) {
                Some(pause) => wait.pause_at_least(pause).await?,
                None => return Err(error),
            }
        }
    }

    /// Pauses before another try for a lock, or gives `error` back when time is up.
    pub(crate) async fn pause_for_lock(&self, wait: &mut Wait, error: Error) -> Result<()> {
        if self.waiter.remaining().is_none() && wait.elapsed() > LOCK_WINDOW {
            return Err(error);
        }
        // Those who timed out together should not return together.
        let jitter = Duration::from_millis(fastrand::u64(50..250));
        let paused = wait.pause_at_least(wait.interval() + jitter).await;
        paused.map_err(|ended| if ended.is(Kind::TimedOut) { error } else { ended })
    }

    /// Tries the endpoint in use, and then the others for as long as that is safe.
    async fn send_to_any(&self, call: &Call, credentials: &HeaderMap) -> Result<Value> {
        let _turn = self.acquire(Contended::Node(call.path.node().map(Into::into))).await?;
        let endpoints = &self.inner.config.endpoints;
        let mut index = self.inner.endpoint.load(Ordering::Relaxed);
        let mut failures = Vec::new();
        loop {
            let error = match self.send_to(&endpoints[index], call, credentials).await {
                Ok(reply) => return Ok(reply),
                Err(error) => error,
            };
            // From 595 on, the endpoint itself is well and reports on another node.
            let endpoint_failed = error.is_transient() && matches!(error.status(), None | Some(502..=504));
            if !endpoint_failed {
                return Err(error);
            }
            let next = (index + 1) % endpoints.len();
            _ = self.inner.endpoint.compare_exchange(index, next, Ordering::Relaxed, Ordering::Relaxed);
            index = next;
            if error.is(Kind::OutcomeUnknown) && !call.repeatable {
                return Err(error);
            }
            failures.push(error.message().to_owned());
            if failures.len() == endpoints.len() {
                return Err(Error::new(error.kind(), failures.join("; ")).during(call.name()));
            }
        }
    }

    async fn send_to(&self, endpoint: &Endpoint, call: &Call, credentials: &HeaderMap) -> Result<Value> {
        let request = self.build(endpoint, call, credentials)?;
        let started = Instant::now();
        let exchange = self.inner.transport.send(request);
        let reply = match &call.form {
            // Proxmox discards an upload that breaks off, so only its last moments are heard out.
            Some(form) => form.supervise(&self.waiter, exchange).await?,
            None if call.repeatable => self.waiter.guard(&call.name(), timeout(SILENCE_LIMIT, exchange)).await?.ok(),
            None => timeout(SILENCE_LIMIT, exchange).await.ok(),
        };
        let reply = reply.unwrap_or_else(|| {
            let limit = SILENCE_LIMIT.as_secs();
            Err(Error::new(
                Kind::OutcomeUnknown,
                format!("{endpoint} gave no complete reply within the limit of {limit} s"),
            ))
        });
        if let Some(log) = &self.inner.config.log {
            let outcome = match &reply {
                Ok(reply) => reply.status().as_u16().to_string(),
                Err(error) => format!("{:?}", error.kind()),
            };
            let line = format!("{} {:?}: {outcome} in {} ms", call.name(), call.params, started.elapsed().as_millis());
            log(&line, outcome != "200");
        }
        reply.and_then(|reply| self.read(&reply)).map_err(|error| self.explain(error, call))
    }

    fn build(&self, endpoint: &Endpoint, call: &Call, credentials: &HeaderMap) -> Result<Request<Body>> {
        let mut url = endpoint.url_of(&call.path.encode()?);
        let params = call.params.encode();
        // Proxmox refuses a GET or DELETE that has a body.
        let in_body = call.form.is_none() && matches!(call.method, Method::POST | Method::PUT);
        if !in_body && !params.is_empty() {
            url = format!("{url}?{params}");
        }
        let mut request = Request::builder().method(&call.method);
        let (content_type, length, body) = match &call.form {
            Some(form) => (Some(form.content_type()), form.length(), form.body()),
            None if in_body => {
                let content_type = "application/x-www-form-urlencoded".to_owned();
                (Some(content_type), params.len() as u64, Body::Whole(params.into()))
            }
            None => (None, 0, Body::Whole(Bytes::new())),
        };
        if let Some(content_type) = content_type {
            request = request.header(header::CONTENT_TYPE, content_type).header(header::CONTENT_LENGTH, length);
        }
        for (name, value) in credentials.iter().chain(&self.inner.headers) {
            request = request.header(name, value);
        }
        request.uri(url).body(body).map_err(|why| Error::invalid(why.to_string()).during(call.name()))
    }

    fn read(&self, reply: &Response<Bytes>) -> Result<Value> {
        let date = reply.headers().get(header::DATE);
        if let Some(now) = date.and_then(|date| DateTimeParser::new().parse_timestamp(date.as_bytes()).ok()) {
            *lock(&self.inner.clock) = (now.as_second(), Instant::now());
        }
        if reply.status() != StatusCode::OK || reply.body().trim_ascii_start().starts_with(b"<") {
            return Err(Error::from_reply(reply));
        }
        match serde_json::from_slice::<Value>(reply.body()) {
            Ok(json) if json.get("data").is_some() => Ok(json),
            Err(why) if why.is_eof() => Err(Error::new(Kind::OutcomeUnknown, "the reply was cut short")),
            _ => Err(Error::new(Kind::BadReply, "the reply is not the Proxmox API's JSON")),
        }
    }

    /// Removes the secrets that the server repeats in `text`.
    pub(crate) fn hide_secrets(&self, text: &mut String) {
        let (config, sent) = (&self.inner.config, lock(&self.inner.sent_secrets));
        let headers = config.headers.iter().map(|(_, value)| value);
        let secrets = sent.iter().chain(headers).map(Secret::expose).chain(config.login.secrets());
        // Line by line, since a key may be quoted in part.
        for line in secrets.flat_map(str::lines).map(str::trim) {
            // Blanking a shorter one would garble the message, and so give the secret away.
            if line.len() >= 4 {
                *text = text.replace(line, "(hidden)");
            }
        }
    }

    fn explain(&self, error: Error, call: &Call) -> Error {
        let config = &self.inner.config;
        let error = error.edited(|text| self.hide_secrets(text));
        match error.kind() {
            Kind::Unauthenticated => error.advise(config.login.advice()),
            _ => error,
        }
        .during(call.name())
    }
}
