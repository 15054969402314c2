//! Guests under high availability, and the groups that Proxmox VE 9 replaces with rules.

use pve::{Kind, Lenient, Params, Version};

use super::{comment, entry_name};
use crate::prelude::*;

const GROUPS: &str = "/cluster/ha/groups";
const RESOURCES: &str = "/cluster/ha/resources";
const USE_RULES: &str = "This cluster has turned its HA groups into rules. Remove the group and each mention of it \
    from the configuration. Then import its rule as a proxmox_harule, or write one of the type node-affinity.";

pub fn resource() -> Generic {
    let definition = Definition::framework(
        "Puts a guest under high availability. Destroying it leaves the guest as it is.",
        [
            id(),
            guest_reference("resource_id").api("sid").required().replace().doc("The guest, as `vm:100` or `ct:100`."),
            string("type")
                .optional_computed()
                .create_only()
                .one_of(["vm", "ct"])
                .doc("Kind of guest, which must agree with `resource_id`."),
            string("state")
                .default("started")
                .one_of(["started", "stopped", "disabled", "ignored"])
                .normalize(|state| state.replace("enabled", "started"))
                .doc("State that HA keeps the guest in."),
            comment(),
            string("group").doc("HA group that the guest belongs to. Proxmox VE 9 has `proxmox_harule` instead."),
            flag("failback").since(9, 0).doc("Moves the guest back when a node of higher priority returns."),
            int("max_relocate").range(0..).doc("How often a guest that fails to start is tried on another node."),
            int("max_restart").range(0..).doc("How often a guest that fails to start is tried again on its node."),
        ],
    )
    .example(
        r#"resource "proxmox_virtual_environment_vm" "router" {
  node_name = "pve"
}

resource "proxmox_haresource" "router" {
  resource_id = "vm:${proxmox_virtual_environment_vm.router.vm_id}"
}"#,
    )
    .import_id("vm:100");
    Generic::new("/cluster/ha/resources/{resource_id}", definition).listed(RESOURCES).hooks(HaResource)
}

pub fn group() -> Generic {
    let definition = Definition::framework(
        "A group of nodes that HA guests prefer. Proxmox VE 9 has `proxmox_harule` instead.",
        [
            id(),
            entry_name("group").doc("Name of the group."),
            comment(),
            node_priorities().required(),
            flag("no_failback")
                .api("nofailback")
                .default(false)
                .doc("Leaves guests where they are when a node of higher priority returns."),
            flag("restricted").default(false).doc("Never runs the guests on other nodes."),
        ],
    )
    .example(
        r#"resource "proxmox_hagroup" "front" {
  group = "front"
  nodes = { pve = 2 }
}"#,
    )
    .import_id("front");
    Generic::new("/cluster/ha/groups/{group}", definition).listed(GROUPS).hooks(Group)
}

pub fn group_listing() -> Listing {
    group().listing("The names of all HA groups of Proxmox VE 8.").id("hagroups").set_column("group_ids", "group")
}

pub(super) fn guest_reference(name: &'static str) -> Field {
    string(name).normalize(|text| text.trim().to_lowercase()).pattern(r"(vm|ct):\d+", "`vm:` or `ct:` and a guest's id")
}

/// Proxmox drops a priority of 0, which is what none means.
pub(super) fn node_priorities() -> Field {
    fn to_api(nodes: &Value) -> Value {
        let entry = |(node, priority): (&str, &Value)| match priority.as_i64() {
            Some(priority) => format!("{node}:{priority}"),
            None => node.into(),
        };
        nodes.entries().map(entry).collect::<Vec<_>>().join(",").into()
    }
    fn from_api(text: &Value) -> Value {
        let entry = |entry: &str| {
            let (node, priority) = entry.split_once(':').unwrap_or((entry, ""));
            (node.into(), priority.parse::<i64>().ok().into())
        };
        Value::Map(text.text().split(',').map(entry).collect())
    }
    fn ranks(nodes: &Value) -> impl Iterator<Item = (&str, i64)> {
        nodes.entries().map(|(node, priority)| (node, priority.as_i64().unwrap_or(0)))
    }
    map(int("nodes").range(0..=1000))
        .keys("[A-Za-z0-9-]+", "the name of a node")
        .convert(to_api, from_api)
        .same_if(|prior, new| ranks(prior).eq(ranks(new)))
        .doc("Nodes, each with its priority or `null`. Guests run on the highest that is up.")
}

