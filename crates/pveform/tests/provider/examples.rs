//! Applies every example of the reference, the guides and `examples/` under the real CLI.
//!
//! Each example is a module, and those that share no name share a cluster and a run.
#![cfg(unix)]

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use hcl_edit::structure::Body;
use pveform::plugin::registrations;
use regex::Regex;
use tf_plugin::Kind;

use crate::files::web_server;
use crate::harness::*;

const REQUIRED: &str =
    "terraform {\n  required_providers {\n    proxmox = { source = \"local/pveform/proxmox\" }\n  }\n}\n";

/// Types whose examples cannot share a cluster, though their names differ: each takes the spare port.
const RIVALS: [&str; 2] = ["proxmox_network_linux_bond", "proxmox_network_linux_vlan"];

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

fn files_in(folder: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(folder).unwrap();
    let mut files: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    files.sort();
    files
}

fn read_if(extension: &str, file: &Path) -> Option<String> {
    (file.extension()? == extension).then(|| std::fs::read_to_string(file).unwrap())
}

fn in_the_guides() -> Vec<Example> {
    let fence = Regex::new("(?s)```(?:hcl|terraform)\n(.*?)```").unwrap();
    let mut examples = Vec::new();
    for page in [vec![root().join("README.md")], files_in(&root().join("docs"))].concat() {
        let text = read_if("md", &page).unwrap_or_default();
        for (index, block) in fence.captures_iter(&text).enumerate() {
            let title = format!("{} {}", page.file_stem().unwrap().display(), index + 1);
            examples.push(Example::new(title, &block[1]));
        }
    }
    examples
}

fn in_the_folders() -> Vec<Example> {
    let read = |folder: PathBuf| {
        let hcl: String = files_in(&folder).iter().filter_map(|file| read_if("tf", file)).collect();
        Example::new(format!("folder {}", folder.file_name().unwrap().display()), &hcl)
    };
    files_in(&root().join("examples")).into_iter().filter(|path| path.is_dir()).map(read).collect()
}

fn declares(example: &Example, keywords: &[&str]) -> bool {
    example.body.blocks().any(|block| keywords.contains(&block.ident.as_str()))
}

/// Leaves out fragments: those that declare nothing, and those that refer to a resource shown elsewhere.
fn is_complete(example: &Example) -> bool {
    let hcl = example.body.to_string();
    let references = Regex::new(r"\b(proxmox_\w+)\.(\w+)").unwrap();
    let mut references = references.captures_iter(&hcl);
    declares(example, &["resource", "data", "ephemeral", "action"])
        && !declares(example, &["import", "moved", "removed"])
        && references.all(|found| hcl.contains(&format!("{:?} {:?}", &found[1], &found[2])))
}

/// The names that an example and those that it needs give to things, each with the title of the one that gives it.
fn claims(example: &Example) -> Vec<(String, &str)> {
    let mut claims = Vec::new();
    for example in example.chain() {
        for block in example.body.get_blocks("resource") {
            let (kind, label) = (block.labels[0].as_str(), block.labels[1].as_str());
            let name = match label {
                _ if RIVALS.contains(&kind) => "the spare port",
                // It names the node, of which each type has settings of its own.
                "pve" if !kind.contains("certificate") => kind,
                _ => label,
            };
            claims.push((name.to_owned(), example.title.as_str()));
        }
    }
    claims
}

fn batches(examples: &[Example]) -> Vec<Vec<&Example>> {
    let mut batches: Vec<(Vec<&Example>, BTreeMap<String, &str>)> = Vec::new();
    for example in examples {
        let claims = claims(example);
        // An action stops, locks or needs the guest that the other examples use.
        let alone = |example: &Example| declares(example, &["action"]);
        let fits = batches.iter().position(|(batch, taken)| {
            !alone(example)
                && !alone(batch[0])
                && batch[0].release() == example.release()
                && claims.iter().all(|(name, title)| taken.get(name).is_none_or(|owner| owner == title))
        });
        let index = fits.unwrap_or_else(|| {
            batches.push(Default::default());
            batches.len() - 1
        });
        batches[index].0.push(example);
        batches[index].1.extend(claims);
    }
    batches.into_iter().map(|(batch, _)| batch).collect()
}

