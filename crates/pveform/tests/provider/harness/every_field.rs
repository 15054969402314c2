//! Sets, reads, changes, unsets and imports each field in a resource's table, so that none can be missed.

use std::collections::{BTreeMap, BTreeSet};

use pveform::plugin::registration;
use pveform::table::Definition;
use tf_plugin::Kind;

use super::leaf::{Leaf, derive_samples};
use super::{Action, Driver, Json, Value, json, merged};

/// Fields are named by paths like `disk.speed.read`. A path also covers everything below it.
pub struct EveryField {
    name: &'static str,
    definition: &'static Definition,
    base: Json,
    samples: BTreeMap<&'static str, [Json; 2]>,
    companions: Vec<(&'static str, Json)>,
    elsewhere: Vec<&'static str>,
    import_id: Option<fn(&Value) -> String>,
    permanent: bool,
}

impl EveryField {
    /// `base` is the smallest configuration that applies.
    pub fn new(name: &'static str, base: Json) -> Self {
        Self {
            name,
            definition: registration(Kind::Resource, name).unwrap().definition(),
            base,
            samples: BTreeMap::new(),
            companions: Vec::new(),
            elsewhere: Vec::new(),
            import_id: Some(|state| state["id"].to_string()),
            permanent: false,
        }
    }

    /// Two values for a field whose table entry does not suggest any that work.
    pub fn sample(mut self, path: &'static str, first: impl Into<Value>, second: impl Into<Value>) -> Self {
        self.samples.insert(path, [first.into().to_json(), second.into().to_json()]);
        self
    }

    /// More configuration, merged into the base while the fields under `path` are tried.
    pub fn along_with(mut self, path: &'static str, config: Json) -> Self {
        self.companions.push((path, config));
        self
    }

    /// Fields that cannot be tried this way, and that a test of their own covers.
    pub fn tested_elsewhere(mut self, paths: impl IntoIterator<Item = &'static str>) -> Self {
        self.elsewhere.extend(paths);
        self
    }

    /// The import id for a state, where it is not `id`.
    pub fn import_id(self, id: fn(&Value) -> String) -> Self {
        Self { import_id: Some(id), ..self }
    }

    pub fn without_import(self) -> Self {
        Self { import_id: None, ..self }
    }

    /// For settings that exist whether or not they are managed.
    pub fn permanent(self) -> Self {
        Self { permanent: true, ..self }
    }

    pub async fn run(self, driver: &Driver) {
        let mut paths = self.samples.keys().chain(&self.elsewhere).chain(self.companions.iter().map(|(path, _)| path));
        assert_eq!(paths.find(|path| self.definition.table.field(path).is_none()), None, "no such field");
        let mut leaves = Leaf::all(&self.definition.table);
        leaves.retain(|leaf| !self.elsewhere.iter().any(|path| leaf.is_under(path)));
        let (outputs, inputs): (Vec<_>, Vec<_>) = leaves.into_iter().partition(Leaf::is_output);

        let address = format!("{}.subject", self.name);
        let mut states = vec![driver.apply(&address, &self.base).await];
        for leaf in inputs.iter().filter(|leaf| !leaf.path.ends_with("_wo_version")) {
            // Shown if the test fails.
            eprintln!("trying {}.{}", self.name, leaf.path);
            states.extend(self.try_field(driver, &address, leaf).await);
        }
        let never_set = outputs.iter().filter(|leaf| !states.iter().any(|state| leaf.value_in(state).is_set()));
        assert_eq!(
            never_set.map(|leaf| leaf.path.as_str()).collect::<BTreeSet<_>>(),
            BTreeSet::new(),
            "outputs were never set"
        );

        driver.apply(&address, &self.base).await;
        let saved = driver.instance(&address);
        driver.destroy(&address).await.unwrap();
        if !self.permanent {
            // With its state put back, it has been deleted behind our back.
            driver.save(&address, saved);
            assert_eq!(driver.plan(&address, &self.base).await.action, Action::Create);
        }
    }

    async fn try_field(&self, driver: &Driver, address: &str, leaf: &Leaf) -> Vec<Value> {
        let companions = self.companions.iter().filter(|(path, _)| leaf.is_under(path));
        let unset = companions.fold(self.base.clone(), |config, (_, extra)| merged(&config, extra));
        let (field, mut states) = (leaf.field, Vec::new());
        let samples = self.samples.get(leaf.path.as_str()).cloned().or_else(|| derive_samples(field, &field.shape));
        let samples = samples.unwrap_or_else(|| panic!("{} is not covered: give it a sample", leaf.path));
        assert_ne!(samples[0], samples[1]);

        for (round, sample) in samples.iter().enumerate() {
            let mut setting = json!({&*field.name: sample});
            if field.write_only {
                setting[format!("{}_version", field.name)] = json!(round + 1);
            }
            let config = merged(&unset, &leaf.nest(setting));
            let action = driver.plan(address, &config).await.action;
            if round == 1 {
                let fixed = leaf.trail.iter().chain([&field]).any(|field| field.replace.is_some());
                assert!(action == Action::Update || fixed && action == Action::Replace, "changing it plans {action:?}");
            }
            driver.sim.take_requests();
            let state = driver.apply(address, &config).await;
            let mut writes = driver.sim.requests().into_iter().filter(|request| request.is_write());
            let sample = Value::from(sample);
            if field.write_only {
                assert!(
                    writes.any(|write| write.params.values().any(|value| sample == value.as_str())),
                    "it was not sent"
                );
            } else {
                assert!(self.same(leaf, &sample, leaf.value_in(&state)), "the state holds {}", leaf.value_in(&state));
                assert!(round == 0 || leaf.is_local() || writes.next().is_some(), "changing it wrote nothing");
            }
            self.check_import(driver, leaf, &state).await;
            states.push(state);
        }
        let state = driver.apply(address, &unset).await;
        self.check_import(driver, leaf, &state).await;
        states
    }

    /// An import has no prior state to copy from, so it shows what the simulator really holds.
    async fn check_import(&self, driver: &Driver, leaf: &Leaf, state: &Value) {
        let readable = !leaf.trail.iter().chain([&leaf.field]).any(|field| field.api.unreadable);
        let Some(import_id) = self.import_id.filter(|_| readable) else {
            return;
        };
        let imported = driver.import(&format!("{}.imported", self.name), &import_id(state)).await.unwrap();
        let (held, found) = (leaf.value_in(state), leaf.value_in(&imported));
        let unset = |value: &Value| value.is_null() || *value == leaf.field.default || *value == leaf.field.api.absent;
        let both_unset = unset(held) && unset(found) || held.is_zero() && found.is_zero();
        assert!(both_unset || self.same(leaf, held, found), "the state holds {held}, but an import finds {found}");
    }

    fn same(&self, leaf: &Leaf, a: &Value, b: &Value) -> bool {
        leaf.field.same(self.definition.flavour, a, b)
    }
}
