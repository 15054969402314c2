//! The privileges that everyday work takes, and the `pveum` lines that grant them.

use futures_util::future::try_join_all;
use pve::{Client, Lenient, Params, Version};
use serde_json::{Map, Value};

use super::report::{Finding, Verdict};

/// One kind of work. docs/accounts.md has the same roles, and a test compares the two.
struct Need {
    work: &'static str,
    /// Proxmox keeps every name that starts with "pve" to itself.
    role: &'static str,
    path: &'static str,
    /// An account may be confined to paths that start like these.
    confined_to: &'static [&'static str],
    privileges: &'static str,
    if_missing: Verdict,
}

fn needs(version: Version) -> [Need; 6] {
    let (guests, storages) = (&["/vms/", "/pool/"], &["/storage/", "/pool/"]);
    // Before Sys.AccessNetwork, a download took the right to change the whole cluster's settings.
    let (download_path, download) =
        if version >= Version(8, 2, 0) { ("/nodes", "Sys.AccessNetwork") } else { ("/", "Sys.Audit,Sys.Modify") };
    [
        Need {
            work: "manage guests",
            role: "TerraformGuests",
            path: "/vms",
            confined_to: guests,
            privileges: "VM.Allocate,VM.Audit,VM.Clone,VM.Config.CDROM,VM.Config.CPU,VM.Config.Cloudinit,\
                         VM.Config.Disk,VM.Config.HWType,VM.Config.Memory,VM.Config.Network,VM.Config.Options,\
                         VM.PowerMgmt",
            if_missing: Verdict::Failure,
        },
        Need {
            work: "read VMs' addresses",
            role: "TerraformAgent",
            path: "/vms",
            confined_to: guests,
            privileges: agent_privilege(version),
            if_missing: Verdict::Warning,
        },
        Need {
            work: "make disks",
            role: "TerraformDisks",
            path: "/storage",
            confined_to: storages,
            privileges: "Datastore.AllocateSpace,Datastore.Audit",
            if_missing: Verdict::Failure,
        },
        Need {
            work: "use bridges",
            role: "TerraformBridges",
            path: "/sdn/zones/localnetwork",
            confined_to: &["/sdn/zones/"],
            privileges: "SDN.Use",
            if_missing: Verdict::Failure,
        },
        Need {
            work: "store and delete images and snippets",
            role: "TerraformFiles",
            path: "/storage/local",
            confined_to: storages,
            privileges: "Datastore.Allocate,Datastore.AllocateSpace,Datastore.AllocateTemplate,Datastore.Audit",
            if_missing: Verdict::Warning,
        },
        Need {
            work: "download images",
            role: "TerraformDownloads",
            path: download_path,
            confined_to: &["/nodes/"],
            privileges: download,
            if_missing: Verdict::Warning,
        },
    ]
}

fn agent_privilege(version: Version) -> &'static str {
    if version.0 >= 9 { "VM.GuestAgent.Audit" } else { "VM.Monitor" }
}

pub async fn check(client: &Client, version: Version) -> Vec<Finding> {
    let needs = needs(version);
    let held = |params| client.get_object("/access/permissions", params);
    let on_paths = (needs.iter()).map(|need| held(Params::new().with("path", need.path)));
    let (mut paths, on_paths, roles) = match tokio::try_join!(
        held(Params::new()),
        try_join_all(on_paths),
        client.get_list("/access/roles", Params::new()),
    ) {
        Ok(replies) => replies,
        Err(error) => return vec![Finding::failure("Privileges", error)],
    };
    paths.extend(on_paths.into_iter().flatten());
    let identity = client.identity();
    let judge = |need: &Need| {
        let (path, missing) = need.best_among(&paths);
        if missing.is_empty() {
            return Finding::fine("Privileges", format!("may {}, on {path}", need.work));
        }
        let exists = roles.iter().any(|role| role["roleid"] == need.role);
        let text = format!(
            "may not {}, for lack of {} on {path}. On a node, run:\n  {}",
            need.work,
            missing.join(", "),
            need.remedy(path, &identity, exists).join("\n  ")
        );
        Finding::new(need.if_missing, "Privileges", text)
    };
    needs.iter().map(judge).collect()
}

impl Need {
    /// The path on which the account lacks the least, and what it lacks there.
    fn best_among<'a>(&self, paths: &'a Map<String, Value>) -> (&'a str, Vec<&'static str>) {
        let missing = |path: &str| -> Vec<&'static str> {
            let held = paths.get(path).unwrap_or(&Value::Null);
            // On /vms, say, a privilege is of use only if it propagates, which is what the flag tells.
            let is_leaf = path.matches('/').count() > 1;
            let has = |name: &str| held[name].flag().is_some_and(|flag| flag || is_leaf);
            let has = |name: &str| {
                has(name)
                    || name == "VM.GuestAgent.Audit" && has("VM.GuestAgent.Unrestricted")
                    || name == "Sys.AccessNetwork" && may_modify_all(paths)
            };
            self.privileges.split(',').filter(|it| !has(it)).collect()
        };
        let confined =
            (paths.keys().map(String::as_str)).filter(|path| self.confined_to.iter().any(|it| path.starts_with(it)));
        // Among equals the first wins, and a pool's path sorts before those of its members.
        let candidates = [self.path].into_iter().chain(confined);
        let best = candidates.min_by_key(|path| missing(path).len());
        let best = best.unwrap_or(self.path);
        (best, missing(best))
    }

    fn remedy(&self, path: &str, identity: &str, role_exists: bool) -> Vec<String> {
        let Self { role, privileges, .. } = self;
        let mut lines = vec![match role_exists {
            true => format!("pveum role modify {role} --append 1 --privs {privileges}"),
            false => format!("pveum role add {role} --privs {privileges}"),
        }];
        let grant = |kind: &str, who: &str| {
            let who = who.replace('\'', r"'\''");
            format!("pveum acl modify {path} --roles {role} --{kind} '{who}'")
        };
        // A token has no more than its user, and with privilege separation only what it is given itself.
        let user = identity.rsplit_once('!').map_or(identity, |(user, _)| user);
        lines.extend((user != "root@pam").then(|| grant("users", user)));
        lines.extend((user != identity).then(|| grant("tokens", identity)));
        lines
    }
}

fn may_modify_all(paths: &Map<String, Value>) -> bool {
    let root = paths.get("/").unwrap_or(&Value::Null);
    !root["Sys.Audit"].is_null() && !root["Sys.Modify"].is_null()
}
