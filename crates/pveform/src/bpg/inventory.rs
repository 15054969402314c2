//! Data sources that describe the cluster: its version, its nodes and their storages.

use pve::{Lenient, Params, path};
use serde_json::Value as Json;

use crate::prelude::*;

pub fn types() -> Vec<Registration> {
    vec![
        Registration::data_source("proxmox_version", || Version).with_long_name(),
        Registration::data_source("proxmox_datastores", || Datastores).with_long_name(),
        Registration::data_source("proxmox_virtual_environment_node", || Node),
        Registration::data_source("proxmox_virtual_environment_nodes", || Nodes),
    ]
}

struct Version;

impl Handler for Version {
    fn definition(&self) -> Definition {
        let fields = [
            string("id").computed().doc("Always `version`."),
            string("release").computed().doc("Release, such as `9.2`."),
            string("repository_id").api("repoid").computed().doc("Commit that pve-manager was built from."),
            string("version").computed().doc("Full version of pve-manager, such as `9.2.11`."),
        ];
        Definition::framework("The version of Proxmox VE on the endpoint's node.", fields)
    }
}

#[async_trait]
impl DataSource for Version {
    async fn read(&self, cx: &Context, _: &Value) -> Result<Value> {
        let reply = Json::from(cx.client()?.get_object("/version", Params::new()).await?);
        Ok(cx.definition().table.read_api(&reply.into(), &Value::Null).with("id", "version"))
    }
}

struct Datastores;

fn datastore_fields() -> Table {
    Table::from([
        string("id").api("storage").required().doc("Name of the storage."),
        string("node_name").required().doc("Node that reports on it."),
        string("type").required().doc("Kind of storage, such as `lvmthin`."),
        set(string("content_types")).api("content").computed().doc("Kinds of content that it takes."),
        flag("active").doc("Whether it is mounted or connected."),
        flag("enabled").doc("Whether it is enabled on the node."),
        flag("shared").doc("Whether all nodes see the same content."),
        int("space_available").api("avail").doc("Free bytes."),
        int("space_total").api("total").doc("Capacity in bytes."),
        int("space_used").api("used").doc("Used bytes."),
        float("space_used_fraction").api("used_fraction").doc("Used share, from 0 to 1."),
    ])
}

impl Handler for Datastores {
    fn definition(&self) -> Definition {
        let filters = [
            set(string("content_types")).doc("Lists only storages that take any of these kinds of content."),
            string("id").doc("Lists only the storage of this name."),
            string("target").doc("Lists only shared storages that this other node can use too."),
        ];
        let fields = [
            string("node_name").required().doc("Node whose storages are listed."),
            nested("filters", filters).doc("Narrows the list."),
            list(nested("datastores", datastore_fields())).optional_computed().doc("The storages, ordered by name."),
        ];
        Definition::framework("The storages of a node.", fields).example(
            r#"data "proxmox_datastores" "for_disks" {
  node_name = "pve"
  filters   = { content_types = ["images"] }
}"#,
        )
    }
}

#[async_trait]
impl DataSource for Datastores {
    async fn read(&self, cx: &Context, config: &Value) -> Result<Value> {
        let filters = &config["filters"];
        let contents = Value::from(filters["content_types"].strings().collect::<Vec<_>>().join(","));
        let params = Params::new()
            .with_some("content", contents.non_empty())
            .with_some("storage", filters["id"].non_empty())
            .with_some("target", filters["target"].non_empty());
        let mut listed = cx.client()?.get_list(path!("/nodes/{}/storage", config["node_name"]), params).await?;
        listed.sort_by_key(|storage| storage["storage"].text());
        let table = datastore_fields();
        let describe =
            |storage: &Json| table.read_api(&storage.into(), &Value::Null).with("node_name", &config["node_name"]);
        Ok(Value::empty().with("datastores", listed.iter().map(describe).collect::<Value>()))
    }
}

struct Node;

