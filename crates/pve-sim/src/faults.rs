//! The request log, and faults that tests inject.

use std::collections::BTreeMap;
use std::time::Duration;

use bytes::Bytes;

/// The connection broke before a reply arrived.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ReplyLost;

impl std::fmt::Display for ReplyLost {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str("connection closed before a reply")
    }
}

impl std::error::Error for ReplyLost {}

/// What goes wrong with a request.
#[derive(Clone, Debug)]
pub enum Fault {
    /// Nothing is done; the reply is a 500, `simulated failure`.
    Refused,
    /// Nothing is done; the reply is this status and message, in Proxmox's form.
    Error(u16, String),
    /// Nothing is done, and the connection breaks.
    RequestLost,
    /// It is done, and the connection breaks.
    ReplyLost,
    /// Nothing is done; the reply is a 595.
    Unreachable,
    /// It is done; the reply is a 596.
    TimedOut,
    /// The task that it starts fails with `simulated task failure`. A request that starts none is unharmed.
    TaskFails,
    /// It is handled after this delay.
    Slow(Duration),
    /// Nothing is done; the reply is this status and body, verbatim.
    Raw(u16, Bytes),
}

/// Which requests a fault strikes.
#[derive(Clone, Debug)]
pub struct On {
    method: String,
    path: String,
    skip: usize,
    times: usize,
}

impl On {
    /// The `n`th request from now, counting from 1.
    pub fn nth(n: usize) -> Self {
        Self::request("*", "*").after(n.saturating_sub(1))
    }

    /// The next request with this method and this path below `/api2/json`. In both, `*` stands for any text.
    pub fn request(method: &str, path: &str) -> Self {
        Self { method: method.into(), path: path.into(), skip: 0, times: 1 }
    }

    /// Lets this many matching requests pass first.
    pub fn after(self, skip: usize) -> Self {
        Self { skip, ..self }
    }

    /// Strikes this many matching requests, not only one.
    pub fn times(self, times: usize) -> Self {
        Self { times, ..self }
    }

    pub fn always(self) -> Self {
        self.times(usize::MAX)
    }

    fn strikes(&mut self, method: &str, path: &str) -> bool {
        if !glob(&self.method, method) || !glob(&self.path, path) {
            return false;
        }
        let due = self.skip == 0;
        *(if due { &mut self.times } else { &mut self.skip }) -= 1;
        due
    }
}

/// A request that reached the API.
#[derive(Clone, Debug)]
pub struct LoggedRequest {
    pub method: String,
    /// Below `/api2/json`, decoded, without the query.
    pub path: String,
    /// From the query and the body. A repeated key's values are joined with newlines.
    pub params: BTreeMap<String, String>,
    /// The user or token id; empty if not logged in.
    pub user: String,
    /// `None` while it is being handled, or if its reply was lost.
    pub status: Option<u16>,
    /// When it arrived, since the cluster's start.
    pub at: Duration,
}

impl LoggedRequest {
    /// Whether it asks for a change. A login does not.
    pub fn is_write(&self) -> bool {
        self.method != "GET" && self.path != "/access/ticket"
    }

    /// Whether it has this method and path, in which `*` stands for any text.
    pub fn is(&self, method: &str, path: &str) -> bool {
        glob(method, &self.method) && glob(path, &self.path)
    }
}

impl std::fmt::Display for LoggedRequest {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "{} {}", self.method, self.path)?;
        self.params.iter().try_for_each(|(name, value)| write!(out, " {name}={value}"))
    }
}

pub struct Traffic {
    pub latency: Duration,
    pub faults: Vec<(On, Fault)>,
    pub connections: usize,
    /// `None` where nobody reads it, so that a long run does not grow.
    pub log: Option<BTreeMap<usize, LoggedRequest>>,
    arrivals: usize,
}

impl Traffic {
    pub fn new(latency: Duration) -> Self {
        Self { latency, faults: Vec::new(), connections: 0, log: Some(BTreeMap::new()), arrivals: 0 }
    }

    /// Logs a request, and gives its number and the fault that strikes it.
    pub fn arrive(&mut self, request: LoggedRequest) -> (usize, Option<Fault>) {
        let mut struck = None;
        self.faults.retain(|(on, _)| on.times > 0);
        for (on, fault) in &mut self.faults {
            if on.strikes(&request.method, &request.path) {
                struck = struck.or_else(|| Some(fault.clone()));
            }
        }
        self.arrivals += 1;
        if let Some(log) = &mut self.log {
            log.insert(self.arrivals, request);
        }
        (self.arrivals, struck)
    }

    pub fn logged(&mut self, number: usize) -> Option<&mut LoggedRequest> {
        self.log.as_mut()?.get_mut(&number)
    }
}

fn glob(pattern: &str, text: &str) -> bool {
    match pattern.split_once('*') {
        None => pattern == text,
        Some((head, tail)) => text
            .strip_prefix(head)
            .is_some_and(|rest| (0..=rest.len()).filter_map(|at| rest.get(at..)).any(|rest| glob(tail, rest))),
    }
}
