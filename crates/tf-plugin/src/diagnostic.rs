//! Errors and warnings, and the attribute paths that they point at.

use std::fmt;

pub type Result<T, E = Diagnostic> = std::result::Result<T, E>;

/// An error or a warning for the user. Any error converts into one with `?`.
#[derive(Clone, Debug, PartialEq)]
pub struct Diagnostic {
    pub severity: Severity,
    pub summary: String,
    pub detail: String,
    pub path: Path,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Severity {
    Error,
    Warning,
}

impl Diagnostic {
    pub fn error(summary: impl Into<String>, detail: impl Into<String>) -> Self {
        Self { severity: Severity::Error, summary: summary.into(), detail: detail.into(), path: Path::default() }
    }

    /// The CLIs fold warnings that share a summary, so name the object in it.
    pub fn warning(summary: impl Into<String>, detail: impl Into<String>) -> Self {
        Self { severity: Severity::Warning, ..Self::error(summary, detail) }
    }

    /// Points at an attribute, given as a [`Path`] or as `"disk.0.size"`.
    #[must_use]
    pub fn at(self, path: impl Into<Path>) -> Self {
        Self { path: path.into(), ..self }
    }

    /// Puts a new summary on top, and moves the old one into the detail.
    #[must_use]
    pub fn context(self, summary: impl Into<String>) -> Self {
        let detail = format!("{}\n\n{}", self.summary, self.detail).trim_end().to_owned();
        Self { summary: summary.into(), detail, ..self }
    }

    pub fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }
}

/// The first line of the message is the summary, and the rest is the detail.
impl<E: std::error::Error> From<E> for Diagnostic {
    fn from(error: E) -> Self {
        let message = error.to_string();
        let (summary, detail) = message.split_once('\n').unwrap_or((&message, ""));
        Self::error(summary, detail.trim())
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.summary)?;
        if !self.detail.is_empty() {
            write!(f, "\n{}", self.detail)?;
        }
        Ok(())
    }
}

/// The way from a resource to one of its values.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Path(Vec<Step>);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    Attribute(String),
    Key(String),
    Index(usize),
}

impl Path {
    pub fn steps(&self) -> &[Step] {
        &self.0
    }

    #[must_use]
    pub fn attribute(&self, name: &str) -> Self {
        self.then(Step::Attribute(name.into()))
    }

    #[must_use]
    pub fn key(&self, key: &str) -> Self {
        self.then(Step::Key(key.into()))
    }

    #[must_use]
    pub fn index(&self, index: usize) -> Self {
        self.then(Step::Index(index))
    }

    fn then(&self, step: Step) -> Self {
        Self(self.0.iter().cloned().chain([step]).collect())
    }
}

impl From<&str> for Path {
    fn from(dotted: &str) -> Self {
        let step = |part: &str| part.parse().map_or_else(|_| Step::Attribute(part.into()), Step::Index);
        Self(dotted.split('.').map(step).collect())
    }
}

/// As in HCL: `disk[0].size`.
impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().enumerate().try_for_each(|(position, step)| match step {
            Step::Attribute(name) if position == 0 => f.write_str(name),
            Step::Attribute(name) => write!(f, ".{name}"),
            Step::Key(key) => write!(f, "[{key:?}]"),
            Step::Index(index) => write!(f, "[{index}]"),
        })
    }
}
