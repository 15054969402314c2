//! One editable tree for both of Terraform's syntaxes, so that each rule is written once.
//!
//! Invariant: text outside a changed block is copied, never printed again.

mod expr;
mod hcl;
mod json;

use std::ops::Range;

pub use expr::Expr;

/// A replacement for a span of text.
pub type Edit = (Range<usize>, String);

#[derive(Clone, Copy, PartialEq)]
pub enum Syntax {
    Hcl,
    Json,
}

pub struct Document {
    pub syntax: Syntax,
    pub text: String,
    pub root: Body,
}

#[derive(Clone, Default)]
pub struct Body {
    items: Vec<Item>,
    /// From brace to brace. Empty for a body that we made.
    span: Range<usize>,
    touched: bool,
    layout: hcl::BodyLayout,
}

/// An attribute or a block.
#[derive(Clone)]
pub struct Item {
    pub name: String,
    pub labels: Vec<String>,
    pub line: usize,
    content: Content,
    layout: hcl::ItemLayout,
}

#[derive(Clone)]
enum Content {
    Value(Expr),
    Body(Body),
}

impl Document {
    /// An error starts with the line and column at fault.
    pub fn parse(text: String, syntax: Syntax) -> Result<Self, String> {
        let root = match syntax {
            Syntax::Hcl => hcl::parse(&text),
            Syntax::Json => json::parse(&text),
        }?;
        Ok(Self { syntax, text, root })
    }

    pub fn replace_value(&self, old: &Expr, new: &Expr) -> Edit {
        let text = match self.syntax {
            Syntax::Hcl => new.hcl.clone(),
            Syntax::Json => json::print_value(new, &self.text),
        };
        (old.span.clone(), text)
    }

    /// Puts a changed copy of a top-level block's body in its original's place.
    pub fn replace_body(&self, body: &Body) -> Edit {
        let before = &self.text[..body.span.start];
        let first_line = before.rsplit('\n').next().unwrap_or_default();
        let indent = &first_line[..first_line.len() - first_line.trim_start().len()];
        let text = match self.syntax {
            Syntax::Hcl => hcl::print(body, indent, &self.text),
            Syntax::Json => json::print(body, indent, &self.text),
        };
        let crlf = self.text.split_once('\n').is_some_and(|(line, _)| line.ends_with('\r'));
        let text = if crlf { text.replace("\r\n", "\n").replace('\n', "\r\n") } else { text };
        (body.span.clone(), text)
    }
}

/// Applies edits that do not overlap.
pub fn apply(text: &str, mut edits: Vec<Edit>) -> String {
    edits.sort_by_key(|(span, _)| span.start);
    let mut result = String::with_capacity(text.len());
    let mut copied = 0;
    for (span, new) in edits {
        result.push_str(&text[copied..span.start]);
        result.push_str(&new);
        copied = span.end;
    }
    result + &text[copied..]
}

impl Body {
    pub fn of(items: impl IntoIterator<Item = Item>) -> Self {
        Self { items: items.into_iter().collect(), touched: true, ..Self::default() }
    }

    pub fn items(&self) -> &[Item] {
        &self.items
    }

    pub fn items_mut(&mut self) -> &mut [Item] {
        &mut self.items
    }

    pub fn changed(&self) -> bool {
        self.touched || self.items.iter().filter_map(Item::body).any(Body::changed)
    }

    pub fn position(&self, name: &str) -> Option<usize> {
        self.items.iter().position(|item| item.name == name)
    }

    pub fn get(&self, name: &str) -> Option<&Item> {
        self.items.iter().find(|item| item.name == name)
    }

    pub fn value(&self, name: &str) -> Option<&Expr> {
        self.get(name)?.value()
    }

    pub fn blocks<'a>(&'a self, name: &'a str) -> impl Iterator<Item = (&'a Item, &'a Body)> {
        let named = self.items.iter().filter(move |item| item.name == name);
        named.filter_map(|item| Some((item, item.body()?)))
    }

    pub fn block_mut(&mut self, name: &str) -> Option<&mut Body> {
        self.items.iter_mut().find(|item| item.name == name)?.body_mut()
    }

    pub fn insert(&mut self, index: usize, item: Item) {
        self.items.insert(index, item);
        self.touched = true;
    }

    pub fn push(&mut self, item: Item) {
        self.insert(self.items.len(), item);
    }

    /// Changes an attribute, or adds it after the opening run of attributes.
    pub fn set(&mut self, name: &str, value: Expr) {
        self.touched = true;
        match self.position(name) {
            Some(index) => self.items[index].content = Content::Value(value),
            None => {
                let opening = self.items.iter().take_while(|item| item.value().is_some());
                self.insert(opening.count(), Item::attribute(name, value));
            }
        }
    }

    pub fn rename(&mut self, old: &str, new: &str) {
        if let Some(index) = self.position(old) {
            self.items[index].name = new.into();
            self.touched = true;
        }
    }

    /// Takes an item out to put it elsewhere, with its comments.
    pub fn take(&mut self, name: &str) -> Option<Item> {
        let index = self.position(name)?;
        let mut item = self.items.remove(index);
        let spacing = item.layout.detach();
        self.leave_behind(index, spacing);
        Some(item)
    }

    /// Drops an item, but not its comments.
    pub fn remove(&mut self, name: &str) {
        if let Some(index) = self.position(name) {
            let comments = self.items.remove(index).layout.into_comments();
            self.leave_behind(index, comments);
        }
    }

    fn leave_behind(&mut self, index: usize, lines: String) {
        self.touched = true;
        let (below, is_last) = match self.items.get_mut(index) {
            Some(next) => (&mut next.layout.above, false),
            None => (&mut self.layout.tail, true),
        };
        let spaced_already = is_last || below.starts_with(['\r', '\n']);
        if !(lines.trim().is_empty() && spaced_already) {
            below.insert_str(0, &lines);
        }
    }
}

impl Item {
    fn new(name: &str, content: Content) -> Self {
        Self { name: name.into(), labels: Vec::new(), line: 0, content, layout: Default::default() }
    }

    pub fn attribute(name: &str, value: Expr) -> Self {
        Self::new(name, Content::Value(value))
    }

    pub fn block(name: &str, body: Body) -> Self {
        Self::new(name, Content::Body(body))
    }

    pub fn label(&self, index: usize) -> &str {
        self.labels.get(index).map_or("", String::as_str)
    }

    /// Whether this is a block of the given type, written out or `dynamic`.
    pub fn makes(&self, block: &str) -> bool {
        self.body().is_some() && (self.name == block || (self.name == "dynamic" && self.label(0) == block))
    }

    pub fn value(&self) -> Option<&Expr> {
        match &self.content {
            Content::Value(value) => Some(value),
            Content::Body(_) => None,
        }
    }

    pub fn body(&self) -> Option<&Body> {
        match &self.content {
            Content::Body(body) => Some(body),
            Content::Value(_) => None,
        }
    }

    pub fn body_mut(&mut self) -> Option<&mut Body> {
        match &mut self.content {
            Content::Body(body) => Some(body),
            Content::Value(_) => None,
        }
    }
}

/// Turns byte offsets into line numbers.
struct Lines(Vec<usize>);

impl Lines {
    fn new(text: &str) -> Self {
        Self(text.match_indices('\n').map(|(offset, _)| offset).collect())
    }

    fn at(&self, offset: usize) -> usize {
        1 + self.0.partition_point(|&end| end < offset)
    }
}
