//! The checks that the CLIs make of a provider's answers.

use tf_plugin::{Schema, Syntax, Type, Value};

/// `value` as the CLI would hand it back. Nothing of substance may be lost on the way.
pub fn through_the_wire(schema: &Schema, value: Value) -> Value {
    let conformed = schema.conform(value.clone());
    assert_eq!(pruned(&conformed), pruned(&value), "the value does not fit its schema");
    conformed
}

/// The strict rules for a plan.
pub fn assert_valid_plan(schema: &Schema, config: &Value, prior: &Value, planned: &Value) {
    for (name, attribute) in &schema.attributes {
        let (config, prior, planned) = (&config[name.as_str()], &prior[name.as_str()], &planned[name.as_str()]);
        let keeps_prior =
            planned == prior && !prior.is_null() && !config.is_null() && attribute.syntax != Syntax::Block;
        if attribute.write_only {
            assert!(planned.is_null(), "the write-only {name} is in the plan");
        } else if !(planned == config || keeps_prior || config.is_null() && attribute.computed) {
            let inner = attribute.ty.object().filter(|_| attribute.syntax != Syntax::Plain);
            let same_size = config.is_set() && planned.is_set() && config.items().len() == planned.items().len();
            let Some(inner) = inner.filter(|_| same_size) else {
                panic!("invalid plan: {name} is {config} in the configuration and {planned} in the plan");
            };
            match attribute.ty {
                Type::Object(_) => assert_valid_plan(inner, config, prior, planned),
                Type::List(_) => {
                    (0..config.items().len()).for_each(|i| assert_valid_plan(inner, &config[i], &prior[i], &planned[i]))
                }
                Type::Map(_) => {
                    config.entries().for_each(|(key, item)| assert_valid_plan(inner, item, &prior[key], &planned[key]))
                }
                _ => {}
            }
        }
    }
}

/// Whether `later` has everything that was known in `earlier`.
pub fn keeps_known(earlier: &Value, later: &Value) -> bool {
    match (earlier, later) {
        (Value::Unknown, _) => true,
        (Value::List(a), Value::List(b)) => a.len() == b.len() && a.iter().zip(b).all(|(a, b)| keeps_known(a, b)),
        (Value::Map(a), Value::Map(b)) => {
            a.keys().chain(b.keys()).all(|key| keeps_known(&earlier[key.as_str()], &later[key.as_str()]))
        }
        _ => earlier == later,
    }
}

fn pruned(value: &Value) -> Value {
    match value {
        Value::List(items) if items.is_empty() => Value::Null,
        Value::List(items) => items.iter().map(pruned).collect(),
        Value::Map(_) => Value::object(value.entries().map(|(key, item)| (key, pruned(item)))),
        other => other.clone(),
    }
}