async fn groups_are_gone(cx: &Context) -> Result<bool> {
    let groups = cx.client()?.shared_list(GROUPS, Params::new()).await;
    Ok(groups.is_err_and(|error| error.is(Kind::GroupsMigrated)))
}

async fn refuse_lost_group(cx: &Context, name: &Value) -> Result<()> {
    if cx.is_configured() && groups_are_gone(cx).await? {
        return Err(Diagnostic::error(format!("The HA group {name} cannot be used"), USE_RULES));
    }
    Ok(())
}

/// After an upgrade, what is in the state stays there with a warning, so that everything else can still be managed.
pub struct Group;

#[async_trait]
impl Hooks for Group {
    async fn plan(&self, cx: &Context, plan: &mut Plan) -> Result<()> {
        if plan.planned != plan.prior {
            refuse_lost_group(cx, &plan.planned["group"]).await?;
        }
        Ok(())
    }

    async fn read(&self, generic: &Generic, cx: &Context, prior: &Value) -> Result<Option<Value>> {
        let name = prior["group"].or(&prior["group_name"]);
        if prior["nodes"].is_null() {
            refuse_lost_group(cx, name).await?;
        } else if groups_are_gone(cx).await? {
            cx.warn(format!("The HA group {name} has become a rule"), USE_RULES);
            return Ok(Some(prior.clone()));
        }
        generic.read_state(cx, prior).await
    }

    async fn write(&self, cx: &Context, change: &mut Change, mut request: Request<'_>) -> Result<()> {
        if request.operation == Operation::Delete {
            request.is_needed = !groups_are_gone(cx).await?;
        }
        request.send(cx, change).await.map(drop)
    }
}

struct HaResource;

#[async_trait]
impl Hooks for HaResource {
    fn validate(&self, _call: &Call, config: &Value) -> Result<()> {
        match (config["type"].as_str(), config["resource_id"].as_str()) {
            (Some(kind), Some(id)) if !id.trim().to_lowercase().starts_with(&kind.to_lowercase()) => {
                let detail = format!("type is {kind}, and resource_id is {id}. Remove type, or make them agree.");
                Err(Diagnostic::error("Invalid type", detail).at("type"))
            }
            _ => Ok(()),
        }
    }

    async fn plan(&self, cx: &Context, plan: &mut Plan) -> Result<()> {
        let group = &plan.planned["group"];
        if !group.is_zero() && *group != plan.prior["group"] {
            refuse_lost_group(cx, group).await.map_err(|error| error.at("group"))?;
        }
        Ok(())
    }

    async fn read(&self, generic: &Generic, cx: &Context, prior: &Value) -> Result<Option<Value>> {
        let mut found = generic.read_state(cx, prior).await?;
        if let Some((state, group)) = found.as_mut().zip(prior["group"].non_empty())
            && state["group"].is_null()
            && groups_are_gone(cx).await?
        {
            cx.warn(format!("The HA group {group} of {} has become a rule", prior["resource_id"]), USE_RULES);
            state.set("group", group);
        }
        Ok(found)
    }

    async fn write(&self, cx: &Context, change: &mut Change, mut request: Request<'_>) -> Result<()> {
        // By default Proxmox would also edit and delete rules, which other resources manage.
        if request.operation == Operation::Delete && cx.client()?.version().await? >= Version(9, 1, 0) {
            request.params.set("purge", false);
        }
        request.send(cx, change).await.map(drop)
    }
}

pub struct Resources;

impl Handler for Resources {
    fn definition(&self) -> Definition {
        let fields = [
            id(),
            string("type").one_of(["vm", "ct"]).doc("Lists only guests of this kind."),
            set(string("resource_ids")).computed().doc("The guests, such as `vm:100`."),
        ];
        Definition::framework("The guests that are under high availability.", fields)
    }
}

#[async_trait]
impl DataSource for Resources {
    async fn read(&self, cx: &Context, config: &Value) -> Result<Value> {
        let kind = config["type"].as_str();
        let entries = cx.client()?.get_list(RESOURCES, Params::new().with_some("type", kind)).await?;
        let ids: Value = entries.iter().map(|entry| entry["sid"].text()).collect();
        let id = kind.map_or("haresources".into(), |kind| format!("haresources:{kind}"));
        Ok(Value::empty().with("id", id).with("resource_ids", ids))
    }
}
