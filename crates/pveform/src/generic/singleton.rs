//! Keeps a singleton's writes away from the settings that its configuration does not name.

use tf_plugin::{Change, Value};

use super::{Generic, Operation};

/// In `private`: the computed settings that the configuration left out.
const LEFT_OUT: &str = "left_out";

impl Generic {
    /// A computed setting is in the state even if it is somebody else's, so destroying must know which to unset.
    pub(super) fn mind_left_out(&self, change: &mut Change, operation: Operation) {
        if operation == Operation::Delete {
            for name in change.private.get(LEFT_OUT).strings() {
                change.prior.take(name);
            }
        } else {
            let fields = self.definition.table.fields().iter();
            let left_out = fields
                .filter(|field| field.is_computed() && !field.api.unsent && change.config[&*field.name].is_null());
            let names: Value = left_out.map(|field| &*field.name).collect();
            change.private.set(LEFT_OUT, names);
        }
    }

    /// `object` with the parts of `live`'s property strings that neither state names, as a string is written whole.
    pub(super) fn with_others_parts(&self, object: &Value, change: &Change, live: &Value) -> Value {
        let table = &self.definition.table;
        let found = table.read_api(live, &Value::Null);
        let parts = table.fields().iter().filter(|field| self.is_singleton && field.api.part.is_some());
        parts
            .map(|field| &*field.name)
            .filter(|name| !change.prior[*name].is_set() && !change.planned[*name].is_set())
            .fold(object.clone(), |object, name| object.with(name, &found[name]))
    }
}
