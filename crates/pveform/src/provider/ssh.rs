//! The `ssh` block.

use std::path::PathBuf;

use pve::ssh::{Config, Socks5};
use tf_plugin::{Result, Value};

use super::source::Source;

pub fn read(source: &Source) -> Result<Config> {
    let (block, api) = (&source.block["ssh"][0], source.family.names());
    let api_user = || Some(source.text(api.user)?.rsplit_once('@')?.0.to_owned());
    let home = source.variable("HOME").or_else(|| source.variable("USERPROFILE"));
    Ok(Config {
        user: source.text("ssh.0.username").or_else(api_user).unwrap_or_default(),
        password: source.secret("ssh.0.password").or_else(|| source.secret(api.password)),
        private_key: source.secret("ssh.0.private_key"),
        agent: source.flag("ssh.0.agent")?,
        agent_forwarding: source.flag("ssh.0.agent_forwarding")?,
        agent_socket: source.text("ssh.0.agent_socket").or_else(|| source.variable("SSH_AUTH_SOCK")).map(Into::into),
        nodes: block["node"].items().iter().map(node).collect(),
        addresses_from_dns: block["node_address_source"].text().eq_ignore_ascii_case("dns"),
        socks5: socks5(source)?,
        known_hosts: home.map(|home| PathBuf::from(home).join(".ssh").join("known_hosts")),
        strict_host_keys: source.flag("ssh.0.strict_host_keys")?,
    })
}

fn node(block: &Value) -> (String, (String, u16)) {
    let host = block["address"].text().trim().trim_matches(['[', ']']);
    (block["name"].text().trim().into(), (host.into(), block["port"].as_int().unwrap_or(22)))
}

fn socks5(source: &Source) -> Result<Option<Socks5>> {
    let user = source.get("ssh.0.socks5_username");
    let Some(server) = source.text("ssh.0.socks5_server") else {
        return match user.or_else(|| source.get("ssh.0.socks5_password")) {
            Some(stray) => Err(stray.invalid("It needs ssh.socks5_server as well.")),
            None => Ok(None),
        };
    };
    let password = source.secret("ssh.0.socks5_password");
    let login = user.map(|user| user.text.trim().to_owned()).zip(password);
    Ok(Some(Socks5 { server: server.trim_start_matches("socks5://").into(), login }))
}
