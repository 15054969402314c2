//! Applies pending SDN changes at the point in the graph where the user puts it.

use crate::bpg::network::staging::apply_sdn;
use crate::prelude::*;

pub struct Applier;

impl Handler for Applier {
    fn definition(&self) -> Definition {
        let when = |name| flag(name).default(true).replace().local();
        let fields = [
            id().doc("When it was created, in milliseconds since 1970."),
            when("on_create").doc("Applies when this resource is created or replaced."),
            when("on_destroy").doc("Applies when this resource is destroyed."),
        ];
        let description = "Applies everybody's pending SDN changes, and reloads the network of every node. \
            The provider's `sdn_auto_apply` makes it unnecessary.";
        Definition::framework(description, fields).example(
            r#"resource "proxmox_sdn_zone_simple" "lab" {
  id = "lab"
}

resource "proxmox_sdn_applier" "lab" {
  depends_on = [proxmox_sdn_zone_simple.lab]
}"#,
        )
    }
}

#[async_trait]
impl Resource for Applier {
    async fn create(&self, cx: &Context, change: &mut Change) -> Result<()> {
        if change.planned["on_create"].is_true() {
            apply_sdn(cx).await?;
        }
        change.state = change.planned.clone().with("id", jiff::Timestamp::now().as_millisecond().to_string());
        Ok(())
    }

    async fn read(&self, _cx: &Context, state: &Value, _private: &mut Private) -> Result<Option<Value>> {
        Ok(Some(state.clone()))
    }

    /// Every change replaces it.
    async fn update(&self, _cx: &Context, _change: &mut Change) -> Result<()> {
        Ok(())
    }

    async fn delete(&self, cx: &Context, state: &Value, _private: &Private) -> Result<()> {
        if state["on_destroy"].is_true() {
            apply_sdn(cx).await?;
        }
        Ok(())
    }
}
