//! Built-in roles, and the privileges that follow from ACLs (pve-access-control, `RPCEnvironment.pm`).

use std::collections::BTreeMap;

use serde_json::Value;

use super::{Access, Role};
use crate::call::{Call, ROOT};
use crate::cluster::Release;
use crate::error::{Error, Result};
use crate::util::items;

/// Names of roles or privileges, and whether each propagates.
type Held<'a> = BTreeMap<&'a str, bool>;

/// For each category: what only Administrator has, then what its admin, user and auditor roles add.
const CATEGORIES: [(&str, [&str; 4]); 7] = [
    (
        "VM",
        [
            "",
            "VM.Config.Disk VM.Config.CPU VM.Config.Memory VM.Config.Network VM.Config.HWType VM.Config.Options \
         VM.Allocate VM.Clone VM.GuestAgent.Unrestricted VM.Migrate VM.Monitor VM.Replicate VM.Snapshot \
         VM.Snapshot.Rollback",
            "VM.Config.CDROM VM.Config.Cloudinit VM.Console VM.Backup VM.GuestAgent.FileRead \
         VM.GuestAgent.FileSystemMgmt VM.GuestAgent.FileWrite VM.PowerMgmt",
            "VM.Audit VM.GuestAgent.Audit",
        ],
    ),
    (
        "Sys",
        [
            "Sys.PowerMgmt Sys.Modify Sys.Incoming Sys.AccessNetwork Permissions.Modify",
            "Sys.Console Sys.Syslog",
            "",
            "Sys.Audit",
        ],
    ),
    ("Datastore", ["", "Datastore.Allocate Datastore.AllocateTemplate", "Datastore.AllocateSpace", "Datastore.Audit"]),
    ("SDN", ["", "SDN.Allocate", "SDN.Use", "SDN.Audit"]),
    ("User", ["Realm.Allocate", "User.Modify Group.Allocate Realm.AllocateUser", "", ""]),
    ("Pool", ["", "Pool.Allocate", "Pool.Audit", "Pool.Audit"]),
    ("Mapping", ["", "Mapping.Modify", "Mapping.Use", "Mapping.Audit"]),
];

pub fn built_in_roles(pve: Release) -> BTreeMap<String, Role> {
    let exists = |privilege: &&str| match pve {
        Release::V8 => in_pve_8(privilege) == *privilege,
        Release::V9 => *privilege != "VM.Monitor",
    };
    let mut roles = BTreeMap::new();
    let mut grant = |name: &str, lists: &[&str]| {
        let role = roles.entry(name.to_owned()).or_insert(Role { privileges: Default::default(), built_in: true });
        let privileges = lists.iter().flat_map(|list| list.split_whitespace()).filter(exists);
        role.privileges.extend(privileges.filter(|p| (name, *p) != ("PVEAdmin", "Mapping.Modify")).map(String::from));
    };
    grant("NoAccess", &[]);
    grant("PVETemplateUser", &["VM.Clone VM.Audit"]);
    for (category, tiers) in CATEGORIES {
        grant("Administrator", &tiers);
        grant("PVEAdmin", &tiers[1..]);
        grant(&format!("PVE{category}Admin"), &tiers[1..]);
        if !tiers[2].is_empty() {
            grant(&format!("PVE{category}User"), &tiers[2..]);
        }
        grant("PVEAuditor", &tiers[3..]);
    }
    roles
}

/// The privilege that PVE 8 asks for where PVE 9 asks for this one.
fn in_pve_8(privilege: &str) -> &str {
    match privilege {
        "VM.Replicate" => "VM.Audit",
        agent if agent.starts_with("VM.GuestAgent.") => "VM.Monitor",
        other => other,
    }
}

impl Access {
    pub fn may(&self, user: &str, path: &str, privilege: &str) -> bool {
        self.is_almighty(user) || self.privileges(user, path).contains_key(privilege)
    }

    pub fn may_any(&self, user: &str, path: &str, privileges: &[&str]) -> bool {
        privileges.iter().any(|privilege| self.may(user, path, privilege))
    }

    /// Demands all of the privileges, and names the first that is missing.
    pub fn check(&self, user: &str, path: &str, privileges: &[&str]) -> Result<()> {
        privileges.iter().try_for_each(|privilege| self.check_any(user, path, &[privilege]))
    }

