//! The endpoint, login, TLS, headers and proxy.

use pve::{Authority, Config, Endpoint, Login, MinTls, Secret, Tls};
use tf_plugin::{Diagnostic, Result};

use super::source::{Family, Source};

/// What each family calls the same thing.
pub struct Names {
    endpoint: &'static str,
    pub user: &'static str,
    pub password: &'static str,
    otp: &'static str,
    insecure: &'static str,
    logins: &'static str,
}

impl Family {
    pub fn names(self) -> Names {
        match self {
            Self::Bpg => Names {
                endpoint: "endpoint",
                user: "username",
                password: "password",
                otp: "otp",
                insecure: "insecure",
                logins: "Set api_token (or PROXMOX_VE_API_TOKEN), or both username and password, or both \
                         auth_ticket and csrf_prevention_token.",
            },
            Self::Telmate => Names {
                endpoint: "pm_api_url",
                user: "pm_user",
                password: "pm_password",
                otp: "pm_otp",
                insecure: "pm_tls_insecure",
                logins: "Set both pm_api_token_id and pm_api_token_secret (or PM_API_TOKEN_ID and \
                         PM_API_TOKEN_SECRET), or both pm_user and pm_password.",
            },
        }
    }
}

pub fn read(source: &Source) -> Result<Config> {
    Ok(Config {
        endpoints: endpoints(source)?,
        login: login(source)?,
        tls: tls(source)?,
        headers: headers(source)?,
        proxy: source.secret("pm_proxy_server"),
        log: None,
        ssh: Default::default(),
    })
}

fn endpoints(source: &Source) -> Result<Vec<Endpoint>> {
    let names = [source.family.names().endpoint, "endpoints"];
    // The environment may describe another cluster, so it adds nothing to what is written.
    let mut settings: Vec<_> = names.iter().filter_map(|name| source.written(name)).collect();
    if settings.is_empty() {
        settings.extend(names.iter().filter_map(|name| source.get(name)));
    }
    let endpoints = settings.iter().map(|setting| setting.parse_list()).collect::<Result<Vec<_>>>()?.concat();
    if endpoints.is_empty() {
        let variable = if source.family == Family::Bpg { "PROXMOX_VE_ENDPOINT" } else { "PM_API_URL" };
        return Err(Diagnostic::error(
            "No Proxmox endpoint is set",
            format!(
                "Set {} in the provider block, or {variable}, to a URL like https://pve.example.com:8006.",
                names[0]
            ),
        ));
    }
    Ok(endpoints)
}

fn login(source: &Source) -> Result<Login> {
    if let Some(token) = source.get("api_token") {
        return Login::token(&token.text).map_err(|why| token.invalid(why));
    }
    if let (Some(id), Some(secret)) = (source.get("pm_api_token_id"), source.text("pm_api_token_secret")) {
        let token = Login::token(&format!("{}={secret}", id.text.trim()));
        return token.map_err(|_| id.invalid("A token's id has the form user@realm!name."));
    }
    if let (Some(ticket), Some(csrf_token)) = (source.text("auth_ticket"), source.secret("csrf_prevention_token")) {
        return Ok(Login::Ticket { ticket: Secret::new(ticket), csrf_token });
    }
    let names = source.family.names();
    let (Some(user), Some(password)) = (source.get(names.user), source.secret(names.password)) else {
        return Err(Diagnostic::error("No complete Proxmox login is set", names.logins));
    };
    if user.text.contains('!') {
        return Err(user.invalid(format!("It names an API token, and not a user. {}", names.logins)));
    }
    if !user.text.contains('@') {
        return Err(user.invalid("It needs its realm, as in root@pam or terraform@pve."));
    }
    Ok(Login::Password { user: user.text.trim().into(), password, otp: source.secret(names.otp) })
}

fn tls(source: &Source) -> Result<Tls> {
    let usual = if source.family == Family::Bpg { MinTls::V1_3 } else { MinTls::V1_2 };
    Ok(Tls {
        insecure: source.flag(source.family.names().insecure)?,
        min_version: source.parse("min_tls")?.unwrap_or(usual),
        authority: authority(source)?,
        fingerprints: source.get("fingerprint").map_or(Ok(Vec::new()), |setting| setting.parse_list())?,
    })
}

fn authority(source: &Source) -> Result<Option<Authority>> {
    let Some(setting) = source.get("ca_certificate") else {
        return Ok(None);
    };
    if setting.text.contains("-----BEGIN") {
        return setting.parse(&setting.text).map(Some);
    }
    let pem = std::fs::read_to_string(setting.text.trim())
        .map_err(|why| setting.invalid(format!("It is neither PEM text nor a file that can be read: {why}.")))?;
    setting.parse(&pem).map(Some)
}

fn headers(source: &Source) -> Result<Vec<(String, Secret)>> {
    let written = source.block["headers"].entries().filter(|(_, value)| value.is_set());
    let mut headers: Vec<_> = written.map(|(name, value)| (name.into(), Secret::new(value.text()))).collect();
    if let Some(setting) = source.get("pm_http_headers") {
        let words: Vec<_> = setting.text.split(',').collect();
        let (pairs, []) = words.as_chunks() else {
            return Err(setting.invalid(
                "It must alternate names and values, as in Name,value,Name,value. For a value with a comma, use headers.",
            ));
        };
        headers.extend(pairs.iter().map(|[name, value]| (name.to_string(), Secret::new(value.trim()))));
    }
    Ok(headers)
}
