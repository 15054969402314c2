//! Replies, in the shapes that Proxmox's layers give them.

use std::io::Write;

use bytes::Bytes;
use flate2::{Compression, write::GzEncoder};
use http::{HeaderMap, HeaderValue, Response, StatusCode, header};
use hyper::ext::ReasonPhrase;
use serde_json::{Map, Value, json};

use crate::error::Error;

pub struct Reply {
    pub status: u16,
    reason: Option<String>,
    body: Bytes,
    is_json: bool,
}

impl Reply {
    pub fn data(data: Value, mut beside: Map<String, Value>) -> Self {
        beside.insert("data".into(), data);
        Self::raw(200, Value::Object(beside).to_string().into())
    }

    pub fn raw(status: u16, body: Bytes) -> Self {
        Self { status, reason: None, body, is_json: true }
    }

    /// A reason phrase and no body.
    pub fn bare(status: u16, reason: &str) -> Self {
        Self { status, reason: Some(reason.into()), body: Bytes::new(), is_json: false }
    }

    /// A refusal by the HTTP layer, which repeats its reason as plain text.
    pub fn plain(status: u16, reason: &str) -> Self {
        Self { body: reason.to_owned().into(), ..Self::bare(status, reason) }
    }

    pub fn encode(self, request: &HeaderMap) -> Response<Bytes> {
        let mut response = Response::new(self.body);
        *response.status_mut() = StatusCode::from_u16(self.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        if let Some(reason) = self.reason.and_then(|reason| ReasonPhrase::try_from(reason).ok()) {
            response.extensions_mut().insert(reason);
        }
        response.headers_mut().insert(header::SERVER, HeaderValue::from_static("pve-api-daemon/3.0"));
        if self.is_json {
            response
                .headers_mut()
                .insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json;charset=UTF-8"));
        }
        let wants_gzip = super::request::header(request, "accept-encoding").is_some_and(|names| names.contains("gzip"));
        if wants_gzip
            && response.body().len() > 1024
            && let Ok(compressed) = gzip(response.body())
        {
            *response.body_mut() = compressed.into();
            response.headers_mut().insert(header::CONTENT_ENCODING, HeaderValue::from_static("gzip"));
        }
        response
    }
}

impl From<Error> for Reply {
    fn from(error: Error) -> Self {
        let reason = error.message.lines().next().unwrap_or_default();
        if error.status >= 595 {
            return Self::bare(error.status, reason);
        }
        let ending = if error.status == 501 { "" } else { "\n" };
        let mut body = json!({"data": null, "message": format!("{}{ending}", error.message)});
        if !error.errors.is_empty() {
            body["errors"] = json!(error.errors);
        }
        Self { reason: Some(reason.into()), ..Self::raw(error.status, body.to_string().into()) }
    }
}

fn gzip(bytes: &[u8]) -> std::io::Result<Vec<u8>> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes)?;
    encoder.finish()
}
