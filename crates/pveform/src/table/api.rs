//! The API's side of a field: its key, and the conversions both ways.
//!
//! Without any of these builders, a field is sent and read under its own name: a boolean as `0` or `1`, a list joined
//! with commas, an object as a property string, and a list of objects as an array of them.

use std::borrow::Cow;
use std::collections::BTreeMap;

use pve::{Params, PropertyString, Version};
use tf_plugin::{Diagnostic, Result, Value};

use super::{Field, Flavour, Presence, Shape, Table};

/// Parameters by key. Only an array has more than one value, and what is unset has no entry.
pub type Encoded = BTreeMap<String, Vec<String>>;

#[derive(Clone, Default)]
pub struct Api {
    pub key: Option<Cow<'static, str>>,
    pub part: Option<&'static str>,
    pub codec: Codec,
    pub absent: Value,
    pub since: Option<Version>,
    pub unreadable: bool,
    pub unsent: bool,
    pub create_only: bool,
    pub always_sent: bool,
    pub zero_means_unset: bool,
    pub bare: bool,
}

#[derive(Clone, Copy, Default)]
pub enum Codec {
    #[default]
    Plain,
    Inverted,
    Joined(&'static str),
    Array,
    Flat,
    Custom {
        to_api: fn(&Value) -> Value,
        from_api: fn(&Value) -> Value,
    },
}

impl Field {
    /// The API's key, where it is not the field's name.
    pub fn api(mut self, key: impl Into<Cow<'static, str>>) -> Self {
        self.api.key = Some(key.into());
        self
    }

    /// The field is one `part` of the property string under its key. Parts that no field names survive an update.
    pub fn part(mut self, part: &'static str) -> Self {
        self.api.part = Some(part);
        self
    }

    /// The field is its property string's default key, whose name Proxmox may leave out.
    pub fn bare(mut self) -> Self {
        self.api.bare = true;
        self
    }

    /// A flag that the API has the other way round, as `enabled` is to `disable`.
    pub fn inverted(self) -> Self {
        self.codec(Codec::Inverted)
    }

    /// A list that is sent as one string with this separator.
    pub fn joined(self, separator: &'static str) -> Self {
        self.codec(Codec::Joined(separator))
    }

    /// A list that is sent as an array, so that its elements may hold commas and spaces.
    pub fn array(self) -> Self {
        self.codec(Codec::Array)
    }

    /// A single block or nested object whose fields have top-level keys of their own.
    pub fn flat(self) -> Self {
        self.codec(Codec::Flat)
    }

    /// Converts the whole value. Neither function sees null. `to_api` gives a scalar, a list for an array, or null.
    pub fn convert(self, to_api: fn(&Value) -> Value, from_api: fn(&Value) -> Value) -> Self {
        self.codec(Codec::Custom { to_api, from_api })
    }

    /// What it means when Proxmox leaves the key out, where that is not the field's default.
    pub fn absent(mut self, meaning: impl Into<Value>) -> Self {
        self.api.absent = meaning.into();
        self
    }

    /// `0` or `false` unsets the key instead of being sent.
    pub fn zero_means_unset(mut self) -> Self {
        self.api.zero_means_unset = true;
        self
    }

    /// Sent but never returned, like a password, so the state keeps what was sent.
    pub fn unreadable(mut self) -> Self {
        self.api.unreadable = true;
        self
    }

    /// Read, but left out of the parameters: a hook writes it.
    pub fn unsent(mut self) -> Self {
        self.api.unsent = true;
        self
    }

    /// Lives only in the state, unless a hook does something with it.
    pub fn local(self) -> Self {
        self.unreadable().unsent()
    }

    /// Left out of updates. Usually goes with [`Self::replace`], which implies it.
    pub fn create_only(mut self) -> Self {
        self.api.create_only = true;
        self
    }

    /// Sent with every update, changed or not, because the API demands it.
    pub fn always_sent(mut self) -> Self {
        self.api.always_sent = true;
        self
    }

    /// The first version of Proxmox VE that has this setting.
    pub fn since(self, major: u32, minor: u32) -> Self {
        self.since_patch(major, minor, 0)
    }

    /// The same, for a setting that came with an update well before the next release.
    pub fn since_patch(mut self, major: u32, minor: u32, patch: u32) -> Self {
        self.api.since = Some(Version(major, minor, patch));
        self
    }

