//! The endpoints, the certificate, the login and the version.

use futures_util::future::join_all;
use pve::{Client, Config, Endpoint, Kind, Login, Version};

use super::report::{Finding, Report, Verdict};

/// Gives the cluster's version, if there is a way in.
pub async fn check(client: &Client, report: &Report) -> Option<Version> {
    let config = client.config();
    let version = match client.version().await {
        Ok(version) => version,
        Err(error) => {
            report.add(refusal(Verdict::Failure, &error));
            return None;
        }
    };
    report.add_all(endpoints(config).await);
    report.add(certificate(config));
    let by = match config.login {
        Login::Token(_) => "an API token",
        Login::Password { .. } => "a password",
        Login::Ticket { .. } => "a ticket",
    };
    let login = format!("{}, with {by}", client.identity());
    report.add(Finding::fine("Login", login));
    let Version(major, minor, patch) = version;
    let release = format!("Proxmox VE {major}.{minor}.{patch}");
    report.add(match major {
        8 | 9 => Finding::fine("Version", release),
        ..8 => Finding::failure("Version", format!("{release} is too old. Upgrade to 8 or 9.")),
        _ => Finding::warning("Version", format!("{release} is newer than 8 and 9.")),
    });
    Some(version)
}

fn refusal(verdict: Verdict, error: &pve::Error) -> Finding {
    let (subject, hint) = match error.kind() {
        Kind::Untrusted => (
            "Certificate",
            "\nThis command takes them from PROXMOX_VE_FINGERPRINT and PROXMOX_VE_CA_CERTIFICATE, or their PM_ forms.",
        ),
        Kind::Unauthenticated => ("Login", ""),
        _ => ("Endpoint", ""),
    };
    Finding::new(verdict, subject, format!("{error}{hint}"))
}

/// One endpoint has answered. If there are several, each is asked by itself.
async fn endpoints(config: &Config) -> Vec<Finding> {
    match (&config.endpoints[..], &config.login) {
        ([only], _) => vec![Finding::fine("Endpoint", only)],
        (_, Login::Password { otp: Some(_), .. }) => {
            let text = "One answers. The rest are not tried, since a one-time code works once.";
            vec![Finding::fine("Endpoint", text)]
        }
        (several, _) => join_all(several.iter().map(|it| endpoint(config, it))).await,
    }
}

async fn endpoint(config: &Config, endpoint: &Endpoint) -> Finding {
    let alone = Config { endpoints: vec![endpoint.clone()], ..config.clone() };
    match async { Client::new(alone)?.version().await }.await {
        Ok(_) => Finding::fine("Endpoint", endpoint),
        Err(error) => refusal(Verdict::Warning, &error),
    }
}

fn certificate(Config { tls, endpoints, .. }: &Config) -> Finding {
    let encrypted = |endpoint: &Endpoint| endpoint.to_string().starts_with("https:");
    let (verdict, text) = match () {
        () if !endpoints.iter().any(encrypted) => (Verdict::Skipped, "there is none over http"),
        () if !tls.fingerprints.is_empty() => (Verdict::Fine, "trusted by its fingerprint"),
        () if tls.authority.is_some() => (Verdict::Fine, "signed by the given authority"),
        () if !tls.insecure => (Verdict::Fine, "signed by an authority of the system"),
        () => (
            Verdict::Warning,
            "not verified, so anyone on the way could pose as the cluster.\n\
             Run this again without PROXMOX_VE_INSECURE or PM_TLS_INSECURE to see the fingerprint to set.",
        ),
    };
    Finding::new(verdict, "Certificate", text)
}
