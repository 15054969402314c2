//! Plans a change from the configuration and the prior state.
//!
//! The CLI's own proposal is ignored, because it merges computed values by index and so mixes up reordered blocks.

use tf_plugin::{Path, Plan, Step, Syntax, Value};

use super::meaning::map_elements;
use super::{Definition, Field, Flavour, Presence, Shape, Table};

impl Definition {
    /// Fills in `planned`, `replace` and `legacy`. Where nothing differs in meaning, `planned` equals `prior`.
    pub fn plan(&self, plan: &mut Plan) {
        plan.legacy = self.flavour == Flavour::Sdk;
        let mut planner = Planner { flavour: self.flavour, replace: Vec::new() };
        plan.planned = planner.object(&self.table, &Path::default(), &plan.config, &plan.prior);
        if plan.prior.is_null() || plan.planned.is_null() {
            return;
        }
        plan.replace = planner.replace;
        if !self.table.same(self.flavour, &plan.prior, &plan.planned) {
            for field in self.table.fields().iter().filter(|field| field.volatile) {
                if plan.config[&*field.name].is_null() {
                    plan.planned.set(&*field.name, Value::Unknown);
                }
            }
        }
    }
}

struct Planner {
    flavour: Flavour,
    replace: Vec<Path>,
}

impl Planner {
    fn object(&mut self, table: &Table, path: &Path, config: &Value, prior: &Value) -> Value {
        if !config.is_set() {
            return config.clone();
        }
        let fields = table.fields().iter().filter(|field| !field.write_only);
        Value::object(fields.map(|field| (&*field.name, self.field(field, path, &config[&*field.name], prior))))
    }

    /// `owner` is the prior state of the object that holds the field, and `path` leads to that object.
    fn field(&mut self, field: &Field, path: &Path, config: &Value, owner: &Value) -> Value {
        let prior = &owner[&*field.name];
        let sdk = self.flavour == Flavour::Sdk;
        // SDKv2 cannot tell an empty computed string from one that was left out.
        let omitted = config.is_null() || sdk && field.is_computed() && *config == "";
        if field.presence == Presence::Computed || omitted && field.is_computed() && field.default.is_null() {
            return if owner.is_null() { Value::Unknown } else { prior.clone() };
        }
        let wanted = if omitted { &field.default } else { config };
        if wanted.is_null() && prior.is_null() {
            return Value::Null;
        }

        let path = path.attribute(&field.name);
        let replacements_so_far = self.replace.len();
        let planned = match (&field.shape, field.shape.table()) {
            (Shape::Object(table), _) => self.object(table, &path, wanted, prior),
            (_, Some(table)) => self.elements(field, table, &path, wanted, prior),
            (_, None) => wanted.clone(),
        };
        let undecided = sdk && owner.is_set() && may_take_prior_shape(field, config, prior);
        if owner.is_set() && !undecided && self.may_keep_prior(field, config, prior, &planned) {
            self.replace.truncate(replacements_so_far);
            return prior.clone();
        }
        if self.replaces(field, prior, &planned) {
            self.replace.push(path);
        }
        if undecided { Value::Unknown } else { planned }
    }

    fn may_keep_prior(&self, field: &Field, config: &Value, prior: &Value, planned: &Value) -> bool {
        // The strict rules want null exactly where the configuration has it, and blocks in its order.
        let allowed = self.flavour == Flavour::Sdk
            || field.syntax != Syntax::Block && !prior.is_null() && (!config.is_null() || !field.default.is_null());
        if field.implied && prior.is_zero() {
            return allowed && field.same(self.flavour, prior, &planned.clone().without_unknowns());
        }
        allowed && field.same(self.flavour, prior, planned)
    }

