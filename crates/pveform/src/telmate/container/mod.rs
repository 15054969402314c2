//! Telmate's two ways of describing a container, and the resource for one mount point.

mod classic;
mod disk;
mod modern;
mod mounts;
mod networks;

use pve::Secret;
use pve_guest::Origin;

pub use classic::Lxc;
pub use disk::LxcDisk;
pub use modern::LxcGuest;

use super::fields::public_keys;
use super::guest::plan_origin;
use crate::guest::Memory;
use crate::guest::fields::key_lines;
use crate::prelude::*;

fn credentials() -> [Field; 4] {
    [
        string("password")
            .local()
            .sensitive()
            .replace()
            .doc("Password of root. Proxmox takes it only for a new container, so changing it replaces the container."),
        string("password_wo")
            .local()
            .write_only()
            .conflicts_with("password")
            .requires("password_wo_version")
            .doc("Like `password`, but never in a plan or the state."),
        int("password_wo_version")
            .local()
            .requires("password_wo")
            .replace_if(|prior, new| prior.is_set() && !new.is_null())
            .doc("Change it to have the container replaced, with the current `password_wo`."),
        public_keys("ssh_public_keys")
            .local()
            .replace()
            .doc("Public SSH keys of root, one to a line. Changing them replaces the container."),
    ]
}

fn plan_credentials(plan: &mut Plan, memory: &Memory) {
    for source in ["password", "ssh_public_keys"] {
        plan_origin(plan, memory, &[source], &[]);
    }
    // Moving to the write-only form is how a password leaves the state.
    if !plan.config["password_wo"].is_null() {
        plan.planned.take("password");
    }
}

fn image(planned: &Value, config: &Value, file: String, unprivileged: bool) -> Origin {
    let keys = key_lines(&planned["ssh_public_keys"]).join("\n");
    Origin::Image {
        file,
        unprivileged,
        password: config["password_wo"].non_empty().or(planned["password"].non_empty()).map(Secret::new),
        ssh_keys: Some(keys).filter(|keys| !keys.is_empty()),
    }
}