    pub fn api_key(&self) -> &str {
        self.api.key.as_deref().unwrap_or(&self.name)
    }

    fn codec(mut self, codec: Codec) -> Self {
        self.api.codec = codec;
        self
    }
}

pub fn params(values: &Encoded) -> Params {
    let pairs = values.iter().flat_map(|(key, values)| values.iter().map(move |value| (key, value)));
    pairs.collect()
}

impl Table {
    /// [`Self::to_api`] for a write that has no live object to respect.
    pub fn params(&self, object: &Value) -> Result<Params> {
        Ok(params(&self.to_api(object, &Value::Null)?))
    }

    /// The parameters for `object`. Unmodelled parts of property strings are taken from `live`, which may be null.
    pub fn to_api(&self, object: &Value, live: &Value) -> Result<Encoded> {
        let mut encoded = Encoded::new();
        let mut composed = BTreeMap::new();
        for (field, value) in self.api_fields(object) {
            if field.api.unsent || field.presence == Presence::Computed {
                continue;
            }
            let key = field.api_key();
            let blame = |error: Diagnostic| error.context(format!("Invalid {}", field.name));
            let values = field.to_api(value, &live[key]).map_err(blame)?;
            if let Some(part) = field.api.part {
                let string = composed.entry(key).or_insert_with(|| self.property_string(&live[key], Some(key)));
                string.set(part, values.join(";")).map_err(|error| blame(error.into()))?;
            } else if !values.is_empty() {
                encoded.insert(key.into(), values);
            }
        }
        let composed = composed.into_iter().filter(|(_, string)| !string.is_empty());
        encoded.extend(composed.map(|(key, string)| (key.into(), vec![string.to_string()])));
        Ok(encoded)
    }

    /// The object that the API's `reply` describes. `prior` supplies what the API does not return.
    pub fn read_api(&self, reply: &Value, prior: &Value) -> Value {
        Value::object(self.fields().iter().map(|field| {
            let prior = &prior[&*field.name];
            let raw = &reply[field.api_key()];
            let value = match (field.api.codec, field.shape.table(), field.api.part) {
                _ if field.api.unreadable => prior.clone(),
                (Codec::Flat, Some(table), _) => field.read_flat(table, reply, prior),
                (_, _, Some(part)) => field.read_api(&self.properties(raw, Some(field.api_key()))[part], prior),
                _ => field.read_api(raw, prior),
            };
            (&*field.name, value)
        }))
    }

    /// Each field that has a top-level key, those inside flat blocks included, with its value in `object`.
    pub fn api_fields<'a>(&'a self, object: &'a Value) -> Vec<(&'a Field, &'a Value)> {
        let expand = |field: &'a Field| {
            let value = &object[&*field.name];
            match (field.api.codec, field.shape.table()) {
                (Codec::Flat, Some(table)) => table.api_fields(value[0].or(value)),
                _ => vec![(field, value)],
            }
        };
        self.fields().iter().flat_map(expand).collect()
    }

    /// The property string made of this table's parts under `key`, or with `None` of the whole table.
    fn property_string(&self, raw: &Value, key: Option<&str>) -> PropertyString {
        let mut string = PropertyString::default();
        for (part, value) in self.properties(raw, key).entries() {
            // Proxmox itself stored this, so it holds no separator.
            let _ = string.set(part, scalars(value).join(";"));
        }
        string
    }

    /// Some property strings are returned as text, and some as objects.
    fn properties(&self, raw: &Value, key: Option<&str>) -> Value {
        let Some(text) = raw.as_str() else {
            return raw.clone();
        };
        let fields = self.api_fields(&Value::Null);
        let bare = fields.iter().find(|(field, _)| field.api.bare && key.is_none_or(|key| key == field.api_key()));
        let default_key = bare.map_or("", |(field, _)| field.api.part.unwrap_or(field.api_key()));
        let string = PropertyString::parse(text);
        Value::object(
            string.iter().map(|(part, value)| (if part.is_empty() { default_key } else { part }, value.into())),
        )
    }
}

impl Field {
    /// The values to send for this field's key; none to unset it.
    pub fn to_api(&self, value: &Value, live: &Value) -> Result<Vec<String>> {
        self.encode(value, live, if self.api.part.is_some() { ";" } else { "," })
    }

