//! Roles, and the ACL entries that grant them.

use serde_json::{Value, json};

use super::privileges::built_in_roles;
use super::{Access, Grant, Role, normalize_path};
use crate::call::{Call, ROOT};
use crate::cluster::{Snapshot, State};
use crate::error::{Error, Result};
use crate::pattern::is_match;
use crate::registry::Registry;
use crate::schema::ensure;
use crate::util::{items, split_list, text};

pub fn register(registry: &mut Registry) {
    registry.route("GET /access/roles", list);
    registry.route("POST /access/roles", create);
    registry.route("GET /access/roles/{roleid}", |state, call| {
        Ok(role(&mut state.access, call.require("roleid")?)?.privileges.iter().map(|name| (name, 1)).collect())
    });
    registry.route("PUT /access/roles/{roleid}", update);
    registry.route("DELETE /access/roles/{roleid}", delete);
    registry.route("GET /access/acl", list_acl);
    registry.route("PUT /access/acl", update_acl);
    registry.format("pve-roleid", |id| {
        ensure(is_match(r"^[\w.-]+$", id), || format!("role name '{id}' contains invalid characters"))
    });
    registry.loader(load);
}

fn role<'a>(access: &'a mut Access, id: &str) -> Result<&'a mut Role> {
    access.roles.get_mut(id).ok_or_else(|| Error::new(format!("role '{id}' does not exist")))
}

/// The `privs` parameter. Which names exist depends on the release, so no format can check it.
fn privileges(state: &State, call: &Call) -> Result<Vec<String>> {
    let existing = &built_in_roles(state.pve)["Administrator"].privileges;
    match call.list("privs").into_iter().find(|name| !existing.contains(*name)) {
        Some(name) => Err(Error::param("privs", format!("invalid format - invalid privilege '{name}'\n"))),
        None => Ok(call.list("privs").into_iter().map(String::from).collect()),
    }
}

fn list(state: &mut State, _: &Call) -> Result<Value> {
    let row = |(id, role): (&String, &Role)| json!({"roleid": id, "privs": Vec::from_iter(role.privileges.iter().cloned()).join(","), "special": u8::from(role.built_in)});
    Ok(state.access.roles.iter().map(row).collect())
}

fn create(state: &mut State, call: &Call) -> Result<Value> {
    let (id, privileges) = (call.require("roleid")?, privileges(state, call)?);
    if id.to_ascii_uppercase().starts_with("PVE") {
        return Err(Error::param("roleid", "cannot use role ID starting with the (case-insensitive) 'PVE' namespace"));
    }
    ensure(!state.access.roles.contains_key(id), || format!("create role failed: role '{id}' already exists"))?;
    state.access.roles.insert(id.into(), Role { privileges: privileges.into_iter().collect(), built_in: false });
    Ok(Value::Null)
}

fn update(state: &mut State, call: &Call) -> Result<Value> {
    let (id, privileges) = (call.require("roleid")?, privileges(state, call)?);
    let role = role(&mut state.access, id).map_err(|error| error.prefixed("update role failed: "))?;
    ensure(!role.built_in, || format!("auto-generated role '{id}' cannot be modified"))?;
    role.privileges.retain(|_| call.flag("append"));
    role.privileges.extend(privileges);
    Ok(Value::Null)
}

fn delete(state: &mut State, call: &Call) -> Result<Value> {
    let id = call.require("roleid")?;
    let role = role(&mut state.access, id).map_err(|error| error.prefixed("delete role failed: "))?;
    ensure(!role.built_in, || format!("auto-generated role '{id}' cannot be deleted"))?;
    state.access.roles.remove(id);
    state.access.acl.retain(|grant, _| grant.role != id);
    Ok(Value::Null)
}

fn list_acl(state: &mut State, call: &Call) -> Result<Value> {
    let access = &state.access;
    let auditor = access.may(&call.user, "/access", "Sys.Audit");
    let visible =
        access.acl.iter().filter(|(grant, _)| auditor || access.check_acl_change(&call.user, &grant.path).is_ok());
    let row = |(grant, propagates): (&Grant, &bool)| json!({"path": grant.path, "type": grant.kind, "ugid": grant.subject, "roleid": grant.role, "propagate": u8::from(*propagates)});
    Ok(visible.map(row).collect())
}

