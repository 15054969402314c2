//! Checks and normalisation that both kinds of guest apply to a write.

use std::collections::BTreeSet;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::devices::Nic;
use super::op::Op;
use super::text::list;
use crate::error::{Error, Result};

const MAX_CPU_UNITS: u64 = 10_000;

impl Op {
    /// Needs any one of the privileges on the guest, or on the pool that it is being created in.
    pub fn require_on_guest(&self, privileges: &[&str]) -> Result<()> {
        let pool = self.params.get("pool").map(|pool| format!("/pool/{pool}"));
        if pool.is_some_and(|pool| self.require(&pool, privileges).is_ok()) {
            return Ok(());
        }
        self.require(&format!("/vms/{}", self.id), privileges)
    }

    pub fn require_space(&self, storage: &str) -> Result<()> {
        self.require(&format!("/storage/{storage}"), &["Datastore.AllocateSpace"])
    }

    /// What creating a guest needs, whatever it is made of.
    pub fn require_creation(&self) -> Result<()> {
        self.check_pool()?;
        if self.params.flag("ha-managed") {
            self.require("/", &["Sys.Console"])?;
        }
        let overwrites = self.params.flag("force") && self.config().is_ok();
        let may_restore = overwrites && self.require_on_guest(&["VM.Backup"]).is_ok();
        match self.require_on_guest(&["VM.Allocate"]) {
            Err(_) if !may_restore => Err(Error::forbidden("")),
            _ => Ok(()),
        }
    }

    pub fn check_pool(&self) -> Result<()> {
        let pool = self.params.get("pool");
        pool.map_or(Ok(()), |pool| self.state().access.check_pool_exists(pool))
    }

    pub fn refuse_unless_root(&self, options: &str) -> Result<()> {
        let given = |option: &&str| self.params.text(option).is_some_and(|value| value != "0");
        match options.split_whitespace().find(given) {
            Some(option) if !self.is_root() => Err(Error::param(option, "Only root may use this option.")),
            _ => Ok(()),
        }
    }

    pub fn require_bridge(&self, value: &str) -> Result<()> {
        let nic = Nic::parse(self.kind, value);
        let Some(bridge) = nic.bridge() else {
            return Ok(());
        };
        let zone = crate::network::zone_of(&self.state(), bridge).to_owned();
        let path = format!("/sdn/zones/{zone}/{bridge}");
        let trunks = list(nic.options.get("trunks").unwrap_or_default()).flat_map(|range| {
            let (first, last) = range.split_once('-').unwrap_or((range, range));
            first.parse().unwrap_or(1_u16)..=last.parse().unwrap_or(0)
        });
        let tag = nic.options.get("tag").and_then(|tag| tag.parse().ok());
        let vlans: Vec<u16> = tag.into_iter().chain(trunks).collect();
        if vlans.is_empty() {
            return self.require(&path, &["SDN.Use"]);
        }
        vlans.iter().try_for_each(|vlan| self.require(&format!("{path}/{vlan}"), &["SDN.Use"]))
    }

    pub fn check_bridge_exists(&self, nic: &Nic) -> Result<()> {
        match nic.bridge() {
            Some(bridge) if self.bridge_mtu(bridge).is_none() => {
                fail!("bridge '{bridge}' does not exist")
            }
            _ => Ok(()),
        }
    }

    pub fn require_tags(&self, old: Option<&str>, new: Option<&str>) -> Result<()> {
        self.require_on_guest(&["VM.Config.Options"])?;
        if self.require("/", &["Sys.Modify"]).is_ok() {
            return Ok(());
        }
        let [old, new] = [old, new].map(|tags| list(tags.unwrap_or_default()).collect());
        let registered = self.cluster_option("registered-tags").unwrap_or_default();
        let policy = self.cluster_props("user-tag-access");
        let listed = policy.get("user-allow-list").unwrap_or_default();
        for &tag in BTreeSet::symmetric_difference(&old, &new) {
            let is_listed = list(listed).any(|known| known == tag);
            let allowed = match policy.get("user-allow").unwrap_or("free") {
                "free" => true,
                "list" => is_listed,
                "existing" => is_listed || self.state().guests.uses_tag(tag),
                _ => false,
            };
            if !allowed || list(&registered).any(|known| known == tag) {
                return Err(Error::forbidden(format!("/, Sys.Modify for modifying tag '{tag}'")));
            }
        }
        Ok(())
    }

