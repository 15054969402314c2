//! Runs one command under a time cap, and measures it.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};

const MEMORY_INTERVAL: Duration = Duration::from_millis(20);
const LINES_OF_A_FAILURE: usize = 40;

pub struct Finished {
    /// `None` if the cap ended it.
    pub status: Option<ExitStatus>,
    pub elapsed: Duration,
    /// The most that one process of the provider held, in bytes. Only Linux tells, and only of one that lives a while.
    pub peak_memory: Option<u64>,
    pub output: String,
}

impl Finished {
    pub fn success(self) -> Result<Self> {
        let end = excerpt(&self.output);
        match self.status {
            Some(status) if status.success() => Ok(self),
            Some(status) => bail!("{status}\n{end}"),
            None => bail!("still running after {} s\n{end}", self.elapsed.as_secs()),
        }
    }
}

/// From a CLI's first error or its planned changes, and otherwise the last lines.
fn excerpt(output: &str) -> String {
    let lines: Vec<_> = output.lines().filter(|it| !it.is_empty()).collect();
    let find = |text| lines.iter().position(|line| line.contains(text));
    let start = find("Error: ")
        .or_else(|| find("will perform the following actions"))
        .unwrap_or(lines.len().saturating_sub(LINES_OF_A_FAILURE));
    lines[start..lines.len().min(start + LINES_OF_A_FAILURE)].join("\n")
}

pub async fn watch(mut command: Command, cap: Duration) -> Result<Finished> {
    let log = tempfile::NamedTempFile::new()?;
    command.stdout(log.as_file().try_clone()?).stderr(log.as_file().try_clone()?).process_group(0);
    let started = Instant::now();
    let mut group = Group(tokio::process::Command::from(command).spawn()?);
    let mut memory = Memory::of(group.0.id().context("the process has no id")?);
    let mut ticks = tokio::time::interval(MEMORY_INTERVAL);
    let status = loop {
        tokio::select! {
            status = group.0.wait() => break Some(status?),
            _ = ticks.tick() => memory.sample(),
        }
        if started.elapsed() >= cap {
            break None;
        }
    };
    Ok(Finished {
        status,
        elapsed: started.elapsed(),
        peak_memory: memory.peak,
        output: String::from_utf8_lossy(&fs::read(log.path())?).into(),
    })
}

/// The leader of a process group. Dropped while it runs, it takes the provider that it started with it.
struct Group(tokio::process::Child);

impl Drop for Group {
    fn drop(&mut self) {
        if let Some(leader) = self.0.id() {
            let _ = Command::new("sh")
                .args(["-c", "kill -s KILL -- \"-$0\"", &leader.to_string()])
                .stderr(Stdio::null())
                .status();
        }
    }
}

/// Follows the high-water marks of the provider's processes in `/proc`.
struct Memory {
    root: u32,
    /// For each process seen, whether it is the root or its child.
    related: BTreeMap<u32, bool>,
    peak: Option<u64>,
}

impl Memory {
    fn of(root: u32) -> Self {
        Self { root, related: BTreeMap::new(), peak: None }
    }

    fn sample(&mut self) {
        let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
        for pid in entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()) {
            if self.related.get(&pid) == Some(&false) {
                continue;
            }
            let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap_or_default();
            let field = |name| {
                let line = status.lines().find_map(|line| line.strip_prefix(name))?;
                line.split_whitespace().next()
            };
            let number = |name| field(name)?.parse::<u64>().ok();
            let related = pid == self.root || number("PPid:") == Some(self.root.into());
            self.related.insert(pid, related);
            // A child has the CLI's name, and its memory, until it has started the provider.
            if related && !matches!(field("Name:"), Some("tofu" | "terraform")) {
                self.peak = self.peak.max(number("VmHWM:").map(|kib| kib * 1024));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shell(script: &str) -> Command {
        let mut command = Command::new("sh");
        command.args(["-c", script]);
        command
    }

    #[tokio::test]
    async fn a_failure_shows_the_end_of_both_streams() {
        let finished = watch(shell("echo out; echo err >&2; exit 3"), Duration::MAX).await;
        let error = finished.unwrap().success().err().unwrap();
        assert_eq!(error.to_string(), "exit status: 3\nout\nerr");
    }

    #[tokio::test]
    async fn the_cap_ends_a_command() {
        let finished = watch(shell("sleep 600"), Duration::ZERO).await.unwrap();
        assert_eq!(finished.status, None);
    }
}