    fn elements(&mut self, field: &Field, table: &Table, path: &Path, config: &Value, prior: &Value) -> Value {
        let is_set = matches!(field.shape, Shape::Set(_));
        let replacements_so_far = self.replace.len();
        let planned = map_elements(config.clone(), |step, item| {
            let partner = if is_set && field.key.is_none() {
                self.unchanged(table, &item, prior)
            } else {
                field.partner(&step, &item, prior)
            };
            let path = match &step {
                Step::Index(index) => path.index(*index),
                Step::Key(key) | Step::Attribute(key) => path.key(key),
            };
            self.object(table, &path, &item, partner)
        });
        // The CLI checks a path against both states, where these elements have no common position.
        if (is_set || field.key.is_some()) && self.replace.len() > replacements_so_far {
            self.replace.truncate(replacements_so_far);
            self.replace.push(path.clone());
        }
        planned
    }

    /// The element of the set `prior` that `config` would leave as it is, or null.
    fn unchanged<'a>(&self, table: &Table, config: &Value, prior: &'a Value) -> &'a Value {
        let mut trial = Planner { flavour: self.flavour, replace: Vec::new() };
        let mut fits = |old: &Value| table.same(self.flavour, old, &trial.object(table, &Path::default(), config, old));
        prior.items().iter().find(|old| fits(old)).unwrap_or(&Value::Null)
    }

    fn replaces(&self, field: &Field, prior: &Value, planned: &Value) -> bool {
        let changed = match (field.syntax, &field.shape) {
            (Syntax::Block, Shape::Object(_)) => prior.is_null() != planned.is_null(),
            (Syntax::Block, _) => planned.is_unknown() || prior.items().len() != planned.items().len(),
            _ => !field.same(self.flavour, prior, planned),
        };
        changed && field.replace.is_some_and(|needed| needed(prior, planned)) || self.drops_fixed(field, prior, planned)
    }

    /// Whether an object goes away that holds a setting whose removal needs a replacement.
    fn drops_fixed(&self, field: &Field, prior: &Value, planned: &Value) -> bool {
        let Some(table) = field.shape.table() else {
            return false;
        };
        let holds_fixed = |old: &Value| {
            let mut settings = table.fields().iter().filter(|inner| !inner.is_computed());
            settings.any(|inner| self.replaces(inner, &old[&*inner.name], &Value::Null))
        };
        match &field.shape {
            Shape::Object(_) => prior.is_set() && !planned.is_set() && holds_fixed(prior),
            Shape::Map(_) => prior.entries().any(|(key, old)| planned[key].is_null() && holds_fixed(old)),
            _ => prior
                .items()
                .iter()
                .enumerate()
                .any(|(index, old)| field.partner(&Step::Index(index), old, planned).is_null() && holds_fixed(old)),
        }
    }
}

