//! The certificate of a node's web interface, uploaded or ordered. The simulator goes on serving its own.

use std::time::Duration;

use aws_lc_rs::digest;
use rcgen::{CertificateParams, DnType, KeyPair};
use serde_json::{Value, json};
use x509_parser::extensions::GeneralName;
use x509_parser::pem::parse_x509_pem;
use x509_parser::public_key::PublicKey;

use crate::call::Call;
use crate::cluster::{Cluster, State};
use crate::error::{Error, Result};
use crate::props;
use crate::registry::Registry;
use crate::schema::ensure;

const FILE: &str = "pveproxy-ssl.pem";

pub struct Custom {
    chain: String,
    key: String,
}

pub fn register(registry: &mut Registry) {
    registry.route("GET /nodes/{node}/certificates/info", |state, call| {
        let custom = state.settings.certificates.get(call.node());
        custom.into_iter().map(|custom| describe(&custom.chain)).collect()
    });
    registry.route("POST /nodes/{node}/certificates/custom", upload);
    registry.route("DELETE /nodes/{node}/certificates/custom", |state, call| {
        state.settings.certificates.remove(call.node());
        Ok(Value::Null)
    });
    registry.route_async("POST /nodes/{node}/certificates/acme/certificate", order);
    registry.format("pem-certificate-chain", |text| describe(text).map(drop));
    registry.format("pem-string", |text| {
        ensure(text.contains("-----BEGIN "), || "not a valid PEM-formatted string.".into())
    });
}

fn upload(state: &mut State, call: &Call) -> Result<Value> {
    let existing = state.settings.certificates.get(call.node());
    let Some(key) = call.get("key").or(existing.map(|custom| custom.key.as_str())) else {
        return Err(Error::param("key", "Attempted to upload custom certificate without (existing) key."));
    };
    ensure(existing.is_none() || call.flag("force"), || {
        "Custom certificate file exists but force flag is not set.".into()
    })?;
    let given = call.require("certificates")?;
    let chain = &given[given.find("-----BEGIN").unwrap_or(0)..];
    let info = describe(chain)?;
    let (_, pem) = parse_x509_pem(chain.as_bytes()).map_err(unreadable)?;
    let public = pem.parse_x509().map_err(unreadable)?.public_key().subject_public_key.data.to_vec();
    ensure(KeyPair::from_pem(key).is_ok_and(|pair| pair.public_key_raw() == public), || {
        "Setting certificate files failed - Failed to validate private key and certificate".into()
    })?;
    let custom = Custom { chain: chain.into(), key: key.into() };
    state.settings.certificates.insert(call.node().into(), custom);
    Ok(info)
}

async fn order(cluster: Cluster, call: Call) -> Result<Value> {
    let node = call.node().to_owned();
    if !call.flag("force") && cluster.state().settings.certificates.contains_key(&node) {
        return Err(Error::param("force", "Custom certificate exists but 'force' is not set."));
    }
    let (account, domains) = cluster.with(|state| acme_settings(state, &node))?;
    let upid = cluster.spawn_task(&call, "acmenewcert", "", |task| async move {
        task.work(Duration::from_secs(15)).await?;
        let mut state = task.cluster.state();
        ensure(state.settings.acme.accounts.contains_key(&account), || {
            format!("ACME account config file '{account}' does not exist.")
        })?;
        let custom = issue(&domains, state.now()).map_err(unreadable)?;
        state.settings.certificates.insert(node, custom);
        Ok(())
    });
    Ok(upid.into())
}

/// The account and the domains in the node's configuration.
fn acme_settings(state: &mut State, node: &str) -> Result<(String, Vec<String>)> {
    let config = state.node_settings(node).config.clone();
    let mut acme = props::parse(config.get("acme").map_or("", String::as_str), None)?;
    let standalone = acme.remove("domains").unwrap_or_default();
    let mut domains: Vec<_> = standalone.split_terminator(';').map(str::to_lowercase).collect();
    for (_, entry) in config.iter().filter(|(key, _)| key.starts_with("acmedomain")) {
        let mut entry = props::parse(entry, Some("domain"))?;
        let domain = entry.remove("domain").unwrap_or_default().to_lowercase();
        if let Some(plugin) = entry.get("plugin").filter(|plugin| !state.settings.acme.plugins.contains_key(*plugin)) {
            fail!("plugin '{plugin}' for domain '{domain}' not found!");
        }
        ensure(!domains.contains(&domain), || format!("duplicate domain '{domain}' in ACME config properties"))?;
        domains.push(domain);
    }
    ensure(!domains.is_empty(), || "ACME domain list in node configuration is missing!".into())?;
    Ok((acme.remove("account").unwrap_or("default".into()), domains))
}

fn issue(domains: &[String], now: u64) -> Result<Custom, rcgen::Error> {
    let mut params = CertificateParams::new(domains)?;
    params.distinguished_name.push(DnType::CommonName, domains[0].as_str());
    params.not_before = rcgen::date_time_ymd(1970, 1, 1) + Duration::from_secs(now);
    params.not_after = params.not_before + Duration::from_secs(90 * 86_400);
    let key = KeyPair::generate()?;
    Ok(Custom { chain: params.self_signed(&key)?.pem(), key: key.serialize_pem() })
}

/// What Proxmox tells of a chain's first certificate.
fn describe(chain: &str) -> Result<Value> {
    let (_, pem) = parse_x509_pem(chain.as_bytes()).map_err(unreadable)?;
    let certificate = pem.parse_x509().map_err(unreadable)?;
    let alternatives = certificate.subject_alternative_name().map_err(unreadable)?;
    let names = alternatives.iter().flat_map(|extension| &extension.value.general_names);
    let names = names.filter_map(|name| if let GeneralName::DNSName(name) = name { Some(*name) } else { None });
    let key = certificate.public_key().parsed().map_err(unreadable)?;
    let hash = digest::digest(&digest::SHA256, &pem.contents);
    let one_line = |name: String| format!("/{}", name.replace(", ", "/"));
    Ok(json!({
        "filename": FILE,
        "fingerprint": hash.as_ref().iter().map(|byte| format!("{byte:02X}")).collect::<Vec<_>>().join(":"),
        "subject": one_line(certificate.subject().to_string()),
        "issuer": one_line(certificate.issuer().to_string()),
        "notbefore": certificate.validity().not_before.timestamp(),
        "notafter": certificate.validity().not_after.timestamp(),
        "san": names.collect::<Vec<_>>(),
        "public-key-type": if matches!(key, PublicKey::RSA(_)) { "rsaEncryption" } else { "id-ecPublicKey" },
        "public-key-bits": key.key_size(),
        "pem": chain,
    }))
}

fn unreadable(cause: impl std::fmt::Display) -> Error {
    Error::new(format!("unable to read certificate: {cause}"))
}
