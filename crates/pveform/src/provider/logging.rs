//! Where the client's line for each request goes.

use std::fs::{File, OpenOptions};
use std::io::Write;
use std::sync::Arc;

use tf_plugin::{Diagnostic, Result, Value, log};

use super::source::Source;

pub fn read(source: &Source) -> Result<Option<pve::Log>> {
    let cli_logs = ["TF_LOG", "TF_LOG_PROVIDER"].iter().any(|name| source.variable(name).is_some());
    let to_cli = source.flag("pm_debug")? || cli_logs;
    let file = source.block["pm_log_enable"].is_true().then(|| open(source.block)).transpose()?;
    let levels = &source.block["pm_log_levels"];
    let level = levels["_root"].or(&levels["_default"]).text().trim().to_ascii_lowercase();
    let failures_only = matches!(level.as_str(), "warn" | "error" | "fatal" | "panic");
    if !to_cli && file.is_none() {
        return Ok(None);
    }
    Ok(Some(Arc::new(move |line, failed| {
        if to_cli {
            log::debug(line);
        }
        if let Some(mut file) = file.as_ref().filter(|_| failed || !failures_only) {
            // A full disk should not fail an apply that is only being logged.
            _ = file.write_all(format!("{:.3} {line}\n", jiff::Timestamp::now()).as_bytes());
        }
    })))
}

fn open(block: &Value) -> Result<File> {
    let path = block["pm_log_file"].non_empty().unwrap_or("terraform-plugin-proxmox.log");
    OpenOptions::new().create(true).append(true).open(path).map_err(|why| {
        Diagnostic::error(
            format!("Cannot write the log file {path}"),
            format!("{why}. Set pm_log_file to a path that can be written."),
        )
        .at("pm_log_file")
    })
}
