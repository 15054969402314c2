//! Where the cluster is, and how to reach it.

use std::sync::Arc;
use std::{fmt, str::FromStr};

use reqwest::Url;

use crate::{Error, Login, Result, Secret, Tls};

/// Receives one line for each request: its method, path, parameter names, outcome and duration.
/// No value, header or body reaches it. The flag says whether the request failed.
pub type Log = Arc<dyn Fn(&str, bool) + Send + Sync>;

#[derive(Clone)]
pub struct Config {
    /// Tried in order. One that works stays in use until it fails.
    pub endpoints: Vec<Endpoint>,
    pub login: Login,
    pub tls: Tls,
    /// Sent with every request, for a proxy that authenticates.
    pub headers: Vec<(String, Secret)>,
    /// An `http`, `https` or `socks5` URL. Without one, `HTTPS_PROXY` and `NO_PROXY` apply.
    pub proxy: Option<Secret>,
    pub log: Option<Log>,
    pub ssh: crate::ssh::Config,
}

impl Config {
    pub fn new(endpoint: Endpoint, login: Login) -> Self {
        Self {
            endpoints: vec![endpoint],
            login,
            tls: Tls::default(),
            headers: Vec::new(),
            proxy: None,
            log: None,
            ssh: Default::default(),
        }
    }
}

/// A node's API, with or without `/api2/json` or a final slash.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Endpoint(Url);

impl Endpoint {
    /// Whether requests would cross a network unencrypted.
    pub fn is_exposed(&self) -> bool {
        self.0.scheme() == "http" && !crate::transport::is_local(&self.0)
    }

    pub(crate) fn url_of(&self, encoded_path: &str) -> String {
        format!("{self}/api2/json{encoded_path}")
    }

    pub(crate) fn url(&self) -> &Url {
        &self.0
    }
}

impl FromStr for Endpoint {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        // The text is not repeated, as it may hold a password.
        let invalid =
            |why: &str| Error::invalid(format!("The endpoint {why}. Write it like https://pve.example.com:8006."));
        let mut url = Url::parse(text.trim()).map_err(|why| invalid(&format!("is not a URL ({why})")))?;
        if !url.username().is_empty() || url.password().is_some() {
            return Err(invalid("cannot hold a user name or password"));
        }
        if !matches!(url.scheme(), "https" | "http") {
            return Err(invalid("must start with https://"));
        }
        let path = url.path().trim_end_matches('/');
        let prefix = path.strip_suffix("/api2/json").unwrap_or(path).to_owned();
        url.set_path(&prefix);
        // An address copied from the web interface ends in `#v1:0:...`.
        url.set_fragment(None);
        url.set_query(None);
        Ok(Self(url))
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0.as_str().trim_end_matches('/'))
    }
}
