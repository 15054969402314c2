//! Authentication realms. No directory is ever contacted: a sync finds it unchanged.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::Access;
use crate::call::Call;
use crate::cluster::{Cluster, State};
use crate::error::{Error, Result};
use crate::pattern::is_match;
use crate::props;
use crate::registry::Registry;
use crate::schema::ensure;
use crate::sections::{self, Rules, Section};
use crate::timing::typical;
use crate::util::{check_digest, sha1, without_nulls};

const NUMERIC: &str =
    "autocreate case-sensitive default groups-autocreate groups-overwrite port query-userinfo secure verify";
const SYNC_DEFAULTS: &str = "sync-defaults-options";

#[derive(Clone, Debug)]
pub struct Realm {
    pub kind: String,
    options: Section,
}

pub fn built_in() -> BTreeMap<String, Realm> {
    let realms = [("pam", "Linux PAM standard authentication"), ("pve", "Proxmox VE authentication server")];
    realms
        .map(|(id, comment)| {
            (id.into(), Realm { kind: id.into(), options: [("comment".into(), comment.into())].into() })
        })
        .into()
}

pub fn register(registry: &mut Registry) {
    registry.route("GET /access/domains", list);
    registry.route("GET /access/domains/{realm}", read);
    registry.route("POST /access/domains", |state, call| {
        create(&mut state.access, call).map_err(|e| e.prefixed("add auth server failed: "))
    });
    registry.route("PUT /access/domains/{realm}", |state, call| {
        update(&mut state.access, call).map_err(|error| error.prefixed("update auth server failed: "))
    });
    registry.route("DELETE /access/domains/{realm}", |state, call| {
        let id = call.require("realm")?;
        ensure(state.access.realms.contains_key(id), || {
            format!("delete auth server failed: authentication domain '{id}' does not exist")
        })?;
        state.access.realms.retain(|other, _| other != id || matches!(id, "pam" | "pve"));
        Ok(Value::Null)
    });
    registry.route_async("POST /access/domains/{realm}/sync", sync);
    for route in ["POST /access/domains", "PUT /access/domains/{realm}"] {
        registry.amend(route, "audiences", json!({"type": "string", "optional": 1}));
        registry.params_since_9(route, &["audiences"]);
    }
    registry.format("pve-realm", |id| {
        ensure(is_match(r"^[A-Za-z][\w.-]+$", id), || "value does not look like a valid realm".into())
    });
    registry.format("ldap-simple-attr", |name| {
        ensure(is_match("^[a-zA-Z0-9-]+$", name), || {
            format!("value '{name}' does not look like a simple ldap attribute name")
        })
    });
    let flag = json!({"type": "boolean", "optional": 1});
    let keys = json!({
        "scope": {"enum": ["users", "groups", "both"], "optional": 1}, "enable-new": flag, "full": flag, "purge": flag,
        "remove-vanished": {"pattern": "(?:(?:(?:acl|properties|entry);)*(?:acl|properties|entry))|none", "optional": 1},
    });
    let text = json!({"optional": 1});
    let second_factor = json!({"type": {"enum": ["yubico", "oath"]}, "id": text, "key": text, "url": text,
"digits": {"type": "integer", "minimum": 6, "maximum": 8, "optional": 1},
"step": {"type": "integer", "minimum": 10, "optional": 1}});
    registry.property_format("pve-tfa-config", second_factor, |_| Ok(()));
    registry.property_format("realm-sync-options", keys, |_| Ok(()));
}

fn rules(kind: &str) -> Result<Rules> {
    macro_rules! directory {
        ($own:literal) => {
            concat!(
                $own,
                " server1 server2? bind_dn? port? secure? sslversion? default? comment? tfa? verify? capath? cert? certkey? \
                filter? sync_attributes? user_classes? group_dn? group_name_attr? group_filter? group_classes? \
                sync-defaults-options? mode? case-sensitive?"
            )
        };
    }
    Ok(Rules(match kind {
        "ldap" => directory!("base_dn user_attr"),
        "ad" => directory!("domain base_dn? user_attr?"),
        "openid" => {
            "issuer-url client-id client-key? autocreate? username-claim?! groups-claim? groups-autocreate? groups-overwrite? \
            prompt? scopes? acr-values? audiences? default? comment? query-userinfo?"
        }
        "pam" | "pve" => "default? comment? tfa?",
        _ => fail!("unknown section type '{kind}'"),
    }))
}

