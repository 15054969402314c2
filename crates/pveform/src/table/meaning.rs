//! Equality by meaning, and keeping the user's spelling wherever the meaning is unchanged.

use tf_plugin::{Step, Syntax, Value};

use super::{Definition, Field, Flavour, Rule, Shape, Table};

impl Definition {
    /// Whether the top-level attribute `name` means something else in `new` than in `prior`.
    pub fn differs(&self, name: &str, prior: &Value, new: &Value) -> bool {
        self.table.field(name).is_some_and(|field| !field.same(self.flavour, &prior[name], &new[name]))
    }

    /// What a read found, with defaults filled in, and in `prior`'s spelling and order where it means the same.
    pub fn refreshed(&self, prior: &Value, found: Value) -> Value {
        self.table.respell(self.flavour, prior, self.table.with_defaults(found))
    }
}

impl Table {
    pub fn same(&self, flavour: Flavour, prior: &Value, new: &Value) -> bool {
        let same = |field: &Field| field.same(flavour, &prior[&*field.name], &new[&*field.name]);
        prior.is_set() == new.is_set() && self.fields().iter().all(same)
    }

    /// `object` with each string in its standard spelling.
    pub fn canonical(&self, object: Value) -> Value {
        self.map_fields(object, |field, value| field.canonical(value))
    }

    /// `object` with a default in place of each null that has one, inside its blocks too.
    pub fn with_defaults(&self, object: Value) -> Value {
        self.map_fields(object, |field, value| match field.shape.table() {
            _ if value.is_null() => field.default.clone(),
            Some(table) => map_leaves(&field.shape, value, &|inner| table.with_defaults(inner)),
            None => value,
        })
    }

    /// `planned`, with whatever was unknown taken from `actual`. The CLI accepts no other result of an apply.
    pub fn settle(&self, planned: Value, actual: &Value) -> Value {
        if planned.is_unknown() {
            return actual.clone();
        }
        self.map_fields(planned, |field, planned| field.settle(planned, &actual[&*field.name]))
    }

    fn respell(&self, flavour: Flavour, prior: &Value, found: Value) -> Value {
        if prior.is_null() {
            return found;
        }
        self.map_fields(found, |field, found| field.respell(flavour, &prior[&*field.name], found))
    }

    fn map_fields(&self, mut object: Value, change: impl Fn(&Field, Value) -> Value) -> Value {
        if object.is_set() {
            for field in self.fields() {
                let mut absent = Value::Null;
                let place = object.get_mut(&field.name).unwrap_or(&mut absent);
                *place = change(field, std::mem::take(place));
                if !absent.is_null() {
                    object.set(&*field.name, absent);
                }
            }
            object.retain(|_, value| !value.is_null());
        }
        object
    }
}

impl Field {
    /// Whether two values of this field mean the same. An unknown one equals nothing.
    pub fn same(&self, flavour: Flavour, prior: &Value, new: &Value) -> bool {
        if prior.has_unknown() || new.has_unknown() {
            return false;
        }
        if prior == new || self.same_if.is_some_and(|same| same(prior, new)) {
            return true;
        }
        match self.shape.table() {
            Some(table) if self.implied && prior.is_zero() != new.is_zero() => {
                let defaults = table.with_defaults(Value::empty());
                let written = if prior.is_zero() { new } else { prior };
                let is_default = |field: &Field| {
                    let name = &*field.name;
                    field.is_computed() && prior.is_set() || field.same(flavour, &defaults[name], &written[0][name])
                };
                table.fields().iter().all(is_default)
            }
            _ => self.same_shape(flavour, &self.shape, prior, new),
        }
    }

    /// `value` with each string in its standard spelling.
    pub fn canonical(&self, value: Value) -> Value {
        map_leaves(&self.shape, value, &|leaf| match (self.shape.table(), leaf) {
            (Some(table), object) => table.canonical(object),
            (None, Value::String(text)) => self.spelling(&text).into(),
            (None, other) => other,
        })
    }

    pub(super) fn spelling(&self, text: &str) -> String {
        let text = if self.is_joined() { text.trim() } else { text };
        let text = self.normalize.map_or_else(|| text.to_owned(), |normalize| normalize(text));
        let choices = self.rules.iter().flat_map(|rule| match rule {
            Rule::OneOf(choices) => choices.as_slice(),
            _ => &[],
        });
        let mut alike = choices.filter(|choice| choice.eq_ignore_ascii_case(text.trim()));
        match (alike.next(), alike.next()) {
            (Some(only), None) => (*only).into(),
            _ => text,
        }
    }

