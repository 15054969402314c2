//! Who exists and what they may do: Proxmox's `user.cfg`.

mod login;
mod pools;
mod privileges;
mod realms;
mod roles;
mod users;

use std::collections::{BTreeMap, BTreeSet};

pub use login::Credentials;
pub use privileges::normalize_path;

use crate::call::ROOT;
use crate::cluster::Release;
use crate::registry::Registry;

pub fn register(registry: &mut Registry) {
    login::register(registry);
    pools::register(registry);
    realms::register(registry);
    roles::register(registry);
    users::register(registry);
}

pub struct Access {
    pub users: BTreeMap<String, User>,
    /// Each group's comment.
    pub groups: BTreeMap<String, String>,
    pub roles: BTreeMap<String, Role>,
    /// Whether each grant propagates.
    pub acl: BTreeMap<Grant, bool>,
    pub pools: BTreeMap<String, Pool>,
    realms: BTreeMap<String, realms::Realm>,
    /// Signs tickets.
    key: [u8; 32],
}

#[derive(Default)]
pub struct User {
    pub disabled: bool,
    pub expire: u64,
    /// `firstname`, `lastname`, `email`, `comment` and `keys`, where not empty.
    pub texts: BTreeMap<String, String>,
    pub groups: BTreeSet<String>,
    pub tokens: BTreeMap<String, Token>,
    pub password: Option<String>,
    pub totp: Option<login::Totp>,
}

#[derive(Default)]
pub struct Token {
    pub secret: String,
    pub privsep: bool,
    pub expire: u64,
    pub comment: String,
}

pub struct Role {
    pub privileges: BTreeSet<String>,
    pub built_in: bool,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Grant {
    pub path: String,
    /// `user`, `group` or `token`.
    pub kind: String,
    pub subject: String,
    pub role: String,
}

#[derive(Clone, Default)]
pub struct Pool {
    pub comment: String,
    pub guests: BTreeSet<u32>,
    pub storages: BTreeSet<String>,
}

impl Access {
    pub fn new(pve: Release, password: &str) -> Self {
        let secret = crate::ROOT_TOKEN.rsplit('=').next().unwrap_or_default().into();
        let root = User {
            texts: [("email".into(), "root@example.invalid".into())].into(),
            tokens: [("sim".into(), Token { secret, ..Token::default() })].into(),
            password: Some(password.into()),
            ..User::default()
        };
        Self {
            users: [(ROOT.into(), root)].into(),
            groups: BTreeMap::new(),
            roles: privileges::built_in_roles(pve),
            acl: BTreeMap::new(),
            pools: BTreeMap::new(),
            realms: realms::built_in(),
            key: std::array::from_fn(|_| fastrand::u8(..)),
        }
    }

    /// Forgets a destroyed guest's ACLs and pool membership.
    pub fn remove_guest(&mut self, vmid: u32) {
        self.remove_path(&format!("/vms/{vmid}"));
        self.pools.values_mut().for_each(|pool| pool.guests.retain(|member| *member != vmid));
    }

    pub fn remove_path(&mut self, path: &str) {
        self.acl.retain(|grant, _| grant.path != path);
    }
}

/// The user behind a user id or a token id.
pub fn user_of(id: &str) -> &str {
    id.split('!').next().unwrap_or(id)
}
