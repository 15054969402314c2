//! What the system inside is told: its name, name servers, command, environment and user ids.

use pve_guest::{Observed, Spec};

use super::{entry, network, origin, set_initialization, silence};
use crate::guest::binding::Silence;
use crate::guest::fields::{dns_name, spaced, trimmed};
use crate::prelude::*;

/// Proxmox or an OCI image fills these in, so they are managed only while they are written.
const WHILE_WRITTEN: [&str; 3] = ["environment_variables", "initialization.entrypoint", "initialization.hostname"];

pub fn fields() -> Vec<Field> {
    let dns = [
        string("domain").api("searchdomain").default("").normalize(spaced).doc("Search domain. By default the node's."),
        list(string("servers").normalize(trimmed))
            .api("nameserver")
            .joined(" ")
            .doc("Name servers. By default the node's."),
        string("server")
            .local()
            .default("")
            .normalize(trimmed)
            .deprecated("Use servers.")
            .doc("Name server, if `servers` is empty."),
    ];
    let initialization = [
        dns_name("hostname").unsent().default("").doc("Host name, which the system inside takes at its next start."),
        string("entrypoint")
            .unsent()
            .since(9, 1)
            .default("")
            .normalize(trimmed)
            .doc("Command that runs as process 1. By default the image's."),
        block("dns", dns).flat().implied().doc("Name resolution."),
        network::ip_config(),
        origin::user_account(),
    ];
    let id = |name, least: i64, doc| int(name).required().range(least..=i64::from(u32::MAX)).doc(doc);
    let id_map = [
        string("type").required().one_of(["gid", "uid"]).doc("Whether users or groups are mapped."),
        id("container_id", 0, "First id in the container."),
        id("host_id", 0, "The id on the node that it stands for."),
        id("size", 1, "Number of ids."),
    ];
    vec![
        block("initialization", initialization).flat().doc("What Proxmox sets up inside the container."),
        map(string("environment_variables"))
            .api("env")
            .unsent()
            .since(9, 1)
            .convert(join_variables, split_variables)
            .doc("Environment of process 1, in place of the image's."),
        blocks("idmap", id_map)
            .unsent()
            .doc("A range of user or group ids, and what they are on the node. Written over SSH."),
    ]
}

fn join_variables(variables: &Value) -> Value {
    let pairs = variables.entries().map(|(name, value)| format!("{name}={value}"));
    pairs.collect::<Vec<_>>().join("\0").into()
}

fn split_variables(text: &Value) -> Value {
    let pairs = text.text().split('\0').filter_map(|pair| pair.split_once('='));
    Value::object(pairs.map(|(name, value)| (name, value.into())))
}

pub fn validate(config: &Value) -> Result<()> {
    let is_word =
        |name: &str| !name.is_empty() && name.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_');
    let is_line = |value: &Value| {
        let text = value.text();
        // The last variable ends a line of the configuration, which Proxmox trims.
        let is_trimmed = |(_, last): (_, &Value)| std::ptr::eq(last, value) && text != text.trim_end();
        !text.contains(|letter: char| letter.is_control() && letter != '\t')
            && !config["environment_variables"].entries().last().is_some_and(is_trimmed)
    };
    let mut variables = config["environment_variables"].entries();
    match variables.find(|(name, value)| !is_word(name) || !is_line(value)) {
        Some((name, _)) => Err(Diagnostic::error(
            format!("Proxmox cannot store the variable {name:?}"),
            "Use letters, digits and underscores in its name, and no line break or other control character in its value. The last one in the alphabet cannot end in a space.",
        )
        .at("environment_variables")),
        None => Ok(()),
    }
}

fn at<'a>(state: &'a Value, path: &str) -> &'a Value {
    match path.split_once('.') {
        Some((block, name)) => &state[block][0][name],
        None => &state[path],
    }
}

/// The deprecated `server`, where it is what counts.
fn lone_server(state: &Value) -> Option<&str> {
    let dns = &state["initialization"][0]["dns"][0];
    dns["server"].non_empty().filter(|_| dns["servers"].is_zero())
}

/// A container always has a host name, so leaving it out changes nothing.
pub fn adjust(plan: &mut Plan) {
    let (prior, config) = (&plan.prior["initialization"][0], &plan.config["initialization"]);
    if !config[0]["hostname"].is_zero() || config.is_unknown() || prior["hostname"].is_zero() {
        return;
    }
    let only_named = prior.entries().all(|(name, value)| name == "hostname" || value.is_zero());
    match plan.planned.items_mut("initialization") {
        [block] => block.set("hostname", &prior["hostname"]),
        _ if only_named => plan.planned.set("initialization", [prior]),
        _ => {}
    }
}

pub fn lower(table: &Table, state: &Value, earlier: &Value, spec: &mut Spec) -> Result<()> {
    for path in WHILE_WRITTEN {
        let field = entry(table, path);
        if let Some(text) = field.to_api(at(state, path), &Value::Null)?.pop() {
            spec.set(field.api_key(), text);
        }
    }
    if let Some(server) = lone_server(state) {
        spec.set("nameserver", server);
    }
    if maps_ids(state) || !earlier["idmap"].is_zero() {
        let line = |range: &Value| {
            let kind = if range["type"] == "gid" { 'g' } else { 'u' };
            format!("{kind} {} {} {}", range["container_id"], range["host_id"], range["size"])
        };
        spec.id_map = Some(state["idmap"].items().iter().map(line).collect());
    }
    Ok(())
}

fn maps_ids(state: &Value) -> bool {
    silence(state) == Silence::Default || !state["idmap"].is_zero()
}

pub fn lift(table: &Table, guest: &Observed, shape: &Value, state: &mut Value, everything: bool) {
    for path in WHILE_WRITTEN {
        let (field, prior) = (entry(table, path), at(shape, path));
        if everything || !prior.is_zero() {
            let found = field.read_api(&guest.get(field.api_key()).into(), prior);
            match path.split_once('.') {
                Some((_, name)) => set_initialization(state, name, found),
                None => state.set(path, found),
            }
        }
    }
    if let (Some(_), [block]) = (lone_server(shape), state.items_mut("initialization"))
        && let [dns] = block.items_mut("dns")
    {
        dns.take("servers");
        dns.set("server", guest.get("nameserver").unwrap_or_default());
    }
    if maps_ids(shape) {
        state.set("idmap", guest.id_map().iter().filter_map(|line| id_range(line)).collect::<Value>());
    }
}

fn id_range(line: &str) -> Option<Value> {
    let mut words = line.split_whitespace();
    let mut range = Value::empty().with("type", if words.next()? == "g" { "gid" } else { "uid" });
    for name in ["container_id", "host_id", "size"] {
        range.set(name, words.next()?.parse::<u32>().ok()?);
    }
    Some(range)
}
