//! Values on the wire.

use rmpv::Value as Wire;

use crate::{Result, Schema, Type, Value};

pub(crate) fn decode(schema: &Schema, mut bytes: &[u8]) -> Result<Value> {
    Ok(schema.conform(from_wire(rmpv::decode::read_value(&mut bytes)?)))
}

/// Cannot fail, because an error here would lose the state of something that was just created.
pub(crate) fn encode(schema: &Schema, value: Value) -> Vec<u8> {
    let mut bytes = Vec::new();
    rmpv::encode::write_value(&mut bytes, &object_to_wire(schema, schema.conform(value)))
        .expect("writing to memory succeeds");
    bytes
}

fn from_wire(wire: Wire) -> Value {
    match wire {
        Wire::Nil | Wire::Binary(_) => Value::Null,
        // Extension 0 is unknown, and 12 is unknown with refinements.
        Wire::Ext(..) => Value::Unknown,
        Wire::Boolean(flag) => flag.into(),
        Wire::Integer(_) | Wire::F32(_) | Wire::F64(_) => wire.as_f64().into(),
        Wire::String(text) => text.into_str().into(),
        Wire::Array(items) => items.into_iter().map(from_wire).collect(),
        Wire::Map(entries) => {
            let entry = |(key, value): (Wire, Wire)| Some((key.try_into().ok()?, from_wire(value)));
            Value::Map(entries.into_iter().filter_map(entry).collect())
        }
    }
}

fn object_to_wire(schema: &Schema, mut value: Value) -> Wire {
    if !value.is_set() {
        return to_wire(&Type::String, value);
    }
    let entries = schema.attributes.iter().map(|(name, attribute)| {
        let wire = match value.take(name) {
            Value::Null if attribute.is_block_list() => Wire::Array(Vec::new()),
            value => to_wire(&attribute.ty, value),
        };
        (name.as_str().into(), wire)
    });
    Wire::Map(entries.collect())
}

fn to_wire(ty: &Type, value: Value) -> Wire {
    match (ty, value) {
        (Type::Object(schema), value) => object_to_wire(schema, value),
        (_, Value::Unknown) => Wire::Ext(0, vec![0]),
        (_, Value::Bool(flag)) => flag.into(),
        // As text, 0.1 becomes the very number that the CLI parsed from the configuration.
        (_, number @ Value::Number(_)) => number.as_i64().map_or_else(|| number.to_string().into(), Wire::from),
        (_, Value::String(text)) => text.into(),
        (Type::List(element) | Type::Set(element), Value::List(items)) => {
            Wire::Array(items.into_iter().map(|item| to_wire(element, item)).collect())
        }
        (Type::Map(element), Value::Map(entries)) => {
            Wire::Map(entries.into_iter().map(|(key, item)| (key.into(), to_wire(element, item))).collect())
        }
        _ => Wire::Nil,
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use fastrand::Rng;

    use super::*;
    use crate::{Attribute, Syntax};

    fn schema() -> Schema {
        let of = |attributes: Vec<(&str, Type, Syntax)>| Schema {
            attributes: attributes
                .into_iter()
                .map(|(name, ty, syntax)| (name.into(), Attribute { ty, syntax, ..Attribute::default() }))
                .collect(),
            ..Schema::default()
        };
        let disk = of(vec![("a", Type::Number, Syntax::Plain), ("b", Type::Bool, Syntax::Plain)]);
        of(vec![
            ("a", Type::List(Type::Object(Arc::new(disk)).into()), Syntax::Block),
            ("b", Type::Map(Type::String.into()), Syntax::Plain),
            ("c", Type::Number, Syntax::Plain),
        ])
    }

    fn any_value(rng: &mut Rng, depth: u8) -> Value {
        match rng.u8(if depth == 0 { 0..6 } else { 0..14 }) {
            0 => Value::Null,
            1 => Value::Unknown,
            2 => rng.bool().into(),
            3 => rng.i32(..).into(),
            4 => (rng.f64() * 1e3).into(),
            5 => rng.char(..).to_string().into(),
            6..9 => (0..rng.u8(..3)).map(|_| any_value(rng, depth - 1)).collect(),
            _ => Value::Map(["a", "b", "c", "d"].map(|key| (key.into(), any_value(rng, depth - 1))).into()),
        }
    }

    #[test]
    fn any_value_survives_the_wire_as_far_as_it_fits_the_schema() {
        let (schema, mut rng) = (schema(), Rng::with_seed(1));
        for _ in 0..2000 {
            let value = any_value(&mut rng, 3);
            assert_eq!(decode(&schema, &encode(&schema, value.clone())), Ok(schema.conform(value)));
        }
    }

    #[test]
    fn a_message_cut_short_is_an_error() {
        let bytes = encode(&schema(), Value::empty().with("c", 0.1));
        assert!((0..bytes.len()).all(|length| decode(&schema(), &bytes[..length]).is_err()));
    }

    #[test]
    fn missing_keys_are_filled_in() {
        let wire = object_to_wire(&schema(), Value::empty());
        assert_eq!(wire.to_string(), r#"{"a": [], "b": nil, "c": nil}"#);
    }
}
