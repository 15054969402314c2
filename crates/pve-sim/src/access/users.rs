//! Users, their API tokens, and groups.

use serde_json::{Value, json};

use super::{Access, Token, User, user_of};
use crate::call::Call;
use crate::cluster::{Snapshot, State};
use crate::error::{Error, Result};
use crate::pattern::is_match;
use crate::registry::Registry;
use crate::schema::ensure;
use crate::util::{items, split_list, text, uuid, without_nulls};

const TEXTS: [&str; 5] = ["firstname", "lastname", "email", "comment", "keys"];
const TOKEN: &str = "/access/users/{userid}/token/{tokenid}";

pub fn register(registry: &mut Registry) {
    registry.route("GET /access/users", list).protected();
    registry.route("POST /access/users", |state, call| {
        check_user_id(call.require("userid")?)?;
        create(&mut state.access, call).map_err(|error| error.prefixed("create user failed: "))
    });
    registry.route("GET /access/users/{userid}", read);
    registry.route("PUT /access/users/{userid}", |state, call| {
        state.access.user(call.require("userid")?)?;
        update(&mut state.access, call).map_err(|error| error.prefixed("update user failed: "))
    });
    registry.route("DELETE /access/users/{userid}", delete);
    registry.route("PUT /access/password", change_password);

    registry.route("GET /access/users/{userid}/token", |state, call| {
        Ok(token_rows(state.access.user(call.require("userid")?)?).into())
    });
    registry.route(&format!("POST {TOKEN}"), create_token);
    registry.route(&format!("GET {TOKEN}"), |state, call| Ok(token_info(token(&mut state.access, call)?)));
    registry.route(&format!("PUT {TOKEN}"), update_token);
    registry.route(&format!("DELETE {TOKEN}"), delete_token);
    registry.amend(&format!("PUT {TOKEN}"), "regenerate", json!({"type": "boolean", "optional": 1}));
    registry.params_since_9(&format!("PUT {TOKEN}"), &["regenerate", "delete"]);

    registry.route("GET /access/groups", list_groups);
    registry.route("POST /access/groups", create_group);
    registry.route("GET /access/groups/{groupid}", read_group);
    registry.route("PUT /access/groups/{groupid}", update_group);
    registry.route("DELETE /access/groups/{groupid}", delete_group);

    registry.format("pve-userid", check_user_id);
    registry.format("pve-tokenid", |id| {
        let valid = is_match(r"^[^ :/]+@[A-Za-z][\w.-]+![A-Za-z][\w.-]+$", id);
        ensure(valid, || format!("value '{id}' does not look like a valid token ID"))
    });
    registry.format("pve-groupid", |id| {
        ensure(is_match(r"^[\w.-]+$", id), || format!("group name '{id}' contains invalid characters"))
    });
    registry.loader(load);
}

fn check_user_id(id: &str) -> Result<()> {
    ensure(id.len() <= 64, || format!("user name '{id}' is too long ({} > 64)", id.len()))?;
    ensure(is_match(r"^[^ \t\r\n:/]+@[A-Za-z][\w.-]+$", id), || {
        format!("value '{id}' does not look like a valid user name")
    })
}

/// Perl stores both the empty text and `0` as nothing.
fn stored(text: &str) -> &str {
    if text == "0" { "" } else { text }
}

fn shown(text: &str) -> Option<&str> {
    Some(text).filter(|text| !text.is_empty())
}

fn fields(user: &User) -> Value {
    let mut row = json!(user.texts);
    row["enable"] = u8::from(!user.disabled).into();
    row["expire"] = user.expire.into();
    row
}

fn list(state: &mut State, call: &Call) -> Result<Value> {
    let access = &state.access;
    let audits = |path: &str| access.may_any(&call.user, path, &["User.Modify", "Sys.Audit"]);
    let mut rows = Vec::new();
    for (id, user) in &access.users {
        let visible = audits("/access/groups")
            || *id == call.user
            || user.groups.iter().any(|group| audits(&format!("/access/groups/{group}")));
        if !visible || call.opt_flag("enabled") == Some(user.disabled) {
            continue;
        }
        let mut row = fields(user);
        row["userid"] = id.as_str().into();
        if let Some(realm) = id.rsplit('@').next().and_then(|realm| access.realms.get(realm)) {
            row["realm-type"] = realm.kind.as_str().into();
        }
        if call.flag("full") {
            row["groups"] = Vec::from_iter(user.groups.iter().cloned()).join(",").into();
            row["tokens"] = json!((!user.tokens.is_empty()).then(|| token_rows(user)));
        }
        rows.push(row);
    }
    Ok(rows.into())
}

fn read(state: &mut State, call: &Call) -> Result<Value> {
    let user = state.access.user(call.require("userid")?)?;
    let tokens = user.tokens.iter().map(|(name, token)| (name, token_info(token)));
    let mut row = fields(user);
    row["groups"] = json!(user.groups);
    row["tokens"] = if user.tokens.is_empty() { Value::Null } else { tokens.collect() };
    Ok(row)
}

