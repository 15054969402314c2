//! Writes HCL the way that `fmt` leaves it.

use tf_plugin::{Syntax, Value};

use super::fit::Fitted;
use crate::plugin::Registration;
use crate::table::{Field, Table};

/// The `import` block and the resource for one guest.
pub fn adoption(resource: &Registration, name: &str, id: &str, fitted: &Fitted) -> String {
    let kind = resource.name;
    let import = [format!("to = {kind}.{name}"), format!("id = {}", quoted(id))];
    let mut lines = body(&resource.definition().table, &fitted.config);
    if !fitted.ignored.is_empty() {
        let lifecycle = [
            "# The guest has values here that the resource cannot be given.".to_owned(),
            format!("ignore_changes = [{}]", fitted.ignored.join(", ")),
        ];
        lines.push(String::new());
        lines.extend(block("lifecycle", &lifecycle));
    }
    format!(
        "{}\n\n{}\n",
        block("import", &import).join("\n"),
        block(&format!("resource \"{kind}\" \"{name}\""), &lines).join("\n")
    )
}

fn block(header: &str, body: &[String]) -> Vec<String> {
    if body.is_empty() {
        return vec![format!("{header} {{}}")];
    }
    let indented = body.iter().map(|line| match line.as_str() {
        "" => String::new(),
        _ => format!("  {line}"),
    });
    let lines = [format!("{header} {{")].into_iter().chain(indented);
    lines.chain(["}".to_owned()]).collect()
}

/// Attributes first and blocks after them, each in the table's order.
fn body(table: &Table, object: &Value) -> Vec<String> {
    let written = (table.fields().iter()).filter(|field| object[&*field.name].is_set());
    let (blocks, attributes): (Vec<&Field>, _) =
        written.partition(|field| field.shape.table().is_some() && field.syntax != Syntax::Nested);
    let width = attributes.iter().map(|field| field.name.len()).max();
    let assign = |field: &&Field| {
        let (name, width) = (&*field.name, width.unwrap_or(0));
        format!("{name:width$} = {}", expression(&object[name]))
    };
    let mut lines: Vec<String> = attributes.iter().map(assign).collect();
    for field in blocks {
        let inner = field.shape.table().unwrap_or(table);
        for item in field.shape.leaves(&object[&*field.name]) {
            lines.extend((!lines.is_empty()).then(String::new));
            lines.extend(block(&field.name, &body(inner, item)));
        }
    }
    lines
}

fn expression(value: &Value) -> String {
    match value {
        Value::String(text) => quoted(text),
        Value::List(items) => {
            let items: Vec<_> = items.iter().map(expression).collect();
            format!("[{}]", items.join(", "))
        }
        Value::Map(entries) if !entries.is_empty() => {
            let entry = |(key, item)| format!("{} = {}", quoted(key), expression(item));
            let entries: Vec<_> = value.entries().map(entry).collect();
            format!("{{ {} }}", entries.join(", "))
        }
        scalar => scalar.to_string(),
    }
}

/// A string in which nothing is evaluated.
fn quoted(text: &str) -> String {
    let mut out = String::from('"');
    for (at, c) in text.char_indices() {
        let opens_template = matches!(c, '$' | '%') && text[at + 1..].starts_with('{');
        match c {
            '"' | '\\' => out.extend(['\\', c]),
            '\n' | '\r' | '\t' => out.extend(c.escape_default()),
            // Doubling is ambiguous after another such mark.
            _ if opens_template && !out.ends_with(['$', '%']) => out.extend([c, c]),
            _ if opens_template || c.is_control() => out += &format!("\\u{:04x}", u32::from(c)),
            _ => out.push(c),
        }
    }
    out + "\""
}
