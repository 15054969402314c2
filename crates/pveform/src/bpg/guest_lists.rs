//! The data sources that look VMs and containers up: one by its id, or all that match.

use futures_util::future::join_all;
use pve::{Lenient, Params, VmId};
use pve_guest::{Kind, Summary, Timeouts};
use regex::Regex;

use crate::guest::guests;
use crate::prelude::*;

pub fn types() -> Vec<Registration> {
    vec![
        Registration::data_source("proxmox_virtual_environment_vm", || One(Kind::Vm)),
        Registration::data_source("proxmox_virtual_environment_vms", || Many(Kind::Vm)),
        Registration::data_source("proxmox_virtual_environment_container", || One(Kind::Container)),
        Registration::data_source("proxmox_virtual_environment_containers", || Many(Kind::Container)),
    ]
}

fn guest_fields() -> Vec<Field> {
    vec![
        string("node_name").required().doc("Node that the guest is on."),
        int("vm_id").required().doc("Id of the guest."),
        string("name").computed().doc("Name of the guest."),
        string("status").optional_computed().doc("`running` or `stopped`."),
        list(string("tags")).computed().doc("Tags, sorted."),
        flag("template").optional_computed().doc("Whether the guest is a template."),
    ]
}

fn describe(node: &str, id: VmId, summary: &Summary) -> Value {
    let guest = Value::empty().with("node_name", node).with("vm_id", id.get()).with("name", &summary.name);
    guest.with("status", &summary.status).with("tags", summary.tags.clone()).with("template", summary.template)
}

/// The guests on `node`. If that is down, they come from the cluster's last word on them, with a warning.
async fn on_node(cx: &Context, kind: Kind, node: &str) -> Result<Vec<Value>> {
    let guests = guests(cx, Timeouts::default())?;
    match guests.on_node(node, kind).await {
        Ok(listed) => Ok(listed.iter().map(|(id, summary)| describe(node, *id, summary)).collect()),
        Err(error) if error.status() == Some(595) => {
            cx.warn(format!("The node {node} does not answer"), "Its guests are listed as the cluster last knew them.");
            let members = guests.members().await?;
            let there = members.values().filter(|member| member.place.kind == kind && member.place.node == node);
            Ok(there.map(|member| describe(node, member.place.id, &member.summary)).collect())
        }
        Err(error) => Err(error.into()),
    }
}

struct One(Kind);

impl Handler for One {
    fn definition(&self) -> Definition {
        match self.0 {
            Kind::Vm => Definition::sdk("The name, tags and state of one VM.", guest_fields())
                .deprecated("Use the proxmox_vm data source, which also has the VM's hardware.")
                .example(
                    "data \"proxmox_virtual_environment_vm\" \"web\" {\n  node_name = \"pve\"\n  vm_id     = 100\n}",
                ),
            Kind::Container => Definition::sdk("The name, tags and state of one container.", guest_fields()).example(
                "data \"proxmox_virtual_environment_container\" \"web\" {\n  node_name = \"pve\"\n  vm_id     = 200\n}",
            ),
        }
    }
}

#[async_trait]
impl DataSource for One {
    async fn read(&self, cx: &Context, config: &Value) -> Result<Value> {
        let (node, id) = (config["node_name"].text(), &config["vm_id"]);
        let guest =
            on_node(cx, self.0, node).await?.into_iter().find(|guest| guest["vm_id"] == *id).ok_or_else(|| {
                let noun = if self.0 == Kind::Vm { "VM" } else { "Container" };
                Diagnostic::error(
                    format!("{noun} {id} not found on node {node:?}"),
                    "Check the id and the node, and that the account has VM.Audit on it.",
                )
                .at("vm_id")
            })?;
        Ok(guest.with("id", id.to_string()))
    }
}

struct Many(Kind);

impl Many {
    fn list_name(&self) -> &'static str {
        if self.0 == Kind::Vm { "vms" } else { "containers" }
    }
}

impl Handler for Many {
    fn definition(&self) -> Definition {
        let filter = [
            string("name").required().one_of(["name", "node_name", "status", "template"]).doc("What to compare."),
            list(string("values")).required().doc("Values, of which one must match."),
            flag("regex").default(false).doc("Take the values as regular expressions, which may match anywhere."),
        ];
        let fields = [
            string("node_name").doc("Look on this node only."),
            list(string("tags")).doc("Tags that a guest must all have, in any case."),
            blocks("filter", filter).doc("A condition that a guest must meet."),
            objects(self.list_name(), guest_fields()).output().doc("The guests, by node and then by id."),
        ];
        match self.0 {
            Kind::Vm => Definition::sdk("The VMs that match tags and filters.", fields)
                .example("data \"proxmox_virtual_environment_vms\" \"web\" {\n  tags = [\"web\"]\n}"),
            Kind::Container => Definition::sdk("The containers that match tags and filters.", fields)
                .example("data \"proxmox_virtual_environment_containers\" \"web\" {\n  tags = [\"web\"]\n}"),
        }
    }
}

#[async_trait]
impl DataSource for Many {
    async fn read(&self, cx: &Context, config: &Value) -> Result<Value> {
        let filters = config["filter"].items().iter().map(matcher).collect::<Result<Vec<_>>>()?;
        let mut nodes: Vec<String> = match config["node_name"].non_empty() {
            Some(node) => vec![node.to_owned()],
            None => cx
                .client()?
                .shared_list("/nodes", Params::new())
                .await?
                .iter()
                .filter_map(|row| row["node"].text())
                .collect(),
        };
        nodes.sort();
        let listed = join_all(nodes.iter().map(|node| on_node(cx, self.0, node)))
            .await
            .into_iter()
            .collect::<Result<Vec<_>>>()?;
        let matches = |guest: &Value| {
            let has = |tag: &str| guest["tags"].strings().any(|held| held.eq_ignore_ascii_case(tag));
            config["tags"].strings().flat_map(pve_guest::keys::words).all(has)
                && filters
                    .iter()
                    .all(|(name, patterns)| patterns.iter().any(|pattern| pattern.is_match(&guest[*name].to_string())))
        };
        let found: Value = listed.into_iter().flatten().filter(matches).collect();
        Ok(Value::empty().with("id", self.list_name()).with(self.list_name(), found))
    }
}

fn matcher(filter: &Value) -> Result<(&str, Vec<Regex>)> {
    let compile = |value: &str| {
        let pattern = if filter["regex"].is_true() { value.to_owned() } else { format!("^{}$", regex::escape(value)) };
        Regex::new(&pattern).map_err(|error| {
            Diagnostic::error(format!("{value:?} is not a regular expression"), error.to_string()).at("filter")
        })
    };
    Ok((filter["name"].text(), filter["values"].strings().map(compile).collect::<Result<_>>()?))
}