/// Whether a list that is partly unknown may turn out to mean `prior`, and then be planned in another length or
/// order. The CLI would refuse that of anything but a list that was unknown as a whole.
fn may_take_prior_shape(field: &Field, config: &Value, prior: &Value) -> bool {
    if !config.has_unknown() {
        return false;
    }
    if prior.is_zero() {
        return field.implied;
    }
    if field.key.is_none() {
        return field.unordered || field.same_if.is_some();
    }
    let has_moved = |(index, item): (usize, &Value)| {
        let partner = field.partner(&Step::Index(index), item, prior);
        partner.is_set() && *partner != prior[index]
    };
    config.items().len() == prior.items().len() && config.items().iter().enumerate().any(has_moved)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value as Json, json};

    use super::super::*;
    use super::*;

    fn fields() -> Vec<Field> {
        let disk = [string("slot").required(), int("size").default(8), string("path").computed()];
        vec![
            string("id").computed(),
            string("note"),
            string("bios").one_of(["seabios", "ovmf"]).default("seabios"),
            string("secret").write_only(),
            blocks("disk", disk).keyed_by("slot"),
            block("cpu", [int("cores").default(1)]).implied(),
            block("origin", [int("source").replace(), int("retries")]),
        ]
    }

    fn plan(definition: &Definition, config: Json, prior: &Json) -> Plan {
        let mut plan = Plan { config: config.into(), prior: prior.into(), ..Plan::default() };
        definition.plan(&mut plan);
        plan
    }

    fn two_disks() -> Json {
        json!({"id": "1", "note": "", "bios": "seabios", "cpu": [{"cores": 1}],
            "disk": [{"slot": "a", "size": 8, "path": "A"}, {"slot": "b", "size": 9, "path": "B"}]})
    }

    #[test]
    fn a_new_object_gets_defaults_and_unknowns_but_no_write_only_value() {
        let plan = plan(&Definition::sdk("", fields()), json!({"secret": "s", "disk": [{"slot": "a"}]}), &Json::Null);
        assert_eq!(
            plan.planned.to_json(),
            json!({"id": null, "bios": "seabios", "disk": [{"slot": "a", "size": 8, "path": null}]})
        );
        assert!(plan.planned["id"].is_unknown() && plan.planned["disk"][0]["path"].is_unknown());
    }

    #[test]
    fn order_case_zeroes_and_implied_blocks_are_no_change() {
        let config = json!({"bios": "SeaBIOS", "disk": [{"slot": "b", "size": 9}, {"slot": "a"}]});
        let plan = plan(&Definition::sdk("", fields()), config, &two_disks());
        assert_eq!(plan.planned, plan.prior);
    }

    #[test]
    fn computed_values_follow_their_key_when_blocks_are_reordered() {
        let config = json!({"disk": [{"slot": "b", "size": 10}, {"slot": "a"}]});
        let plan = plan(&Definition::sdk("", fields()), config, &two_disks());
        let expected = json!([{"slot": "b", "size": 10, "path": "B"}, {"slot": "a", "size": 8, "path": "A"}]);
        assert_eq!(plan.planned["disk"].to_json(), expected);
    }

    #[test]
    fn the_strict_flavour_plans_null_where_the_configuration_has_it() {
        let plan = plan(&Definition::framework("", fields()), json!({"bios": "SEABIOS"}), &two_disks());
        assert_eq!(plan.planned.to_json(), json!({"id": "1", "bios": "seabios"}));
    }

    #[test]
    fn a_fixed_setting_replaces_when_it_is_changed_added_or_removed() {
        let replaced = |config, prior| {
            let plan = plan(&Definition::sdk("", fields()), config, &prior);
            plan.replace.iter().map(ToString::to_string).collect::<Vec<_>>()
        };
        let from = |source: u32, retries: u32| json!({"origin": [{"source": source, "retries": retries}]});
        assert_eq!(replaced(from(2, 1), from(1, 1)), ["origin[0].source"]);
        assert_eq!(replaced(from(1, 1), json!({})), ["origin[0].source"]);
        assert_eq!(replaced(json!({}), from(1, 1)), ["origin"]);
        assert!(replaced(from(1, 2), from(1, 1)).is_empty());
    }

    #[test]
    fn an_unknown_list_of_blocks_stays_unknown() {
        let config = Value::empty().with("disk", Value::Unknown);
        let mut plan = Plan { config, prior: two_disks().into(), ..Plan::default() };
        Definition::sdk("", fields()).plan(&mut plan);
        assert!(plan.planned["disk"].is_unknown());
    }

    #[test]
    fn a_read_keeps_the_order_and_spelling_in_state() {
        let prior = json!({"bios": "OVMF", "disk": [{"slot": "b", "size": 8}, {"slot": "a", "size": 8}]});
        let found = json!({"bios": "ovmf", "disk": [{"slot": "c"}, {"slot": "a", "size": 9}, {"slot": "b"}]});
        let state = Definition::sdk("", fields()).refreshed(&prior.into(), found.into());
        let disks = json!([{"slot": "b", "size": 8}, {"slot": "a", "size": 9}, {"slot": "c", "size": 8}]);
        assert_eq!(state.to_json(), json!({"bios": "OVMF", "disk": disks}));
    }
}
