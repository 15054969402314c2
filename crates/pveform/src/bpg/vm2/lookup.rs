//! The `proxmox_vm` data source.

use pve::VmId;
use pve_guest::{Kind, Place, Timeouts};

use super::{Vm, limit, table};
use crate::guest::{Dialect, guests};
use crate::prelude::*;

pub struct VmLookup;

impl Handler for VmLookup {
    fn definition(&self) -> Definition {
        table::lookup()
    }
}

#[async_trait]
impl DataSource for VmLookup {
    async fn read(&self, cx: &Context, config: &Value) -> Result<Value> {
        let place = Place {
            kind: Kind::Vm,
            id: VmId::new(config["id"].as_i64().unwrap_or_default())?,
            node: config["node_name"].text().to_owned(),
        };
        let guests = guests(cx, Timeouts::default())?;
        let waiter = guests.client().waiter().with_timeout(limit(config, "read", 5));
        let guest = waiter.guard("the VM to be read", guests.refresh(&place)).await??.ok_or_else(|| {
            Diagnostic::error(format!("{place} does not exist"), "No node has it. Check the id.").at("id")
        })?;
        let text = |key| guest.get(key).unwrap_or_default();
        let found = Vm::Blank.lift(&cx.definition().table, &guest, &Value::Null, true);
        Ok(found
            .with("name", text("name"))
            .with("description", text("description"))
            .with("template", guest.is_set("template"))
            .with("status", if guest.running { "running" } else { "stopped" }))
    }
}
