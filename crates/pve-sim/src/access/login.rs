//! Tickets, CSRF tokens, API tokens and the second factor.

use std::collections::{BTreeMap, BTreeSet};

use aws_lc_rs::hmac;
use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD};
use serde_json::{Value, json};

use super::privileges::normalize_path;
use super::{Access, user_of};
use crate::Sim;
use crate::call::Call;
use crate::cluster::State;
use crate::error::{Error, Result};
use crate::registry::Registry;

const TICKET_SECONDS: u64 = 2 * 60 * 60;
const MAX_WRONG_CODES: u32 = 8;
const CHALLENGE: &str = "!tfa!%7B%22totp%22%3Atrue%7D";

pub fn register(registry: &mut Registry) {
    registry.route("POST /access/ticket", log_in);
    registry.route("GET /access/ticket", |_, _| Ok(Value::Null));
    registry.route("GET /access/permissions", permissions);
}

/// What a request's headers offer.
pub struct Credentials {
    pub ticket: Option<String>,
    pub token: Option<String>,
    pub csrf: Option<String>,
}

pub struct Totp {
    secret: [u8; 20],
    wrong_codes: u32,
}

impl Totp {
    /// RFC 6238, with six digits and steps of 30 s.
    fn code(&self, time: u64) -> String {
        let key = hmac::Key::new(hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY, &self.secret);
        let tag = hmac::sign(&key, &(time / 30).to_be_bytes());
        let word = tag.as_ref().iter().skip(usize::from(tag.as_ref()[19] & 15)).take(4);
        format!("{:06}", (word.fold(0, |sum, byte| sum << 8 | u32::from(*byte)) & 0x7fff_ffff) % 1_000_000)
    }

    fn accepts(&mut self, code: &str, now: u64) -> bool {
        let right =
            self.wrong_codes < MAX_WRONG_CODES && [now - 30, now, now + 30].iter().any(|t| self.code(*t) == code);
        self.wrong_codes = if right { 0 } else { self.wrong_codes + 1 };
        right
    }
}

impl Sim {
    /// Makes a user's password logins need a TOTP code, and gives the code that is valid now.
    pub fn require_totp(&self, user: &str) -> Result<String> {
        let mut state = self.cluster.state();
        let (now, secret) = (state.now(), std::array::from_fn(|_| state.rng.u8(..)));
        Ok(state.access.user_mut(user)?.totp.get_or_insert(Totp { secret, wrong_codes: 0 }).code(now))
    }

    /// Makes every ticket issued so far invalid.
    pub fn revoke_tickets(&self) {
        fastrand::fill(&mut self.cluster.state().access.key);
    }
}

impl Access {
    /// The caller's user or token id, or else the reason phrase of the 401.
    pub fn authenticate(&self, call: &Call, offered: &Credentials, now: u64) -> Result<String, &'static str> {
        const FAILED: &str = "Authentication failed!";
        let path = call.path.trim_end_matches('/');
        if path == "/access/ticket" || (call.method == "GET" && path == "/access/domains") {
            return Ok(String::new());
        }
        let Some(ticket) = &offered.ticket else {
            return self.token_holder(offered.token.as_deref().ok_or("No ticket")?, now).ok_or(FAILED);
        };
        let user = self.ticket_holder(ticket, now).filter(|user| self.is_active(user, now)).ok_or(FAILED)?;
        let issued = offered.csrf.as_deref().and_then(|csrf| fresh(csrf.split(':').next()?, now));
        if call.method != "GET"
            && !call.is_upload()
            && issued.is_none_or(|time| offered.csrf != Some(self.csrf(user, time)))
        {
            return Err("Permission denied - invalid csrf token");
        }
        Ok(user.into())
    }

    pub fn user_mut(&mut self, id: &str) -> Result<&mut super::User> {
        self.users.get_mut(id).ok_or_else(|| Error::new(format!("no such user ('{id}')")))
    }

    fn is_active(&self, user: &str, now: u64) -> bool {
        self.users.get(user).is_some_and(|user| !user.disabled && (user.expire == 0 || user.expire >= now))
    }

    fn token_holder(&self, offered: &str, now: u64) -> Option<String> {
        let (id, secret) = offered.rsplit_once('=')?;
        let (user, name) = id.rsplit_once('!')?;
        let token = self.users.get(user)?.tokens.get(name)?;
        let valid = token.secret == secret && (token.expire == 0 || token.expire >= now);
        (valid && self.is_active(user, now)).then(|| id.into())
    }

    fn ticket_holder<'a>(&self, ticket: &'a str, now: u64) -> Option<&'a str> {
        let mut parts = ticket.split(':').skip(1);
        let (user, time) = (parts.next()?, fresh(parts.next()?, now)?);
        (ticket == self.ticket(user, user, time)).then_some(user)
    }

    /// `subject` is the user, or the challenge in a ticket that still needs its second factor.
    fn ticket(&self, subject: &str, user: &str, time: u64) -> String {
        let plain = format!("PVE:{subject}:{time:08X}");
        format!("{plain}::{}", STANDARD.encode(self.sign(hmac::HMAC_SHA512, &format!("{plain}:{user}"))))
    }

    fn csrf(&self, user: &str, time: u64) -> String {
        format!("{time:08X}:{}", STANDARD_NO_PAD.encode(self.sign(hmac::HMAC_SHA256, &format!("{time}:{user}"))))
    }

    fn sign(&self, algorithm: hmac::Algorithm, text: &str) -> hmac::Tag {
        hmac::sign(&hmac::Key::new(algorithm, &self.key), text.as_bytes())
    }

    /// Whether a login is complete, or `None` if it is refused.
    fn verify_login(&mut self, user: &str, password: &str, call: &Call, now: u64) -> Option<bool> {
        self.is_active(user, now).then_some(())?;
        if let Some(challenge) = call.get("tfa-challenge") {
            let issued = fresh(challenge.split(':').nth(2)?, now)?;
            (challenge == self.ticket(CHALLENGE, user, issued) && !call.has("otp")).then_some(())?;
            return self
                .users
                .get_mut(user)?
                .totp
                .as_mut()?
                .accepts(password.strip_prefix("totp:")?, now)
                .then_some(true);
        }
        if self.ticket_holder(password, now) == Some(user) {
            return Some(true);
        }
        let account = self.users.get_mut(user).filter(|account| account.password.as_deref() == Some(password))?;
        match &mut account.totp {
            Some(totp) => call.get("otp").is_none_or(|code| totp.accepts(code, now)).then_some(false),
            None => Some(true),
        }
    }

    /// The privileges that the web interface offers controls for, by area.
    fn capabilities(&self, user: &str) -> Value {
        let areas: [(&str, &str, &[&str]); 7] = [
            ("vms", "/vms", &["VM.", "Permissions."]),
            ("access", "/access/groups", &["User.", "Group.", "Permissions."]),
            ("storage", "/storage", &["Datastore.", "Permissions."]),
            ("nodes", "/nodes", &["Sys.", "Permissions."]),
            ("sdn", "/sdn", &["SDN.", "Permissions."]),
            ("mapping", "/mapping", &["Mapping.", "Permissions."]),
            ("dc", "/", &["Sys.Audit", "Sys.Modify", "SDN."]),
        ];
        let held = |(area, top, prefixes): (&str, &str, &[&str])| {
            let within = |path: &&str| match path.split('/').nth(1) {
                Some("pool") => matches!(area, "vms" | "storage"),
                first => first == Some(area),
            };
            let paths = self.acl.keys().map(|grant| grant.path.as_str()).filter(within).chain([top]);
            let all = paths.flat_map(|path| self.privileges(user, path).into_keys());
            let own = all.filter(|name| prefixes.iter().any(|prefix| name.starts_with(prefix)));
            (area.to_owned(), own.map(|name| (name, 1)).collect::<Value>())
        };
        areas.into_iter().map(held).collect()
    }
}

