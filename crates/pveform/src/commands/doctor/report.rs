//! Prints each finding as soon as it is known, and counts them.

use std::cell::Cell;
use std::fmt::Display;
use std::io::{self, Write};

use anyhow::{Result, ensure};

use crate::commands::install::{VERSION, platform};
use crate::commands::session::{count, show_progress};

#[derive(Clone, Copy, PartialEq)]
pub enum Verdict {
    Fine,
    Skipped,
    /// Some work is possible, but not all.
    Warning,
    Failure,
}

pub struct Finding {
    verdict: Verdict,
    subject: String,
    text: String,
}

impl Finding {
    pub fn new(verdict: Verdict, subject: impl Display, text: impl Display) -> Self {
        Self { verdict, subject: subject.to_string(), text: text.to_string() }
    }

    pub fn fine(subject: impl Display, text: impl Display) -> Self {
        Self::new(Verdict::Fine, subject, text)
    }

    pub fn warning(subject: impl Display, text: impl Display) -> Self {
        Self::new(Verdict::Warning, subject, text)
    }

    pub fn failure(subject: impl Display, text: impl Display) -> Self {
        Self::new(Verdict::Failure, subject, text)
    }
}

pub struct Report {
    warnings: Cell<usize>,
    failures: Cell<usize>,
}

impl Report {
    pub fn new() -> Self {
        use std::env::consts::{ARCH, OS};
        print(&format!("pveform {VERSION} on {}\n", platform(OS, ARCH)));
        Self { warnings: Cell::new(0), failures: Cell::new(0) }
    }

    pub fn add(&self, finding: Finding) {
        let (label, tally) = match finding.verdict {
            Verdict::Fine => ("ok", None),
            Verdict::Skipped => ("skip", None),
            Verdict::Warning => ("warn", Some(&self.warnings)),
            Verdict::Failure => ("FAIL", Some(&self.failures)),
        };
        if let Some(tally) = tally {
            tally.set(tally.get() + 1);
        }
        let lines: Vec<_> = finding.text.lines().filter(|it| !it.is_empty()).collect();
        let text = lines.join("\n      ");
        print(&format!("{label:5} {}: {text}", finding.subject));
    }

    pub fn add_all(&self, findings: Vec<Finding>) {
        findings.into_iter().for_each(|finding| self.add(finding));
    }

    pub fn conclude(&self) -> Result<()> {
        let failures = self.failures.get();
        print("");
        ensure!(failures == 0, "{} failed", count(failures, "check"));
        print(&match self.warnings.get() {
            0 => "All is well.".to_owned(),
            warnings => format!("No check failed, with {}.", count(warnings, "warning")),
        });
        Ok(())
    }
}

/// A reader that has gone away must not keep a trial from cleaning up.
fn print(line: &str) {
    // A guest chooses the names of its interfaces, and must not get to steer the terminal.
    let line = line.replace(|c: char| c.is_control() && c != '\n', "\u{fffd}");
    show_progress("");
    _ = writeln!(io::stdout(), "{line}");
}
