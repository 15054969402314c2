//! Checks a configuration against its table. Whatever is unknown passes, and is checked again once it is known.

use std::fmt;
use std::ops::{RangeBounds, RangeInclusive};
use std::sync::{Arc, OnceLock};

use regex::Regex;
use tf_plugin::{Call, Diagnostic, Path, Result, Step, Value};

use super::{Field, Presence, Shape, Table};

/// A condition on each scalar of a field, or on its siblings. It displays as what it expects.
#[derive(Clone)]
pub enum Rule {
    Range(RangeInclusive<f64>),
    Length(RangeInclusive<usize>),
    OneOf(Vec<&'static str>),
    Pattern {
        source: &'static str,
        expected: &'static str,
        compiled: Arc<OnceLock<Option<Regex>>>,
    },
    Custom(fn(&Value) -> Result<(), String>),
    /// A condition on a map's keys.
    Keys(Box<Rule>),
    ConflictsWith(&'static str),
    Requires(&'static str),
}

impl Field {
    /// As in `range(1..=4094)` or `range(0..)`. The default always passes, as it does every rule.
    pub fn range(self, range: impl RangeBounds<i64>) -> Self {
        use std::ops::Bound::{Excluded, Included, Unbounded};
        let end = |bound: std::ops::Bound<&i64>, inwards: f64| match bound {
            Included(limit) => *limit as f64,
            Excluded(limit) => *limit as f64 + inwards,
            Unbounded => f64::NEG_INFINITY * inwards,
        };
        self.rule(Rule::Range(end(range.start_bound(), 1.0)..=end(range.end_bound(), -1.0)))
    }

    /// Limits a string's length in characters.
    pub fn length(self, range: RangeInclusive<usize>) -> Self {
        self.rule(Rule::Length(range))
    }

    /// Letter case is forgiven where only one choice fits.
    pub fn one_of(self, choices: impl IntoIterator<Item = &'static str>) -> Self {
        self.rule(Rule::OneOf(choices.into_iter().collect()))
    }

    /// The whole string must match `regex`. `expected` completes "It must be ...".
    pub fn pattern(self, regex: &'static str, expected: &'static str) -> Self {
        self.rule(Rule::Pattern { source: regex, expected, compiled: Arc::default() })
    }

    /// For text that its resource puts into a property string by hand.
    pub fn without_commas(self) -> Self {
        self.pattern(r"[^,\p{Cc}]*", "free of commas and line breaks")
    }

    /// Like [`Self::pattern`], for the keys of a map.
    pub fn keys(self, regex: &'static str, expected: &'static str) -> Self {
        self.rule(Rule::Keys(Box::new(Rule::Pattern { source: regex, expected, compiled: Arc::default() })))
    }

    /// `check` sees each known scalar (or each object), and its error is a sentence that gives the way out.
    pub fn check(self, check: fn(&Value) -> Result<(), String>) -> Self {
        self.rule(Rule::Custom(check))
    }

    pub fn conflicts_with(self, sibling: &'static str) -> Self {
        self.rule(Rule::ConflictsWith(sibling))
    }

    pub fn requires(self, sibling: &'static str) -> Self {
        self.rule(Rule::Requires(sibling))
    }

    fn rule(mut self, rule: Rule) -> Self {
        self.rules.push(rule);
        self
    }
}

/// Demands that `object` sets exactly one of `names`.
pub fn exactly_one_of(object: &Value, names: &[&str]) -> Result<()> {
    let written: Vec<_> = names.iter().copied().filter(|name| object[*name].is_set()).collect();
    let undecided = names.iter().any(|name| object[*name].is_unknown());
    let facts = match written.len() {
        0 if !undecided => "None of them is set.".into(),
        0 | 1 => return Ok(()),
        _ => format!("{} are set.", written.join(" and ")),
    };
    Err(Diagnostic::error(format!("Set exactly one of {}", names.join(", ")), facts))
}

impl Table {
    /// Reports every fault in `config`, and every use of something deprecated.
    pub fn validate(&self, call: &Call, config: &Value) {
        self.validate_at(call, &Path::default(), config);
    }

    fn validate_at(&self, call: &Call, path: &Path, object: &Value) {
        for field in self.fields() {
            let value = &object[&*field.name];
            if !value.is_null() || field.presence == Presence::Required {
                Check { call, field }.attribute(&path.attribute(&field.name), value, object);
            }
        }
    }
}

struct Check<'a> {
    call: &'a Call,
    field: &'a Field,
}

impl Check<'_> {
    fn attribute(&self, path: &Path, value: &Value, siblings: &Value) {
        let name = &self.field.name;
        if value.is_null() {
            return self.fail(path, format!("{name} is required. Give it a value."));
        }
        // The CLI leaves this check to the provider.
        if self.field.presence == Presence::Computed {
            return self.fail(path, format!("{name} is read-only. Remove it."));
        }
        if value.is_unknown() {
            return;
        }
        if let Some(advice) = self.field.deprecation {
            self.call.report(Diagnostic::warning(format!("{name} is deprecated"), advice).at(path.clone()));
        }
        let count = value.items().len();
        if let Some(limit) = self.field.max_items.filter(|limit| count > *limit) {
            self.fail(path, format!("There are {count} of {name}, and at most {limit} are allowed."));
        }
        for rule in self.field.rules.iter().filter(|_| !value.is_zero()) {
            match *rule {
                Rule::ConflictsWith(other) if siblings[other].is_set() && !siblings[other].is_zero() => {
                    self.fail(path, format!("{name} and {other} cannot be used together. Remove one of them."));
                }
                Rule::Keys(ref rule) => {
                    for (key, _) in value.entries() {
                        if let Err(advice) = rule.check(&key.into()) {
                            self.fail(path, format!("{name} has the key {key:?}. {advice}"));
                        }
                    }
                }
                Rule::Requires(other) if siblings[other].is_null() => {
                    self.fail(path, format!("{name} needs {other}. Set that too, or remove {name}."));
                }
                _ => {}
            }
        }
        self.unique_keys(path, value);
        if *value != self.field.default {
            self.value(path, &self.field.shape, value);
        }
    }

    fn unique_keys(&self, path: &Path, list: &Value) {
        let Some(key) = self.field.key else { return };
        for (index, item) in list.items().iter().enumerate() {
            let first = self.field.partner(&Step::Index(index), item, list);
            if first.is_set() && item[key].is_set() && !std::ptr::eq(first, item) {
                let name = &self.field.name;
                self.fail(path, format!("More than one {name} has the {key} {}. Give each its own.", item[key]));
            }
        }
    }

    fn value(&self, path: &Path, shape: &Shape, value: &Value) {
        match shape {
            _ if !value.is_set() => {}
            Shape::List(element) => {
                value
                    .items()
                    .iter()
                    .enumerate()
                    .for_each(|(index, item)| self.value(&path.index(index), element, item));
            }
            // The protocol has no way to point into a set.
            Shape::Set(element) => value.items().iter().for_each(|item| self.value(path, element, item)),
            Shape::Map(element) => value.entries().for_each(|(key, item)| self.value(&path.key(key), element, item)),
            Shape::Int if value.as_i64().is_none() => self.refuse(path, value, "It must be a whole number."),
            Shape::String => self.rules(path, value, &self.field.spelling(value.text()).into()),
            Shape::Object(table) => {
                table.validate_at(self.call, path, value);
                self.rules(path, value, value);
            }
            _ => self.rules(path, value, value),
        }
    }

    fn rules(&self, path: &Path, written: &Value, canonical: &Value) {
        if let Some(advice) = self.field.rules.iter().find_map(|rule| rule.check(canonical).err()) {
            self.refuse(path, written, &advice);
        }
    }

    fn refuse(&self, path: &Path, value: &Value, advice: &str) {
        if self.field.sensitive || self.field.shape.table().is_some() {
            self.fail(path, advice.into());
        } else {
            self.fail(path, format!("{} is {}. {advice}", self.field.name, value.to_json()));
        }
    }

    fn fail(&self, path: &Path, detail: String) {
        self.call.report(Diagnostic::error(format!("Invalid {path}"), detail).at(path.clone()));
    }
}

impl Rule {
    /// Checks one scalar in its standard spelling.
    pub fn check(&self, value: &Value) -> Result<(), String> {
        let passes = match self {
            Self::Range(range) => value.as_f64().is_some_and(|number| range.contains(&number)),
            Self::Length(range) => range.contains(&value.text().chars().count()),
            Self::OneOf(choices) => choices.contains(&value.to_string().as_str()),
            Self::Pattern { source, compiled, .. } => {
                let regex = compiled.get_or_init(|| Regex::new(&format!("^(?:{source})$")).ok());
                regex.as_ref().is_some_and(|regex| regex.is_match(value.text()))
            }
            Self::Custom(check) => return check(value),
            Self::Keys(_) | Self::ConflictsWith(_) | Self::Requires(_) => true,
        };
        if passes { Ok(()) } else { Err(self.to_string()) }
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Range(range) if range.end().is_infinite() => {
                write!(f, "It must be at least {}.", range.start())
            }
            Self::Range(range) if range.start().is_infinite() => {
                write!(f, "It must be at most {}.", range.end())
            }
            Self::Range(range) => {
                write!(f, "It must be from {} to {}.", range.start(), range.end())
            }
            Self::Length(range) => write!(f, "It must have {} to {} characters.", range.start(), range.end()),
            Self::OneOf(choices) => write!(f, "It must be one of `{}`.", choices.join("`, `")),
            Self::Pattern { expected, .. } => write!(f, "It must be {expected}."),
            Self::Keys(rule) => f.write_str(&rule.to_string().replacen("It", "Each key", 1)),
            Self::Custom(_) => Ok(()),
            Self::ConflictsWith(other) => write!(f, "It cannot be used with `{other}`."),
            Self::Requires(other) => write!(f, "It needs `{other}`."),
        }
    }
}