fn create(access: &mut Access, call: &Call) -> Result<Value> {
    let id = call.require("userid")?;
    ensure(!access.users.contains_key(id), || format!("user '{id}' already exists"))?;
    check_groups(access, call)?;
    if call.has("password") {
        check_password_realm(access, id)?;
    }
    access.users.insert(id.into(), User { password: call.get("password").map(String::from), ..User::default() });
    update(access, call)
}

fn check_groups(access: &Access, call: &Call) -> Result<()> {
    call.list("groups")
        .iter()
        .try_for_each(|group| ensure(access.groups.contains_key(*group), || format!("no such group '{group}'")))
}

fn check_password_realm(access: &Access, id: &str) -> Result<()> {
    let (name, realm) = id.rsplit_once('@').unwrap_or_default();
    match access.realms.get(realm).map(|realm| realm.kind.as_str()) {
        None => fail!("auth domain '{realm}' does not exist"),
        Some("pam") if name != "root" => {
            fail!("change password failed: user '{name}' does not exist")
        }
        Some("pam" | "pve") => Ok(()),
        Some(kind) => fail!("can't set password on auth type '{kind}'"),
    }
}

fn update(access: &mut Access, call: &Call) -> Result<Value> {
    check_groups(access, call)?;
    let user = access.user_mut(call.require("userid")?)?;
    user.disabled = call.opt_flag("enable").map_or(user.disabled, |enable| !enable);
    user.expire = call.number("expire").unwrap_or(user.expire);
    user.texts.extend(TEXTS.iter().filter_map(|name| Some((name.to_string(), stored(call.get(name)?).into()))));
    // A cleared address alone still reads back, as an empty string.
    user.texts.retain(|name, value| !value.is_empty() || (name == "email" && call.method == "PUT"));
    if call.has("groups") && !call.flag("append") {
        user.groups.clear();
    }
    user.groups.extend(call.list("groups").into_iter().map(String::from));
    Ok(Value::Null)
}

fn delete(state: &mut State, call: &Call) -> Result<Value> {
    let id = call.require("userid")?;
    state.access.user(id)?;
    state.access.users.remove(id);
    state.access.acl.retain(|grant, _| grant.kind == "group" || user_of(&grant.subject) != id);
    Ok(Value::Null)
}

fn change_password(state: &mut State, call: &Call) -> Result<Value> {
    let id = call.require("userid")?;
    if !call.is_root() {
        let given = call.get("confirmation-password");
        let given =
            given.ok_or_else(|| Error::param("confirmation-password", "password is required to modify user"))?;
        ensure(state.access.user(&call.user)?.password.as_deref() == Some(given), || "invalid credentials".into())?;
        if id != call.user && id.ends_with("@pam") {
            return Err(Error::forbidden(""));
        }
    }
    state.access.user(id)?;
    check_password_realm(&state.access, id)?;
    state.access.user_mut(id)?.password = Some(call.require("password")?.into());
    Ok(Value::Null)
}

fn token_info(token: &Token) -> Value {
    without_nulls(json!({"privsep": u8::from(token.privsep), "expire": token.expire, "comment": shown(&token.comment)}))
}

fn token_rows(user: &User) -> Vec<Value> {
    let row = |(name, token): (&String, &Token)| {
        let mut row = token_info(token);
        row["tokenid"] = name.as_str().into();
        row
    };
    user.tokens.iter().map(row).collect()
}

fn token<'a>(access: &'a mut Access, call: &Call) -> Result<&'a mut Token> {
    access.token_mut(call.require("userid")?, call.require("tokenid")?)
}

impl Access {
    pub(super) fn token_mut(&mut self, user: &str, name: &str) -> Result<&mut Token> {
        self.user_mut(user)?
            .tokens
            .get_mut(name)
            .ok_or_else(|| Error::new(format!("no such token '{name}' for user '{user}'")))
    }
}

/// Applies a request to a token. In the reply, what was sent is echoed as text.
fn edit_token(token: &mut Token, call: &Call) -> Value {
    token.privsep = call.opt_flag("privsep").unwrap_or(token.privsep);
    token.expire = call.number("expire").unwrap_or(token.expire);
    if let Some(comment) = call.get("comment").or(call.list("delete").contains(&"comment").then_some("")) {
        token.comment = stored(comment).into();
    }
    let mut info = token_info(token);
    for name in ["privsep", "expire"] {
        if let Some(sent) = call.get(name) {
            info[name] = sent.into();
        }
    }
    info
}

