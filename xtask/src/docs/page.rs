//! One page of the reference.

use pveform::table::{Definition, Field, Presence, Shape, Table};
use tf_plugin::Syntax;

const HEADER: &str = "| Name | Type | Use | Description |\n|---|---|---|---|\n";

pub struct Page {
    pub text: String,
    /// What the table lacks for a usable page.
    pub faults: Vec<String>,
    name: String,
    /// The rows of each nested table, after the path where it is first met. Equal tables share one.
    sections: Vec<(String, String)>,
}

impl Page {
    pub fn provider(definition: &Definition) -> Self {
        let mut page = Self::new("proxmox", "Provider", definition);
        page.attributes(definition);
        page
    }

    pub fn of_type(name: &str, noun: &str, old_names: &[String], definition: &Definition) -> Self {
        let mut page = Self::new(name, noun, definition);
        page.attributes(definition);
        if let Some(id) = definition.import_id {
            page.text +=
                &format!("\n## Import\n\n```terraform\nimport {{\n  to = {name}.example\n  id = {id:?}\n}}\n```\n");
        }
        if let Some(identity) = &definition.identity {
            let rows = page.rows("identity.", identity);
            page.text += &format!(
                "\n## Identity\n\nTerraform's `import` block takes these as `identity`, in place of `id`.\n\n{HEADER}{rows}"
            );
        }
        if !old_names.is_empty() {
            page.text +=
                &format!("\n## Older names\n\nDeprecated, with the same attributes: `{}`.\n", old_names.join("`, `"));
        }
        page
    }

    fn new(name: &str, noun: &str, definition: &Definition) -> Self {
        let mut text = format!(
            "---\npage_title: \"{name} ({noun})\"\n---\n\n\
             <!-- Written by `cargo xtask docs` from the provider's tables. Edit those. -->\n\n\
             # {name} ({noun})\n\n{}\n",
            definition.description
        );
        if let Some(advice) = definition.deprecation {
            text += &format!("\n**Deprecated.** {advice}\n");
        }
        let example = match definition.example {
            "" => least_example(name, noun, &definition.table),
            written => unindent(written),
        };
        text += &format!("\n## Example\n\n```terraform\n{example}\n```\n");
        let fault = || format!("{name} has no description");
        Self {
            text,
            faults: Vec::from_iter(definition.description.is_empty().then(fault)),
            name: name.into(),
            sections: Vec::new(),
        }
    }

    fn attributes(&mut self, definition: &Definition) {
        let rows = self.rows("", &definition.table);
        self.text += &format!("\n## Attributes\n\n{HEADER}{rows}");
        self.sections.sort();
        for (path, rows) in &self.sections {
            self.text += &format!("\n### `{path}`\n\n{HEADER}{rows}");
        }
    }

    /// A row for each field, or for each run of numbered slots that differ in nothing else.
    fn rows(&mut self, prefix: &str, table: &Table) -> String {
        let mut fields: Vec<_> = table.fields().iter().collect();
        fields.sort_by_key(|field| {
            let rank = match field.presence {
                Presence::Required => 0,
                Presence::Optional | Presence::OptionalComputed => 1,
                Presence::Computed => 2,
            };
            (rank, slot(&field.name))
        });
        let described = |field| (field, self.describe(prefix, field));
        let described: Vec<(&Field, _)> = fields.into_iter().map(described).collect();
        let runs = described.chunk_by(|(this, these_cells), (next, next_cells)| {
            let (stem, number) = slot(&this.name);
            these_cells == next_cells && slot(&next.name) == (stem, number.map(|it| it + 1))
        });
        let row = |run: &[(&Field, String)]| match run {
            [(first, cells), .., (last, _)] => {
                format!("| `{}` to `{}` | {cells} |\n", first.name, last.name)
            }
            _ => format!("| `{}` | {} |\n", run[0].0.name, run[0].1),
        };
        runs.map(row).collect()
    }

    /// The cells after the name.
    fn describe(&mut self, prefix: &str, field: &Field) -> String {
        let path = format!("{prefix}{}", field.name);
        if field.doc.trim().is_empty() {
            let fault = format!("{}.{path} has no description", self.name);
            self.faults.push(fault);
        }
        let mut kind = kind(field);
        if let Some(table) = field.shape.table() {
            let rows = self.rows(&format!("{path}."), table);
            let known = self.sections.iter().find(|(_, known)| *known == rows);
            let first = known.map_or(&path, |(first, _)| first);
            kind = format!("[{kind}](#{})", first.replace('.', ""));
            if known.is_none() {
                self.sections.push((path, rows));
            }
        }
        format!("{kind} | {} | {}", usage(field), cell(&sentences(field)))
    }
}

/// `scsi10` is `("scsi", Some(10))`.
fn slot(name: &str) -> (&str, Option<u32>) {
    let stem = name.trim_end_matches(|it: char| it.is_ascii_digit());
    (stem, name[stem.len()..].parse().ok())
}

