//! Files on a storage: uploaded from here, or fetched by the node.
//!
//! Invariant: a file's id stays known while its storage and name do, so that a change of content
//! never replaces a guest that refers to it.

mod data;
mod download;
mod file;
mod pull;
mod source;
mod stored;
mod upload;

pub use source::Source;
pub use stored::{Sighting, Stored};
pub use upload::{Existing, Upload};

use crate::prelude::*;

const CONTENT_TYPES: [&str; 5] = ["backup", "import", "iso", "snippets", "vztmpl"];

pub fn types() -> Vec<Registration> {
    vec![
        Registration::resource("proxmox_virtual_environment_file", || file::File),
        Registration::resource("proxmox_download_file", || download::Download::Url).with_long_name(),
        Registration::resource("proxmox_oci_image", || download::Download::Oci).with_long_name(),
        Registration::data_source("proxmox_file", || data::OneFile).with_long_name(),
        Registration::data_source("proxmox_files", || data::Files),
    ]
}

fn place_fields() -> [Field; 2] {
    [
        string("node_name").required().replace().doc("Node through which the storage is reached."),
        string("datastore_id").required().replace().doc("Storage that holds the file."),
    ]
}

/// Hands on a task's warnings.
fn report(cx: &Context, file: &Stored, finished: pve::Finished) {
    for warning in finished.warnings {
        cx.warn(format!("Proxmox warns about {}", file.volume), warning);
    }
}
