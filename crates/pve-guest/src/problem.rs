//! What a user is told when something is refused, fails, or deserves a warning.

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{summary}. {detail}")]
pub struct Problem {
    /// The configuration key or slot concerned, or nothing if it is the guest as a whole.
    pub key: String,
    /// Names the guest, since the CLIs fold diagnostics that read alike.
    pub summary: String,
    pub detail: String,
}

impl Problem {
    pub fn new(key: &str, summary: impl Into<String>, detail: impl Into<String>) -> Self {
        Self { key: key.to_owned(), summary: summary.into(), detail: detail.into() }
    }

    pub fn failed(summary: impl Into<String>, cause: &pve::Error) -> Self {
        let key = cause.parameters().keys().next().map_or("", String::as_str);
        Self::new(key, summary, cause.to_string())
    }
}