    pub fn check_any(&self, user: &str, path: &str, privileges: &[&str]) -> Result<()> {
        if self.may_any(user, path, privileges) {
            return Ok(());
        }
        Err(Error::forbidden(format!("{path}, {}", privileges.join("|"))))
    }

    /// Demands privileges on a guest, unless they are held on the pool that it is about to join.
    pub fn check_guest(&self, user: &str, vmid: u32, pool: Option<&str>, privileges: &[&str]) -> Result<()> {
        if pool.is_some_and(|pool| self.check(user, &format!("/pool/{pool}"), privileges).is_ok()) {
            return Ok(());
        }
        self.check(user, &format!("/vms/{vmid}"), privileges)
    }

    /// Demands the right to change ACLs on a path.
    pub fn check_acl_change(&self, user: &str, path: &str) -> Result<()> {
        let substitutes = [("/storage/", "Datastore.Allocate"), ("/vms/", "VM.Allocate"), ("/pool/", "Pool.Allocate")];
        let mut privileges = vec!["Permissions.Modify"];
        privileges.extend(substitutes.iter().filter(|(prefix, _)| path.starts_with(prefix)).map(|(_, name)| name));
        self.check_any(user, if path.is_empty() { "/access" } else { path }, &privileges)
    }

    pub fn privileges(&self, id: &str, path: &str) -> Held<'_> {
        if self.is_almighty(id) {
            return self.expand(&[("Administrator", true)].into());
        }
        let Some((user, name)) = id.split_once('!') else {
            return self.expand(&self.roles_with_pools(id, path));
        };
        let Some(token) = self.users.get(user).and_then(|user| user.tokens.get(name)) else {
            return Held::new();
        };
        let of_user = self.privileges(user, path);
        if !token.privsep {
            return of_user;
        }
        let own = self.expand(&self.roles_with_pools(id, path)).into_iter();
        own.filter_map(|(privilege, propagates)| Some((privilege, *of_user.get(privilege)? && propagates))).collect()
    }

    fn is_almighty(&self, id: &str) -> bool {
        let token = id.strip_prefix("root@pam!").and_then(|name| self.users.get(ROOT)?.tokens.get(name));
        id == ROOT || token.is_some_and(|token| !token.privsep)
    }

    fn expand(&self, roles: &Held) -> Held<'_> {
        let mut held = Held::new();
        for (role, propagates) in roles.iter().filter(|_| !roles.contains_key("NoAccess")) {
            for privilege in self.roles.get(*role).into_iter().flat_map(|role| &role.privileges) {
                *held.entry(privilege).or_default() |= propagates;
            }
        }
        held
    }

    fn roles_with_pools(&self, id: &str, path: &str) -> Held<'_> {
        let mut roles = self.roles_at(id, path);
        let guest = path.strip_prefix("/vms/").and_then(|vmid| vmid.parse().ok());
        let storage = path.strip_prefix("/storage/");
        for (name, pool) in &self.pools {
            if guest.is_some_and(|id| pool.guests.contains(&id)) || storage.is_some_and(|id| pool.storages.contains(id))
            {
                for role in self.roles_at(id, &format!("/pool/{name}")).into_keys() {
                    roles.entry(role).or_insert(false);
                }
            }
        }
        roles
    }

    /// The grants nearest to the path win outright, and a user's own beat those of its groups.
    fn roles_at(&self, id: &str, path: &str) -> Held<'_> {
        let in_group = |group: &str| self.users.get(id).is_some_and(|user| user.groups.contains(group));
        let above = |own: &str| own == "/" || path.strip_prefix(own).is_some_and(|rest| rest.starts_with('/'));
        let mut ranked = BTreeMap::<_, Held>::new();
        for (grant, propagates) in &self.acl {
            let direct = grant.kind != "group";
            let concerned = if direct { grant.subject == id } else { in_group(&grant.subject) };
            if concerned && (grant.path == path || (*propagates && above(&grant.path))) {
                ranked.entry((grant.path.len(), direct)).or_default().insert(&grant.role, *propagates);
            }
        }
        ranked.pop_last().map(|(_, roles)| roles).unwrap_or_default()
    }

    /// Applies the `permissions` and `allowtoken` of a route in the schema.
    pub fn check_declared(&self, route: &Value, call: &Call) -> Result<()> {
        if route["allowtoken"] == 0 && call.user.contains('!') {
            let detail = format!("URI '{}' not available with API token, need proper ticket.\n", call.path);
            return Err(Error::forbidden(detail));
        }
        match &route["permissions"] {
            _ if call.is_root() => Ok(()),
            Value::Null => Err(Error::forbidden("user != root@pam")),
            declared if declared.get("user").is_some() => Ok(()),
            declared => self.evaluate(items(&declared["check"]), call),
        }
    }

    fn evaluate(&self, check: &[Value], call: &Call) -> Result<()> {
        let word = |index: usize| check.get(index).and_then(Value::as_str).unwrap_or_default();
        let option = |name: &str| check.iter().skip_while(|part| *part != name).nth(1);
        let names = |index: usize| check.get(index).map_or(&[][..], items).iter().filter_map(Value::as_str).collect();
        let demand = |holds: bool| {
            if holds { Ok(()) } else { Err(Error::forbidden("")) }
        };
        let userid = call.get("userid").unwrap_or_default();
        match word(0) {
            "and" => check[1..].iter().try_for_each(|part| self.evaluate(items(part), call)),
            "or" => demand(check[1..].iter().any(|part| self.evaluate(items(part), call).is_ok())),
            "perm" => {
                demand(option("require_param").and_then(Value::as_str).is_none_or(|name| call.has(name)))?;
                let mut privileges: Vec<_> = names(2);
                if self.roles["Administrator"].privileges.contains("VM.Monitor") {
                    privileges = privileges.into_iter().map(in_pve_8).collect();
                    privileges.dedup();
                }
                let check = if option("any").is_some() { Self::check_any } else { Self::check };
                check(self, &call.user, &fill(word(1), call), &privileges)
            }
            "perm-modify" => self.check_acl_change(&call.user, &fill(word(1), call)),
            "userid-param" if word(1) == "self" => demand(self.user(userid).is_ok() && call.user == userid),
            "userid-param" => {
                crate::schema::check_format("pve-userid", userid, "")?;
                let realm = userid.rsplit('@').next().unwrap_or_default();
                self.check(&call.user, &format!("/access/realm/{realm}"), &[word(1)])
            }
            "userid-group" => {
                let privileges: Vec<_> = names(1);
                self.check_groups(call, &privileges, option("groups_param").and_then(Value::as_str))
            }
            _ => demand(false),
        }
    }

    fn check_groups(&self, call: &Call, privileges: &[&str], groups_param: Option<&str>) -> Result<()> {
        let existing = (groups_param != Some("create")).then(|| self.user(call.get("userid").unwrap_or_default()));
        let existing = existing.transpose()?;
        let Err(refusal) = self.check_any(&call.user, "/access/groups", privileges) else {
            return Ok(());
        };
        let check_group = |group: &str| self.check_any(&call.user, &format!("/access/groups/{group}"), privileges);
        if groups_param.is_some() {
            if call.list("groups").is_empty() {
                return Err(refusal);
            }
            call.list("groups").into_iter().try_for_each(check_group)?;
        }
        if existing.is_some_and(|user| !user.groups.iter().any(|group| check_group(group).is_ok())) {
            return Err(Error::forbidden(""));
        }
        Ok(())
    }

    pub fn user(&self, id: &str) -> Result<&super::User> {
        self.users.get(id).ok_or_else(|| Error::new(format!("no such user ('{id}')")))
    }
}

/// Puts parameters into an ACL path such as `/vms/{vmid}`.
fn fill(template: &str, call: &Call) -> String {
    let parts = template.split(['{', '}']).enumerate();
    normalize_path(
        &parts.map(|(at, part)| if at % 2 == 0 { part } else { call.get(part).unwrap_or("-") }).collect::<String>(),
    )
}

pub fn normalize_path(path: &str) -> String {
    format!("/{}", path.split('/').filter(|part| !part.is_empty()).collect::<Vec<_>>().join("/"))
}
