//! Moves the state to pveform's address, through the CLI's `state replace-provider`.
//!
//! The old address is always given in full, as the state has it. A short one means a different
//! registry to each CLI, and a command that matches nothing still succeeds.

use std::collections::BTreeSet;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use super::project::Project;
use super::source::{ADDRESS, Requirements, is_peer};

const TOFU_REGISTRY: &str = "registry.opentofu.org";
const TERRAFORM_REGISTRY: &str = "registry.terraform.io";

pub struct StateMove {
    dir: PathBuf,
    pub cli: String,
    steps: BTreeSet<Step>,
    /// The CLI loads the configuration first, and so needs its modules installed.
    needs_modules: bool,
    /// Why the steps are for the user to run.
    hindrance: Option<&'static str>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Step {
    /// Known only for local state.
    workspace: Option<String>,
    from: String,
}

#[derive(Deserialize)]
struct State {
    resources: Vec<Resource>,
}

#[derive(Deserialize)]
struct Resource {
    #[serde(default)]
    module: String,
    /// Such as `provider["registry.terraform.io/bpg/proxmox"].alias`.
    provider: String,
}

impl StateMove {
    pub fn plan(dir: &Path, project: &Project, required: &Requirements, cli: Option<String>) -> Self {
        let lock = fs::read_to_string(dir.join(".terraform.lock.hcl")).unwrap_or_default();
        let mut steps = BTreeSet::new();
        let mut hindrance = required.left.then_some("once no module requires the old provider");
        let local = local_states(dir, project);
        for (workspace, state) in local.iter().flatten() {
            for resource in &state.resources {
                let Some(from) = peers_named(&resource.provider).next() else {
                    continue;
                };
                steps.insert(Step { workspace: Some(workspace.clone()), from });
                let mut calls = resource.module.split(['.', '[']);
                if calls.any(|call| project.remote_calls.contains(call)) {
                    hindrance = Some("once the remote modules are migrated, as they hold some of its resources");
                }
            }
        }
        let cli = cli.unwrap_or_else(|| choose_cli(project, &lock, &steps).into());
        if local.is_none() {
            hindrance = hindrance.or(Some(
                "in each workspace, as it is in a backend or unreadable here (`providers` shows its addresses)",
            ));
            let mut addresses: Vec<String> = peers_named(&lock).collect();
            if addresses.is_empty() {
                let registry = if cli.contains("tofu") { TOFU_REGISTRY } else { TERRAFORM_REGISTRY };
                let in_full = |peer: &String| {
                    if peer.matches('/').count() == 1 { format!("{registry}/{peer}") } else { peer.clone() }
                };
                addresses.extend(required.peers.iter().map(in_full));
            }
            steps.extend(addresses.into_iter().map(|from| Step { workspace: None, from }));
        } else if !is_installed(&cli) {
            hindrance = hindrance.or(Some("where the CLI is installed"));
        } else if !project.remote_calls.is_empty() && !dir.join(".terraform/modules").exists() {
            hindrance = hindrance.or(Some("after `get` has fetched the remote modules"));
        }
        let needs_modules = project.modules.len() > 1 && project.remote_calls.is_empty();
        Self { dir: dir.into(), cli, steps, needs_modules, hindrance }
    }

    /// Runs the steps if `write` is set and nothing hinders them, and otherwise prints them.
    pub fn carry_out(&self, write: bool, out: &mut dyn Write) -> Result<()> {
        if self.steps.is_empty() {
            return Ok(());
        }
        match self.hindrance {
            Some(when) => writeln!(out, "Move the state yourself, {when}:")?,
            None if write => writeln!(out, "Moving the state:")?,
            None => writeln!(out, "--write also moves the state:")?,
        }
        for step in &self.steps {
            let other_workspace = step.workspace.as_ref().filter(|name| *name != "default");
            let remark = other_workspace.map(|name| format!("  # in workspace {name}")).unwrap_or_default();
            writeln!(out, "  {} state replace-provider {} {ADDRESS}{remark}", self.cli, step.from)?;
            if write && self.hindrance.is_none() {
                self.replace(step)
                    .context("the files are migrated, but the state is not. Mend the cause and run this again")?;
            }
        }
        Ok(())
    }

    fn replace(&self, step: &Step) -> Result<()> {
        if self.needs_modules {
            self.run(step, &["get", "-no-color"])?;
        }
        self.run(step, &["state", "replace-provider", "-auto-approve", "-no-color", &step.from, ADDRESS])
    }

    fn run(&self, step: &Step, args: &[&str]) -> Result<()> {
        let program =
            if Path::new(&self.cli).is_file() { std::path::absolute(&self.cli)? } else { self.cli.clone().into() };
        let output = Command::new(program)
            .args(args)
            .envs(step.workspace.iter().map(|name| ("TF_WORKSPACE", name)))
            .current_dir(&self.dir)
            .stdin(Stdio::null())
            .output()?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr).trim());
        Ok(())
    }
}

/// Each workspace's state, or nothing if it is in a backend, encrypted or damaged.
fn local_states(dir: &Path, project: &Project) -> Option<Vec<(String, State)>> {
    let mut settings = project.root_files().iter().flat_map(|file| file.document.root.blocks("terraform"));
    if settings.any(|(_, body)| body.get("backend").or(body.get("cloud")).is_some()) {
        return None;
    }
    let others = fs::read_dir(dir.join("terraform.tfstate.d")).into_iter().flatten().flatten();
    let others = others.map(|entry| (entry.file_name().to_string_lossy().into_owned(), entry.path()));
    let workspaces = others.chain([("default".into(), dir.into())]);
    let files = workspaces.map(|(name, dir)| (name, dir.join("terraform.tfstate")));
    files
        .filter(|(_, path)| path.metadata().is_ok_and(|file| file.len() > 0))
        .map(|(name, path)| Some((name, serde_json::from_slice(&fs::read(path).ok()?).ok()?)))
        .collect()
}

/// The peers' addresses among a text's quoted strings.
fn peers_named(text: &str) -> impl Iterator<Item = String> {
    text.split('"').filter(|part| is_peer(part)).map(String::from)
}

/// The CLI that left its marks on the project, unless only the other is installed.
fn choose_cli(project: &Project, lock: &str, steps: &BTreeSet<Step>) -> &'static str {
    let marked_by_tofu = project.root_files().iter().any(|file| file.name.trim_end_matches(".json").ends_with(".tofu"))
        || lock.contains("tofu init")
        || steps.iter().any(|step| step.from.starts_with(TOFU_REGISTRY));
    let order = if marked_by_tofu { ["tofu", "terraform"] } else { ["terraform", "tofu"] };
    order.into_iter().find(|cli| is_installed(cli)).unwrap_or(order[0])
}

fn is_installed(cli: &str) -> bool {
    let file = format!("{cli}{}", env::consts::EXE_SUFFIX);
    let search_path = env::var_os("PATH").unwrap_or_default();
    Path::new(cli).is_file() || env::split_paths(&search_path).any(|dir| dir.join(&file).is_file())
}
