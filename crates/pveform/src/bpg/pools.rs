//! Pools of guests and storages, and membership of them.

use pve::{Kind, Lenient, Params};

use crate::prelude::*;

pub fn types() -> Vec<Registration> {
    vec![
        Registration::resource("proxmox_virtual_environment_pool", pool),
        Registration::resource("proxmox_pool_membership", || Membership).with_long_name(),
        Registration::data_source("proxmox_virtual_environment_pool", lookup),
        Registration::data_source("proxmox_virtual_environment_pools", listing),
    ]
}

fn pool() -> Generic {
    let member = [
        string("id").absent("").doc("Id of the member, such as `qemu/100`."),
        string("type").absent("").doc("`qemu`, `lxc` or `storage`."),
        string("node_name").api("node").absent("").doc("Node that the member is on."),
        string("datastore_id").api("storage").absent("").doc("Name of the storage, if the member is one."),
        int("vm_id").api("vmid").absent(0).doc("Id of the guest, if the member is one."),
    ];
    let definition = Definition::sdk(
        "A pool, which groups guests and storages so that one ACL covers them.",
        [
            pool_id().doc("Name of the pool. `parent/child` nests it in another."),
            string("comment").default("").doc("Free text about the pool."),
            objects("members", member).output().doc("Guests and storages in the pool."),
        ],
    )
    .example(
        r#"resource "proxmox_virtual_environment_pool" "staging" {
  pool_id = "staging"
}"#,
    )
    .import_id("staging");
    Generic::new("/pools?{pool_id}", definition).updates(Updates::Blank).hooks(Pool)
}

fn lookup() -> Lookup {
    pool().lookup("One pool and its members.")
}

fn listing() -> Listing {
    pool().listing("The names of all pools.").id("pools").column("pool_ids", "pool_id")
}

fn pool_id() -> Field {
    string("pool_id").api("poolid").required().replace()
}

struct Pool;

impl Hooks for Pool {
    /// Proxmox lists the members in another order each time.
    fn reshape(&self, mut reply: Value) -> Value {
        reply.items_mut("members").sort_by_cached_key(|member| member["id"].to_string());
        reply
    }
}

struct Membership;

impl Handler for Membership {
    fn definition(&self) -> Definition {
        Definition::framework(
            "Puts one guest or one storage in a pool. A guest that is in another pool is moved.",
            [
                id(),
                pool_id().doc("Pool to put it in."),
                int("vm_id").replace().range(100..=999_999_999).doc("VM or container to put in the pool."),
                string("storage_id")
                    .replace()
                    .pattern(r"[\w.-]+", "one storage's name")
                    .doc("Storage to put in the pool."),
                string("type").computed().doc("`vm` or `storage`."),
            ],
        )
        .example(
            r#"resource "proxmox_pool_membership" "images" {
  pool_id    = "staging"
  storage_id = "local"
}"#,
        )
        .import_id("staging/vm/100")
    }

    fn validate(&self, _: &Call, config: &Value) -> Result<()> {
        exactly_one_of(config, &["vm_id", "storage_id"])
    }
}

#[async_trait]
impl Resource for Membership {
    async fn create(&self, cx: &Context, change: &mut Change) -> Result<()> {
        set_membership(cx, &change.planned, true).await?;
        change.state = with_outputs(change.planned.clone());
        Ok(())
    }

    async fn read(&self, cx: &Context, state: &Value, _: &mut Private) -> Result<Option<Value>> {
        Ok(is_member(cx, state).await?.then(|| with_outputs(state.clone())))
    }

    /// Every attribute forces a replacement, so there is nothing to write.
    async fn update(&self, _: &Context, _: &mut Change) -> Result<()> {
        Ok(())
    }

    async fn delete(&self, cx: &Context, state: &Value, _: &Private) -> Result<()> {
        set_membership(cx, state, false).await
    }

    async fn import(&self, _: &Context, id: &str, _: &mut Private) -> Result<Value> {
        // A nested pool's name has slashes of its own.
        let (member, pool) = match id.rsplitn(3, '/').collect::<Vec<_>>()[..] {
            [guest, "vm", pool] => (guest.parse::<u32>().ok().map(|guest| Value::empty().with("vm_id", guest)), pool),
            [storage, "storage", pool] => (Some(Value::empty().with("storage_id", storage)), pool),
            _ => (None, ""),
        };
        member
            .map(|member| member.with("pool_id", pool))
            .ok_or_else(|| invalid_import_id(id, "POOL/vm/ID or POOL/storage/NAME"))
    }
}

fn with_outputs(state: Value) -> Value {
    let kind = if state["vm_id"].is_set() { "vm" } else { "storage" };
    let id = format!("{}/{kind}/{}", state["pool_id"], state["vm_id"].or(&state["storage_id"]));
    state.with("id", id).with("type", kind)
}

async fn is_member(cx: &Context, membership: &Value) -> Result<bool> {
    let params = Params::new().with("poolid", membership["pool_id"].text());
    let pools = match cx.client()?.shared_list("/pools", params).await {
        Err(error) if error.is(Kind::Missing) => return Ok(false),
        pools => pools?,
    };
    if pools.iter().any(|pool| !pool["members"].is_array()) {
        return Err(pve::Error::new(Kind::BadReply, "Proxmox listed a pool without its members.").into());
    }
    let (key, wanted) = if membership["vm_id"].is_set() { ("vmid", "vm_id") } else { ("storage", "storage_id") };
    let wanted = Some(membership[wanted].to_string());
    Ok(pools.iter().flat_map(|pool| pool["members"].items()).any(|member| member[key].text() == wanted))
}

async fn set_membership(cx: &Context, membership: &Value, wanted: bool) -> Result<()> {
    let client = cx.client()?;
    let params = Params::new()
        .with("poolid", membership["pool_id"].text())
        .with_some("vms", membership["vm_id"].as_i64())
        .with_some("storage", membership["storage_id"].non_empty())
        .with(if wanted { "allow-move" } else { "delete" }, true);
    let outcome = client.put("/pools", params).await;
    client.forget_list("/pools");
    match outcome {
        // Proxmox refuses to do what is done already.
        Err(error) if is_member(cx, membership).await != Ok(wanted) => Err(error.into()),
        _ => Ok(()),
    }
}
