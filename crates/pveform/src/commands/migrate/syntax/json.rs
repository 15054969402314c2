//! The JSON syntax, read into the tree and printed from it.

use std::iter::Peekable;
use std::ops::Range;
use std::sync::LazyLock;

use hcl_edit::template::{Element, Template};
use regex::{Matches, Regex};
use serde_json::Value;

use super::{Body, Content, Expr, Item, Lines};

/// `serde_json` checks and decodes but gives no positions, so these tokens supply them.
static TOKEN: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#""(?:\\.|[^"\\])*"|[{}\[\]]|[-+.0-9a-zA-Z]+"#).expect("a valid pattern"));

pub fn parse(text: &str) -> Result<Body, String> {
    serde_json::from_str::<Value>(text).map_err(|error| format!("{}:{}: {error}", error.line(), error.column()))?;
    let root = node(&mut TOKEN.find_iter(text).peekable());
    Ok(Reader { text, lines: Lines::new(text) }.body(&root, true))
}

/// A value. The children of an object are its keys and values in turn.
#[derive(Default)]
struct Node {
    span: Range<usize>,
    children: Vec<Node>,
}

fn node(tokens: &mut Peekable<Matches>) -> Node {
    let Some(first) = tokens.next() else {
        return Node::default();
    };
    let (mut span, mut children) = (first.range(), Vec::new());
    if matches!(first.as_str(), "{" | "[") {
        while tokens.peek().is_some_and(|token| !matches!(token.as_str(), "}" | "]")) {
            children.push(node(tokens));
        }
        span.end = tokens.next().map_or(span.end, |last| last.end());
    }
    Node { span, children }
}

struct Reader<'a> {
    text: &'a str,
    lines: Lines,
}

impl Reader<'_> {
    fn body(&self, object: &Node, top_level: bool) -> Body {
        let mut items = Vec::new();
        for (name, value) in self.members(object) {
            let labels = match name.as_str() {
                "resource" | "data" if top_level => 2,
                "module" | "provider" | "variable" if top_level => 1,
                "dynamic" => 1,
                _ => 0,
            };
            if name == "for_each" || self.objects(value).is_empty() {
                let line = self.lines.at(value.span.start);
                items.push(Item { line, ..Item::attribute(&name, self.value(value)) });
            } else {
                self.blocks(&name, &[], labels, value, &mut items);
            }
        }
        Body { items, span: object.span.clone(), ..Body::default() }
    }

    /// Each label is one level of objects, and any level may be a list of them.
    fn blocks(&self, name: &str, labels: &[String], wanted: usize, value: &Node, items: &mut Vec<Item>) {
        for object in self.objects(value) {
            if labels.len() == wanted {
                let line = self.lines.at(object.span.start);
                items.push(Item { line, labels: labels.into(), ..Item::block(name, self.body(object, false)) });
                continue;
            }
            for (label, inner) in self.members(object) {
                self.blocks(name, &[labels, &[label]].concat(), wanted, inner, items);
            }
        }
    }

    fn raw(&self, node: &Node) -> &str {
        &self.text[node.span.clone()]
    }

    fn objects<'n>(&self, node: &'n Node) -> &'n [Node] {
        let is_object = |node: &Node| self.raw(node).starts_with('{');
        if is_object(node) {
            std::slice::from_ref(node)
        } else if node.children.iter().all(is_object) {
            &node.children
        } else {
            &[]
        }
    }

    fn members<'n>(&self, object: &'n Node) -> impl Iterator<Item = (String, &'n Node)> {
        let (pairs, _) = object.children.as_chunks();
        pairs.iter().filter_map(|[key, value]| Some((serde_json::from_str(self.raw(key)).ok()?, value)))
    }

    fn value(&self, node: &Node) -> Expr {
        let raw = self.raw(node);
        let value = match serde_json::from_str(raw).unwrap_or_default() {
            Value::String(text) if text.contains("${") || text.contains("%{") => Expr::code(template_to_hcl(&text)),
            Value::Array(_) => {
                Expr { elements: node.children.iter().map(|child| self.value(child)).collect(), ..Expr::code(raw) }
            }
            Value::Object(_) => Expr::code(raw),
            scalar => Expr::constant(scalar),
        };
        Expr { span: node.span.clone(), ..value }
    }
}

/// `${x}` alone is `x`. Any other template goes between quotes, with its text unescaped.
fn template_to_hcl(text: &str) -> String {
    let template = text.parse::<Template>().unwrap_or_default();
    let inner = text.strip_prefix("${").and_then(|rest| rest.strip_suffix('}'));
    match (template.as_single_element(), inner) {
        (Some(Element::Interpolation(_)), Some(inner)) => inner.trim_matches('~').trim().into(),
        _ => format!("\"{text}\""),
    }
}

pub fn print_value(value: &Expr, source: &str) -> String {
    if !value.span.is_empty() {
        return source[value.span.clone()].into();
    }
    if value.literal.is_some() || value.hcl.starts_with("[\"") || value.hcl == "[]" {
        return value.hcl.clone();
    }
    let quoted = value.hcl.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
    let is_template = |_: &&str| !value.parsed().is_some_and(|parsed| parsed.is_binary_op() || parsed.is_conditional());
    let template = quoted.filter(is_template).map_or_else(|| format!("${{{}}}", value.hcl), String::from);
    Value::from(template).to_string()
}

/// Prints a body from brace to brace. `indent` is that of the line on which it opens.
pub fn print(body: &Body, indent: &str, source: &str) -> String {
    if !body.changed() {
        return source[body.span.clone()].into();
    }
    let mut groups: Vec<Vec<&Item>> = Vec::new();
    for item in &body.items {
        let same_block = |group: &&mut Vec<&Item>| item.body().is_some() && group[0].name == item.name;
        match groups.iter_mut().find(same_block) {
            Some(group) => group.push(item),
            None => groups.push(vec![item]),
        }
    }
    let inner = format!("{indent}  ");
    let members = groups.iter().map(|group| {
        let content = match group.as_slice() {
            [only] => print_item(only, &inner, source),
            several => {
                let deeper = format!("{inner}  ");
                enclose('[', several.iter().map(|item| print_item(item, &deeper, source)), ']', &inner)
            }
        };
        format!("{}: {content}", Value::from(group[0].name.as_str()))
    });
    enclose('{', members, '}', indent)
}

fn print_item(item: &Item, indent: &str, source: &str) -> String {
    match &item.content {
        Content::Value(value) => print_value(value, source),
        Content::Body(body) => item
            .labels
            .iter()
            .rfold(print(body, indent, source), |inner, label| format!("{{{}: {inner}}}", Value::from(label.as_str()))),
    }
}

fn enclose(open: char, parts: impl Iterator<Item = String>, close: char, indent: &str) -> String {
    let lines: Vec<String> = parts.map(|part| format!("\n{indent}  {part}")).collect();
    format!("{open}{}\n{indent}{close}", lines.join(","))
}
