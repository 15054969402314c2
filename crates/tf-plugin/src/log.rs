//! Log lines for the CLI, which shows them under `TF_LOG`. Never pass a secret.

use std::fmt::Display;
use std::io::Write;

pub fn debug(message: impl Display) {
    write("debug", &message);
}

pub fn warn(message: impl Display) {
    write("warn", &message);
}

pub fn error(message: impl Display) {
    write("error", &message);
}

fn write(level: &str, message: &dyn Display) {
    let line = serde_json::json!({"@level": level, "@message": message.to_string()});
    // With stderr closed there is nobody left to tell.
    let _ = std::io::stderr().write_all(format!("{line}\n").as_bytes());
}
