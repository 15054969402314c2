//! ACME accounts and challenge plugins. The authority is imagined: it accepts everyone who accepts its terms.

use std::collections::BTreeMap;
use std::time::Duration;

use base64::prelude::*;
use serde_json::{Value, json};

use crate::call::Call;
use crate::cluster::{Cluster, State};
use crate::error::{Error, Result};
use crate::registry::Registry;
use crate::schema::ensure;
use crate::sections::{self, Rules, Section};
use crate::util::{check_digest, sha1, without_nulls};

const DEFAULT_DIRECTORY: &str = "https://acme-v02.api.letsencrypt.org/directory";
const EXCHANGE_TIME: Duration = Duration::from_secs(2);

pub struct Acme {
    /// Each as it reads back.
    pub accounts: BTreeMap<String, Value>,
    /// Each plugin's type and options.
    pub plugins: BTreeMap<String, (String, Section)>,
}

impl Default for Acme {
    fn default() -> Self {
        Self {
            accounts: BTreeMap::new(),
            plugins: [("standalone".into(), ("standalone".into(), Section::new()))].into(),
        }
    }
}

pub fn register(registry: &mut Registry) {
    registry.route("GET /cluster/acme/account", |state, _| {
        Ok(state.settings.acme.accounts.keys().map(|name| json!({"name": name})).collect())
    });
    registry.route("GET /cluster/acme/account/{name}", |state, call| account(state, call).cloned());
    registry.route_async("POST /cluster/acme/account", register_account);
    registry.route_async("PUT /cluster/acme/account/{name}", change_account);
    registry.route_async("DELETE /cluster/acme/account/{name}", change_account);

    registry.route("GET /cluster/acme/plugins", |state, call| {
        let acme = &state.settings.acme;
        let wanted = acme.plugins.iter().filter(|(_, (kind, _))| call.get("type").is_none_or(|only| only == kind));
        wanted.map(|(id, _)| acme.plugin(id)).collect()
    });
    registry.route("GET /cluster/acme/plugins/{id}", |state, call| state.settings.acme.plugin(call.require("id")?));
    registry.route("POST /cluster/acme/plugins", add_plugin);
    registry.route("PUT /cluster/acme/plugins/{id}", update_plugin);
    registry.route("DELETE /cluster/acme/plugins/{id}", |state, call| {
        let id = call.require("id")?;
        // Reading the file brings the built-in one back.
        state.settings.acme.plugins.retain(|own, _| own != id || own == "standalone");
        Ok(Value::Null)
    });
}

fn account<'a>(state: &'a mut State, call: &Call) -> Result<&'a mut Value> {
    let name = call.require("name")?;
    let missing = || Error::param("name", format!("ACME account config file '{name}' does not exist."));
    state.settings.acme.accounts.get_mut(name).ok_or_else(missing)
}

fn contacts(call: &Call) -> Value {
    call.list("contact").iter().map(|address| format!("mailto:{address}")).collect()
}

async fn register_account(cluster: Cluster, call: Call) -> Result<Value> {
    let name = call.get("name").unwrap_or("default").to_owned();
    if cluster.state().settings.acme.accounts.contains_key(&name) {
        return Err(Error::param("name", format!("ACME account config file '{name}' already exists.")));
    }
    let upid = cluster.spawn_task(&call.clone(), "acmeregister", "", |task| async move {
        task.work(EXCHANGE_TIME).await?;
        let directory = call.get("directory").unwrap_or(DEFAULT_DIRECTORY);
        if directory.contains("letsencrypt.org") && !call.has("tos_url") {
            fail!("Registration failed: must agree to terms of service");
        }
        let mut state = task.cluster.state();
        let created = jiff::Timestamp::from_second(state.now() as i64).unwrap_or_default();
        let account = without_nulls(json!({
            "account": {"contact": contacts(&call), "createdAt": created.to_string(), "status": "valid"},
            "directory": directory,
            "location": format!("https://acme.invalid/account/{}", state.rng.u32(..)),
            "tos": call.get("tos_url"),
        }));
        state.settings.acme.accounts.insert(name, account);
        Ok(())
    });
    Ok(upid.into())
}

async fn change_account(cluster: Cluster, call: Call) -> Result<Value> {
    account(&mut cluster.state(), &call)?;
    let kind = match call.method.as_str() {
        "DELETE" => "acmedeactivate",
        _ if call.has("contact") => "acmeupdate",
        _ => "acmerefresh",
    };
    let upid = cluster.spawn_task(&call.clone(), kind, "", |task| async move {
        task.work(EXCHANGE_TIME).await?;
        let mut state = task.cluster.state();
        if call.has("contact") {
            account(&mut state, &call)?["account"]["contact"] = contacts(&call);
        } else if call.method == "DELETE" {
            state.settings.acme.accounts.remove(call.require("name")?);
        }
        Ok(())
    });
    Ok(upid.into())
}

impl Acme {
    fn plugin(&self, id: &str) -> Result<Value> {
        let Some((kind, options)) = self.plugins.get(id) else { fail!("ACME plugin '{id}' not defined") };
        let mut row = sections::to_json(options, "disable validation-delay");
        if let Some(data) = options.get("data") {
            row["data"] = String::from_utf8_lossy(&BASE64_STANDARD.decode(data).unwrap_or_default()).into();
        }
        row["plugin"] = id.into();
        row["type"] = kind.as_str().into();
        row["digest"] = self.digest().into();
        Ok(row)
    }

    fn digest(&self) -> String {
        sha1(&format!("{:?}", self.plugins))
    }
}

fn rules(kind: &str) -> Rules {
    Rules(if kind == "dns" { "api data? nodes? disable? validation-delay?" } else { "nodes? disable?" })
}

fn add_plugin(state: &mut State, call: &Call) -> Result<Value> {
    let (id, kind) = (call.require("id")?, call.require("type")?);
    let plugins = &mut state.settings.acme.plugins;
    ensure(!plugins.contains_key(id), || format!("ACME plugin ID '{id}' already exists"))?;
    let options = call.scalars_except(&["id", "type"]);
    rules(kind).check_new(&options)?;
    plugins.insert(id.into(), (kind.into(), options));
    Ok(Value::Null)
}

fn update_plugin(state: &mut State, call: &Call) -> Result<Value> {
    let (id, acme) = (call.require("id")?, &mut state.settings.acme);
    check_digest(&acme.digest(), call.get("digest"))?;
    let Some((kind, options)) = acme.plugins.get_mut(id) else { fail!("ACME plugin ID '{id}' does not exist") };
    rules(kind).update(options, call.scalars_except(&["id", "digest", "delete"]), &call.list("delete"))?;
    Ok(Value::Null)
}
