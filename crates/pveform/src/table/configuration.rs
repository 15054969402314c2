//! From a state back to what a user would write for it.

use tf_plugin::Value;

use super::meaning::map_elements;
use super::{Definition, Field, Flavour, Presence, Shape, Table};

impl Definition {
    /// `state` without its outputs and defaults.
    pub fn configuration(&self, state: &Value) -> Value {
        let mut config = self.table.configuration(self.flavour, state);
        if self.table.field("id").is_some_and(Field::is_computed) {
            config.take("id");
        }
        config
    }
}

impl Table {
    fn configuration(&self, flavour: Flavour, object: &Value) -> Value {
        Value::object(self.fields().iter().map(|field| {
            let name = &*field.name;
            (name, field.configuration(flavour, &object[name]))
        }))
    }
}

impl Field {
    fn configuration(&self, flavour: Flavour, value: &Value) -> Value {
        let required = self.presence == Presence::Required;
        match (&self.shape, self.shape.table()) {
            (Shape::String, _) if required && value.is_null() => "".into(),
            _ if value.is_null() || !required && self.goes_unsaid(flavour, value) => Value::Null,
            (Shape::Object(table), _) => table.configuration(flavour, value),
            (_, Some(table)) => map_elements(value.clone(), |_, item| table.configuration(flavour, &item)),
            _ => value.clone(),
        }
    }

    fn goes_unsaid(&self, flavour: Flavour, value: &Value) -> bool {
        let usual = match self.presence {
            Presence::Computed => return true,
            Presence::OptionalComputed if self.deprecation.is_some() => return true,
            Presence::OptionalComputed => self.default.or(&self.api.absent),
            _ => &self.default,
        };
        // A secret may be a mask that equals any value.
        if self.sensitive || self.implied {
            return self.same(flavour, value, usual);
        }
        value == usual || flavour == Flavour::Sdk && value.is_zero() && usual.is_zero()
    }
}
