//! Small things that Perl has built in.

use aws_lc_rs::digest;
use serde_json::Value;

use crate::error::Result;

/// The items of a `*-list` parameter.
pub fn split_list(text: &str) -> Vec<&str> {
    let nul = text.contains('\0');
    let separates = |c: char| {
        if nul { c == '\0' } else { c == ',' || c == ';' || c.is_whitespace() }
    };
    text.split(separates).filter(|item| !item.is_empty()).collect()
}

/// The `digest` of a configuration file with this text.
pub fn sha1(text: &str) -> String {
    hex::encode(digest::digest(&digest::SHA1_FOR_LEGACY_USE_ONLY, text.as_bytes()))
}

pub fn check_digest(current: &str, given: Option<&str>) -> Result<()> {
    if given.is_some_and(|given| !given.is_empty() && given != current) {
        fail!("detected modified configuration - file changed by other user? Try again.");
    }
    Ok(())
}

pub fn uuid(rng: &mut fastrand::Rng) -> String {
    let hex = format!("{:032x}", rng.u128(..));
    format!("{}-{}-4{}-8{}-{}", &hex[..8], &hex[8..12], &hex[13..16], &hex[17..20], &hex[20..])
}

/// A JSON scalar as Perl would print it.
pub fn text(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Bool(flag) => u8::from(*flag).to_string(),
        Value::Null => String::new(),
        other => other.to_string(),
    }
}

/// A JSON number if the text is an integer, otherwise a string.
pub fn number(text: &str) -> Value {
    text.parse::<i64>().map_or_else(|_| text.into(), Value::from)
}

/// The elements of a JSON array; none for anything else.
pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// The members of a JSON object; none for anything else.
pub fn members(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

/// Drops an object's null members, since Proxmox leaves unset keys out.
pub fn without_nulls(mut object: Value) -> Value {
    if let Some(members) = object.as_object_mut() {
        members.retain(|_, value| !value.is_null());
    }
    object
}
