//! Checks parameters against Proxmox's description of its API, as pve-common's `JSONSchema.pm` does.

mod formats;

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock, Mutex, OnceLock, PoisonError};

use serde_json::{Map, Value};

pub use formats::{ensure, register};

use crate::call::{MISSING, Params};
use crate::error::{Error, Result};
use crate::pattern;
use crate::props::{self, Props};
use crate::registry::{Format, REGISTRY};
use crate::util::{items, members, split_list, text};

pub const UNKNOWN: &str = "property is not defined in schema and the schema does not allow additional properties";

type Errors = BTreeMap<String, String>;

pub struct Schema {
    declared: Map<String, Value>,
    /// Each route's parameters with amendments applied and `net[n]` spelled out, prepared on first use.
    parameters: HashMap<String, OnceLock<Value>>,
}

impl Schema {
    /// Reads a schema file, once per process.
    pub fn read(path: &Path) -> Result<Arc<Self>> {
        static CACHE: LazyLock<Mutex<HashMap<PathBuf, Arc<Schema>>>> = LazyLock::new(Mutex::default);
        let mut cache = CACHE.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(known) = cache.get(path) {
            return Ok(known.clone());
        }
        let declared: Map<_, _> = std::fs::read(path)
            .and_then(|bytes| Ok(serde_json::from_slice(&bytes)?))
            .map_err(|error| Error::new(format!("cannot read the API schema {}: {error}", path.display())))?;
        let parameters = declared.keys().map(|key| (key.clone(), OnceLock::new())).collect();
        Ok(cache.entry(path.into()).or_insert(Arc::new(Self { declared, parameters })).clone())
    }

    pub fn route(&self, key: &str) -> Option<&Value> {
        self.declared.get(key)
    }

    /// Checks a route's parameters, and brings lists and arrays into their one form.
    pub fn validate(&self, key: &str, params: &mut Params) -> Result<()> {
        let (Some(route), Some(prepared)) = (self.route(key), self.parameters.get(key)) else {
            return Ok(());
        };
        let declared = prepared.get_or_init(|| amended(key, &route["parameters"]["properties"]));
        let rules = |name: &str| declared.get(name).or_else(|| indexed(key, declared, name));
        for (name, value) in params.iter_mut() {
            let Some(rule) = rules(name) else { continue };
            if rule["type"] == "array" && value.is_string() {
                *value = Value::Array(vec![value.take()]);
            } else if value.is_array() && rule["format"].as_str().is_some_and(|format| format.ends_with("-list")) {
                *value = items(value).iter().map(text).collect::<Vec<_>>().join(",").into();
            }
        }
        let closed = route["parameters"]["additionalProperties"] == 0;
        let errors = check_object("", declared, &rules, params, closed);
        if errors.is_empty() { Ok(()) } else { Err(Error::params(errors)) }
    }
}

/// Parses a property string whose keys are given in the schema's notation: resolves aliases, turns booleans into 0 and
/// 1, and checks every value. `path` is the parameter's name, for messages.
pub fn check_props(keys: &Value, text: &str, path: &str) -> Result<Props> {
    let default_key = members(keys).find(|(_, rule)| rule["default_key"] == 1).map(|(key, _)| key.as_str());
    let mut found = Params::new();
    for (key, value) in props::parse(text, default_key)? {
        if let Some(implied) = keys[&key]["keyAlias"].as_str()
            && found.insert(implied.into(), key.as_str().into()).is_some()
        {
            fail!("key alias '{implied}' is already defined");
        }
        let key = keys[&key]["alias"].as_str().unwrap_or(&key);
        let flag = props::parse_bool(&value).filter(|_| keys[key]["type"] == "boolean");
        if found.insert(key.into(), flag.map_or(value, |flag| u8::from(flag).to_string()).into()).is_some() {
            fail!("duplicate key in comma-separated list property: {key}");
        }
    }
    let errors = check_object(path, keys, &|name| keys.get(name), &found, true);
    if !errors.is_empty() {
        return Err(Error::new(Error { errors, ..Error::new("format error") }.to_string()));
    }
    Ok(found.into_iter().map(|(key, value)| (key, crate::util::text(&value))).collect())
}

/// Checks text against a named format. One that nobody registered accepts anything.
pub fn check_format(name: &str, value: &str, path: &str) -> Result<()> {
    match REGISTRY.formats.get(name) {
        Some(Format::Scalar(check)) => check(value),
        Some(Format::Properties(keys, check)) => check(&check_props(keys, value, path)?),
        None => match (name.strip_suffix("-list"), name.strip_suffix("-opt")) {
            (Some(item), _) => split_list(value).into_iter().try_for_each(|value| check_format(item, value, path)),
            (_, Some(inner)) if !value.is_empty() => check_format(inner, value, path),
            _ => Ok(()),
        },
    }
}

fn amended(key: &str, declared: &Value) -> Value {
    let mut declared = declared.clone();
    for (_, parameter, patch) in REGISTRY.amendments.iter().filter(|(route, ..)| route == key) {
        merge(&mut declared[parameter], patch);
    }
    declared
}

fn merge(target: &mut Value, patch: &Value) {
    if !patch.is_object() {
        return target.clone_from(patch);
    }
    if !target.is_object() {
        *target = Value::Object(Map::new());
    }
    members(patch).for_each(|(key, value)| merge(&mut target[key], value));
    *target = crate::util::without_nulls(target.take());
}

