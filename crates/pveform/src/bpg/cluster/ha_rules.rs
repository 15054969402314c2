//! Rules for where HA guests run.

use super::ha::{guest_reference, node_priorities};
use super::{comment, disable, entry_name};
use crate::prelude::*;

const NODE_AFFINITY: &str = "node-affinity";

pub fn rule() -> Generic {
    let definition = Definition::framework(
        "A rule that ties HA guests to nodes, or keeps them together or apart. It needs Proxmox VE 9.",
        [
            id(),
            entry_name("rule").doc("Name of the rule."),
            string("type")
                .required()
                .replace()
                .always_sent()
                .one_of([NODE_AFFINITY, "resource-affinity"])
                .doc("`node-affinity` needs `nodes`, and `resource-affinity` needs `affinity`."),
            set(guest_reference("resources"))
                .required()
                .doc("Guests that the rule is about, such as `vm:100`. Each must be under HA."),
            comment(),
            disable().doc("Switches the rule off."),
            node_priorities().conflicts_with("affinity"),
            flag("strict")
                .default(false)
                .conflicts_with("affinity")
                .doc("Never runs the guests on other nodes than `nodes`."),
            string("affinity")
                .one_of(["positive", "negative"])
                .doc("`positive` keeps the guests on one node, and `negative` on different ones."),
        ],
    )
    .example(
        r#"resource "proxmox_virtual_environment_vm" "router" {
  node_name = "pve"
}

resource "proxmox_haresource" "router" {
  resource_id = "vm:${proxmox_virtual_environment_vm.router.vm_id}"
}

resource "proxmox_harule" "near_uplink" {
  rule      = "near-uplink"
  type      = "node-affinity"
  resources = [proxmox_haresource.router.resource_id]
  nodes     = { pve = 2 }
}"#,
    )
    .import_id("near-uplink");
    Generic::new("/cluster/ha/rules/{rule}", definition).listed("/cluster/ha/rules").since(9, 0).hooks(HaRule)
}

struct HaRule;

#[async_trait]
impl Hooks for HaRule {
    fn validate(&self, _call: &Call, config: &Value) -> Result<()> {
        let Some(kind) = config["type"].as_str() else {
            return Ok(());
        };
        let needed = if kind.eq_ignore_ascii_case(NODE_AFFINITY) { "nodes" } else { "affinity" };
        match [needed, "resources"].into_iter().find(|name| config[*name].is_zero()) {
            Some(name) => Err(Diagnostic::error(
                format!("Missing {name}"),
                format!("A {kind} rule needs {name}. Set it, or change type."),
            )
            .at(name)),
            None => Ok(()),
        }
    }

    async fn write(&self, cx: &Context, change: &mut Change, mut request: Request<'_>) -> Result<()> {
        if change.planned["type"] != NODE_AFFINITY {
            request.params.remove("strict");
        }
        request.send(cx, change).await.map(drop)
    }
}