    fn encode(&self, value: &Value, live: &Value, list_separator: &str) -> Result<Vec<String>> {
        if !value.is_set() || self.api.zero_means_unset && value.is_zero() && !matches!(self.api.codec, Codec::Inverted)
        {
            return Ok(Vec::new());
        }
        let join = |separator: &str| {
            let mut items = scalars(value);
            let split = |item: &String| Some((item.clone(), item.chars().find(|c| self.separates(*c))?));
            if let Some((item, separator)) = items.iter().find_map(split) {
                let detail = format!("{item:?} holds {separator:?}, at which Proxmox would split it.");
                return Err(Diagnostic::error("Give each element as a string of its own", detail));
            }
            if matches!(self.shape, Shape::Set(_)) || self.unordered {
                items.sort();
            }
            Ok(scalars(&items.join(separator).into()))
        };
        match (self.api.codec, &self.shape, self.shape.table()) {
            (Codec::Custom { to_api, .. }, ..) => Ok(scalars(&to_api(value))),
            (Codec::Inverted, ..) if self.api.zero_means_unset && value.is_true() => Ok(Vec::new()),
            (Codec::Inverted, ..) => Ok(scalars(&(!value.is_true()).into())),
            (_, Shape::Object(table), _) => Ok(scalars(&table.compose(value, live)?)),
            (_, _, Some(table)) if self.max_items == Some(1) && value[0].is_set() => {
                Ok(scalars(&table.compose(&value[0], live)?))
            }
            (_, _, Some(table)) => {
                let strings = value.items().iter().map(|item| table.compose(item, &Value::Null));
                Ok(scalars(&strings.collect::<Result<_>>()?))
            }
            (Codec::Joined(separator), ..) => join(separator),
            (Codec::Array, ..) if value.strings().any(|item| item.contains(['\r', '\n'])) => Err(Diagnostic::error(
                "An element holds a line break",
                "Proxmox keeps each element on a line. Give each as a string of its own.",
            )),
            (Codec::Plain, Shape::List(_) | Shape::Set(_), _) => join(list_separator),
            _ => Ok(scalars(value)),
        }
    }

    /// The value for what the API returned under this field's key, in whichever of Perl's types.
    pub fn read_api(&self, raw: &Value, prior: &Value) -> Value {
        let value = match self.api.codec {
            _ if raw.is_null() || *raw == "" && !matches!(self.shape, Shape::Bool) => Value::Null,
            Codec::Custom { from_api, .. } => from_api(raw),
            Codec::Inverted => self.decode(&Shape::Bool, raw, prior).as_bool().map(|flag| !flag).into(),
            _ => self.decode(&self.shape, raw, prior),
        };
        let absent = self.api.absent.or(&self.default);
        let value = value.or(absent);
        let left_out = prior.is_null() && self.default.is_null() && self.presence == Presence::Optional;
        match (value, &self.shape) {
            (Value::Null, Shape::Object(table)) if prior.is_set() => table.read_api(value, prior),
            (Value::Null, _) if prior.is_zero() && prior.is_set() => prior.clone(),
            (Value::Null, Shape::List(_) | Shape::Set(_)) if self.is_computed() => Value::List(Vec::new()),
            _ if left_out && self.same(Flavour::Framework, absent, value) => Value::Null,
            _ => value.clone(),
        }
    }

    fn decode(&self, shape: &Shape, raw: &Value, prior: &Value) -> Value {
        match (shape, raw) {
            (_, Value::Null) => Value::Null,
            (Shape::Bool, Value::String(text)) => pve::parse_flag(text).unwrap_or(!text.is_empty()).into(),
            (Shape::Bool, _) => (!raw.is_zero()).into(),
            (Shape::Int | Shape::Float, _) => {
                raw.to_string().trim().parse::<f64>().ok().filter(|number| number.is_finite()).into()
            }
            (Shape::String, Value::List(_)) => scalars(raw).join(",").into(),
            (Shape::String, Value::Map(_)) => Table::from([]).property_string(raw, None).to_string().into(),
            (Shape::String, _) => raw.to_string().into(),
            (Shape::Object(table), _) => table.read_api(&table.properties(raw, None), prior),
            (Shape::Map(element), _) => {
                Value::object(raw.entries().map(|(key, item)| (key, self.decode(element, item, &prior[key]))))
            }
            (Shape::List(element) | Shape::Set(element), _) => {
                let items = self.split(raw);
                items.iter().enumerate().map(|(index, item)| self.decode(element, item, &prior[index])).collect()
            }
        }
    }

