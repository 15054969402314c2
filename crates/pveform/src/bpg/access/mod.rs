//! Who may do what: users, tokens, groups, roles, ACLs and realms.

mod acl;
mod groups;
mod realms;
mod roles;
mod tokens;
mod users;

use jiff::Timestamp;

use crate::prelude::*;

pub fn types() -> Vec<Registration> {
    vec![
        Registration::resource("proxmox_acl", || acl::Acl).with_long_name(),
        Registration::resource("proxmox_realm_ldap", realms::ldap).with_long_name(),
        Registration::resource("proxmox_realm_openid", realms::openid).with_long_name(),
        Registration::resource("proxmox_realm_sync", || realms::RealmSync).with_long_name(),
        Registration::resource("proxmox_user_token", tokens::token).with_long_name(),
        Registration::resource("proxmox_virtual_environment_group", groups::group),
        Registration::resource("proxmox_virtual_environment_role", roles::role),
        Registration::resource("proxmox_virtual_environment_user", users::user),
        Registration::data_source("proxmox_virtual_environment_group", || {
            groups::group().lookup("One group of users.")
        }),
        Registration::data_source("proxmox_virtual_environment_groups", groups::listing),
        Registration::data_source("proxmox_virtual_environment_role", || {
            roles::role().lookup("One role and its privileges.")
        }),
        Registration::data_source("proxmox_virtual_environment_roles", roles::listing),
        Registration::data_source("proxmox_virtual_environment_user", users::lookup),
        Registration::data_source("proxmox_virtual_environment_users", users::listing),
        Registration::ephemeral("proxmox_token", || tokens::RunToken),
    ]
}

const NEVER: &str = "1970-01-01T00:00:00Z";

fn user_id() -> Field {
    string("user_id").api("userid").pattern(r"[^\s:/,;]+@[A-Za-z][\w.-]+", "a name and a realm, such as `ada@pve`")
}

fn expiration_date() -> Field {
    fn parse(text: &str) -> Option<Timestamp> {
        text.trim().parse().ok().filter(|time| *time >= Timestamp::UNIX_EPOCH)
    }
    let to_seconds = |date: &Value| parse(date.text()).map(Timestamp::as_second).into();
    let from_seconds = |seconds: &Value| {
        let time = seconds.to_string().parse().ok().and_then(|seconds| Timestamp::from_second(seconds).ok());
        time.map(|time| time.to_string()).into()
    };
    let to_the_second = |text: &str| {
        let time = parse(text).and_then(|time| Timestamp::from_second(time.as_second()).ok());
        time.map_or_else(|| text.into(), |time| time.to_string())
    };
    string("expiration_date")
        .api("expire")
        .convert(to_seconds, from_seconds)
        .absent(NEVER)
        .normalize(to_the_second)
        .check(|date| match parse(date.text()) {
            Some(_) => Ok(()),
            None => Err("It must be a time since 1970 with its zone, such as 2030-01-01T00:00:00Z.".into()),
        })
}