fn digest(access: &Access) -> String {
    sha1(&format!("{:?}", access.realms))
}

fn list(state: &mut State, _: &Call) -> Result<Value> {
    let row = |(id, realm): (&String, &Realm)| {
        let own = sections::to_json(&realm.options, NUMERIC);
        let default = own.get("default").filter(|default| **default == 1);
        without_nulls(json!({"realm": id, "type": realm.kind, "comment": own["comment"], "default": default}))
    };
    Ok(state.access.realms.iter().map(row).collect())
}

fn read(state: &mut State, call: &Call) -> Result<Value> {
    let id = call.require("realm")?;
    let Some(realm) = state.access.realms.get(id) else { fail!("domain '{id}' does not exist") };
    let mut row = sections::to_json(&realm.options, NUMERIC);
    row["type"] = realm.kind.as_str().into();
    row["digest"] = digest(&state.access).into();
    if id == "pam" {
        row["plugin"] = "PVE::Auth::PAM".into();
    }
    Ok(row)
}

/// The options of a request, without the write-only password.
fn values(call: &Call) -> Result<Section> {
    let mut values = call.scalars_except(&["realm", "type", "digest", "delete", "password", "check-connection"]);
    if let Some(written) = values.get_mut(SYNC_DEFAULTS) {
        let mut options = props::parse(written, None)?;
        let legacy = [("full", "entry;properties"), ("purge", "acl")];
        let vanished: Vec<_> = legacy
            .into_iter()
            .filter(|(key, _)| options.remove(*key).is_some_and(|on| on == "1"))
            .map(|(_, what)| what)
            .collect();
        if !vanished.is_empty() {
            options.entry("remove-vanished".into()).or_insert(vanished.join(";"));
        }
        *written = props::print(&options, None, &[]);
    }
    Ok(values)
}

fn create(access: &mut Access, call: &Call) -> Result<Value> {
    let (id, kind, options) = (call.require("realm")?, call.require("type")?, values(call)?);
    ensure(!access.realms.contains_key(id), || format!("domain '{id}' already exists"))?;
    ensure(!matches!(kind, "pam" | "pve"), || format!("unable to create builtin type '{kind}'"))?;
    rules(kind)?.check_new(&options)?;
    store(access, call, Realm { kind: kind.into(), options })
}

fn update(access: &mut Access, call: &Call) -> Result<Value> {
    check_digest(&digest(access), call.get("digest"))?;
    let values = values(call)?;
    ensure(!values.is_empty() || call.has("delete") || call.has("password"), || "no options specified".into())?;
    let Some(mut realm) = access.realms.get(call.require("realm")?).cloned() else {
        fail!("cannot lookup undefined type! at /usr/share/perl5/PVE/API2/Domains.pm line 261.");
    };
    realm.options.retain(|name, _| !call.list("delete").contains(&name.as_str()));
    rules(&realm.kind)?.update(&mut realm.options, values, &[])?;
    rules(&realm.kind)?.check_new(&realm.options)?;
    store(access, call, realm)
}

fn store(access: &mut Access, call: &Call, realm: Realm) -> Result<Value> {
    if call.flag("default") {
        access.realms.values_mut().for_each(|other| other.options.retain(|name, _| name != "default"));
    }
    access.realms.insert(call.require("realm")?.into(), realm);
    Ok(Value::Null)
}

async fn sync(cluster: Cluster, call: Call) -> Result<Value> {
    let id = call.require("realm")?.to_owned();
    let realm = cluster
        .state()
        .access
        .realms
        .get(&id)
        .cloned()
        .ok_or_else(|| Error::param("realm", "Realm does not exist."))?;
    ensure(matches!(realm.kind.as_str(), "ldap" | "ad"), || {
        format!("Cannot sync realm type '{}'! Only LDAP/AD realms can be synced.", realm.kind)
    })?;
    let defaults = props::parse(realm.options.get(SYNC_DEFAULTS).map_or("", String::as_str), None)?;
    if !call.has("scope") && !defaults.contains_key("scope") {
        return Err(Error::param("scope", "Not passed as parameter and not defined in realm default sync options."));
    }
    let kind = if call.flag("dry-run") { "auth-realm-sync-test" } else { "auth-realm-sync" };
    let upid = cluster.spawn_task(&call, kind, id.clone(), |task| async move {
        task.log(format!("starting sync for realm {id}"));
        task.work(typical::SMALL_TASK).await
    });
    Ok(upid.into())
}
