//! What is particular to QEMU virtual machines.

mod access;
pub mod agent;
pub mod cloudinit;
pub mod create;
mod drives;
mod exec;
mod nocloud;
mod pending;
mod seed;
mod start;
pub mod update;

pub use access::require_clone_access;
pub use agent::ping as ping_agent;
pub use drives::efi_size;
pub use nocloud::NoCloud;
pub use pending::apply as apply_pending;
pub use seed::instance_id;
pub use start::prepare as prepare_start;

use super::config::Settings;
use super::op::Op;

pub const QEMU_VERSION: &str = "11.0.0";
const MACHINE_VERSION: &str = "11.0";

pub fn max_cpus(settings: &Settings) -> u64 {
    let count = |key| settings.number(key).unwrap_or(1);
    count("sockets").saturating_mul(count("cores"))
}

/// The machine type with a version, which is the newest unless the settings name one.
pub fn versioned_machine(settings: &Settings, revision: u8) -> String {
    match settings.props("machine", "type").get("type") {
        None | Some("pc") => format!("pc-i440fx-{MACHINE_VERSION}+pve{revision}"),
        Some("q35") => format!("pc-q35-{MACHINE_VERSION}+pve{revision}"),
        Some(other) => other.to_owned(),
    }
}

/// The `machine` value that a Windows guest is pinned to, if it is not pinned yet.
fn pinned_machine(settings: &Settings) -> Option<String> {
    let mut machine = settings.props("machine", "type");
    let pinned = versioned_machine(settings, 2);
    let changes = machine.take("type").as_ref() != Some(&pinned);
    changes.then(|| machine.print(Some(&pinned), ""))
}

/// Gives a copy of a VM its own SMBIOS uuid.
pub fn renew_uuid(op: &Op, settings: &mut Settings) {
    let mut smbios = settings.props("smbios1", "");
    smbios.set("uuid", op.new_uuid());
    settings.set("smbios1", smbios.print(None, ""));
}

/// Tells a VM that was copied or taken back in time that it is another generation.
pub fn renew_generation(op: &Op, settings: &mut Settings) {
    if settings.text("vmgenid").is_some_and(|id| id != "0") {
        settings.set("vmgenid", op.new_uuid());
    }
}
