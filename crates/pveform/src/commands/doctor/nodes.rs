//! Each node, with its storages and SSH. All nodes are checked at once.

use futures_util::StreamExt;
use futures_util::stream::FuturesOrdered;
use pve::ssh::Command;
use pve::{Client, Lenient, Params, path};
use pve_guest::keys;
use serde_json::Value;

use super::report::{Finding, Report, Verdict};

/// The content types that the provider uses, and what for.
const CONTENT: [(&str, &str); 6] = [
    ("images", "VMs' disks"),
    ("rootdir", "containers"),
    ("import", "cloud images"),
    ("iso", "ISOs and inline cloud-init data"),
    ("vztmpl", "container templates"),
    ("snippets", "cloud-init files and hook scripts"),
];

/// A storage that can take a VM's disk.
pub struct DiskStorage {
    pub node: String,
    pub name: String,
    /// Such as `lvmthin`.
    pub kind: String,
}

/// Whether a variable of SSH's own is set. The API's password alone is not tried on nodes unasked.
pub fn wants_ssh() -> bool {
    let is_set = |name: String| {
        let text = std::env::var(name).unwrap_or_default();
        !text.trim().is_empty() && pve::parse_flag(&text) != Some(false)
    };
    ["USERNAME", "PASSWORD", "PRIVATE_KEY", "AGENT"]
        .iter()
        .flat_map(|name| ["PROXMOX_VE", "PM_VE"].map(|prefix| format!("{prefix}_SSH_{name}")))
        .any(is_set)
}

pub async fn check(client: &Client, report: &Report) -> Vec<DiskStorage> {
    let mut nodes = match client.get_list("/nodes", Params::new()).await {
        Ok(nodes) => nodes,
        Err(error) => {
            report.add(Finding::failure("Nodes", error));
            return Vec::new();
        }
    };
    nodes.sort_by_key(|node| node["node"].text());
    let mut checks: FuturesOrdered<_> = nodes.iter().map(|it| check_node(client, it)).collect();
    let mut for_disks = Vec::new();
    while let Some((findings, storages)) = checks.next().await {
        report.add_all(findings);
        for_disks.extend(storages);
    }
    if !wants_ssh() {
        report.add(Finding::new(
            Verdict::Skipped,
            "SSH",
            "no login is set. Only snippets, some disk imports and idmap need one.\n\
             To check it, set PROXMOX_VE_SSH_USERNAME, and PROXMOX_VE_SSH_AGENT, _PRIVATE_KEY or _PASSWORD.",
        ));
    } else if !client.take_warnings().is_empty() {
        report.add(Finding::warning(
            "SSH",
            "some host keys are not in ~/.ssh/known_hosts yet. The provider adds them when it first connects.",
        ));
    }
    for_disks
}

async fn check_node(client: &Client, row: &Value) -> (Vec<Finding>, Vec<DiskStorage>) {
    let node = row["node"].text().unwrap_or_default();
    let subject = format!("Node {node}");
    if row["status"] == "offline" {
        let text = "offline, so its guests can be neither refreshed nor changed.";
        return (vec![Finding::warning(subject, text)], Vec::new());
    }
    let enabled = Params::new().with("enabled", true);
    let (storages, ssh) = tokio::join!(client.get_list(path!("/nodes/{}/storage", node), enabled), ssh(client, &node),);
    let (mut findings, mut storages) = match storages {
        Ok(storages) => (Vec::new(), storages),
        Err(error) => {
            let findings = [Finding::failure(subject, error)].into_iter().chain(ssh);
            return (findings.collect(), Vec::new());
        }
    };
    storages.sort_by_key(name);
    storages.retain(|storage| {
        let active = storage["active"].flag() == Some(true);
        let text = || format!("the storage {} is not active: see `pvesm status`.", name(storage));
        findings.extend((!active).then(|| Finding::warning(&subject, text())));
        active
    });
    findings.extend(content(&subject, &storages));
    findings.extend(ssh);
    let for_disks = storages.iter().filter(|storage| holds(storage, "images"));
    let for_disks = for_disks.map(|storage| DiskStorage {
        node: node.clone(),
        name: name(storage),
        kind: storage["type"].text().unwrap_or_default(),
    });
    (findings, for_disks.collect())
}

fn content(subject: &str, storages: &[Value]) -> Vec<Finding> {
    let (mut found, mut lacking) = (Vec::new(), Vec::new());
    for (content, purpose) in CONTENT {
        let holders = storages.iter().filter(|storage| holds(storage, content));
        match holders.map(name).collect::<Vec<_>>().join(", ") {
            none if none.is_empty() => lacking.push((content, purpose)),
            names => found.push(format!("{content} on {names}")),
        }
    }
    let mut findings = Vec::new();
    findings.extend((!found.is_empty()).then(|| Finding::fine(subject, found.join("; "))));
    if lacking.is_empty() {
        return findings;
    }
    let described: Vec<_> = (lacking.iter()).map(|(content, purpose)| format!("{content} ({purpose})")).collect();
    let added: Vec<_> = lacking.iter().map(|(content, _)| *content).collect();
    let folders = storages.iter().filter(|storage| storage["type"] == "dir");
    let remedy = match folders.min_by_key(|storage| storage["storage"] != "local") {
        Some(folder) => format!(
            "On a node, run:\n  pvesm set {} --content {}",
            name(folder),
            [contents(folder), added.clone()].concat().join(",")
        ),
        None => "Add a storage, or let the account see one with Datastore.Audit.".to_owned(),
    };
    let verdict = match added[..] {
        ["images", "rootdir", ..] => Verdict::Failure,
        _ => Verdict::Warning,
    };
    let text = format!("no storage holds {}. {remedy}", described.join(" or "));
    findings.push(Finding::new(verdict, subject, text));
    findings
}

async fn ssh(client: &Client, node: &str) -> Option<Finding> {
    if !wants_ssh() {
        return None;
    }
    let subject = format!("SSH to {node}");
    let shell = match client.ssh(node).await {
        Ok(shell) => shell,
        Err(error) => {
            let hint = format!("This command takes a node's address as --ssh-node {node}=HOST[:PORT].");
            return Some(Finding::failure(subject, format!("{error}\n{hint}")));
        }
    };
    let user = &client.config().ssh.user;
    let harmless = Command::root("/usr/sbin/pvesm").arg("apiinfo");
    Some(match shell.run(&harmless).await {
        Ok(_) => Finding::fine(subject, format!("{user} logs in, and may run pvesm")),
        Err(error) => Finding::warning(subject, format!("{user} logs in, but may not run pvesm.\n{error}")),
    })
}

fn name(storage: &Value) -> String {
    storage["storage"].text().unwrap_or_default()
}

fn contents(storage: &Value) -> Vec<&str> {
    keys::words(storage["content"].as_str().unwrap_or_default())
}

fn holds(storage: &Value, content: &str) -> bool {
    contents(storage).contains(&content)
}
