//! Where Proxmox sends its notifications, and which ones go where.

mod matcher;
mod targets;

use super::cluster::{comment, disable, entry_name};
use crate::prelude::*;

pub fn types() -> Vec<Registration> {
    vec![
        Registration::resource("proxmox_notification_gotify", targets::gotify),
        Registration::resource("proxmox_notification_matcher", matcher::matcher),
        Registration::resource("proxmox_notification_sendmail", targets::sendmail),
        Registration::resource("proxmox_notification_smtp", targets::smtp),
        Registration::resource("proxmox_notification_webhook", targets::webhook),
    ]
}

fn fields(own: impl IntoIterator<Item = Field>) -> Table {
    let common = [
        id(),
        entry_name("name").doc("Name, which no other target or matcher may have."),
        comment(),
        disable().doc("Switches it off."),
    ];
    common.into_iter().chain(own).collect()
}

fn generic(path: &'static str, definition: Definition) -> Generic {
    Generic::new(path, definition).updates(Updates::DeleteArray).since(8, 1)
}