impl Handler for Node {
    fn definition(&self) -> Definition {
        let fields = [
            string("node_name").required().doc("Name of the node."),
            int("cpu_cores").computed().doc("Number of physical cores."),
            int("cpu_count").computed().doc("Number of logical CPUs."),
            int("cpu_sockets").computed().doc("Number of CPU sockets."),
            string("cpu_model").computed().doc("Model of the CPUs."),
            float("cpu_utilization").computed().doc("Share of the CPUs in use, from 0 to 1."),
            int("memory_available").computed().doc("Free memory in bytes."),
            int("memory_total").computed().doc("Installed memory in bytes."),
            int("memory_used").computed().doc("Used memory in bytes."),
            int("uptime").computed().doc("Seconds since the node started."),
        ];
        Definition::sdk("The hardware and load of a node.", fields).example(
            r#"data "proxmox_virtual_environment_node" "pve" {
  node_name = "pve"
}"#,
        )
    }
}

#[async_trait]
impl DataSource for Node {
    async fn read(&self, cx: &Context, config: &Value) -> Result<Value> {
        let status =
            Json::from(cx.client()?.get_object(path!("/nodes/{}/status", config["node_name"]), Params::new()).await?);
        let (cpu, memory) = (&status["cpuinfo"], &status["memory"]);
        Ok(Value::empty()
            .with("id", &config["node_name"])
            .with("cpu_cores", count(&cpu["cores"]))
            .with("cpu_count", count(&cpu["cpus"]))
            .with("cpu_sockets", count(&cpu["sockets"]))
            .with("cpu_model", text(&cpu["model"]))
            .with("cpu_utilization", share(&status["cpu"]))
            .with("memory_available", amount(&memory["free"]))
            .with("memory_total", amount(&memory["total"]))
            .with("memory_used", amount(&memory["used"]))
            .with("uptime", amount(&status["uptime"])))
    }
}

struct Nodes;

/// One list of the data source, and how to read a node's value for it.
type Column = (Field, fn(&Json) -> Value);

fn node_columns() -> [Column; 9] {
    [
        (string("names").api("node").doc("Name of each node, in order. The other lists follow it."), text),
        (flag("online").api("status").doc("Whether each node is online."), |status| (status == "online").into()),
        (int("cpu_count").api("maxcpu").doc("Logical CPUs of each node."), count),
        (float("cpu_utilization").api("cpu").doc("Share of each node's CPUs in use, from 0 to 1."), share),
        (int("memory_available").api("maxmem").doc("Installed memory of each node, in bytes."), amount),
        (int("memory_used").api("mem").doc("Used memory of each node, in bytes."), amount),
        (
            string("ssl_fingerprints").api("ssl_fingerprint").doc("SHA-256 fingerprint of each node's certificate."),
            text,
        ),
        (string("support_levels").api("level").doc("Subscription level of each node."), text),
        (int("uptime").doc("Seconds since each node started."), amount),
    ]
}

impl Handler for Nodes {
    fn definition(&self) -> Definition {
        Definition::sdk(
            "All nodes of the cluster, offline ones included.",
            node_columns().map(|(field, _)| list(field).computed()),
        )
    }
}

#[async_trait]
impl DataSource for Nodes {
    async fn read(&self, cx: &Context, _: &Value) -> Result<Value> {
        let mut nodes = cx.client()?.get_list("/nodes", Params::new()).await?;
        nodes.sort_by_key(|node| node["node"].text());
        let columns = node_columns().map(|(field, read)| {
            (field.name.to_string(), nodes.iter().map(|node| read(&node[field.api_key()])).collect())
        });
        Ok(Value::object(columns).with("id", "nodes"))
    }
}

// An offline node reports nothing, for which bpg has these stand-ins.

fn text(raw: &Json) -> Value {
    raw.text().unwrap_or_default().into()
}

fn count(raw: &Json) -> Value {
    raw.uint().unwrap_or(1).into()
}

fn amount(raw: &Json) -> Value {
    raw.uint().unwrap_or(0).into()
}

fn share(raw: &Json) -> Value {
    ((raw.float().unwrap_or(0.0) * 100.0).round() / 100.0).into()
}
