//! The handle through which everything is asked of a cluster.

mod send;

use std::sync::atomic::AtomicUsize;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use http::{HeaderMap, HeaderName, Method};
use serde_json::{Map, Value};
use tokio::time::Instant;

pub(crate) use send::{Call, SILENCE_LIMIT};

use crate::limits::Limits;
use crate::login::{Session, secret_header};
use crate::task::Tasks;
use crate::transport::{Network, Transport};
use crate::{
    CancellationToken, Config, Error, Kind, Lenient, Params, Path, Result, Secret, Shared, Urgency, Waiter, lock,
};

/// A cheap handle. Clones share the login, connections, limits and lists, and each has its own
/// deadline and cancellation. Those end reads and waits, and keep a write from being sent; a write
/// that has been sent is always heard out.
#[derive(Clone)]
pub struct Client {
    pub(crate) inner: Arc<Inner>,
    waiter: Waiter,
    pub(crate) urgency: Urgency,
}

pub(crate) struct Inner {
    pub config: Config,
    pub session: tokio::sync::Mutex<Session>,
    pub limits: Limits,
    pub tasks: Tasks,
    pub shells: Shared<String, crate::ssh::Connection>,
    pub warnings: Mutex<Vec<String>>,
    /// Every secret that has been a parameter. A task may repeat one long after its request.
    sent_secrets: Mutex<Vec<Secret>>,
    transport: Arc<dyn Transport>,
    headers: HeaderMap,
    /// The index of the endpoint in use.
    endpoint: AtomicUsize,
    /// The server's time in seconds since 1970, and when it was that.
    clock: Mutex<(i64, Instant)>,
    lists: Shared<(Path, Params), Vec<Value>>,
    version: Shared<(), Version>,
}

/// The version of pve-manager on the node that we talk to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version(pub u32, pub u32, pub u32);

impl Client {
    /// Sends nothing until the first request.
    pub fn new(config: Config) -> Result<Self> {
        let network = Arc::new(Network::new(&config)?);
        Self::with_transport(config, network)
    }

    pub fn with_transport(config: Config, transport: Arc<dyn Transport>) -> Result<Self> {
        if config.endpoints.is_empty() {
            return Err(Error::invalid("No endpoint is configured."));
        }
        let mut headers = HeaderMap::new();
        for (name, value) in &config.headers {
            let name = HeaderName::try_from(name.trim()).map_err(|_| {
                Error::invalid("A header's name can hold only letters, digits and marks such as - and _.")
            })?;
            headers.append(name, secret_header(value.expose())?);
        }
        Ok(Self::from_inner(Arc::new(Inner {
            config,
            transport,
            headers,
            session: Default::default(),
            limits: Limits::default(),
            tasks: Tasks::default(),
            shells: Shared::default(),
            warnings: Mutex::default(),
            sent_secrets: Mutex::default(),
            endpoint: AtomicUsize::new(0),
            clock: Mutex::new((jiff::Timestamp::now().as_second(), Instant::now())),
            lists: Shared::default(),
            version: Shared::default(),
        })))
    }

    pub(crate) fn from_inner(inner: Arc<Inner>) -> Self {
        Self { inner, waiter: Waiter::default(), urgency: Urgency::default() }
    }

    pub fn waiter(&self) -> &Waiter {
        &self.waiter
    }

    pub fn with_waiter(&self, waiter: Waiter) -> Self {
        Self { waiter, ..self.clone() }
    }

    pub fn with_urgency(&self, urgency: Urgency) -> Self {
        Self { urgency, ..self.clone() }
    }

    pub fn with_cancel(&self, cancel: CancellationToken) -> Self {
        self.with_waiter(self.waiter.with_cancel(cancel))
    }

    /// Gives up `limit` from now, unless an earlier deadline already holds.
    pub fn with_timeout(&self, limit: Duration) -> Self {
        self.with_waiter(self.waiter.with_timeout(limit))
    }

    /// A handle with no deadline and no cancellation, to learn an outcome or to clean up.
    pub fn uninterruptible(&self) -> Self {
        self.with_waiter(Waiter::default())
    }

    pub fn config(&self) -> &Config {
        &self.inner.config
    }

