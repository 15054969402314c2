//! Turns an HTTP request into an authenticated `Call`, or refuses it as the HTTP layer would.

use futures_util::StreamExt;
use http::HeaderMap;
use http::request::Parts;
use percent_encoding::percent_decode_str;
use serde_json::Value;

use super::reply::Reply;
use super::{Body, multipart};
use crate::access::Credentials;
use crate::call::{Call, Params};
use crate::cluster::Cluster;

const PREFIX: &str = "/api2/json";
const MAX_BODY: usize = 512 * 1024;

/// What the request line says.
pub fn outline(head: &Parts) -> Call {
    let path = decode(head.uri.path());
    Call {
        method: head.method.to_string(),
        path: path.strip_prefix(PREFIX).unwrap_or(&path).to_owned(),
        params: parse_form(head.uri.query().unwrap_or_default()),
        ..Call::default()
    }
}

/// Adds the caller and the body's parameters.
pub async fn complete(cluster: &Cluster, head: &Parts, body: Body, call: &mut Call) -> Result<(), Reply> {
    let method = head.method.as_str();
    if !["GET", "POST", "PUT", "DELETE"].contains(&method) {
        return Err(Reply::bare(501, &format!("method '{method}' not available")));
    }
    if head.headers.contains_key("transfer-encoding") {
        return Err(Reply::plain(501, "chunked transfer encoding not supported"));
    }
    if !head.uri.path().starts_with(PREFIX) {
        return Err(Reply::plain(500, &format!("no such file '{}'", call.path)));
    }
    let user = cluster.with(|state| state.access.authenticate(call, &credentials(&head.headers), state.now()));
    call.user = user.map_err(|reason| Reply::bare(401, reason))?;
    call.params.remove("_dc");

    let content_type = header(&head.headers, "content-type").unwrap_or("application/x-www-form-urlencoded");
    let media_type = content_type.split(';').next().unwrap_or_default().trim();
    if media_type == "multipart/form-data" && call.is_upload() {
        // Privileges are checked before the body is read.
        cluster.admit(&mut call.clone())?;
        return multipart::receive(content_type, body, call).await.map_err(|problem| Reply::plain(501, &problem));
    }
    let body = collect(body).await?;
    if !body.is_empty() && matches!(method, "GET" | "DELETE") {
        return Err(Reply::plain(501, &format!("Unexpected content for method '{method}'")));
    }
    let params = match media_type {
        _ if matches!(method, "GET" | "DELETE") => Params::new(),
        "application/json" => match serde_json::from_slice::<Value>(&body) {
            Ok(object @ Value::Object(_)) => Call::new("", "", "", &object).params,
            _ => {
                return Err(Reply::plain(
                    500,
                    "malformed JSON string, neither tag, array, object, number, string or atom",
                ));
            }
        },
        "application/x-www-form-urlencoded" => parse_form(&String::from_utf8_lossy(&body)),
        _ if body.is_empty() => Params::new(),
        other => {
            return Err(Reply::plain(506, &format!("upload 'Content-Type '{other}' not implemented")));
        }
    };
    for (name, value) in params {
        call.params.entry(name).or_insert(value);
    }
    Ok(())
}

impl Call {
    pub fn is_upload(&self) -> bool {
        self.method == "POST" && self.path.starts_with("/nodes/") && self.path.ends_with("/upload")
    }
}

pub fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

fn credentials(headers: &HeaderMap) -> Credentials {
    let find = |header_name: &str, key: &str| {
        let (_, rest) = header(headers, header_name)?.split_once(key)?;
        Some(decode(rest.strip_prefix(['=', ' '])?.split(';').next()?))
    };
    Credentials {
        ticket: find("cookie", "PVEAuthCookie").or_else(|| find("authorization", "PVEAuthCookie")),
        token: find("authorization", "PVEAPIToken"),
        csrf: header(headers, "csrfpreventiontoken").map(String::from),
    }
}

async fn collect(mut body: Body) -> Result<Vec<u8>, Reply> {
    let mut bytes = Vec::new();
    while let Some(chunk) = body.next().await {
        bytes.extend_from_slice(&chunk.map_err(|_| Reply::bare(400, "incomplete request"))?);
        if bytes.len() > MAX_BODY {
            return Err(Reply::plain(501, "for data too large"));
        }
    }
    Ok(bytes)
}

/// Proxmox's form parser also splits on `;`, and cuts a value at a raw `=`.
fn parse_form(form: &str) -> Params {
    let mut params = Params::new();
    for pair in form.split(['&', ';']) {
        let mut parts = pair.split('=').map(|part| decode(&part.replace('+', " ")));
        let (Some(name), Some(value)) = (parts.next(), parts.next()) else {
            continue;
        };
        match params.get_mut(&name) {
            Some(Value::Array(values)) => values.push(value.into()),
            Some(first) => *first = Value::Array(vec![first.take(), value.into()]),
            None => drop(params.insert(name, value.into())),
        }
    }
    params
}

fn decode(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}
