//! A security group: a named list of rules that other lists include.

use pve::Path;

use super::named::Collection;
use super::{comment, lower_case, rules, scope};
use crate::prelude::*;

pub struct Group;

impl Handler for Group {
    fn definition(&self) -> Definition {
        let name = string("name")
            .api("group")
            .required()
            .normalize(lower_case)
            .pattern(r"[a-z][a-z0-9_-]+", "a letter, followed by letters, digits, - or _");
        let fields = [name.doc("Name of the group. Rules that use it follow a rename."), comment(), rules::field()];
        let unused = scope::fields().map(|mut field| {
            field.replace = None;
            field.doc("Has no effect, as groups belong to the cluster.")
        });
        Definition::sdk(
            "A named list of firewall rules, which the rules of any firewall can include.",
            fields.into_iter().chain(unused),
        )
        .example(
            r#"resource "proxmox_virtual_environment_cluster_firewall_security_group" "web" {
  name = "web"

  rule {
    type   = "in"
    action = "ACCEPT"
    macro  = "HTTPS"
  }
}"#,
        )
        .import_id("web")
    }

    fn validate(&self, call: &Call, config: &Value) -> Result<()> {
        if !config["node_name"].is_null() {
            call.warn(
                "node_name has no effect on a security group",
                "Groups belong to the cluster. Remove it, with vm_id and container_id.",
            );
        }
        rules::validate(call, config)
    }
}

#[async_trait]
impl Collection for Group {
    fn list(&self, _object: &Value) -> Path {
        "/cluster/firewall/groups".into()
    }

    fn plan(&self, plan: &mut Plan) {
        rules::number(&mut plan.planned);
    }

    async fn read_members(&self, cx: &Context, path: &Path, prior: &Value, state: Value) -> Result<Value> {
        Ok(state.with("rule", rules::read(cx, path, prior).await?))
    }

    async fn write_members(&self, cx: &Context, path: &Path, wanted: &Value) -> Result<()> {
        rules::List::open(cx, path).await?.rewrite(rules::encode(wanted)?).await
    }

    fn import_id(&self, object: &Value) -> String {
        object["name"].to_string()
    }

    fn import(&self, id: &str) -> Result<Value> {
        Ok(Value::empty().with("name", id))
    }
}
