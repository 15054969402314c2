//! Fetches a file from a web server to this machine. No Proxmox credential comes near it.

use std::path::Path;

use http::{Method, header};
use jiff::{Timestamp, fmt::rfc2822::DateTimeParser};
use reqwest::{Response, Url};
use tokio::io::{AsyncWriteExt, BufWriter};

use crate::client::SILENCE_LIMIT;
use crate::transport::{http_client, network_error, root_cause};
use crate::upload::CHUNK;
use crate::{Error, Kind, Result, Tls};

/// Errors name its host and path only, as the rest of a URL often holds a secret.
pub struct WebFile {
    url: Url,
    client: reqwest::Client,
}

/// What tells one version of a file from the next.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Stamp {
    pub modified: Option<Timestamp>,
    pub size: Option<u64>,
    pub tag: Option<String>,
}

impl WebFile {
    pub fn new(url: &str, tls: &Tls) -> Result<Self> {
        let url = Url::parse(url.trim()).map_err(|why| Error::invalid(format!("This is not a URL: {why}.")))?;
        // A `.tar.gz` that is served as gzip-encoded has to stay compressed.
        let client = http_client(tls, &[&url])?.no_gzip().referer(false).read_timeout(SILENCE_LIMIT).build();
        Ok(Self { url, client: client.map_err(|why| Error::new(Kind::Other, root_cause(&why)))? })
    }

    pub async fn stamp(&self) -> Result<Stamp> {
        Ok(stamp_of(&self.request(Method::HEAD).await?))
    }

    /// Streams the file into `target`, which must exist.
    pub async fn save(&self, target: &Path) -> Result<Stamp> {
        let unwritable = |why| Error::new(Kind::Other, format!("Cannot write {}: {why}.", target.display()));
        let mut reply = self.request(Method::GET).await?;
        let stamp = stamp_of(&reply);
        let file = tokio::fs::OpenOptions::new().write(true).truncate(true).open(target).await;
        let mut file = BufWriter::with_capacity(CHUNK, file.map_err(unwritable)?);
        while let Some(chunk) = reply.chunk().await.map_err(|why| self.broke(why))? {
            file.write_all(&chunk).await.map_err(unwritable)?;
        }
        file.flush().await.map_err(unwritable)?;
        Ok(stamp)
    }

    async fn request(&self, method: Method) -> Result<Response> {
        let reply = self.client.request(method, self.url.clone()).send().await;
        match reply.map_err(|why| self.broke(why))? {
            reply if reply.status().is_success() => Ok(reply),
            reply => Err(self.failed(&format!("the server answered {}", reply.status()))),
        }
    }

    fn broke(&self, why: reqwest::Error) -> Error {
        self.failed(network_error(self.host(), why).message())
    }

    fn failed(&self, why: &str) -> Error {
        Error::new(Kind::Other, why)
            .during(format!("Fetching {}{}", self.host(), self.url.path()))
            .advise("Check the URL, and that the machine that runs Terraform can reach it and trusts its certificate.")
    }

    fn host(&self) -> &str {
        self.url.host_str().unwrap_or_default()
    }
}

fn stamp_of(reply: &Response) -> Stamp {
    let header = |name| reply.headers().get(name)?.to_str().ok();
    Stamp {
        modified: header(header::LAST_MODIFIED).and_then(|date| DateTimeParser::new().parse_timestamp(date).ok()),
        size: header(header::CONTENT_LENGTH).and_then(|length| length.parse().ok()),
        tag: header(header::ETAG).and_then(|tag| tag.split('"').nth(1)).map(Into::into),
    }
}
