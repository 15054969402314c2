//! A node's resolver, hosts file, time zone and notes.

use jiff::tz::Offset;
use pve::Method;

use super::{moment, node_name, timestamp};
use crate::bpg::cluster::notes;
use crate::bpg::network::ip;
use crate::prelude::*;

const SERVER_KEYS: [&str; 3] = ["dns1", "dns2", "dns3"];

pub fn dns() -> Generic {
    // Proxmox drops a server that it already has.
    fn distinct(servers: &Value) -> Vec<&Value> {
        let all = servers.items();
        all.iter()
            .enumerate()
            .filter(|(index, server)| !all[..*index].contains(server))
            .map(|(_, server)| server)
            .collect()
    }
    let definition = Definition::sdk(
        "The resolver settings of a node. Destroying it leaves them as they are.",
        [
            node_name(),
            string("domain").api("search").required().doc("Search domain."),
            list(ip("servers"))
                .max_items(SERVER_KEYS.len())
                .same_if(|prior, new| distinct(prior) == distinct(new))
                .doc("Up to three name servers, in order. Left out, the node has none."),
        ],
    )
    .example(
        r#"resource "proxmox_virtual_environment_dns" "pve" {
  node_name = "pve"
  domain    = "example.com"
  servers   = ["192.0.2.53"]
}"#,
    );
    whole_file("/nodes/{node_name}/dns", Method::PUT, definition).id("{node_name}_dns").hooks(Dns)
}

pub fn hosts() -> Generic {
    let entry = || {
        [
            ip("address").required().doc("IP address."),
            list(string("hostnames").pattern(r"[^\s#]+", "one name, without spaces or `#`"))
                .required()
                .doc("Names of that address."),
        ]
    };
    let output = |field: Field| field.output().volatile();
    let definition = Definition::sdk(
        "The whole of a node's `/etc/hosts`. Keep the node's own name in it. Destroying it leaves the file as it is.",
        [
            node_name(),
            blocks("entry", entry())
                .required()
                .api("data")
                .convert(hosts_file, hosts_entries)
                .doc("One line of the file."),
            output(objects("entries", entry())).doc("The lines of the file."),
            output(list(string("addresses"))).doc("The address of each line."),
            output(list(list(string("hostnames")))).doc("The names of each line."),
            output(string("digest")).doc("Checksum of the file."),
        ],
    )
    .example(
        r#"resource "proxmox_virtual_environment_hosts" "pve" {
  node_name = "pve"
  entry {
    address   = "127.0.0.1"
    hostnames = ["localhost"]
  }
  entry {
    address   = "192.0.2.10"
    hostnames = ["pve.example.com", "pve"]
  }
}"#,
    );
    whole_file("/nodes/{node_name}/hosts", Method::POST, definition).id("{node_name}_hosts").hooks(Hosts)
}

pub fn time() -> Generic {
    let definition = Definition::sdk(
        "The time zone of a node. Destroying it leaves the zone as it is.",
        [
            node_name(),
            string("time_zone").api("timezone").required().doc("Name of the zone, such as `Europe/Vienna`."),
            string("local_time").computed().volatile().doc("The node's time in its zone, at the last refresh."),
            timestamp("utc_time").api("time").volatile().doc("The node's time in UTC, at the last refresh."),
        ],
    )
    .example(
        r#"resource "proxmox_virtual_environment_time" "pve" {
  node_name = "pve"
  time_zone = "Europe/Vienna"
}"#,
    );
    whole_file("/nodes/{node_name}/time", Method::PUT, definition).id("{node_name}_time").hooks(Time)
}

pub fn config() -> Generic {
    let fields = [id(), node_name(), notes().doc("Notes that the web interface shows for the node.")];
    let definition = Definition::framework("The notes of a node. Destroying it removes them.", fields)
        .example(
            r#"resource "proxmox_node_config" "pve" {
  node_name   = "pve"
  description = "Rack 4, top shelf"
}"#,
        )
        .import_id("pve");
    Generic::new("/nodes/{node_name}/config", definition).singleton()
}

pub fn hosts_lookup() -> Lookup {
    hosts().showing("id node_name entries addresses hostnames digest").lookup("A node's `/etc/hosts`.")
}

/// A file that every write replaces, and that a node cannot do without.
fn whole_file(path: &'static str, method: Method, definition: Definition) -> Generic {
    Generic::new(path, definition.import_id("pve"))
        .created_by(method, path)
        .updates(Updates::Whole)
        .imported_as("{node_name}")
        .kept_on_destroy()
}

struct Dns;

#[async_trait]
impl Hooks for Dns {
    fn reshape(&self, reply: Value) -> Value {
        let servers: Value = SERVER_KEYS.iter().filter_map(|key| reply[*key].non_empty()).collect();
        reply.with("servers", servers)
    }

    async fn write(&self, cx: &Context, change: &mut Change, mut request: Request<'_>) -> Result<()> {
        request.params.remove("servers");
        request.params.extend(SERVER_KEYS.into_iter().zip(change.planned["servers"].strings()));
        request.send(cx, change).await.map(drop)
    }
}

fn hosts_file(entries: &Value) -> Value {
    let line = |entry: &Value| {
        format!("{} {}\n", entry["address"], entry["hostnames"].strings().collect::<Vec<_>>().join(" "))
    };
    entries.items().iter().map(line).collect::<String>().into()
}

fn hosts_entries(file: &Value) -> Value {
    let entry = |line: &str| {
        let mut words = line.split('#').next()?.split_whitespace();
        Some(Value::empty().with("address", words.next()?).with("hostnames", Value::from_iter(words)))
    };
    file.text().lines().filter_map(entry).collect()
}

struct Hosts;

#[async_trait]
impl Hooks for Hosts {
    fn reshape(&self, reply: Value) -> Value {
        let entries = hosts_entries(&reply["data"]);
        let column = |name: &str| Value::from_iter(entries.items().iter().map(|entry| &entry[name]));
        reply.with("addresses", column("address")).with("hostnames", column("hostnames")).with("entries", &entries)
    }

    async fn write(&self, cx: &Context, change: &mut Change, mut request: Request<'_>) -> Result<()> {
        request.method = Method::POST;
        request.params.extend(change.prior["digest"].non_empty().map(|digest| ("digest", digest)));
        request.send(cx, change).await.map(drop)
    }
}

struct Time;

impl Hooks for Time {
    /// `localtime` is the clock's reading, counted as if it were in UTC.
    fn reshape(&self, reply: Value) -> Value {
        let local = || {
            let utc = moment(&reply["time"])?;
            let ahead = moment(&reply["localtime"])?.as_second() - utc.as_second();
            let offset = Offset::from_seconds(ahead.try_into().ok()?).ok()?;
            Some(if ahead == 0 { utc.to_string() } else { utc.display_with_offset(offset).to_string() })
        };
        let local = local();
        reply.with("local_time", local)
    }
}