/// The rule for a numbered parameter such as `net3`. The schema does not say how many there are of each.
fn indexed<'a>(route: &str, declared: &'a Value, name: &str) -> Option<&'a Value> {
    let stem = name.trim_end_matches(|c: char| c.is_ascii_digit());
    let count = match stem {
        "parallel" => 3,
        "ide" | "serial" => 4,
        "sata" | "acmedomain" => 6,
        "numa" | "link" => 8,
        "virtiofs" => 10,
        "usb" => 14,
        "virtio" | "hostpci" => 16,
        "scsi" => 31,
        "net" | "ipconfig" => 32,
        _ if route.contains("/qemu") || route.contains("/lxc") => 256,
        _ => 0,
    };
    let index = name[stem.len()..].parse::<u32>().ok()?;
    declared.get(format!("{stem}[n]")).filter(|_| index < count && name == format!("{stem}{index}"))
}

fn check_object<'a>(
    path: &str,
    declared: &Value,
    rules: &dyn Fn(&str) -> Option<&'a Value>,
    values: &Params,
    closed: bool,
) -> Errors {
    let mut errors = Errors::new();
    let at = |name: &str| {
        if path.is_empty() { name.to_owned() } else { format!("{path}.{name}") }
    };
    // Some parameters belong only to certain values of another, usually `type`.
    let applies = |rule: &Value, selector: &Value| {
        let instance = selector.as_str().and_then(|selector| values.get(selector));
        rule.get("instance-types").is_none_or(|types| instance.is_some_and(|own| items(types).contains(own)))
    };
    for (name, rule) in members(declared).filter(|(name, _)| !values.contains_key(*name)) {
        let excused = rule["optional"] == 1
            || rule["optional"] == "1"
            || rule.get("alias").is_some()
            || rule.get("oneOf").is_some();
        if !excused && !name.ends_with("[n]") && applies(rule, &rule["type-property"]) {
            errors.insert(at(name), MISSING.into());
        }
    }
    for (name, value) in values {
        let rule = rules(name).and_then(|rule| match rule["oneOf"].as_array() {
            Some(options) => options.iter().find(|option| applies(option, &rule["type-property"])),
            None => Some(rule).filter(|rule| applies(rule, &rule["type-property"])),
        });
        let Some(rule) = rule else {
            errors.extend(closed.then(|| (at(name), UNKNOWN.into())));
            continue;
        };
        check_value(&at(name), rule, value, &mut errors);
        if let Some(other) = rule["requires"].as_str().filter(|other| !values.contains_key(*other)) {
            errors.entry(at(other)).or_insert(format!("missing property required by '{}'", at(name)));
        }
    }
    errors
}

fn check_value(path: &str, rule: &Value, value: &Value, errors: &mut Errors) {
    let kind = rule["type"].as_str().unwrap_or("string");
    let problem = match value {
        Value::Array(elements) if kind == "array" => {
            for (index, element) in elements.iter().enumerate() {
                check_value(&format!("{path}[{index}]"), &rule["items"], element, errors);
            }
            None
        }
        Value::Object(_) if kind == "object" => None,
        Value::Array(_) => Some(format!("type check ('{kind}') failed - got ARRAY")),
        Value::Object(_) => Some(format!("type check ('{kind}') failed - got HASH")),
        scalar => scalar_problem(path, rule, kind, &text(scalar)),
    };
    errors.extend(problem.map(|problem| (path.to_owned(), problem)));
}

fn scalar_problem(path: &str, rule: &Value, kind: &str, value: &str) -> Option<String> {
    let digits = value.strip_prefix(['+', '-']).unwrap_or(value);
    let number = value.parse::<f64>().ok().filter(|_| digits.starts_with(|c: char| c.is_ascii_digit() || c == '.'));
    let well_typed = match kind {
        "boolean" => matches!(value, "0" | "1"),
        "integer" => !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit()),
        "number" => number.is_some(),
        _ => true,
    };
    if !well_typed {
        return Some(format!("type check ('{kind}') failed - got '{value}'"));
    }
    let formatted = match &rule["format"] {
        Value::String(name) => check_format(name, value, path),
        Value::Null => Ok(()),
        keys => check_props(keys, value, path).map(drop),
    };
    if let Err(error) = formatted {
        return Some(format!("invalid format - {error}\n"));
    }
    // As in Perl, the pattern is not grouped, and `$` allows a final newline.
    if rule["pattern"].as_str().is_some_and(|pattern| !pattern::is_match(&format!("^{pattern}\\n?$"), value)) {
        return Some("value does not match the regex pattern".into());
    }
    let limit = |name: &str| rule.get(name).and_then(|limit| text(limit).parse::<f64>().ok());
    let length = value.chars().count() as f64;
    if let Some(most) = limit("maxLength").filter(|most| length > *most) {
        return Some(format!("value may only be {most} characters long"));
    }
    if let Some(least) = limit("minLength").filter(|least| length < *least) {
        return Some(format!("value must be at least {least} characters long"));
    }
    if let Some(most) = limit("maximum").filter(|most| number.is_some_and(|number| number > *most)) {
        return Some(format!("value must have a maximum value of {most}"));
    }
    if let Some(least) = limit("minimum").filter(|least| number.is_some_and(|number| number < *least)) {
        return Some(format!("value must have a minimum value of {least}"));
    }
    let choices: Vec<_> = rule["enum"].as_array()?.iter().map(text).collect();
    let known = choices.iter().any(|choice| choice == value);
    (!known).then(|| format!("value '{value}' does not have a value in the enumeration '{}'", choices.join(", ")))
}
