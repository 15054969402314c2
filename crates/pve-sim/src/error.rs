//! Failures as Proxmox words them.

use std::collections::BTreeMap;
use std::fmt;

/// Returns a plain handler failure, status 500.
macro_rules! fail {
    ($($text:tt)*) => {
        return Err($crate::error::Error::new(format!($($text)*)))
    };
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A refused request or a failed task.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    pub status: u16,
    /// Without the final newline that a reply adds.
    pub message: String,
    /// What is wrong with each parameter.
    pub errors: BTreeMap<String, String>,
}

impl Error {
    pub fn new(message: impl Into<String>) -> Self {
        Self::with_status(500, message)
    }

    pub fn with_status(status: u16, message: impl Into<String>) -> Self {
        Self { status, message: message.into(), errors: BTreeMap::new() }
    }

    /// A 400 that blames one parameter.
    pub fn param(name: impl Into<String>, problem: impl Into<String>) -> Self {
        Self::params([(name.into(), problem.into())].into())
    }

    pub fn params(errors: BTreeMap<String, String>) -> Self {
        Self { errors, ..Self::with_status(400, "Parameter verification failed.") }
    }

    /// A 403; `detail` may be empty.
    pub fn forbidden(detail: impl AsRef<str>) -> Self {
        match detail.as_ref() {
            "" => Self::with_status(403, "Permission check failed"),
            detail => Self::with_status(403, format!("Permission check failed ({detail})")),
        }
    }

    /// Perl's `die "prefix$@"`, which turns any failure into a 500.
    pub fn prefixed(self, prefix: impl fmt::Display) -> Self {
        Self::new(format!("{prefix}{self}"))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        if self.status != 500 {
            write!(out, "{} ", self.status)?;
        }
        out.write_str(&self.message)?;
        self.errors.iter().try_for_each(|(name, problem)| write!(out, "\n{name}: {problem}"))
    }
}

impl std::error::Error for Error {}
