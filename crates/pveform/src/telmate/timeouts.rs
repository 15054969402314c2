//! The `timeouts` block of Telmate's resources.

use std::time::Duration;

use crate::guest::fields::{duration, duration_field};
use crate::prelude::*;

const DEFAULT: Duration = Duration::from_secs(20 * 60);

pub fn field() -> Field {
    let limits = [
        duration_field("create").doc("Longest that a step of creating it may take, such as `45m`."),
        duration_field("read").doc("Longest that refreshing it may take."),
        duration_field("update").doc("Longest that a step of changing it may take."),
        duration_field("delete").doc("Longest that a step of destroying it may take."),
        duration_field("default")
            .doc("Limit wherever none of the others is set. By default `pm_timeout`, or 20 minutes."),
    ];
    single_block("timeouts", limits).local().doc("Time limits.")
}

/// The limit for `operation`, which is `create`, `read`, `update` or `delete`.
pub fn limit(cx: &Context, state: &Value, operation: &str) -> Duration {
    let written = |name: &str| duration(state["timeouts"][name].text());
    let provider = || cx.settings().ok()?.timeout;
    written(operation).or_else(|| written("default")).or_else(provider).unwrap_or(DEFAULT)
}
