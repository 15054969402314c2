//! Finds a configuration that plans no change for a guest, by planning it.

use tf_plugin::{Call, Kind, Path, Plan, Provider, Step, Value};

use crate::plugin::{Pveform, Registration};

pub struct Fitted {
    pub config: Value,
    /// What Proxmox allows and the resource cannot say, such as a rare model of network card.
    pub ignored: Vec<String>,
}

pub async fn configuration(resource: &Registration, state: &Value) -> Fitted {
    // It is not configured, so it sends no request.
    let provider = Pveform::default();
    let mut config = provider.configuration(resource.name, state);

    let mut ignored = faults(&provider, resource, &config);
    for path in &ignored {
        put(&mut config, path.steps(), &Value::Null);
    }
    // If the value was one that its block cannot do without, the whole block has to go.
    if !ignored.is_empty() {
        for path in faults(&provider, resource, &config) {
            if let Some(first @ Step::Attribute(name)) = path.steps().first() {
                config.take(name);
                ignored.retain(|inner| inner.steps().first() != Some(first));
                ignored.push(Path::default().attribute(name));
            }
        }
    }

    let mut plan = Plan { config: config.clone(), prior: state.clone(), ..Plan::default() };
    for path in &ignored {
        put(&mut plan.config, path.steps(), state.at(path));
    }
    // A refusal comes after the table's own plan, which is all that is looked at.
    _ = (provider.plan(&Call::default(), resource.name, &mut plan)).await;
    let definition = resource.definition();
    let changed = definition.table.fields().iter().filter(|field| {
        let planned = &plan.planned;
        !planned[&*field.name].is_unknown() && definition.differs(&field.name, state, planned)
    });
    ignored.extend(changed.map(|field| Path::default().attribute(&field.name)));
    Fitted { config, ignored: ignored.iter().map(ToString::to_string).collect() }
}

/// The attributes that validation refuses.
fn faults(provider: &Pveform, resource: &Registration, config: &Value) -> Vec<Path> {
    let call = Call::default();
    let last = provider.validate(&call, Kind::Resource, resource.name, config);
    let errors = call.take_diagnostics().into_iter().chain(last.err());
    let mut paths: Vec<Path> = errors
        .filter(|error| error.is_error() && !error.path.steps().is_empty())
        .map(|error| whole_attribute(&error.path))
        .collect();
    paths.dedup();
    paths
}

/// `path` without the index at its end, if it has one.
fn whole_attribute(path: &Path) -> Path {
    let steps = path.steps();
    let last = steps.iter().rposition(|it| matches!(it, Step::Attribute(_)));
    let kept = &steps[..last.map_or(0, |last| last + 1)];
    kept.iter().fold(Path::default(), |path, step| match step {
        Step::Attribute(name) => path.attribute(name),
        Step::Key(key) => path.key(key),
        Step::Index(index) => path.index(*index),
    })
}

fn put(config: &mut Value, steps: &[Step], value: &Value) {
    match steps {
        [Step::Attribute(name)] => config.set(name, value),
        [Step::Attribute(name), Step::Index(index), rest @ ..] => {
            if let Some(block) = config.items_mut(name).get_mut(*index) {
                put(block, rest, value);
            }
        }
        _ => {}
    }
}