    /// The element of `others` that stands for the same thing as `item`, which is at `step`; or null.
    pub(super) fn partner<'a>(&self, step: &Step, item: &Value, others: &'a Value) -> &'a Value {
        let key = self.key.and_then(|key| self.shape.table()?.field(key));
        match (key, step) {
            (Some(key), _) => {
                let wanted = item[&*key.name].or(&key.default);
                let matches = |other: &&Value| key.same(Flavour::Sdk, other[&*key.name].or(&key.default), wanted);
                others.items().iter().find(matches).unwrap_or(&Value::Null)
            }
            (None, Step::Index(index)) => &others[*index],
            (None, Step::Key(key) | Step::Attribute(key)) => &others[key.as_str()],
        }
    }

    fn same_shape(&self, flavour: Flavour, shape: &Shape, prior: &Value, new: &Value) -> bool {
        if prior.is_null() || new.is_null() {
            let null_is_zero = match shape {
                Shape::Object(_) => false,
                _ => flavour == Flavour::Sdk || self.syntax == Syntax::Block,
            };
            return prior == new || null_is_zero && prior.is_zero() && new.is_zero();
        }
        match shape {
            Shape::Object(table) => table.same(flavour, prior, new),
            Shape::String => prior == new || self.spelling(prior.text()) == self.spelling(new.text()),
            Shape::Bool | Shape::Int | Shape::Float => prior == new,
            Shape::Map(element) => {
                prior.entries().count() == new.entries().count()
                    && prior.entries().all(|(key, item)| self.same_shape(flavour, element, item, &new[key]))
            }
            Shape::List(element) if !self.unordered && self.key.is_none() => {
                let mut pairs = prior.items().iter().zip(new.items());
                prior.items().len() == new.items().len() && pairs.all(|(a, b)| self.same_shape(flavour, element, a, b))
            }
            Shape::List(element) | Shape::Set(element) => {
                let same = |a, b| self.same_shape(flavour, element, a, b);
                prior.items().iter().all(|a| new.items().iter().any(|b| same(a, b)))
                    && new.items().iter().all(|b| prior.items().iter().any(|a| same(a, b)))
            }
        }
    }

    fn respell(&self, flavour: Flavour, prior: &Value, found: Value) -> Value {
        // Proxmox does not tell empty from unset, so the user's choice between them stands.
        let is_blank = |value: &Value| value.is_zero() && !matches!(value, Value::Bool(_) | Value::Number(_));
        let both_blank = is_blank(prior) && is_blank(&found) && !matches!(self.shape, Shape::Object(_));
        // An empty output is more use than a null one, which `length` refuses.
        // So is the `false` or `""` that an import finds for a field with a default.
        let fills_output = prior.is_null() && (self.is_computed() || !self.default.is_null());
        // Left null, as after an import, a `false` would later read as a default of `true`.
        let hides_zero = prior.is_null() && !self.default.is_zero();
        if !fills_output && !hides_zero && (both_blank || self.same(flavour, prior, &found)) {
            return prior.clone();
        }
        match (&self.shape, self.shape.table()) {
            (Shape::Object(table), _) => table.respell(flavour, prior, found),
            (Shape::List(_) | Shape::Map(_), Some(table)) => {
                let mut found =
                    map_elements(found, |step, item| table.respell(flavour, self.partner(&step, &item, prior), item));
                if let (Some(key), Value::List(items)) = (self.key, &mut found) {
                    let position = |item: &Value| prior.items().iter().position(|old| old[key] == item[key]);
                    items.sort_by_cached_key(|item| position(item).unwrap_or(usize::MAX));
                }
                found
            }
            _ => found,
        }
    }

    fn settle(&self, planned: Value, actual: &Value) -> Value {
        match (&self.shape, self.shape.table()) {
            _ if !planned.has_unknown() => planned,
            (Shape::Object(table), _) => table.settle(planned, actual),
            (Shape::List(_) | Shape::Map(_), Some(table)) if planned.is_set() => map_elements(planned, |step, item| {
                let partner = self.partner(&step, &item, actual);
                table.settle(item, partner)
            }),
            _ => actual.clone(),
        }
    }
}

/// Changes each element of a list or map, and leaves anything else as it is.
pub(super) fn map_elements(collection: Value, mut change: impl FnMut(Step, Value) -> Value) -> Value {
    match collection {
        Value::List(items) => {
            items.into_iter().enumerate().map(|(index, item)| change(Step::Index(index), item)).collect()
        }
        Value::Map(entries) => {
            Value::Map(entries.into_iter().map(|(key, item)| (key.clone(), change(Step::Key(key), item))).collect())
        }
        other => other,
    }
}

fn map_leaves(shape: &Shape, value: Value, change: &dyn Fn(Value) -> Value) -> Value {
    match shape {
        Shape::List(element) | Shape::Set(element) | Shape::Map(element) => {
            map_elements(value, |_, item| map_leaves(element, item, change))
        }
        _ => change(value),
    }
}