    /// Whether Proxmox splits this list's text at `c`.
    fn separates(&self, c: char) -> bool {
        match self.api.codec {
            Codec::Joined(separator) => separator.contains(c),
            _ => matches!(c, ',' | ';') || c.is_whitespace(),
        }
    }

    /// Whether this list travels as one text, from which the spaces around an element do not come back.
    pub(super) fn is_joined(&self) -> bool {
        matches!(self.shape, Shape::List(_) | Shape::Set(_))
            && matches!(self.api.codec, Codec::Plain | Codec::Joined(_))
            && !self.api.unsent
    }

    /// Refuses, under this field's name, what cannot be one property of a property string.
    pub fn check_as_property(&self, text: &str) -> Result<()> {
        Ok(PropertyString::default().set(&self.name, text)?)
    }

    fn split(&self, raw: &Value) -> Vec<Value> {
        match raw {
            Value::List(items) => items.clone(),
            _ if self.shape.table().is_some() || matches!(self.api.codec, Codec::Array) => {
                vec![raw.clone()]
            }
            _ => raw
                .to_string()
                .split(|c| self.separates(c))
                .map(str::trim)
                .filter(|item| !item.is_empty())
                .map(Value::from)
                .collect(),
        }
    }

    fn read_flat(&self, table: &Table, reply: &Value, prior: &Value) -> Value {
        let object = table.read_api(reply, prior[0].or(prior));
        match &self.shape {
            _ if prior.is_null() && object == table.read_api(&Value::Null, &Value::Null) => Value::Null,
            Shape::Object(_) => object,
            _ => [object].into(),
        }
    }
}

impl Table {
    /// `object` as a property string.
    fn compose(&self, object: &Value, live: &Value) -> Result<Value> {
        let mut string = self.property_string(live, None);
        for field in self.fields().iter().filter(|field| !field.api.unsent && field.presence != Presence::Computed) {
            let values = field.encode(&object[&*field.name], &Value::Null, ";")?;
            field.check_as_property(&values.concat())?;
            string.set(field.api_key(), values.join(";"))?;
        }
        Ok(string.to_string().into())
    }
}

/// The text of a scalar or of each element, leaving out what is blank.
fn scalars(value: &Value) -> Vec<String> {
    match value {
        Value::List(items) => items.iter().flat_map(scalars).collect(),
        Value::Bool(flag) => vec![u8::from(*flag).to_string()],
        _ if !value.is_set() || *value == "" => Vec::new(),
        _ => vec![value.to_string()],
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::super::*;
    use super::*;

    fn table() -> Table {
        Table::from([
            flag("enabled").api("disable").inverted().default(true),
            set(string("nodes")),
            string("password").unreadable(),
            int("daily").api("prune").part("keep-daily"),
            list(nested("map", [string("node").bare(), list(int("ids"))])),
        ])
    }

    #[test]
    fn values_come_back_from_perl_in_any_type() {
        let reply = json!({"disable": "1", "nodes": "b,a", "prune": {"keep-daily": "7"}, "map": ["pve,ids=1;2"]});
        let state = table().read_api(&reply.into(), &json!({"password": "kept"}).into());
        let expected = json!({"enabled": false, "nodes": ["b", "a"], "password": "kept", "daily": 7,
            "map": [{"node": "pve", "ids": [1, 2]}]});
        assert_eq!(state.to_json(), expected);
    }

    #[test]
    fn unmodelled_parts_survive_a_write() {
        let object = json!({"enabled": true, "nodes": ["b", "a"], "daily": 3, "map": [{"node": "pve", "ids": [1, 2]}]});
        let encoded = table().to_api(&object.into(), &json!({"prune": "keep-daily=7,keep-last=1"}).into()).unwrap();
        let expected = json!({"disable": ["0"], "nodes": ["a,b"], "prune": ["keep-daily=3,keep-last=1"], "map": ["node=pve,ids=1;2"]});
        assert_eq!(json!(encoded), expected);
    }

    #[test]
    fn text_never_adds_a_key_or_an_element() {
        for object in [json!({"nodes": ["a,b"]}), json!({"map": [{"node": "pve,path=/"}]})] {
            assert!(table().to_api(&object.into(), &Value::Null).is_err());
        }
    }
}
