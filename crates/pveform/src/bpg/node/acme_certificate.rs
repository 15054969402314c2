//! A node's certificate from an ACME authority, and the node's settings from which Proxmox orders and renews it.

use std::collections::BTreeMap;

use pve::{Method, Params, PropertyString, path};

use super::certificate::{PATH, installed, refuse_to_overwrite, remove};
use super::{node_name, timestamp};
use crate::prelude::*;

/// Where a node's configuration keeps the domains that have a plugin.
const SLOTS: [&str; 6] = ["acmedomain0", "acmedomain1", "acmedomain2", "acmedomain3", "acmedomain4", "acmedomain5"];

/// Keys of a node's configuration, with their values.
type Settings = BTreeMap<&'static str, String>;

pub fn certificate() -> Generic {
    let dns_name =
        |name| string(name).normalize(|name| name.trim().to_lowercase()).pattern("[a-z0-9_.-]+", "a domain name");
    let domain = [
        dns_name("domain").required().bare().doc("Name that the certificate is valid for."),
        string("plugin").doc("DNS plugin that proves control of it. Without one, the node answers on port 80."),
        dns_name("alias").requires("plugin").doc("Domain in which the DNS challenge is answered instead."),
    ];
    let output = |field: Field| field.computed().volatile();
    let definition = Definition::framework(
        "Orders a node's certificate from an ACME authority. Proxmox renews it by itself. Destroying it brings back the node's own, and revokes nothing.",
        [
            id(),
            node_name(),
            string("account").required().unsent().doc("Name of the ACME account."),
            list(nested("domains", domain)).required().keyed_by("domain").unsent().doc("Names to certify, of which six may have a plugin."),
            flag("force").default(false).local().doc("Replaces a custom certificate that the node already has."),
            output(string("certificate")).api("pem").doc("The certificate and its chain, in PEM."),
            output(string("fingerprint")).doc("SHA-256 fingerprint."),
            output(string("issuer")).doc("Who signed it."),
            output(string("subject")).doc("Whom it is for."),
            output(list(string("subject_alternative_names"))).api("san").doc("Names that it is valid for."),
            output(timestamp("not_before")).api("notbefore").doc("Start of its validity."),
            output(timestamp("not_after")).api("notafter").doc("End of its validity."),
        ],
    )
    .example(
        r#"resource "proxmox_acme_certificate" "pve" {
  node_name = "pve"
  account   = "default"
  domains   = [{ domain = "pve.example.com" }]
}"#,
    )
    .import_id("pve");
    Generic::new(PATH, definition).hooks(AcmeCertificate)
}

struct AcmeCertificate;

#[async_trait]
impl Hooks for AcmeCertificate {
    fn validate(&self, _call: &Call, config: &Value) -> Result<()> {
        let with_plugin =
            config["domains"].items().iter().filter(|domain| domain["plugin"].non_empty().is_some()).count();
        let detail = match with_plugin {
            _ if config["domains"].is_zero() => "A certificate needs at least one domain.".into(),
            count if count > SLOTS.len() => {
                format!("{count} domains have a plugin, and a node has room for {}. Remove some.", SLOTS.len())
            }
            _ => return Ok(()),
        };
        Err(Diagnostic::error("Invalid domains", detail).at("domains"))
    }

    async fn read(&self, generic: &Generic, cx: &Context, prior: &Value) -> Result<Option<Value>> {
        let (info, settings) = tokio::try_join!(installed(cx, prior), read_settings(cx, prior))?;
        let Some(info) = info else { return Ok(None) };
        let main = PropertyString::parse(settings.get("acme").map_or("", String::as_str));
        let standalone = main.get("domains").unwrap_or_default().split_terminator(';');
        let entries = standalone.chain(SLOTS.iter().filter_map(|slot| Some(settings.get(slot)?.as_str())));
        let reply = info
            .clone()
            .with("account", main.get("account").unwrap_or("default"))
            .with("domains", Value::from_iter(entries));
        let state = generic.state_from(&reply, prior);
        // A domain that is configured and not certified is still to be ordered.
        let is_certified =
            |entry: &&Value| info["san"].strings().any(|name| name.eq_ignore_ascii_case(entry["domain"].text()));
        let certified: Value = state["domains"].items().iter().filter(is_certified).collect();
        Ok(Some(state.with("domains", certified)))
    }

    async fn write(&self, cx: &Context, change: &mut Change, mut request: Request<'_>) -> Result<()> {
        match request.operation {
            Operation::Delete => {
                write_settings(cx, &change.prior, &Settings::new()).await?;
                return remove(cx, change, request, "fingerprint").await;
            }
            Operation::Create => refuse_to_overwrite(cx, &change.planned, "force").await?,
            Operation::Update => {
                request.is_needed = ["account", "domains"]
                    .iter()
                    .any(|name| cx.definition().differs(name, &change.prior, &change.planned));
            }
        }
        if !request.is_needed {
            return request.send(cx, change).await.map(drop);
        }
        let before = read_settings(cx, &change.planned).await?;
        write_settings(cx, &change.planned, &settings_for(&change.planned)?).await?;
        request.method = Method::POST;
        request.path = path!("/nodes/{}/certificates/acme/certificate", change.planned["node_name"]);
        request.params = Params::new().with("force", change.prior.is_set() || change.planned["force"].is_true());
        let outcome = request.send(cx, change).await;
        // Proxmox renews from these settings, so they must go on describing the certificate that it has.
        if outcome.is_err()
            && let Err(error) = write_settings(cx, &change.planned, &before).await
        {
            cx.warn("The node's earlier ACME settings could not be put back", error.to_string());
        }
        outcome.map(drop)
    }
}

fn settings_for(planned: &Value) -> Result<Settings> {
    let (standalone, with_plugin): (Vec<_>, Vec<_>) =
        planned["domains"].items().iter().partition(|entry| entry["plugin"].is_zero());
    let mut main = PropertyString::default();
    main.set("account", planned["account"].text())?;
    main.set("domains", standalone.iter().map(|entry| entry["domain"].text()).collect::<Vec<_>>().join(";"))?;
    let mut settings = Settings::from([("acme", main.to_string())]);
    for (slot, entry) in SLOTS.into_iter().zip(with_plugin) {
        let mut string = PropertyString::default();
        entry.entries().try_for_each(|(key, value)| string.set(key, value.text()))?;
        settings.insert(slot, string.to_string());
    }
    Ok(settings)
}

fn keys() -> impl Iterator<Item = &'static str> {
    SLOTS.into_iter().chain(["acme"])
}

async fn read_settings(cx: &Context, state: &Value) -> Result<Settings> {
    let config = cx.client()?.get(path!("/nodes/{}/config", state["node_name"]), Params::new()).await?;
    Ok(keys().filter_map(|key| Some((key, config[key].as_str()?.into()))).collect())
}

async fn write_settings(cx: &Context, state: &Value, settings: &Settings) -> Result<()> {
    let unset: Vec<_> = keys().filter(|key| !settings.contains_key(key)).collect();
    let params = Params::from_iter(settings).with_some("delete", (!unset.is_empty()).then(|| unset.join(",")));
    cx.client()?.put(path!("/nodes/{}/config", state["node_name"]), params).await?;
    Ok(())
}
