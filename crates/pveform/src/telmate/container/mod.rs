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
use crate::guest::fields::key_lines;
use crate::prelude::*;

fn credentials() -> [Field; 2] {
    [
        string("password")
            .local()
            .sensitive()
            .replace()
            .doc("Password of root. Proxmox takes it only for a new container, so changing it replaces the container."),
        public_keys("ssh_public_keys")
            .local()
            .replace()
            .doc("Public SSH keys of root, one to a line. Changing them replaces the container."),
    ]
}

fn image(planned: &Value, file: String, unprivileged: bool) -> Origin {
    let keys = key_lines(&planned["ssh_public_keys"]).join("\n");
    Origin::Image {
        file,
        unprivileged,
        password: planned["password"].non_empty().map(Secret::new),
        ssh_keys: Some(keys).filter(|keys| !keys.is_empty()),
    }
}