fn update_acl(state: &mut State, call: &Call) -> Result<Value> {
    let lists = ["users", "groups", "tokens"];
    if lists.iter().all(|list| call.list(list).is_empty()) {
        let problem = "either 'users', 'groups' or 'tokens' is required.";
        return Err(Error::params(lists.map(|list| (list.into(), problem.into())).into()));
    }
    let (given, removing) = (call.require("path")?, call.flag("delete"));
    let path = normalize_path(given);
    if !removing && !is_acl_path(&path) {
        return Err(Error::param("path", format!("invalid ACL path '{given}'")));
    }
    let grants = grants(&mut state.access, call, &path).map_err(|error| error.prefixed("ACL update failed: "))?;
    for grant in grants.into_iter().filter(|grant| grant.subject != ROOT) {
        if removing {
            state.access.acl.remove(&grant);
        } else {
            state.access.acl.insert(grant, call.opt_flag("propagate").unwrap_or(true));
        }
    }
    Ok(Value::Null)
}

/// Every role of the request for every subject, all of which must exist.
fn grants(access: &mut Access, call: &Call, path: &str) -> Result<Vec<Grant>> {
    let mut grants = Vec::new();
    for id in call.list("roles") {
        let privileges = role(access, id)?.privileges.clone();
        if !access.may(&call.user, path, "Permissions.Modify")
            && privileges.iter().any(|name| !access.may(&call.user, path, name))
        {
            return Err(Error::param(
                "role",
                format!("Cannot add/remove role '{id}' - requires 'Permissions.Modify' or superset of privileges."),
            ));
        }
        for kind in ["group", "user", "token"] {
            for subject in call.list(&format!("{kind}s")) {
                match (kind, subject.split_once('!')) {
                    ("group", _) => drop(access.group_comment(subject)?),
                    ("token", Some((user, name))) => drop(access.token_mut(user, name)?),
                    _ => ensure(access.users.contains_key(subject), || format!("user '{subject}' does not exist"))?,
                }
                grants.push(Grant { path: path.into(), kind: kind.into(), subject: subject.into(), role: id.into() });
            }
        }
    }
    Ok(grants)
}

fn is_acl_path(path: &str) -> bool {
    let parts: Vec<_> = path.split('/').filter(|part| !part.is_empty()).collect();
    let plain = parts.iter().all(|part| part.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c)));
    let deepest = match parts[..] {
        [] | ["access" | "sdn" | "vms"] => 1,
        ["vms", id] if is_match(r"^[1-9]\d{2,}$", id) => 2,
        ["nodes" | "storage", ..] => 2,
        ["access", "groups" | "realm", ..] | ["mapping", ..] => 3,
        ["sdn", "controllers" | "dns" | "fabrics" | "ipams" | "prefix-lists" | "route-maps", ..] => 3,
        ["pool", ..] => 4,
        ["sdn", "zones", ..] => 5,
        _ => return false,
    };
    plain && parts.len() <= deepest
}

fn load(state: &mut State, snapshot: &Snapshot) -> Result<()> {
    for row in snapshot.get("/access/roles").map_or(&[][..], items).iter().filter(|row| row["special"] != 1) {
        let privileges = split_list(&text(&row["privs"])).into_iter().map(String::from).collect();
        state.access.roles.insert(text(&row["roleid"]), Role { privileges, built_in: false });
    }
    if let Some(rows) = snapshot.get("/access/acl") {
        let entry = |row: &Value| {
            let [path, kind, subject, role] = ["path", "type", "ugid", "roleid"].map(|name| text(&row[name]));
            (Grant { path, kind, subject, role }, row["propagate"] == 1)
        };
        state.access.acl = items(rows).iter().map(entry).collect();
    }
    Ok(())
}
