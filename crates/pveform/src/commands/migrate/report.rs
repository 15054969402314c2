//! Prints the diff and the findings.

use std::io::{Result, Write};
use std::time::Duration;

use similar::{Algorithm, TextDiff};

use super::project::{File, Project};

pub fn diffs(project: &Project, out: &mut dyn Write) -> Result<()> {
    for file in project.files().filter(|file| file.changed()) {
        write!(out, "{}", diff(file).unified_diff().header(&file.name, &file.name))?;
    }
    Ok(())
}

/// Lines are those of the files as they are on disk, so they depend on `written`.
pub fn findings(project: &Project, written: bool, out: &mut dyn Write) -> Result<()> {
    for file in project.files().filter(|file| !file.findings.0.is_empty()) {
        let mut findings: Vec<_> = file.findings.0.iter().collect();
        findings.sort();
        findings.dedup();
        let changes = written.then(|| diff(file));
        let hunks = changes.as_ref().map_or(&[][..], TextDiff::ops);
        for finding in findings {
            let hunk = hunks.get(hunks.partition_point(|hunk| hunk.old_range().end < finding.line));
            let line = hunk.map_or(finding.line, |hunk| {
                let (old, new) = (hunk.old_range(), hunk.new_range());
                new.start + finding.line.saturating_sub(old.start).min(new.len()).max(1)
            });
            writeln!(out, "{}:{line}: {}: {}", file.name, finding.kind, finding.message)?;
        }
    }
    Ok(())
}

/// Past its time limit, the diff of a huge file is still right but no longer the shortest.
fn diff(file: &File) -> TextDiff<'_, '_, '_, str> {
    TextDiff::configure()
        .algorithm(Algorithm::Patience)
        .timeout(Duration::from_secs(2))
        .diff_lines(&file.original, &file.document.text)
}
