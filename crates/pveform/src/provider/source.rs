//! Finds each setting in the block or in the environment, and chooses the family of names.

use std::fmt::Display;
use std::str::FromStr;

use pve::Secret;
use tf_plugin::{Diagnostic, Path, Result, Value};

use super::Env;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Family {
    Bpg,
    Telmate,
}

/// The attributes that give the endpoint, the login or TLS, and so select a family.
const BPG: [&str; 9] = [
    "endpoint",
    "api_token",
    "auth_ticket",
    "csrf_prevention_token",
    "username",
    "password",
    "otp",
    "insecure",
    "min_tls",
];
const TELMATE: [&str; 7] =
    ["pm_api_url", "pm_api_token_id", "pm_api_token_secret", "pm_user", "pm_password", "pm_otp", "pm_tls_insecure"];
/// Attributes that serve both families, and have a variable in each.
const SHARED: [&str; 3] = ["endpoints", "fingerprint", "ca_certificate"];

pub struct Source<'a> {
    pub block: &'a Value,
    pub family: Family,
    env: &'a Env<'a>,
}

/// A setting's text, and where it was found.
pub struct Setting {
    pub text: String,
    origin: String,
    path: Path,
}

impl<'a> Source<'a> {
    pub fn new(block: &'a Value, env: &'a Env<'a>) -> Result<Self> {
        let as_family = |family| Self { block, family, env };
        let (bpg, telmate) = (as_family(Family::Bpg), as_family(Family::Telmate));
        let written = |names: &[&str]| names.iter().find_map(|name| bpg.written(name));
        let exported =
            |source: &Self, names: &[&str]| names.iter().chain(&SHARED).find_map(|name| source.exported(name));
        let found = match (written(&BPG), written(&TELMATE)) {
            (None, None) => (exported(&bpg, &BPG), exported(&telmate, &TELMATE)),
            written => written,
        };
        match found {
            (Some(first), Some(second)) => Err(Diagnostic::error(
                format!("Both {} and {} are set", first.origin, second.origin),
                "The endpoint, the login and TLS must all come from one family of names: either endpoint and \
                 PROXMOX_VE_*, or pm_api_url and PM_*. Remove the other family. Writing one family's endpoint in \
                 the provider block makes it ignore the other's variables. Either serves every resource.",
            )
            .at(second.path)),
            (None, Some(_)) => Ok(telmate),
            (_, None) => Ok(bpg),
        }
    }

    /// An attribute such as `endpoint` or `ssh.0.agent`, or else its variable. Blank means unset.
    pub fn get(&self, attribute: &str) -> Option<Setting> {
        // `api_token = ""` is how a provider alias opts out of the token in the environment.
        let opts_out = matches!(attribute, "api_token" | "username" | "password") && self.block[attribute] == "";
        self.written(attribute).or_else(|| self.exported(attribute).filter(|_| !opts_out))
    }

    pub fn text(&self, attribute: &str) -> Option<String> {
        self.get(attribute).map(|setting| setting.text.trim().into())
    }

    /// Spaces may be part of a password, but the line break that ends a file is not.
    pub fn secret(&self, attribute: &str) -> Option<Secret> {
        self.get(attribute).map(|setting| Secret::new(setting.text.trim_end_matches(['\r', '\n'])))
    }

    pub fn flag(&self, attribute: &str) -> Result<bool> {
        let Some(setting) = self.get(attribute) else {
            return Ok(false);
        };
        pve::parse_flag(&setting.text)
            .ok_or_else(|| setting.invalid(format!("It is {:?}, and must be true or false.", setting.text)))
    }

    pub fn parse<T: FromStr<Err: Display>>(&self, attribute: &str) -> Result<Option<T>> {
        self.get(attribute).map(|setting| setting.parse(&setting.text)).transpose()
    }

    pub fn variable(&self, name: &str) -> Option<String> {
        (self.env)(name).filter(|text| !text.trim().is_empty())
    }

    pub fn written(&self, attribute: &str) -> Option<Setting> {
        let path = Path::from(attribute);
        let text = match self.block.at(&path) {
            Value::Null | Value::Unknown => return None,
            list @ Value::List(_) => list.strings().collect::<Vec<_>>().join(","),
            scalar => scalar.to_string(),
        };
        (!text.trim().is_empty()).then(|| Setting { text, origin: attribute.replace(".0.", "."), path })
    }

    fn exported(&self, attribute: &str) -> Option<Setting> {
        self.variables(attribute)
            .into_iter()
            .find_map(|name| Some(Setting { text: self.variable(&name)?, origin: name, path: Path::default() }))
    }

    /// The variables for an attribute. Those of the other family are never read.
    fn variables(&self, attribute: &str) -> Vec<String> {
        let name = match attribute {
            "pm_password" => "PM_PASS".into(),
            "pm_proxy_server" => "PM_PROXY".into(),
            "tmp_dir" => "TMPDIR".into(),
            "ssh.0.agent_socket" => "SSH_AUTH_SOCK".into(),
            _ => attribute.replace(".0.", "_").to_ascii_uppercase(),
        };
        match self.family {
            Family::Telmate if attribute.starts_with("pm_") => vec![name],
            Family::Telmate if SHARED.contains(&attribute) => vec![format!("PM_{name}")],
            Family::Telmate if BPG.contains(&attribute) => vec![],
            Family::Bpg if attribute.starts_with("pm_") => vec![],
            _ => vec![format!("PROXMOX_VE_{name}"), format!("PM_VE_{name}")],
        }
    }
}

impl Setting {
    pub fn invalid(&self, why: impl Display) -> Diagnostic {
        Diagnostic::error(format!("Invalid {}", self.origin), why.to_string()).at(self.path.clone())
    }

    /// Parses this setting's text, or a part of it.
    pub fn parse<T: FromStr<Err: Display>>(&self, text: &str) -> Result<T> {
        text.trim().parse().map_err(|why| self.invalid(why))
    }

    pub fn parse_list<T: FromStr<Err: Display>>(&self) -> Result<Vec<T>> {
        let items = self.text.split([',', ';', '\n']).filter(|item| !item.trim().is_empty());
        items.map(|item| self.parse(item)).collect()
    }
}
