//! Which notifications go to which targets.

use super::{fields, generic};
use crate::prelude::*;

pub fn matcher() -> Generic {
    let own = [
        set(string("targets")).api("target").array().doc("Names of the targets that get what matches."),
        severities(),
        set(string("match_field"))
            .pattern("(exact|regex):[^=]+=.*", "`exact:field=value` or `regex:field=pattern`")
            .api("match-field")
            .array()
            .doc("Conditions on a notification's fields, such as `exact:type=vzdump`."),
        set(string("match_calendar"))
            .api("match-calendar")
            .array()
            .doc("Conditions on the time, such as `mon..fri 8:00-17:00`."),
        string("mode").default("all").one_of(["all", "any"]).doc("Whether all conditions must hold, or one is enough."),
        flag("invert_match")
            .api("invert-match")
            .default(false)
            .zero_means_unset()
            .doc("Sends what does not match instead."),
    ];
    let definition = Definition::framework(
        "Sends the notifications that meet its conditions to targets. With no condition, it sends all.",
        fields(own),
    )
    .example(
        r#"resource "proxmox_notification_matcher" "failed_backups" {
  name           = "failed-backups"
  match_field    = ["exact:type=vzdump"]
  match_severity = ["error"]
  targets        = ["mail-to-root"]
}"#,
    )
    .import_id("default-matcher");
    generic("/cluster/notifications/matchers/{name}", definition)
}

/// One condition for all of them: as several, they could never all hold.
fn severities() -> Field {
    let from_api =
        |conditions: &Value| conditions.strings().flat_map(|condition| condition.split(',')).map(str::trim).collect();
    set(string("match_severity").one_of(["info", "notice", "warning", "error", "unknown"]))
        .api("match-severity")
        .convert(|levels| levels.strings().collect::<Vec<_>>().join(",").into(), from_api)
        .doc("One condition: the notification has any of these severities.")
}
