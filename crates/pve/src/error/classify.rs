//! Turns Proxmox's replies into errors. No other module matches its text.

use bytes::Bytes;
use http::{Response, header};
use hyper::ext::ReasonPhrase;
use serde_json::Value;

use super::{Error, Kind};
use crate::Lenient;

const LONGEST_MESSAGE: usize = 2000;

/// Lower-case phrases and what they mean. The first match wins.
const PHRASES: &[(&str, Kind)] = &[
    ("only root", Kind::RootOnly),
    ("only allowed for root", Kind::RootOnly),
    ("user != root@pam", Kind::RootOnly),
    ("not available with api token", Kind::Forbidden),
    ("permission check failed", Kind::Forbidden),
    ("missing privileges to access", Kind::Forbidden),
    ("groups have been migrated to rules", Kind::GroupsMigrated),
    ("no quorum", Kind::NoQuorum),
    ("got lock request timeout", Kind::LockTimeout),
    ("got no worker upid", Kind::Unreachable),
    ("-locked command timed out", Kind::OutcomeUnknown),
    ("vm is locked", Kind::GuestLocked),
    ("ct is locked", Kind::GuestLocked),
    ("detected modified configuration", Kind::StaleDigest),
    ("checksum mismatch (file change by other user", Kind::StaleDigest),
    ("checksum mismatch: got", Kind::ChecksumMismatch),
    ("has size zero", Kind::EmptyVolume),
    ("unable to parse directory volume name", Kind::BadParameter),
    ("no qemu guest agent configured", Kind::AgentNotConfigured),
    ("guest agent is not running", Kind::AgentSilent),
    ("not running", Kind::NotRunning),
    ("already running", Kind::AlreadyRunning),
    ("hostname lookup", Kind::UnknownNode),
    ("no such cluster node", Kind::UnknownNode),
    ("already exists", Kind::AlreadyExists),
    ("already defined", Kind::AlreadyExists),
    ("file exists", Kind::AlreadyExists),
    ("refusing to override existing file", Kind::AlreadyExists),
    ("no such option", Kind::BadParameter),
    // A tool's complaint about some file on the node, and not about the object in the path.
    ("no such file or directory", Kind::Other),
    ("does not exist", Kind::Missing),
    ("no such ", Kind::Missing),
    ("' not found", Kind::Missing),
    ("' not defined", Kind::Missing),
    ("unable to find configuration file", Kind::Missing),
    ("no rule at position", Kind::Missing),
    ("failed - no format", Kind::Missing),
    ("parameter verification failed", Kind::BadParameter),
];

impl Error {
    /// The error that a reply other than 200 stands for.
    pub(crate) fn from_reply(reply: &Response<Bytes>) -> Self {
        let status = reply.status().as_u16();
        let json: Value = serde_json::from_slice(reply.body()).unwrap_or_default();
        let body = String::from_utf8_lossy(reply.body());
        let body = body.trim();
        let is_html = body.starts_with('<');
        let phrase = reply.extensions().get::<ReasonPhrase>();
        // Before pve-http-server 5.2 the reason phrase is the only copy of the message.
        let candidates = [
            json["message"].text(),
            (!is_html && !body.starts_with('{')).then(|| body.to_owned()),
            phrase.map(|phrase| String::from_utf8_lossy(phrase.as_bytes()).into_owned()),
        ];
        let message = candidates.into_iter().flatten().find(|text| !text.trim().is_empty());
        let message = message.map_or_else(|| format!("HTTP {}", reply.status()), |text| tidy(&text));
        let problems = json["errors"].as_object().into_iter().flatten();
        let parameters = problems.map(|(name, text)| (name.clone(), tidy(&text.text().unwrap_or_default())));

        let mut error = Self::new(Kind::Other, message);
        error.0.status = Some(status);
        error.0.parameters = parameters.collect();
        error.0.kind = match status {
            595 => Kind::Unreachable,
            502..=504 | 596..=599 => Kind::OutcomeUnknown,
            _ if is_html => Kind::BadReply,
            401 => Kind::Unauthenticated,
            501 if error.message().contains("not implemented") => Kind::Unsupported,
            400 | 403 | 500 => error.kind_by_text(status),
            // A few handlers do answer 404, but so does any web server that is not Proxmox.
            404 if json.get("data").is_some() => error.kind_by_text(status),
            501 | 506 => Kind::Other,
            _ => Kind::BadReply,
        };
        if is_html {
            error.0.message = format!("the reply is a web page (HTTP {status}), not the Proxmox API's JSON");
        }
        if reply.status().is_redirection() {
            let target = reply.headers().get(header::LOCATION).and_then(|to| to.to_str().ok());
            let target = target.and_then(|to| to.split('?').next()).unwrap_or("another address");
            error.0.message = format!("the server redirects to {target}, and credentials never follow a redirect");
        }
        error
    }

    /// The error for a task that ended with `exit_status`.
    pub(crate) fn from_task(exit_status: &str, log: Vec<String>) -> Self {
        let mut error = Self::new(Kind::Other, tidy(exit_status));
        error.0.task_log = Some(log);
        error.0.kind = match error.kind_by_text(500) {
            // The worker was killed, or crashed.
            _ if exit_status == "unexpected status" => Kind::OutcomeUnknown,
            Kind::Other | Kind::Unreachable => Kind::TaskFailed,
            kind => kind,
        };
        error
    }

    fn kind_by_text(&self, status: u16) -> Kind {
        let mut text = self.message().to_owned();
        text.extend(self.parameters().values().map(|problem| format!("\n{problem}")));
        let text = text.to_lowercase();
        if text.contains("got timeout") && text.contains("can't lock file") {
            return Kind::LockTimeout;
        }
        if text.contains("got timeout") && text.contains("command 'guest-") {
            return Kind::AgentSilent;
        }
        let found = PHRASES.iter().find(|(phrase, _)| text.contains(phrase));
        match (status, found.map(|(_, kind)| *kind)) {
            (_, Some(Kind::RootOnly)) => Kind::RootOnly,
            (403, _) => Kind::Forbidden,
            (400, None | Some(Kind::Other)) => Kind::BadParameter,
            (_, kind) => kind.unwrap_or(Kind::Other),
        }
    }
}

/// Reads `Permission check failed (/vms/100, VM.Audit)`.
pub(super) fn denied(message: &str) -> Option<(&str, &str)> {
    let (path, rest) = message.split_once("Permission check failed (")?.1.split_once(", ")?;
    let privilege = rest.split([')', ' ']).next()?;
    path.starts_with('/').then_some((path, privilege))
}

/// Drops Perl's ` at FILE line N.`, and bounds the length.
fn tidy(message: &str) -> String {
    let message = message.trim();
    let message = match message.rsplit_once(" at /usr/share/perl5/") {
        Some((text, place)) if !place.contains('\n') => text,
        _ => message,
    };
    message.chars().take(LONGEST_MESSAGE).collect()
}
