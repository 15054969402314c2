//! Finds each field of a table, however deep, and puts values there.

use pveform::table::{Field, Presence, Rule, Shape, Table};

use super::{Json, Value, json, merged};

/// Values that work for attributes that blocks often require.
const REQUIRED: [(&str, &str); 8] = [
    ("bridge", "vmbr0"),
    ("datastore_id", "local-lvm"),
    ("guest_path", "/mnt"),
    ("mp", "/mnt"),
    ("path", "/mnt"),
    ("size", "1G"),
    ("storage", "local-lvm"),
    ("volume", "local-lvm"),
];

/// A scalar or a collection of scalars, with the blocks that lead to it.
pub struct Leaf {
    pub path: String,
    pub trail: Vec<&'static Field>,
    pub field: &'static Field,
}

impl Leaf {
    pub fn all(table: &'static Table) -> Vec<Self> {
        leaves(table, &[])
    }

    /// Those that a user writes. Numbered slots share their code, so the first stands for all.
    pub fn inputs(table: &'static Table) -> Vec<Self> {
        let mut all = Self::all(table);
        let mut seen = std::collections::BTreeSet::new();
        let unnumbered = |path: &str| {
            path.split('.')
                .map(|name| name.strip_prefix("ipv").map_or(name.trim_end_matches(char::is_numeric), |_| name))
                .collect::<Vec<_>>()
                .join(".")
        };
        all.retain(|leaf| !leaf.is_output() && seen.insert(unnumbered(&leaf.path)));
        all
    }

    pub fn is_secret(&self) -> bool {
        self.trail.iter().chain([&self.field]).any(|field| field.sensitive)
    }

    /// `base` with this field set to `scalar`, without what conflicts with it, and with what its blocks require.
    /// A write-only one gets `version`.
    pub fn set_in(&self, base: &Json, scalar: &Json, version: u32) -> Json {
        let name = &*self.field.name;
        let value = match self.field.shape {
            Shape::List(_) | Shape::Set(_) => json!([scalar]),
            Shape::Map(_) => json!({"sample": scalar}),
            _ => scalar.clone(),
        };
        let mut setting = json!({name: value});
        let siblings = self.trail.last().and_then(|block| block.shape.table());
        if self.field.write_only && siblings.is_none_or(|table| table.field(&format!("{name}_version")).is_some()) {
            setting[format!("{name}_version")] = json!(version);
        }
        let mut config = merged(base, &self.nest(setting));
        let mut object = &mut config;
        for block in &self.trail {
            object = match block.shape {
                Shape::Object(_) => &mut object[&*block.name],
                Shape::Map(_) => &mut object[&*block.name]["sample"],
                _ => &mut object[&*block.name][0],
            };
            let fields = block.shape.table().unwrap().fields().iter();
            let is_needed = |field: &&Field| field.presence == Presence::Required || field.name == "storage";
            for field in fields.filter(is_needed) {
                let known = REQUIRED.iter().find(|(name, _)| *name == field.name);
                let sample = known.map(|(_, sample)| json!(sample)).filter(|sample| {
                    matches!(field.shape, Shape::String)
                        && field.rules.iter().all(|rule| rule.check(&sample.into()).is_ok())
                });
                let sample = sample.or_else(|| Some(derive_samples(field, &field.shape)?[0].take()));
                if let (slot @ Json::Null, Some(sample)) = (&mut object[&*field.name], sample) {
                    *slot = sample;
                }
            }
        }
        if let Some(stored) = name.strip_suffix("_wo") {
            object[stored] = Json::Null;
        }
        for rule in &self.field.rules {
            if let Rule::ConflictsWith(other) = rule {
                object[*other] = Json::Null;
            }
        }
        config
    }

    pub fn is_under(&self, path: &str) -> bool {
        self.path.strip_prefix(path).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
    }

    pub fn is_output(&self) -> bool {
        let implicit_id = self.path == "id" && self.field.is_computed();
        implicit_id || self.trail.iter().chain([&self.field]).any(|field| field.presence == Presence::Computed)
    }

    pub fn is_local(&self) -> bool {
        self.trail.iter().chain([&self.field]).any(|field| field.api.unreadable && field.api.unsent)
    }

    /// Puts `setting` inside the first element of each block on the way. A map's element is called `sample`.
    pub fn nest(&self, setting: Json) -> Json {
        self.trail.iter().rev().fold(setting, |inner, block| match block.shape {
            Shape::Object(_) => json!({&*block.name: inner}),
            Shape::Map(_) => json!({&*block.name: {"sample": inner}}),
            _ => json!({&*block.name: [inner]}),
        })
    }

    pub fn value_in<'a>(&self, state: &'a Value) -> &'a Value {
        let object = self.trail.iter().fold(state, |outer, block| match block.shape {
            Shape::Object(_) => &outer[&*block.name],
            Shape::Map(_) => &outer[&*block.name]["sample"],
            _ => &outer[&*block.name][0],
        });
        &object[&*self.field.name]
    }
}

fn leaves(table: &'static Table, trail: &[&'static Field]) -> Vec<Leaf> {
    let expand = |field: &'static Field| {
        let longer = [trail, &[field]].concat();
        match field.shape.table() {
            Some(inner) => leaves(inner, &longer),
            None => {
                let path = longer.iter().map(|field| &*field.name).collect::<Vec<_>>().join(".");
                vec![Leaf { path, trail: trail.to_vec(), field }]
            }
        }
    };
    table.fields().iter().flat_map(expand).collect()
}

/// Two values that pass the field's rules, of which the first is not its default.
pub fn derive_samples(field: &Field, shape: &Shape) -> Option<[Json; 2]> {
    let suggested = field.rules.iter().flat_map(|rule| match rule {
        Rule::OneOf(choices) if matches!(shape, Shape::String) => choices.iter().map(|choice| json!(choice)).collect(),
        Rule::OneOf(choices) => choices.iter().filter_map(|choice| choice.parse().ok()).collect(),
        Rule::Range(range) => [0.0, 1.0, 2.0].map(|step| json!((range.start().max(1.0) + step) as i64)).into(),
        _ => Vec::new(),
    });
    let mut candidates: Vec<Json> = match shape {
        Shape::Bool => vec![json!(true), json!(false)],
        Shape::Int | Shape::Float => suggested.chain([json!(2), json!(3)]).collect(),
        Shape::String => suggested.chain([json!("firstsample"), json!("secondsample")]).collect(),
        Shape::List(element) | Shape::Set(element) => {
            return derive_samples(field, element).map(|[a, b]| [json!([a]), json!([a, b])]);
        }
        Shape::Map(element) => {
            return derive_samples(field, element).map(|pair| pair.map(|item| json!({"sample": item})));
        }
        Shape::Object(_) => return None,
    };
    candidates
        .retain(|candidate| *candidate != "" && field.rules.iter().all(|rule| rule.check(&candidate.into()).is_ok()));
    candidates.sort_by_key(|candidate| Value::from(candidate) == field.default);
    Some([candidates.first()?.clone(), candidates.get(1)?.clone()])
}
