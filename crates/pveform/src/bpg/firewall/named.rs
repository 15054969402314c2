//! What aliases, IP sets and security groups share: each is a row in a list, and is renamed in place.

use pve::{Kind, Lenient, Method, Params, Path};

use super::scope;
use crate::prelude::*;

/// One kind of named object. Its table gives the keys of its row, and marks its members as unsent.
#[async_trait]
pub trait Collection: Handler {
    /// The list that holds the object.
    fn list(&self, object: &Value) -> Path;

    /// The request that rewrites the row called `old` as `row`.
    fn edit(&self, list: Path, old: &str, _new: &str, row: Params) -> (Method, Path, Params) {
        let comment = row.get("comment").unwrap_or_default().to_owned();
        (Method::POST, list, row.with("rename", old).with("comment", comment))
    }

    fn plan(&self, plan: &mut Plan) {
        scope::follow_guest(plan);
    }

    /// `state` with the members that are at `path`.
    async fn read_members(&self, _cx: &Context, _path: &Path, _prior: &Value, state: Value) -> Result<Value> {
        Ok(state)
    }

    /// Makes the members at `path` those of `wanted`, which is null before a delete.
    async fn write_members(&self, _cx: &Context, _path: &Path, _wanted: &Value) -> Result<()> {
        Ok(())
    }

    fn import_id(&self, object: &Value) -> String {
        format!("{}/{}", scope::import_id(object), object["name"])
    }

    fn import(&self, id: &str) -> Result<Value> {
        let keys = id.rsplit_once('/').and_then(|(owner, name)| Some(scope::parse(owner)?.with("name", name)));
        keys.ok_or_else(|| invalid_import_id(id, "cluster/NAME, vm/NODE/ID/NAME or container/NODE/ID/NAME"))
    }
}

pub struct Named<C>(pub C);

impl<C: Collection> Handler for Named<C> {
    fn definition(&self) -> Definition {
        self.0.definition()
    }

    fn validate(&self, call: &Call, config: &Value) -> Result<()> {
        self.0.validate(call, config)
    }
}

#[async_trait]
impl<C: Collection> Resource for Named<C> {
    async fn plan(&self, cx: &Context, plan: &mut Plan) -> Result<()> {
        if plan.prior.is_set() && cx.definition().differs("name", &plan.prior, &plan.planned) {
            plan.planned.set("id", plan.planned["name"].clone());
        }
        self.0.plan(plan);
        Ok(())
    }

    async fn create(&self, cx: &Context, change: &mut Change) -> Result<()> {
        let (list, name) = (self.0.list(&change.planned), change.planned["name"].text());
        match write(cx, &list, (Method::POST, list.clone(), row(cx, &change.planned)?)).await? {
            Err(error) if error.is(Kind::AlreadyExists) => {
                let advice =
                    format!("Import it with the id {:?}, or choose another name.", self.0.import_id(&change.planned));
                return Err(Diagnostic::error(format!("{} {name} already exists", cx.type_name()), advice).at("name"));
            }
            Err(error) if error.is(Kind::OutcomeUnknown) && find(cx, &list, name).await?.is_some() => {}
            outcome => outcome?,
        }
        change.state = change.planned.clone().with("id", name);
        self.0.write_members(cx, &list.join(name), &change.planned).await
    }

    async fn read(&self, cx: &Context, prior: &Value, _private: &mut Private) -> Result<Option<Value>> {
        let list = self.0.list(prior);
        let Some(row) = find(cx, &list, prior["name"].text()).await? else {
            return Ok(None);
        };
        let state = cx.definition().table.read_api(&row, prior);
        let (path, id) = (list.join(state["name"].text()), prior["id"].or(&state["name"]).clone());
        self.0.read_members(cx, &path, prior, state.with("id", id)).await.map(Some)
    }

    async fn update(&self, cx: &Context, change: &mut Change) -> Result<()> {
        let (list, wanted) = (self.0.list(&change.planned), row(cx, &change.planned)?);
        let (old, new) = (change.prior["name"].text(), change.planned["name"].text());
        if wanted != row(cx, &change.prior)? {
            match write(cx, &list, self.0.edit(list.clone(), old, new, wanted)).await? {
                // State must not keep a name that is gone.
                Err(error) if error.is(Kind::OutcomeUnknown) && find(cx, &list, old).await?.is_none() => {}
                outcome => outcome?,
            }
            change.state = change.planned.clone();
        }
        self.0.write_members(cx, &list.join(new), &change.planned).await
    }

    async fn delete(&self, cx: &Context, state: &Value, _private: &Private) -> Result<()> {
        let (list, name) = (self.0.list(state), state["name"].text());
        if find(cx, &list, name).await?.is_some() {
            self.0.write_members(cx, &list.join(name), &Value::Null).await?;
            write(cx, &list, (Method::DELETE, list.join(name), Params::new())).await??;
        }
        Ok(())
    }

    async fn import(&self, _cx: &Context, id: &str, _private: &mut Private) -> Result<Value> {
        self.0.import(id)
    }
}

/// Refuses a node's own firewall, which has neither aliases nor sets.
pub fn refuse_node(config: &Value) -> Result<()> {
    if config["node_name"].non_empty().is_none() || scope::is_guest(config) {
        return Ok(());
    }
    let advice = "Add vm_id or container_id for a guest's, or remove node_name for the cluster's.";
    Err(Diagnostic::error("A node has no aliases or IP sets of its own", advice).at("node_name"))
}

fn row(cx: &Context, object: &Value) -> Result<Params> {
    cx.definition().table.params(object)
}

async fn write(cx: &Context, list: &Path, (method, path, params): (Method, Path, Params)) -> Result<pve::Result<()>> {
    let client = cx.client()?;
    let outcome = client.request(method, path, params).await;
    client.forget_list(list);
    Ok(outcome.map(drop))
}

async fn find(cx: &Context, list: &Path, name: &str) -> Result<Option<Value>> {
    let rows = cx.client()?.shared_list(list, Params::new()).await?;
    let key = cx.definition().table.field("name").map_or("name", |field| field.api_key());
    pve::require_keys(&rows, &[key])?;
    let is_it = |row: &&serde_json::Value| row[key].text().is_some_and(|own| own.eq_ignore_ascii_case(name));
    Ok(rows.iter().find(is_it).map(Value::from))
}