/// The time in a ticket or CSRF token, unless it has expired.
fn fresh(hex: &str, now: u64) -> Option<u64> {
    u64::from_str_radix(hex, 16).ok().filter(|issued| now < issued.saturating_add(TICKET_SECONDS))
}

fn log_in(state: &mut State, call: &Call) -> Result<Value> {
    let user = match (call.require("username")?, call.get("realm")) {
        (name, Some(realm)) if !name.contains('@') => format!("{name}@{realm}"),
        (name, _) => name.to_owned(),
    };
    let now = state.now();
    let complete = state.access.verify_login(&user, call.require("password")?, call, now);
    let complete = complete.ok_or_else(|| Error::with_status(401, "authentication failure"))?;
    let ticket = state.access.ticket(if complete { &user } else { CHALLENGE }, &user, now);
    let mut reply = json!({"username": user, "ticket": ticket, "CSRFPreventionToken": state.access.csrf(&user, now)});
    if complete {
        reply["cap"] = state.access.capabilities(&user);
    } else {
        reply["NeedTFA"] = 1.into();
    }
    if state.nodes.len() > 1 && state.access.may(&user, "/", "Sys.Audit") {
        reply["clustername"] = crate::nodes::CLUSTER_NAME.into();
    }
    Ok(reply)
}

fn permissions(state: &mut State, call: &Call) -> Result<Value> {
    let access = &state.access;
    let id = call.get("userid").unwrap_or(&call.user);
    if id != call.user && user_of(id) != call.user {
        access.check(&call.user, "/access", &["Sys.Audit"])?;
    }
    let held = |path: &str| -> BTreeMap<_, _> {
        access.privileges(id, &normalize_path(path)).into_iter().map(|(name, flag)| (name, u8::from(flag))).collect()
    };
    if let Some(path) = call.get("path") {
        return Ok(json!({path: held(path)}));
    }
    let tops = ["/", "/access", "/access/groups", "/nodes", "/pool", "/sdn", "/storage", "/vms"];
    let mut paths: BTreeSet<_> = tops.map(String::from).into();
    for grant in access.acl.keys() {
        let ends = grant.path.match_indices('/').skip(1).map(|(at, _)| at).chain([grant.path.len()]);
        paths.extend(ends.map(|end| grant.path[..end].to_owned()));
    }
    for pool in access.pools.values() {
        paths.extend(pool.guests.iter().map(|vmid| format!("/vms/{vmid}")));
        paths.extend(pool.storages.iter().map(|storage| format!("/storage/{storage}")));
    }
    let all = paths.iter().map(|path| (path, held(path))).filter(|(_, held)| !held.is_empty());
    Ok(all.map(|(path, held)| (path, json!(held))).collect())
}
