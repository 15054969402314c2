//! The rules that Proxmox's section files share: storages, realms, metric servers (pve-common, `SectionConfig.pm`).

use std::collections::BTreeMap;

use serde_json::Value;

use crate::error::{Error, Result};
use crate::schema::ensure;
use crate::util::{members, number, text};

/// One entry's options, as text.
pub type Section = BTreeMap<String, String>;

/// The options of one type of section, separated by spaces. `name?` is optional, `name!` is fixed after creation.
#[derive(Clone, Copy)]
pub struct Rules(pub &'static str);

impl Rules {
    pub fn check_new(self, values: &Section) -> Result<()> {
        self.check_known(values)?;
        let mut required = self.0.split_whitespace().filter(|option| !option.contains('?')).map(bare);
        required.try_for_each(|name| {
            ensure(values.contains_key(name), || format!("missing value for required option '{name}'"))
        })
    }

    /// Sets `values` and unsets `delete`, or changes nothing.
    pub fn update(self, section: &mut Section, values: Section, delete: &[&str]) -> Result<()> {
        self.check_known(&values)?;
        for name in values.keys() {
            ensure(self.find(name).is_none_or(|option| !option.contains('!')), || {
                format!("can't change value of fixed parameter '{name}'")
            })?;
        }
        for name in delete {
            let option = self.find(name).ok_or_else(|| Error::new(format!("no such option '{name}'")))?;
            ensure(option.contains('?'), || format!("unable to delete required option '{name}'"))?;
            ensure(!option.contains('!'), || format!("unable to delete fixed option '{name}'"))?;
            ensure(!values.contains_key(*name), || {
                format!("cannot set and delete property '{name}' at the same time!")
            })?;
        }
        section.retain(|name, _| !delete.contains(&name.as_str()));
        section.extend(values);
        Ok(())
    }

    pub fn check_known(self, values: &Section) -> Result<()> {
        values.keys().try_for_each(|name| ensure(self.find(name).is_some(), || format!("unexpected property '{name}'")))
    }

    fn find(self, name: &str) -> Option<&'static str> {
        self.0.split_whitespace().find(|option| bare(option) == name)
    }
}

fn bare(option: &str) -> &str {
    option.trim_end_matches(['?', '!'])
}

/// A section as a reply shows it. `numeric` names, separated by spaces, the options that read back as numbers.
pub fn to_json(section: &Section, numeric: &str) -> Value {
    let typed = |name: &str, value: &str| {
        if numeric.split_whitespace().any(|own| own == name) { number(value) } else { value.into() }
    };
    section.iter().filter(|(_, value)| !value.is_empty()).map(|(name, value)| (name, typed(name, value))).collect()
}

/// The section behind a reply, in which an object stands for a property string and an array for a `;` list.
pub fn from_json(reply: &Value, except: &[&str]) -> Section {
    let kept = members(reply).filter(|(name, _)| !except.contains(&name.as_str()));
    kept.map(|(name, value)| (name.clone(), flatten(value))).collect()
}

fn flatten(value: &Value) -> String {
    match value {
        Value::Object(_) => crate::props::print(&from_json(value, &[]), None, &[]),
        Value::Array(elements) => elements.iter().map(text).collect::<Vec<_>>().join(";"),
        scalar => text(scalar),
    }
}

/// A property string as the object that some replies make of it: `flags` become numbers, and the rest stay strings.
pub fn props_to_json(written: &str, default_key: Option<&str>, flags: &[&str]) -> Value {
    let typed = |(key, value): (String, String)| {
        let flag = crate::props::parse_bool(&value).filter(|_| flags.contains(&key.as_str()));
        (key, flag.map_or(value.into(), |flag| Value::from(u8::from(flag))))
    };
    crate::props::parse(written, default_key).unwrap_or_default().into_iter().map(typed).collect()
}

/// A description as it reads back from the comment lines of a file.
pub fn comment_lines(description: &str) -> String {
    description.trim_end_matches('\n').lines().map(|line| format!("{line}\n")).collect()
}
