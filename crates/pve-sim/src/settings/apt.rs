//! A node's APT sources.

use serde_json::{Value, json};

use crate::call::Call;
use crate::cluster::{Release, State};
use crate::error::Result;
use crate::registry::Registry;
use crate::util::{check_digest, sha1};

#[derive(Debug)]
pub struct Repository {
    file: String,
    uri: String,
    components: Vec<String>,
    enabled: bool,
}

pub fn register(registry: &mut Registry) {
    registry.route("GET /nodes/{node}/apt/repositories", read);
    registry.route("POST /nodes/{node}/apt/repositories", switch);
    registry.route("PUT /nodes/{node}/apt/repositories", add);
}

fn handles(pve: Release) -> Vec<String> {
    let products: &[&str] = match pve {
        Release::V8 => &["", "ceph-quincy-", "ceph-reef-", "ceph-squid-"],
        Release::V9 => &["", "ceph-squid-"],
    };
    let channels = |product| ["enterprise", "no-subscription", "test"].map(|channel| format!("{product}{channel}"));
    products.iter().flat_map(channels).collect()
}

fn standard(pve: Release, handle: &str) -> Repository {
    let (product, component, file) = match handle.strip_prefix("ceph-").and_then(|rest| rest.split_once('-')) {
        Some((release, channel)) => (format!("ceph-{release}"), channel.into(), "ceph"),
        None if handle == "enterprise" => ("pve".into(), "pve-enterprise".into(), "pve-enterprise"),
        None if handle == "test" && pve == Release::V8 => ("pve".into(), "pvetest".into(), "proxmox"),
        None => ("pve".into(), format!("pve-{handle}"), "proxmox"),
    };
    let host = if handle.ends_with("enterprise") { "https://enterprise" } else { "http://download" };
    Repository {
        file: file_called(pve, file),
        uri: format!("{host}.proxmox.com/debian/{product}"),
        components: vec![component],
        enabled: true,
    }
}

fn file_called(pve: Release, name: &str) -> String {
    match (pve, name) {
        (Release::V8, "debian" | "proxmox") => "/etc/apt/sources.list".into(),
        (Release::V8, _) => format!("/etc/apt/sources.list.d/{name}.list"),
        (Release::V9, _) => format!("/etc/apt/sources.list.d/{name}.sources"),
    }
}

/// The node's entries, which start as the installer leaves them.
fn sources<'a>(state: &'a mut State, call: &Call) -> Result<&'a mut Vec<Repository>> {
    let pve = state.pve;
    let debian = |uri: &str| Repository {
        file: file_called(pve, "debian"),
        uri: uri.into(),
        components: vec!["main".into(), "contrib".into()],
        enabled: true,
    };
    let sources = state.settings.apt.entry(call.node().into()).or_insert_with(|| {
        vec![
            debian("http://deb.debian.org/debian/"),
            debian("http://security.debian.org/debian-security/"),
            standard(pve, "enterprise"),
            standard(pve, "ceph-squid-enterprise"),
        ]
    });
    check_digest(&sha1(&format!("{sources:?}")), call.get("digest"))?;
    Ok(sources)
}

impl Repository {
    fn is(&self, other: &Self) -> bool {
        self.uri == other.uri && self.components == other.components
    }
}

fn read(state: &mut State, call: &Call) -> Result<Value> {
    let pve = state.pve;
    let sources = sources(state, call)?;
    let (suite, format) = if pve == Release::V8 { ("bookworm", "list") } else { ("trixie", "sources") };
    let file = |path: &String| {
        let entries = sources.iter().filter(|entry| entry.file == *path).map(|entry| {
            json!({"Types": ["deb"], "URIs": [entry.uri], "Suites": [suite], "Components": entry.components,
                "Comment": " Written by the installer or the API\n", "FileType": format, "Enabled": u8::from(entry.enabled)})
        });
        json!({"path": path, "file-type": format, "repositories": entries.collect::<Value>()})
    };
    let known = |handle: String| {
        let mut row = json!({"handle": handle, "name": handle.replace('-', " "), "description": format!("Proxmox's {handle} packages.")});
        if let Some(entry) = sources.iter().find(|entry| entry.is(&standard(pve, &handle))) {
            row["status"] = u8::from(entry.enabled).into();
        }
        row
    };
    let paths: std::collections::BTreeSet<_> = sources.iter().map(|entry| &entry.file).collect();
    Ok(json!({
        "files": paths.into_iter().map(file).collect::<Value>(),
        "standard-repos": handles(pve).into_iter().map(known).collect::<Value>(),
        "digest": sha1(&format!("{sources:?}")),
        "errors": [],
        "infos": [],
    }))
}

fn switch(state: &mut State, call: &Call) -> Result<Value> {
    let (path, index) = (call.require("path")?, call.number("index").unwrap_or(usize::MAX));
    let mut entries = sources(state, call)?.iter_mut().filter(|entry| entry.file == path).peekable();
    if entries.peek().is_none() {
        fail!("invalid path - {path}");
    }
    let Some(entry) = entries.nth(index) else { fail!("invalid index - {index}") };
    entry.enabled = call.opt_flag("enabled").unwrap_or(entry.enabled);
    Ok(Value::Null)
}

fn add(state: &mut State, call: &Call) -> Result<Value> {
    let handle = call.require("handle")?;
    if !handles(state.pve).iter().any(|known| known == handle) {
        fail!("unknown repository handle '{handle}'");
    }
    let wanted = standard(state.pve, handle);
    let sources = sources(state, call)?;
    match sources.iter_mut().find(|entry| entry.is(&wanted)) {
        Some(entry) => entry.enabled = true,
        None => sources.push(wanted),
    }
    Ok(Value::Null)
}
