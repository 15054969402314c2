//! The native syntax, read into the tree and printed from it with its comments and layout.
//!
//! `hcl-edit` parses and gives the spans. Its own printer is not used: it respells strings and
//! drops carriage returns.

use hcl_edit::expr::{Object, ObjectKey};
use hcl_edit::structure::{self, Structure};
use hcl_edit::{Decorate, Span};

use super::{Body, Content, Expr, Item, Lines};

#[derive(Clone, Default)]
pub struct BodyLayout {
    /// A comment beside the opening brace.
    opening: String,
    /// The whole lines between the last item and the closing brace.
    pub tail: String,
    /// Its author does not line equals signs up, so neither do we.
    ragged: bool,
}

#[derive(Clone, Default)]
pub struct ItemLayout {
    /// The blank lines and comments above it.
    pub above: String,
    indent: Option<String>,
    /// What stands between its name and its value or brace.
    gap: Option<String>,
    /// A comment beside it.
    beside: String,
}

impl ItemLayout {
    /// Forgets what belongs to its old place, and returns the blank lines that stay there.
    pub fn detach(&mut self) -> String {
        self.indent = None;
        self.gap = None;
        let blank = self.above.split_inclusive('\n').take_while(|line| line.trim().is_empty());
        self.above.drain(..blank.map(str::len).sum::<usize>()).collect()
    }

    pub fn into_comments(self) -> String {
        match self.beside.trim() {
            "" => self.above,
            comment => format!("{}{}{comment}\n", self.above, self.indent.unwrap_or_default()),
        }
    }
}

pub fn parse(text: &str) -> Result<Body, String> {
    let parsed = hcl_edit::parser::parse_body(text).map_err(|error| {
        let at = error.location();
        format!("{}:{}: {}", at.line(), at.column(), error.message())
    })?;
    let reader = Reader { text, lines: Lines::new(text) };
    Ok(reader.body(&parsed, ""))
}

struct Reader<'a> {
    text: &'a str,
    lines: Lines,
}

impl Reader<'_> {
    fn body(&self, parsed: &structure::Body, block_type: &str) -> Body {
        let items: Vec<Item> = parsed.iter().map(|item| self.item(item, block_type)).collect();
        let mut gaps = items.iter().zip(aligned_gaps(&items));
        let ragged = gaps.any(|(item, gap)| item.value().is_some() && item.layout.gap != Some(gap));
        let layout = BodyLayout {
            opening: parsed.decor().prefix().map_or("", |text| text).into(),
            tail: split_last_line(parsed.decor().suffix().map_or("", |text| text)).0.into(),
            ragged,
        };
        Body { items, layout, ..Body::default() }
    }

    fn item(&self, parsed: &Structure, parent: &str) -> Item {
        let span = parsed.span().unwrap_or_default();
        let (mut item, content_start) = match parsed {
            Structure::Attribute(attribute) => {
                let value = Expr::from_parsed(&attribute.value, self.text);
                let start = value.span.start;
                let content = match attribute.value.as_object() {
                    Some(object) if parent == "required_providers" => Content::Body(self.requirement(object)),
                    _ => Content::Value(value),
                };
                (Item::new(&attribute.key, content), start)
            }
            Structure::Block(block) => {
                let header_end = match block.labels.last() {
                    Some(label) => label.span().unwrap_or_default().end + suffix(label).len(),
                    None => span.start + block.ident.len() + suffix(&block.ident).len(),
                };
                let body = Body { span: header_end..span.end, ..self.body(&block.body, &block.ident) };
                let labels = block.labels.iter().map(|label| label.as_str().into()).collect();
                (Item { labels, ..Item::block(&block.ident, body) }, header_end)
            }
        };
        let before = parsed.decor().prefix().map_or("", |text| text);
        let (above, indent) = split_last_line(before);
        let starts_line = self.text[..span.start - indent.len()].ends_with('\n');
        item.line = self.lines.at(span.start);
        item.layout = ItemLayout {
            above: above.into(),
            indent: starts_line.then(|| indent.into()),
            gap: Some(self.text[span.start + item.name.len()..content_start].into()),
            beside: suffix(parsed).trim_end().into(),
        };
        item
    }

    /// `{ source = ..., version = ... }`, read as a block, which is how it looks in JSON.
    fn requirement(&self, object: &Object) -> Body {
        let items = object.iter().filter_map(|(key, value)| {
            let name = match key {
                ObjectKey::Ident(name) => name.as_str(),
                ObjectKey::Expression(name) => name.as_str()?,
            };
            Some(Item::attribute(name, Expr::from_parsed(value.expr(), self.text)))
        });
        Body { items: items.collect(), ..Body::default() }
    }
}

fn suffix(node: &impl Decorate) -> &str {
    node.decor().suffix().map_or("", |text| text)
}

fn split_last_line(text: &str) -> (&str, &str) {
    text.split_at(text.rfind('\n').map_or(0, |end| end + 1))
}

/// Prints a body from brace to brace. `indent` is that of the line on which it opens.
pub fn print(body: &Body, indent: &str, source: &str) -> String {
    if !body.changed() {
        return source[body.span.clone()].into();
    }
    let mut indents = body.items.iter().filter_map(|item| item.layout.indent.clone());
    let step = if indent.contains('\t') { "\t" } else { "  " };
    let usual = indents.find(|indent| indent.trim().is_empty()).unwrap_or(format!("{indent}{step}"));
    let mut out = format!("{{{}\n", body.layout.opening);
    let mut previous: Option<&Item> = None;
    for (item, aligned) in body.items.iter().zip(aligned_gaps(&body.items)) {
        let layout = &item.layout;
        let is_new_block = |item: &Item| item.body().is_some() && item.layout.gap.is_none();
        let set_apart = previous.is_some_and(|previous| is_new_block(previous) || is_new_block(item));
        if set_apart && !layout.above.starts_with(['\r', '\n']) {
            out.push('\n');
        }
        let (gap, content) = match &item.content {
            Content::Body(inner) => (layout.gap.as_deref().unwrap_or(" "), print(inner, &usual, source)),
            Content::Value(value) if body.layout.ragged => (layout.gap.as_deref().unwrap_or(" = "), value.hcl.clone()),
            Content::Value(value) => (aligned.as_str(), value.hcl.clone()),
        };
        let above = match layout.indent {
            Some(_) => layout.above.clone(),
            None => layout
                .above
                .lines()
                .map(|line| format!("{usual}{}", line.trim()).trim_end().to_owned() + "\n")
                .collect(),
        };
        let own_indent = layout.indent.as_ref().unwrap_or(&usual);
        out += &format!("{above}{own_indent}{}{gap}{content}{}\n", item.name, layout.beside);
        previous = Some(item);
    }
    format!("{out}{}{indent}}}", body.layout.tail)
}

/// The gaps that `terraform fmt` would write: adjacent one-line attributes share a column.
fn aligned_gaps(items: &[Item]) -> Vec<String> {
    let aligns =
        |item: &Item| item.value().is_some_and(|value| !value.hcl.contains('\n') || value.hcl.starts_with("<<"));
    let runs = items.chunk_by(|a, b| aligns(a) && aligns(b) && b.layout.above.is_empty());
    runs.flat_map(|run| {
        let width = run.iter().map(|item| item.name.len()).max().unwrap_or(0);
        run.iter().map(move |item| " ".repeat(width - item.name.len()) + " = ")
    })
    .collect()
}