/// The example as a module: connected by its parent, and with any URL that the provider would fetch on loopback.
fn module(example: &Example, mock: &str) -> String {
    let mut body: Body = example.body.clone();
    for keyword in ["provider", "terraform", "run"] {
        body.remove_blocks(keyword);
    }
    let mut hcl = format!("{REQUIRED}{body}\n");
    if hcl.contains("proxmox_storage_iso") || hcl.contains("source_file") {
        let host = Regex::new(r#"https?://[^/"]+"#).unwrap();
        hcl = host.replace_all(&hcl, mock).into_owned();
    }
    if !hcl.contains("action_trigger") {
        for (index, action) in body.get_blocks("action").enumerate() {
            let (kind, label) = (action.labels[0].as_str(), action.labels[1].as_str());
            hcl += &format!(
                "resource \"terraform_data\" \"trigger{index}\" {{\nlifecycle {{\naction_trigger {{\n\
                 events = [after_create]\nactions = [action.{kind}.{label}]\n}}\n}}\n}}\n"
            );
        }
    }
    hcl
}

async fn apply_together(batch: &[&Example]) -> Result<(), String> {
    let password = format!("{:032x}", fastrand::u128(..));
    let cli = Cli::new(Example::cluster(batch, Some(password.clone())).await).await;
    let ssh = cli.sim.listen_ssh(0).await.unwrap();
    let nodes = ["pve", "pve2"]
        .map(|name| format!("node {{\nname = {name:?}\naddress = \"127.0.0.1\"\nport = {}\n}}\n", ssh.port));
    cli.provider(&format!("username = \"root@pam\"\npassword = {password:?}\nssh {{\n{}}}", nodes.concat()));
    FILES.iter().for_each(|(name, content)| cli.write(name, content));
    let (url, _) = web_server("an image").await;
    let mock = url.rsplit_once('/').unwrap().0;

    let name = |example: &Example| example.title.replace(' ', "_");
    let mut calls = BTreeMap::new();
    let runnable = batch.iter().filter(|example| cli.is_terraform() || !declares(example, &["action"]));
    for example in runnable.flat_map(|example| example.chain()) {
        let folder = name(example);
        std::fs::create_dir_all(cli.dir().join(&folder)).unwrap();
        cli.write(&format!("{folder}/main.tf"), &module(example, mock));
        let after = example.needs.as_ref().map_or(String::new(), |needed| format!("module.{}", name(needed)));
        let call = format!("module {folder:?} {{\nsource = \"./{folder}\"\ndepends_on = [{after}]\n}}\n");
        calls.insert(folder, call);
    }
    cli.write("main.tf", &calls.into_values().collect::<String>());
    let commands: [&[&str]; 4] =
        [&["get"], &["apply", "-auto-approve"], &["plan", "-detailed-exitcode"], &["destroy", "-auto-approve"]];
    for command in commands {
        let output = cli.run(command).await;
        match output.code {
            Some(0) => {}
            Some(2) => return Err(output.stdout),
            _ => return Err(output.stderr),
        }
    }
    Ok(())
}

async fn apply(examples: &[Example]) {
    if shared("pve/api-schema.json").is_none() {
        return;
    }
    let mut failures = Vec::new();
    for batch in batches(examples) {
        eprintln!("applying {} examples", batch.len());
        failures.extend(apply_together(&batch).await.err());
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn every_type_has_an_example_that_uses_it() {
    let lacking =
        registrations().iter().filter(|of| !Example::of(of).body.blocks().any(|block| is_block_of(block, of)));
    assert_eq!(lacking.map(|of| (of.kind, of.name)).collect::<Vec<_>>(), []);
}

#[tokio::test]
async fn the_examples_of_the_reference_apply() {
    let applicable = registrations().iter().filter(|of| of.kind != Kind::List);
    apply(&applicable.map(Example::of).collect::<Vec<_>>()).await;
}

#[tokio::test]
async fn the_examples_of_the_guides_and_the_folders_apply() {
    let mut examples = in_the_guides();
    examples.retain(is_complete);
    assert!(examples.iter().any(|example| example.title.starts_with("first-vm")));
    examples.extend(in_the_folders());
    apply(&examples).await;
}

/// They name hosts that do not exist, so they are only validated.
#[tokio::test]
async fn the_provider_blocks_of_the_guides_are_valid() {
    let (driver, definition) = (Driver::new(sim!()), pveform::provider::definition());
    for example in in_the_guides().into_iter().chain(in_the_folders()) {
        for block in example.body.get_blocks("provider") {
            let config = evaluate_body(&block.body, &definition.table, &driver);
            driver.validated(Kind::Provider, "", &config).expect(&example.title);
        }
    }
}