#[cfg(test)]
mod tests {
    use expect_test::expect;
    use serde_json::json;

    use super::super::*;
    use super::*;

    #[test]
    fn errors_name_the_attribute_the_facts_and_the_way_out_but_no_secret() {
        let table = Table::from([
            string("bios").one_of(["seabios", "ovmf"]),
            string("password").sensitive().length(8..=64),
            list(string("tags").pattern("[a-z]+", "lower-case letters")),
            blocks("disk", [string("slot"), int("size").range(1..)]).keyed_by("slot"),
        ]);
        let config = json!({"bios": "OVMF", "password": "short", "tags": ["ok", "n\no"],
            "disk": [{"slot": "a", "size": 0}, {"slot": "a", "size": 1.5}]});
        let call = Call::default();
        table.validate(&call, &config.into());
        let lines = call.take_diagnostics().into_iter().map(|error| format!("{}: {}\n", error.summary, error.detail));
        expect![[r#"
            Invalid password: It must have 8 to 64 characters.
            Invalid tags[1]: tags is "n\no". It must be lower-case letters.
            Invalid disk: More than one disk has the slot a. Give each its own.
            Invalid disk[0].size: size is 0. It must be at least 1.
            Invalid disk[1].size: size is 1.5. It must be a whole number.
        "#]]
        .assert_eq(&lines.collect::<String>());
    }
}
