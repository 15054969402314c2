//! A node's resolver, hosts file, time zone and configuration.

use std::net::IpAddr;

use serde_json::{Value, json};

use crate::call::Call;
use crate::cluster::{Snapshot, State};
use crate::error::{Error, Result};
use crate::pattern::is_match;
use crate::registry::Registry;
use crate::schema::{check_format, ensure};
use crate::sections::{self, Section, comment_lines};
use crate::util::{check_digest, sha1, text};

pub struct NodeSettings {
    /// `search` and `dns1` to `dns3`.
    pub dns: Section,
    hosts: String,
    timezone: String,
    pub config: Section,
}

impl State {
    pub fn node_settings(&mut self, node: &str) -> &mut NodeSettings {
        let address = self.node(node).map(|node| node.address.to_string()).unwrap_or_default();
        self.settings.nodes.entry(node.into()).or_insert_with(|| NodeSettings {
            dns: [("search".into(), "example.invalid".into()), ("dns1".into(), "198.51.100.1".into())].into(),
            hosts: format!("127.0.0.1 localhost.localdomain localhost\n{address} {node}.example.invalid {node}\n"),
            timezone: "UTC".into(),
            config: Section::new(),
        })
    }
}

pub fn register(registry: &mut Registry) {
    let mut route = |key: &str, handler: fn(&mut NodeSettings, &Call) -> Result<Value>| {
        registry.route(key, move |state, call| handler(state.node_settings(call.node()), call));
    };
    route("GET /nodes/{node}/dns", |node, _| Ok(json!(node.dns)));
    route("PUT /nodes/{node}/dns", set_dns);
    route("GET /nodes/{node}/hosts", |node, _| Ok(json!({"data": node.hosts, "digest": sha1(&node.hosts)})));
    route("POST /nodes/{node}/hosts", set_hosts);
    route("PUT /nodes/{node}/time", set_timezone);
    route("GET /nodes/{node}/config", read_config);
    route("PUT /nodes/{node}/config", update_config);
    registry.route("GET /nodes/{node}/time", |state, call| {
        let now = state.now();
        Ok(json!({"time": now, "localtime": now, "timezone": state.node_settings(call.node()).timezone}))
    });
    registry.loader(load);
}

fn set_dns(node: &mut NodeSettings, call: &Call) -> Result<Value> {
    node.dns = [("search".into(), call.require("search")?.into())].into();
    for server in ["dns1", "dns2", "dns3"].into_iter().filter_map(|name| call.get(name)) {
        if node.dns.values().all(|known| known != server) {
            node.dns.insert(format!("dns{}", node.dns.len()), server.into());
        }
    }
    Ok(Value::Null)
}

fn set_hosts(node: &mut NodeSettings, call: &Call) -> Result<Value> {
    check_digest(&sha1(&node.hosts), call.get("digest"))?;
    let data = call.require("data")?;
    for line in data.lines().filter(|line| !line.trim().is_empty() && !line.trim_start().starts_with('#')) {
        let (address, names) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
        if address.parse::<IpAddr>().is_err() {
            return Err(Error::param("data", format!("Invalid IP '{address}'")));
        }
        if let Some(name) = names.split_whitespace().find(|name| check_format("dns-name", name, "").is_err()) {
            return Err(Error::param("data", format!("Invalid Hostname '{name}'")));
        }
    }
    node.hosts = data.into();
    Ok(Value::Null)
}

fn set_timezone(node: &mut NodeSettings, call: &Call) -> Result<Value> {
    let zone = call.require("timezone")?;
    let regions = "Africa|America|Antarctica|Arctic|Asia|Atlantic|Australia|Etc|Europe|Indian|Pacific|US";
    if !is_match(&format!(r"^(UTC|GMT|({regions})(/[A-Z][\w+-]+)+)$"), zone) {
        return Err(Error::param("timezone", "No such timezone"));
    }
    node.timezone = zone.into();
    Ok(Value::Null)
}

fn digest(config: &Section) -> String {
    sha1(&format!("{config:?}"))
}

fn read_config(node: &mut NodeSettings, call: &Call) -> Result<Value> {
    let mut config = node.config.clone();
    if !config.is_empty() {
        config.insert("digest".into(), digest(&node.config));
    }
    config.retain(|name, _| call.get("property").is_none_or(|only| only == name));
    Ok(json!(config))
}

fn update_config(node: &mut NodeSettings, call: &Call) -> Result<Value> {
    if !node.config.is_empty() {
        check_digest(&digest(&node.config), call.get("digest"))?;
    }
    let values = call.scalars_except(&["node", "digest", "delete"]);
    ensure(values.iter().all(|(name, value)| name == "description" || !value.contains('\n')), || {
        "detected invalid newline inside property".into()
    })?;
    node.config.extend(values);
    node.config.entry("description".into()).and_modify(|description| *description = comment_lines(description));
    node.config.retain(|name, value| !value.is_empty() && !call.list("delete").contains(&name.as_str()));
    Ok(Value::Null)
}

fn load(state: &mut State, snapshot: &Snapshot) -> Result<()> {
    for (path, data) in snapshot {
        match path.split('/').collect::<Vec<_>>()[..] {
            ["", "nodes", node, "dns"] => state.node_settings(node).dns = sections::from_json(data, &[]),
            ["", "nodes", node, "config"] => state.node_settings(node).config = sections::from_json(data, &["digest"]),
            ["", "nodes", node, "time"] => state.node_settings(node).timezone = text(&data["timezone"]),
            ["", "nodes", node, "hosts"] => state.node_settings(node).hosts = text(&data["data"]),
            _ => {}
        }
    }
    Ok(())
}