fn create_token(state: &mut State, call: &Call) -> Result<Value> {
    let (id, name) = (call.require("userid")?, call.require("tokenid")?);
    let tokens = &mut state.access.user_mut(id)?.tokens;
    if tokens.contains_key(name) {
        return Err(Error::param("tokenid", "Token already exists."));
    }
    let token =
        tokens.entry(name.into()).or_insert(Token { secret: uuid(&mut state.rng), privsep: true, ..Token::default() });
    let mut info = edit_token(token, call);
    info["expire"] = json!(call.get("expire"));
    Ok(json!({"full-tokenid": format!("{id}!{name}"), "value": token.secret, "info": without_nulls(info)}))
}

fn update_token(state: &mut State, call: &Call) -> Result<Value> {
    let token = token(&mut state.access, call)?;
    if let Some(name) = call.list("delete").into_iter().find(|name| *name != "comment") {
        return Err(Error::param("delete", format!("unknown option '{name}'")).prefixed("updating token info failed: "));
    }
    let mut info = edit_token(token, call);
    if call.flag("regenerate") {
        token.secret = uuid(&mut state.rng);
        info["value"] = token.secret.as_str().into();
        info["full-tokenid"] = format!("{}!{}", call.require("userid")?, call.require("tokenid")?).into();
    }
    Ok(info)
}

fn delete_token(state: &mut State, call: &Call) -> Result<Value> {
    let (id, name) = (call.require("userid")?, call.require("tokenid")?);
    token(&mut state.access, call)?;
    state.access.user_mut(id)?.tokens.remove(name);
    state.access.acl.retain(|grant, _| grant.subject != format!("{id}!{name}"));
    Ok(Value::Null)
}

fn members<'a>(access: &'a Access, group: &str) -> Vec<&'a str> {
    access.users.iter().filter(|(_, user)| user.groups.contains(group)).map(|(id, _)| id.as_str()).collect()
}

impl Access {
    pub(super) fn group_comment(&mut self, id: &str) -> Result<&mut String> {
        self.groups.get_mut(id).ok_or_else(|| Error::new(format!("group '{id}' does not exist")))
    }
}

fn list_groups(state: &mut State, call: &Call) -> Result<Value> {
    let access = &state.access;
    let visible = |id: &str| {
        access.may_any(&call.user, &format!("/access/groups/{id}"), &["User.Modify", "Sys.Audit", "Group.Allocate"])
    };
    let row = |(id, comment): (&String, &String)| {
        without_nulls(json!({"groupid": id, "comment": shown(comment), "users": members(access, id).join(",")}))
    };
    Ok(access.groups.iter().filter(|(id, _)| visible(id)).map(row).collect())
}

fn create_group(state: &mut State, call: &Call) -> Result<Value> {
    let id = call.require("groupid")?;
    ensure(!state.access.groups.contains_key(id), || format!("create group failed: group '{id}' already exists"))?;
    state.access.groups.insert(id.into(), stored(call.get("comment").unwrap_or_default()).into());
    Ok(Value::Null)
}

fn read_group(state: &mut State, call: &Call) -> Result<Value> {
    let id = call.require("groupid")?;
    let comment = state.access.group_comment(id)?.clone();
    // Proxmox's order is random, so this one is not sorted.
    let members: Vec<_> = members(&state.access, id).into_iter().rev().collect();
    Ok(without_nulls(json!({"comment": shown(&comment), "members": members})))
}

fn update_group(state: &mut State, call: &Call) -> Result<Value> {
    let comment = state
        .access
        .group_comment(call.require("groupid")?)
        .map_err(|error| error.prefixed("update group failed: "))?;
    if let Some(text) = call.get("comment") {
        *comment = stored(text).into();
    }
    Ok(Value::Null)
}

fn delete_group(state: &mut State, call: &Call) -> Result<Value> {
    let (access, id) = (&mut state.access, call.require("groupid")?);
    access.group_comment(id).map_err(|error| error.prefixed("delete group failed: "))?;
    access.groups.remove(id);
    access.users.values_mut().for_each(|user| user.groups.retain(|group| group != id));
    access.acl.retain(|grant, _| grant.kind != "group" || grant.subject != id);
    Ok(Value::Null)
}

fn load(state: &mut State, snapshot: &Snapshot) -> Result<()> {
    let rows = |path: &str| snapshot.get(path).map_or(&[][..], items);
    for row in rows("/access/groups") {
        state.access.groups.insert(text(&row["groupid"]), text(&row["comment"]));
    }
    for row in rows("/access/users?full=1") {
        let user = state.access.users.entry(text(&row["userid"])).or_default();
        user.disabled = row["enable"] == 0;
        user.expire = row["expire"].as_u64().unwrap_or_default();
        user.texts = TEXTS.iter().filter_map(|name| Some((name.to_string(), text(row.get(name)?)))).collect();
        user.groups = split_list(&text(&row["groups"])).into_iter().map(String::from).collect();
        for row in items(&row["tokens"]) {
            let fresh = Token { secret: uuid(&mut state.rng), ..Token::default() };
            let token = user.tokens.entry(text(&row["tokenid"])).or_insert(fresh);
            edit_token(token, &Call::new("", "", "", row));
        }
    }
    Ok(())
}
