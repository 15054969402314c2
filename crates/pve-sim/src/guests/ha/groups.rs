//! `/cluster/ha/groups`, which PVE 9 has replaced with rules.

use serde_json::Value;

use super::{Ha, digest, manager, show, show_all};
use crate::call::Call;
use crate::cluster::Release;
use crate::error::{Error, Result};
use crate::registry::Registry;
use crate::schema::ensure;
use crate::sections::Rules;
use crate::util::check_digest;

const RULES: Rules = Rules("nodes comment? nofailback? restricted?");

type Handler = fn(&mut Ha, &Call, &str) -> Result<Value>;

pub fn register(registry: &mut Registry) {
    let routes: [(&str, &str, Handler); 5] = [
        ("GET /cluster/ha/groups", "index groups", |ha, _, _| Ok(show_all(&ha.groups, "group").into())),
        ("GET /cluster/ha/groups/{group}", "read group", |ha, _, id| {
            show(&ha.groups, "group", id).ok_or_else(|| missing(id))
        }),
        ("POST /cluster/ha/groups", "create group", create),
        ("PUT /cluster/ha/groups/{group}", "update group", update),
        ("DELETE /cluster/ha/groups/{group}", "delete group", delete),
    ];
    for (key, action, handler) in routes {
        registry.route_async(key, move |cluster, call| async move {
            if cluster.state().pve == Release::V9 {
                fail!("cannot {action}: ha groups have been migrated to rules");
            }
            let reply = handler(&mut cluster.state().guests.ha, &call, call.get("group").unwrap_or_default())?;
            if call.method == "PUT" {
                manager::wake_all(&cluster);
            }
            Ok(reply)
        });
    }
}

fn create(ha: &mut Ha, call: &Call, id: &str) -> Result<Value> {
    ensure(!ha.groups.contains_key(id), || format!("create ha group failed: ha group ID '{id}' already defined"))?;
    let mut section = call.scalars_except(&["group"]);
    section.insert("type".into(), "group".into());
    ha.groups.insert(id.into(), section);
    Ok(Value::Null)
}

fn update(ha: &mut Ha, call: &Call, id: &str) -> Result<Value> {
    let written = check_digest(&digest(&ha.groups), call.get("digest")).and_then(|()| {
        let section = ha.groups.get_mut(id).ok_or_else(|| missing(id))?;
        RULES.update(section, call.scalars_except(&["group", "digest", "delete"]), &call.list("delete"))
    });
    written.map_err(|error| error.prefixed("update ha group failed: "))?;
    Ok(Value::Null)
}

fn delete(ha: &mut Ha, _: &Call, id: &str) -> Result<Value> {
    let mut resources = ha.resources.iter();
    if let Some((service, _)) = resources.find(|(_, section)| section.get("group").is_some_and(|group| group == id)) {
        fail!("delete ha group failed: ha group is used by service '{service}'");
    }
    ha.groups.remove(id);
    Ok(Value::Null)
}

fn missing(id: &str) -> Error {
    Error::new(format!("no such ha group '{id}'"))
}
