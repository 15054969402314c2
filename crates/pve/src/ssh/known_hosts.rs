//! Checks a host's key as OpenSSH's `StrictHostKeyChecking=accept-new` does.

use std::io::ErrorKind;

use aws_lc_rs::hmac;
use russh::keys::known_hosts::learn_known_hosts_path;
use russh::keys::ssh_key::known_hosts::{Entry, HostPatterns, Marker};
use russh::keys::{Algorithm, HashAlg, PublicKey};

use super::Config;

/// What `known_hosts` says about one host.
pub(super) struct KnownHost {
    host: String,
    port: u16,
    entries: Vec<Entry>,
}

impl KnownHost {
    pub fn read(config: &Config, host: &str, port: u16) -> Result<Self, String> {
        let mut known = Self { host: host.to_ascii_lowercase(), port, entries: Vec::new() };
        let Some(path) = &config.known_hosts else {
            return Ok(known);
        };
        let text = match std::fs::read(path) {
            Err(why) if why.kind() == ErrorKind::NotFound => return Ok(known),
            text => text.map_err(|why| format!("cannot read {}: {why}", path.display()))?,
        };
        let name = known.name();
        // russh's own check knows neither wildcards nor revocation, and would take such a host for new.
        let entry = |line: &str| line.split_whitespace().collect::<Vec<_>>().join(" ").parse::<Entry>().ok();
        let text = String::from_utf8_lossy(&text);
        let entries = text.lines().filter(|line| !line.trim_start().starts_with('#')).filter_map(entry);
        known.entries = entries.filter(|entry| covers(entry.host_patterns(), &name)).collect();
        Ok(known)
    }

    /// Whether a key of this type is on record, and so should be asked for first.
    pub fn has(&self, algorithm: &Algorithm) -> bool {
        self.keys(None)
            .any(|key| key.algorithm() == *algorithm || key.algorithm().is_rsa() && algorithm.clone().is_rsa())
    }

    /// Gives a warning if the key is new and accepted, and the reason if it is refused.
    pub fn check(&self, config: &Config, key: &PublicKey) -> Result<Option<String>, String> {
        let same = |known: &PublicKey| known.key_data() == key.key_data();
        let (name, fingerprint) = (self.name(), key.fingerprint(HashAlg::Sha256));
        if self.keys(Some(&Marker::Revoked)).any(same) {
            return Err(format!("its host key {fingerprint} is revoked in known_hosts"));
        }
        if self.keys(None).any(same) {
            return Ok(None);
        }
        if self.keys(None).next().is_some() {
            return Err(format!(
                "its host key has changed, to {fingerprint}. Someone may be posing as the node. If it was \
                 reinstalled, forget the old key with `ssh-keygen -R '{name}'`"
            ));
        }
        if config.strict_host_keys {
            return Err(format!(
                "its host key {fingerprint} is not in known_hosts, and ssh.strict_host_keys is set. Connect \
                 once with `ssh` to check and record it"
            ));
        }
        let saved =
            config.known_hosts.as_ref().filter(|path| learn_known_hosts_path(&self.host, self.port, key, path).is_ok());
        let fate = saved.map_or("could not be saved".into(), |path| format!("was added to {}", path.display()));
        Ok(Some(format!(
            "Accepted a new SSH host key for {name}. The key, {fingerprint}, {fate}. Set ssh.strict_host_keys \
             to refuse unknown hosts."
        )))
    }

    fn keys(&self, marker: Option<&'static Marker>) -> impl Iterator<Item = &PublicKey> {
        self.entries.iter().filter(move |entry| entry.marker() == marker).map(Entry::public_key)
    }

    fn name(&self) -> String {
        match self.port {
            22 => self.host.clone(),
            port => format!("[{}]:{port}", self.host),
        }
    }
}

fn covers(patterns: &HostPatterns, name: &str) -> bool {
    match patterns {
        HostPatterns::HashedName { salt, hash } => {
            hmac::verify(&hmac::Key::new(hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY, salt), name.as_bytes(), hash).is_ok()
        }
        HostPatterns::Patterns(patterns) => {
            let matches = |pattern: &str| glob(pattern.to_ascii_lowercase().as_bytes(), name.as_bytes());
            let excluded = patterns.iter().filter_map(|pattern| pattern.strip_prefix('!')).any(matches);
            !excluded && patterns.iter().any(|pattern| matches(pattern))
        }
    }
}

fn glob(pattern: &[u8], name: &[u8]) -> bool {
    match (pattern, name) {
        ([b'*', rest @ ..], _) => (0..=name.len()).any(|skipped| glob(rest, &name[skipped..])),
        ([wanted, rest @ ..], [found, name @ ..]) => (wanted == found || *wanted == b'?') && glob(rest, name),
        _ => pattern.is_empty() && name.is_empty(),
    }
}