fn kind(field: &Field) -> String {
    fn of(shape: &Shape) -> String {
        match shape {
            Shape::Bool => "bool".into(),
            Shape::Int | Shape::Float => "number".into(),
            Shape::String => "string".into(),
            Shape::List(element) => format!("list({})", of(element)),
            Shape::Set(element) => format!("set({})", of(element)),
            Shape::Map(element) => format!("map({})", of(element)),
            Shape::Object(_) => "object".into(),
        }
    }
    match (field.syntax, &field.shape, field.max_items) {
        (Syntax::Block, Shape::Object(_), _) | (Syntax::Block, _, Some(1)) => "block".into(),
        (Syntax::Block, _, Some(most)) => format!("up to {most} blocks"),
        (Syntax::Block, _, None) => "blocks".into(),
        (_, shape, _) => of(shape),
    }
}

fn usage(field: &Field) -> String {
    let presence = match field.presence {
        Presence::Required => "required",
        Presence::Optional => "optional",
        Presence::OptionalComputed => "optional, else read",
        Presence::Computed => "read-only",
    };
    let secrecy = match (field.write_only, field.sensitive) {
        (true, _) => ", write-only",
        (_, true) => ", sensitive",
        _ => "",
    };
    format!("{presence}{secrecy}")
}

fn sentences(field: &Field) -> String {
    let mut all = Vec::from_iter(field.deprecation.map(|it| format!("**Deprecated.** {it}")));
    all.push(field.doc.into());
    if field.presence != Presence::Computed {
        all.extend(field.rules.iter().map(ToString::to_string));
        if !field.default.is_null() && field.default.as_str() != Some("") {
            all.push(format!("Default: `{}`.", field.default.to_json()));
        }
        if field.replace.is_some() {
            all.push("A change can force replacement.".into());
        }
    }
    all.join(" ")
}

/// For a type whose table has no example: what it requires, with each value taken from a variable.
fn least_example(name: &str, noun: &str, table: &Table) -> String {
    fn body(table: &Table, indent: &str) -> String {
        let required = || {
            let fields = table.fields().iter();
            fields.filter(|field| field.presence == Presence::Required)
        };
        let width = required().map(|field| field.name.len()).max().unwrap_or(0);
        let line = |field: &Field| match (&field.name, field.syntax, field.shape.table()) {
            (name, Syntax::Block, Some(inner)) => {
                let inner = body(inner, &format!("{indent}  "));
                format!("{indent}{name} {{\n{inner}{indent}}}\n")
            }
            (name, ..) => format!("{indent}{name:width$} = var.{name}\n"),
        };
        required().map(line).collect()
    }
    let keyword = noun.split(' ').next().unwrap_or(noun).to_lowercase();
    let body = match keyword.as_str() {
        "provider" => return format!("provider {name:?} {{}}"),
        "action" => format!("  config {{\n{}  }}\n", body(table, "    ")),
        "list" => format!("  provider = proxmox\n  config {{\n{}  }}\n", body(table, "    ")),
        _ => body(table, "  "),
    };
    format!("{keyword} {name:?} \"example\" {{\n{body}}}").replace("{\n}", "{}")
}

/// Takes off the margin that an example has in its source file, which is that of its last line.
fn unindent(example: &str) -> String {
    let example = example.trim();
    let last = example.lines().last().unwrap_or_default();
    let margin = &last[..last.len() - last.trim_start().len()];
    example.replace(&format!("\n{margin}"), "\n")
}

pub fn first_sentence(text: &str) -> &str {
    text.find(". ").map_or(text, |end| &text[..=end])
}

/// `text`, fit for a cell of a Markdown table.
pub fn cell(text: &str) -> String {
    Vec::from_iter(text.split_whitespace()).join(" ").replace('|', "\\|")
}

#[cfg(test)]
mod tests {
    use pveform::table::{block, int, string};

    use super::*;

    fn page(fields: Vec<Field>) -> Page {
        let definition = Definition::framework("A thing.", fields).import_id("pve/100");
        Page::of_type("proxmox_thing", "Resource", &[], &definition)
    }

    #[test]
    fn repeated_slots_are_described_once() {
        let slot = |name| block(name, [int("size").range(1..).doc("GiB.")]).doc("A disk.");
        let names = (0..12).map(|it| format!("scsi{it}")).chain(["ide0".into()]);
        let text = page(names.map(slot).collect()).text;
        assert!(text.contains("| `scsi0` to `scsi11` | [block](#ide0) | optional | A disk. |\n"));
        assert_eq!(text.matches("GiB. It must be at least 1.").count(), 1);
    }

    #[test]
    fn a_page_has_an_example_and_the_import_id() {
        let text = page(vec![string("node").required().doc("a | b")]).text;
        assert!(text.contains("resource \"proxmox_thing\" \"example\" {\n  node = var.node\n}"));
        assert!(text.contains("  to = proxmox_thing.example\n  id = \"pve/100\"\n"));
        assert!(text.contains("| a \\| b |"));
    }

    #[test]
    fn an_attribute_without_a_description_is_a_fault() {
        let faults = page(vec![block("disk", [int("size")]).doc("A disk.")]).faults;
        assert_eq!(faults, ["proxmox_thing.disk.size has no description"]);
    }
}
