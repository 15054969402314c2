//! The provider block, and the settings that come of it and of the environment.

use crate::prelude::*;

pub struct Settings {
    pub client: pve::Config,
}

pub fn definition() -> Definition {
    Definition::framework(
        "Manages Proxmox VE.",
        [
            string("endpoint").doc("Address of a node's API."),
            string("api_token")
                .sensitive()
                .doc("API token, as `user@realm!name=secret`."),
        ],
    )
}

/// `config` is wholly known, and holds only what was written.
pub fn settings(
    _call: &Call,
    config: &Value,
    env: &dyn Fn(&str) -> Option<String>,
) -> Result<Settings> {
    let setting = |name: &str, variable| {
        config[name]
            .as_str()
            .map(String::from)
            .or_else(|| env(variable))
    };
    let endpoint = setting("endpoint", "PROXMOX_VE_ENDPOINT")
        .unwrap_or_default()
        .parse()?;
    let login =
        pve::Login::token(&setting("api_token", "PROXMOX_VE_API_TOKEN").unwrap_or_default())?;
    Ok(Settings {
        client: pve::Config::new(endpoint, login),
    })
}
