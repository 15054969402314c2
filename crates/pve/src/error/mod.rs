//! What went wrong, and what to do about it.

mod classify;

use std::collections::BTreeMap;
use std::fmt;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What callers can tell apart. Proxmox answers 500 for most of these, so they come from its text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// The object, or one that it refers to, does not exist. A guest may be on another node.
    Missing,
    AlreadyExists,
    /// The cluster has no such node, which says nothing about the object that was asked for.
    UnknownNode,
    /// A lock was not obtained in time, so the work did not run.
    LockTimeout,
    /// The guest's configuration has a `lock`.
    GuestLocked,
    StaleDigest,
    NotRunning,
    AlreadyRunning,
    /// See [`Error::denied`].
    Forbidden,
    /// Only a password or ticket login of root@pam may do this.
    RootOnly,
    Unauthenticated,
    /// The server's certificate was refused.
    Untrusted,
    /// The request was not executed.
    Unreachable,
    /// The request may or may not have been executed.
    OutcomeUnknown,
    /// Something answered, but not as the Proxmox API does.
    BadReply,
    /// See [`Error::parameters`].
    BadParameter,
    /// This version of Proxmox has no such call.
    Unsupported,
    /// The cluster has turned its HA groups into rules.
    GroupsMigrated,
    /// The volume exists, and is too empty to be described.
    EmptyVolume,
    ChecksumMismatch,
    NoQuorum,
    AgentSilent,
    AgentNotConfigured,
    /// A task failed for a reason that has no kind of its own. See also [`Error::is_from_task`].
    TaskFailed,
    TimedOut,
    Cancelled,
    /// We refused the input ourselves.
    Invalid,
    Ssh,
    Other,
}

/// Prints as what was attempted, the facts, the end of a failed task's log, and the way out.
#[derive(Clone, Debug)]
pub struct Error(Box<Details>);

#[derive(Clone, Debug)]
struct Details {
    kind: Kind,
    message: String,
    attempt: Option<String>,
    status: Option<u16>,
    parameters: BTreeMap<String, String>,
    task_log: Option<Vec<String>>,
    advice: Option<String>,
}

impl Error {
    pub fn new(kind: Kind, message: impl Into<String>) -> Self {
        Self(Box::new(Details {
            kind,
            message: message.into(),
            attempt: None,
            status: None,
            parameters: BTreeMap::new(),
            task_log: None,
            advice: None,
        }))
    }

    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(Kind::Invalid, message)
    }

    /// Replaces the usual advice for this kind of error.
    pub fn advise(mut self, advice: impl Into<String>) -> Self {
        self.0.advice = Some(advice.into());
        self
    }

    /// Names what was attempted, such as `GET /version`.
    pub fn during(mut self, attempt: impl Into<String>) -> Self {
        self.0.attempt = Some(attempt.into());
        self
    }

    pub fn kind(&self) -> Kind {
        self.0.kind
    }

    pub fn is(&self, kind: Kind) -> bool {
        self.0.kind == kind
    }

    /// Proxmox's own words, or ours, without the request or the advice.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// The HTTP status, if a server answered.
    pub fn status(&self) -> Option<u16> {
        self.0.status
    }

    /// What is wrong with each parameter that Proxmox refused.
    pub fn parameters(&self) -> &BTreeMap<String, String> {
        &self.0.parameters
    }

    /// The ACL path and the privilege that a 403 names. Alternatives are joined with `|`.
    pub fn denied(&self) -> Option<(&str, &str)> {
        classify::denied(self.message())
    }

    /// Whether a task started and then failed, as opposed to a request being refused.
    pub fn is_from_task(&self) -> bool {
        self.0.task_log.is_some()
    }

    /// Whether asking again later may give another answer about the same facts.
    pub fn is_transient(&self) -> bool {
        matches!(self.kind(), Kind::Unreachable | Kind::OutcomeUnknown) && !self.is_from_task()
    }

    /// Passes all that the server wrote through `edit`.
    pub(crate) fn edited(mut self, edit: impl Fn(&mut String)) -> Self {
        let Details { message, parameters, task_log, .. } = &mut *self.0;
        let log = task_log.iter_mut().flatten();
        parameters.values_mut().chain(log).chain([message]).for_each(edit);
        self
    }

    fn advice(&self) -> Option<String> {
        if self.0.advice.is_some() {
            return self.0.advice.clone();
        }
        if let Some((path, privilege)) = self.denied() {
            let privilege = privilege.replace('|', " or ");
            return Some(format!(
                "Give the account a role with {privilege} on {path}. A token with privilege \
                 separation needs the role as well as its user."
            ));
        }
        let advice = match self.kind() {
            Kind::UnknownNode => "Check the node's name: `pvesh get /nodes` lists them.",
            Kind::LockTimeout => "Another operation kept the lock. Apply again when it has ended.",
            Kind::GuestLocked => {
                "Apply again when that operation has ended. If none is running, clear the lock \
                 with `qm unlock` or `pct unlock`."
            }
            Kind::StaleDigest => "Someone else changed it meanwhile. Plan and apply again.",
            Kind::Forbidden => "Check the account's roles with `pveum user permissions`.",
            Kind::RootOnly => {
                "Log in as root@pam with a password, or leave the setting out. An API token is \
                 not enough, not even root's."
            }
            Kind::Unreachable => "Check that the node is up, and that its address and port (usually 8006) are right.",
            Kind::OutcomeUnknown => "Check the connection to Proxmox and its task list, then plan again.",
            Kind::BadReply => {
                "Check that the endpoint is the Proxmox API, such as https://pve.example.com:8006, \
                 and that any proxy in between lets the request through."
            }
            Kind::Unsupported => "This version of Proxmox VE may be too old or too new for it.",
            Kind::NoQuorum => "Proxmox takes no changes until most nodes are up: see `pvecm status`.",
            Kind::AgentSilent => "Install and start qemu-guest-agent in the guest.",
            Kind::TimedOut => "If it only needs longer, raise the resource's timeout.",
            _ => return None,
        };
        Some(advice.into())
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(attempt) = &self.0.attempt {
            write!(f, "{attempt} failed: ")?;
        }
        f.write_str(self.message())?;
        for (name, problem) in self.parameters() {
            write!(f, "\n  {name}: {problem}")?;
        }
        if let Some(log) = self.0.task_log.as_ref().filter(|log| !log.is_empty()) {
            write!(f, "\n\nThe task's log ends:\n  {}", log.join("\n  "))?;
        }
        self.advice().map_or(Ok(()), |advice| write!(f, "\n\n{advice}"))
    }
}

impl std::error::Error for Error {}