    pub fn unique_tags(&self, tags: &str) -> String {
        let style = self.cluster_props("tag-style");
        let mut seen = BTreeSet::new();
        let tags = list(tags).map(|tag| match style.flag("case-sensitive") {
            true => tag.to_owned(),
            false => tag.to_lowercase(),
        });
        let mut tags: Vec<_> = tags.filter(|tag| seen.insert(tag.clone())).collect();
        if style.get("ordering") != Some("config") {
            tags.sort();
        }
        tags.join(";")
    }

    /// A `netN` value as it is stored, with a new MAC if it has none.
    pub fn complete_nic(&self, value: &str) -> String {
        let mut nic = Nic::parse(self.kind, value);
        nic.mac.get_or_insert_with(|| self.new_mac());
        nic.print()
    }

    pub fn new_mac(&self) -> String {
        let prefix = self.cluster_option("mac_prefix");
        let prefix = prefix.as_deref().unwrap_or("BC:24:11").to_uppercase();
        let mut octets: Vec<_> = prefix.split_terminator(':').map(str::to_owned).collect();
        let mut state = self.state();
        octets.resize_with(6, || format!("{:02X}", state.rng.u8(..)));
        octets.join(":")
    }

    pub fn new_uuid(&self) -> String {
        crate::util::uuid(&mut self.state().rng)
    }

    pub fn check_hookscript(&self, volume: &str) -> Result<()> {
        if self.content_type(volume)? != "snippets" {
            fail!("'{volume}' is not in the snippets directory");
        }
        if self.volume(volume).is_err() {
            fail!("script '{volume}' does not exist");
        }
        let mode = self.state().storage.find(&self.node, volume).and_then(|file| file.blob.as_ref()?.mode);
        if mode.is_some_and(|mode| mode & 0o111 == 0) {
            fail!("script '{volume}' is not executable");
        }
        Ok(())
    }

    /// The keys that `delete` and `revert` name, checked against each other and the new values.
    pub fn removals(&self, is_option: fn(&str) -> bool) -> Result<[Vec<String>; 2]> {
        let named = |param| list(self.params.get(param).unwrap_or_default());
        for param in ["revert", "delete"] {
            for key in named(param) {
                if self.params.has(key) {
                    let text = format!("you can't use '-{key}' and -{param} {key}' at the same time");
                    return Err(Error::param("delete", text));
                }
                if param == "delete" && named("revert").any(|other| other == key) {
                    let text = format!("you can't use '-delete {key}' and -revert {key}' at the same time");
                    return Err(Error::param("revert", text));
                }
                if !is_option(key) {
                    return Err(Error::param(param, format!("unknown option '{key}'")));
                }
            }
        }
        Ok(["delete", "revert"].map(|param| named(param).map(str::to_owned).collect()))
    }
}

pub fn clamp_cpu_units(value: &str) -> String {
    let units = value.parse().unwrap_or(MAX_CPU_UNITS);
    units.clamp(1, MAX_CPU_UNITS).to_string()
}

/// Each line must hold a key type followed by a blob that names the same type.
pub fn check_ssh_keys(keys: &str) -> Result<()> {
    let is_key = |pair: &[&str]| {
        let blob = STANDARD.decode(pair[1]).unwrap_or_default();
        let named = blob.get(4..).unwrap_or_default();
        named.starts_with(pair[0].as_bytes()) && named.len() > pair[0].len() + 32
    };
    for line in keys.lines().filter(|line| !line.trim().is_empty()) {
        let words: Vec<_> = line.split_whitespace().collect();
        if !line.trim_start().starts_with('#') && !words.windows(2).any(is_key) {
            fail!("SSH public key validation error");
        }
    }
    Ok(())
}