    /// `user@realm`, or `user@realm!name` with a token.
    pub fn identity(&self) -> String {
        self.inner.config.login.identity()
    }

    /// Whether root-only settings are allowed, which they are for no token.
    pub fn is_root(&self) -> bool {
        self.identity() == "root@pam"
    }

    /// What the user should hear of though nothing failed, such as a new SSH host key.
    /// Each warning is returned once.
    pub fn take_warnings(&self) -> Vec<String> {
        std::mem::take(&mut lock(&self.inner.warnings))
    }

    /// Returns the reply's `data`. A read is repeated after a passing fault.
    pub async fn get(&self, path: impl Into<Path>, params: Params) -> Result<Value> {
        self.request(Method::GET, path.into(), params).await
    }

    /// A write is repeated only if it cannot have run, which includes a lock timeout.
    pub async fn post(&self, path: impl Into<Path>, params: Params) -> Result<Value> {
        self.request(Method::POST, path.into(), params).await
    }

    pub async fn put(&self, path: impl Into<Path>, params: Params) -> Result<Value> {
        self.request(Method::PUT, path.into(), params).await
    }

    pub async fn delete(&self, path: impl Into<Path>, params: Params) -> Result<Value> {
        self.request(Method::DELETE, path.into(), params).await
    }

    pub async fn request(&self, method: Method, path: Path, params: Params) -> Result<Value> {
        Ok(self.call(Call::new(method, path, params)).await?["data"].take())
    }

    /// The whole reply, for the few calls that put something beside `data`.
    pub async fn get_envelope(&self, path: impl Into<Path>, params: Params) -> Result<Value> {
        self.call(Call::new(Method::GET, path.into(), params)).await
    }

    /// Reads a list. Any other reply is an error, so that it cannot pass for "nothing there".
    pub async fn get_list(&self, path: impl Into<Path>, params: Params) -> Result<Vec<Value>> {
        let path = path.into();
        match self.get(&path, params).await? {
            Value::Array(items) => Ok(items),
            _ => Err(wrong_type(&path, "a list")),
        }
    }

    /// Reads an object. Any other reply is an error.
    pub async fn get_object(&self, path: impl Into<Path>, params: Params) -> Result<Map<String, Value>> {
        let path = path.into();
        match self.get(&path, params).await? {
            Value::Object(fields) => Ok(fields),
            _ => Err(wrong_type(&path, "an object")),
        }
    }

    /// Reads a list once for each run. After a write, patch it or forget it.
    pub async fn shared_list(&self, path: impl Into<Path>, params: Params) -> Result<Arc<Vec<Value>>> {
        let path = path.into();
        self.inner.lists.get((path.clone(), params.clone()), self.get_list(path, params)).await
    }

    /// See [`Shared::patch`].
    pub async fn patch_list(&self, path: impl Into<Path>, params: Params, edit: impl FnOnce(&mut Vec<Value>)) {
        self.inner.lists.patch(&(path.into(), params), edit).await;
    }

    /// Forgets the lists at `path`, whatever their parameters.
    pub fn forget_list(&self, path: impl Into<Path>) {
        let path = path.into();
        self.inner.lists.forget_where(|(listed, _)| *listed == path);
    }

    /// Asked once for each run.
    pub async fn version(&self) -> Result<Version> {
        let fetch = async {
            let text = self.get("/version", Params::new()).await?["version"].text().unwrap_or_default();
            let mut numbers = text.split(['.', '-', '~']).map(|number| number.parse().ok());
            let mut next = || numbers.next().flatten();
            let major = next().ok_or_else(|| wrong_type(&"/version".into(), "a version"))?;
            Ok(Version(major, next().unwrap_or(0), next().unwrap_or(0)))
        };
        self.inner.version.get((), fetch).await.map(|version| *version)
    }

    /// Seconds since 1970 on the server's clock, which may differ from ours.
    pub(crate) fn server_time(&self) -> i64 {
        let (seconds, at) = *lock(&self.inner.clock);
        seconds + at.elapsed().as_secs() as i64
    }
}

pub(crate) fn wrong_type(path: &Path, wanted: &str) -> Error {
    Error::new(Kind::BadReply, format!("The reply from {path} is not {wanted}."))
}
