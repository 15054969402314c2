//! What the user must do or know, by file and line.

use std::fmt;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    /// Left as it is, for the user to rewrite.
    ByHand,
    /// Worth a look, although nothing may need doing.
    Check,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Finding {
    pub line: usize,
    pub kind: Kind,
    pub message: String,
}

/// The findings of one file.
#[derive(Default)]
pub struct Findings(pub Vec<Finding>);

impl Findings {
    pub fn by_hand(&mut self, line: usize, message: impl Into<String>) {
        self.0.push(Finding { line, kind: Kind::ByHand, message: message.into() });
    }

    pub fn check(&mut self, line: usize, message: impl Into<String>) {
        self.0.push(Finding { line, kind: Kind::Check, message: message.into() });
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::ByHand => "left for you",
            Self::Check => "check",
        })
    }
}
