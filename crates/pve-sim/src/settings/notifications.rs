//! Notification targets and matchers. Nothing is ever sent.

use std::collections::BTreeMap;

use base64::prelude::*;
use serde_json::{Map, Value, json};

use crate::call::Call;
use crate::cluster::State;
use crate::error::{Error, Result};
use crate::props;
use crate::registry::Registry;
use crate::util::{items, number, sha1, text};

const MATCHERS: &str = "matchers";
/// Each kind's path, and the keys that an update may delete.
const KINDS: [(&str, &str); 5] = [
    ("endpoints/sendmail", "author comment disable from-address mailto mailto-user"),
    ("endpoints/smtp", "author comment disable mailto mailto-user password port username"),
    ("endpoints/gotify", "comment disable"),
    ("endpoints/webhook", "body comment disable header secret"),
    (MATCHERS, "comment disable invert-match match-calendar match-field match-severity mode target"),
];
const ARRAYS: [&str; 8] =
    ["mailto", "mailto-user", "header", "secret", "match-calendar", "match-field", "match-severity", "target"];

type Entry = Map<String, Value>;

/// Kind and settings by name, since all kinds share one set of names.
#[derive(Debug)]
pub struct Notifications(BTreeMap<String, (&'static str, Entry)>);

impl Default for Notifications {
    fn default() -> Self {
        let entry = |key: &str, value: &str| Entry::from_iter([(key.into(), json!([value]))]);
        Self(BTreeMap::from([
            ("mail-to-root".into(), (KINDS[0].0, entry("mailto-user", "root@pam"))),
            ("default-matcher".into(), (MATCHERS, entry("target", "mail-to-root"))),
        ]))
    }
}

pub fn register(registry: &mut Registry) {
    for (kind, deletable) in KINDS {
        let path = format!("/cluster/notifications/{kind}");
        registry.route(&format!("GET {path}"), move |state, _| {
            let all = &state.settings.notifications;
            let own = all.0.iter().filter(|(_, (own, _))| *own == kind);
            Ok(own.map(|(name, (_, entry))| public(name, entry)).collect())
        });
        registry.route(&format!("GET {path}/{{name}}"), move |state, call| {
            let (all, name) = (&state.settings.notifications, call.require("name")?);
            let mut row = public(name, all.find(kind, name)?);
            row["digest"] = all.digest().into();
            Ok(row)
        });
        registry.route(&format!("POST {path}"), move |state, call| {
            let (all, name) = (&mut state.settings.notifications, call.require("name")?);
            if all.0.contains_key(name) {
                return Err(refused(format!("Cannot create '{name}', an entity with the same name already exists")));
            }
            all.store(kind, Entry::new(), call)
        });
        registry.route(&format!("PUT {path}/{{name}}"), move |state, call| {
            let all = &mut state.settings.notifications;
            if call.get("digest").is_some_and(|given| given != all.digest()) {
                return Err(refused("detected modified configuration - file changed by other user? Try again."));
            }
            let mut entry = all.find(kind, call.require("name")?)?.clone();
            for key in call.array("delete") {
                if !deletable.split(' ').any(|own| own == key) {
                    fail!("unknown variant `{key}`");
                }
                entry.remove(key);
            }
            all.store(kind, entry, call)
        });
        registry
            .route(&format!("DELETE {path}/{{name}}"), move |state, call| delete(state, kind, call.require("name")?));
    }
}

impl Notifications {
    fn find(&self, kind: &str, name: &str) -> Result<&Entry> {
        let noun = if kind == MATCHERS { "matcher" } else { "endpoint" };
        match self.0.get(name) {
            Some((own, entry)) if *own == kind => Ok(entry),
            _ => Err(Error::with_status(404, format!("{noun} '{name}' not found"))),
        }
    }

    fn digest(&self) -> String {
        sha1(&format!("{self:?}"))
    }

    fn store(&mut self, kind: &'static str, mut entry: Entry, call: &Call) -> Result<Value> {
        for (key, value) in &call.params {
            let value = match key.as_str() {
                "name" | "digest" | "delete" => continue,
                "disable" | "invert-match" | "port" => number(&text(value)),
                key if ARRAYS.contains(&key) => json!(call.array(key)),
                _ => value.clone(),
            };
            entry.insert(key.clone(), value);
        }
        if ["sendmail", "smtp"].iter().any(|mail| kind.ends_with(mail))
            && !entry.keys().any(|key| key.starts_with("mailto"))
        {
            return Err(refused("must either provide mailto or mailto-user"));
        }
        if let Some(target) =
            call.array("target").into_iter().find(|name| self.0.get(*name).is_none_or(|(own, _)| *own == MATCHERS))
        {
            return Err(Error::with_status(404, format!("endpoint '{target}' does not exist")));
        }
        let pairs = call.array("header").into_iter().chain(call.array("secret"));
        let values = pairs.map(|pair| Ok(props::parse(pair, None)?.remove("value"))).collect::<Result<Vec<_>>>()?;
        if values
            .iter()
            .flatten()
            .map(String::as_str)
            .chain(call.get("body"))
            .any(|value| BASE64_STANDARD.decode(value).is_err())
        {
            return Err(refused("could not decode base64 value"));
        }
        self.0.insert(call.require("name")?.into(), (kind, entry));
        Ok(Value::Null)
    }
}

/// An entry without its secrets, of which a webhook's show their names.
fn public(name: &str, entry: &Entry) -> Value {
    let mut row = entry.clone();
    row.retain(|key, _| key != "password" && key != "token");
    if let Some(secrets) = row.get_mut("secret") {
        let name_only =
            |secret: &Value| text(secret).split(',').filter(|part| part.starts_with("name=")).collect::<String>();
        *secrets = items(secrets).iter().map(name_only).collect();
    }
    row.insert("name".into(), name.into());
    row.into()
}

fn delete(state: &mut State, kind: &str, name: &str) -> Result<Value> {
    let all = &mut state.settings.notifications;
    all.find(kind, name)?;
    let refers = |entry: &Entry| entry.get("target").is_some_and(|targets| items(targets).contains(&name.into()));
    let users: Vec<_> = all.0.iter().filter(|(_, (_, entry))| refers(entry)).map(|(user, _)| user.as_str()).collect();
    if !users.is_empty() {
        return Err(refused(format!("cannot delete '{name}', referenced by: {}", users.join(", "))));
    }
    all.0.remove(name);
    // A built-in entry goes back to how it was shipped.
    all.0.extend(Notifications::default().0.remove_entry(name));
    Ok(Value::Null)
}

fn refused(message: impl Into<String>) -> Error {
    Error::with_status(400, message)
}
