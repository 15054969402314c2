//! Follows a VM's renamed attributes in expressions and in `ignore_changes`.
//!
//! Invariant: no edit adds or removes a line.

use std::collections::HashMap;
use std::ops::Range;

use hcl_edit::Span;
use hcl_edit::expr::{Expression, ForExpr, Traversal, TraversalOperator};
use hcl_edit::visit::{self, Visit};

use super::super::findings::Findings;
use super::super::syntax::{self, Body, Document, Edit, Expr, Syntax};
use super::TYPE;
use super::renames::{Fate, Renames};

/// An expression is parsed as a list's element, where it may span lines or be a heredoc.
const OPENING: &str = "x = [";

pub fn rewrite(document: &Document, vms: &HashMap<String, Renames>, findings: &mut Findings) -> Vec<Edit> {
    let mut walk = Walk { document, vms, findings, edits: Vec::new() };
    for block in document.root.items() {
        let is_vm = block.name == "resource" && block.label(0) == TYPE;
        let own = vms.get(block.label(1)).filter(|_| is_vm);
        if let Some(body) = block.body() {
            walk.body(body, own);
        }
    }
    walk.edits
}

struct Walk<'a> {
    document: &'a Document,
    vms: &'a HashMap<String, Renames>,
    findings: &'a mut Findings,
    edits: Vec<Edit>,
}

impl<'a> Walk<'a> {
    fn body(&mut self, body: &Body, own: Option<&'a Renames>) {
        for item in body.items() {
            match (item.body(), item.value(), own) {
                (Some(inner), ..) => self.body(inner, own),
                (_, Some(list), Some(own)) if item.name == "ignore_changes" => self.ignored(list, item.line, own),
                (_, Some(value), _) => self.value(value, item.line, own),
                _ => {}
            }
        }
    }

    fn value(&mut self, value: &Expr, line: usize, own: Option<&'a Renames>) {
        if self.document.syntax == Syntax::Json && !value.elements.is_empty() {
            return value.elements.iter().for_each(|element| self.value(element, line, own));
        }
        if !(value.hcl.contains(TYPE) || own.is_some() && value.hcl.contains("self")) {
            return;
        }
        let names = own.map(|own| ("self".to_owned(), Some(own))).into_iter().collect();
        let Some(uses) = uses(&value.hcl, self.vms, names) else {
            return self.findings.check(line, "this value was not searched for the retired attributes of a VM.");
        };
        let mut edits = Vec::new();
        for Use { span, path, fate } in uses {
            let line = line + value.hcl.get(..span.start).map_or(0, |before| before.matches('\n').count());
            match fate {
                Fate::Moved(new) => edits.push((span, format!(".{new}"))),
                Fate::Reshaped(new) => self.findings.by_hand(
                    line,
                    format!("this reads `{path}`, whose value is spelled differently in today's `{new}`."),
                ),
                Fate::Lost | Fate::Gone => {
                    self.findings.by_hand(line, format!("this reads `{path}`, which a VM no longer has."))
                }
            }
        }
        if !edits.is_empty() {
            let new = Expr::code(syntax::apply(&value.hcl, edits));
            self.edits.push(self.document.replace_value(value, &new));
        }
    }

    fn ignored(&mut self, list: &Expr, line: usize, own: &'a Renames) {
        let text = &self.document.text;
        let mut kept_end = None;
        for entry in &list.elements {
            // An entry is a quoted string in JSON, and may be in old configurations.
            let path = format!("self.{}", entry.string().unwrap_or(&entry.hcl));
            let found = uses(&path, self.vms, vec![("self".into(), Some(own))]).and_then(|mut uses| uses.pop());
            match found.map(|found| (found.fate, found)) {
                Some((Fate::Moved(new) | Fate::Reshaped(new), found)) => {
                    let path = syntax::apply(&path, vec![(found.span, format!(".{new}"))]).split_off("self.".len());
                    let new = if entry.literal.is_some() { Expr::constant(path) } else { Expr::code(path) };
                    self.edits.push(self.document.replace_value(entry, &new));
                }
                Some((Fate::Lost, found)) => {
                    self.findings.by_hand(line, format!("`{}` in `ignore_changes` is now part of `disk`.", found.path));
                }
                Some((Fate::Gone, _)) => {
                    let comma_after = |end: usize| {
                        let rest = text[end..].trim_start();
                        rest.starts_with(',')
                            .then(|| text.len() - rest.len()..text.len() - rest[1..].trim_start_matches(' ').len())
                    };
                    // The last entry has no comma of its own, so it takes the one before it.
                    let comma = comma_after(entry.span.end).or_else(|| comma_after(kept_end?));
                    let spans = comma.into_iter().chain([entry.span.clone()]);
                    self.edits.extend(spans.map(|span| (span, String::new())));
                    continue;
                }
                None => {}
            }
            kept_end = Some(entry.span.end);
        }
    }
}

/// A mention of an attribute that has changed.
struct Use<'a> {
    /// The last step of the path, such as `.cores`.
    span: Range<usize>,
    path: String,
    fate: &'a Fate,
}

/// The names in scope, innermost last, each with the VM that it stands for.
type Names<'a> = Vec<(String, Option<&'a Renames>)>;

fn uses<'a>(hcl: &str, vms: &'a HashMap<String, Renames>, names: Names<'a>) -> Option<Vec<Use<'a>>> {
    let text = format!("{OPENING}{hcl}\n]");
    let mut search = Search { vms, names, uses: Vec::new() };
    search.visit_body(&hcl_edit::parser::parse_body(&text).ok()?);
    let is_step = |found: &Use| hcl.get(found.span.clone()).is_some_and(|step| step.starts_with(['.', '[']));
    search.uses.iter().all(is_step).then_some(search.uses)
}

struct Search<'a> {
    vms: &'a HashMap<String, Renames>,
    names: Names<'a>,
    uses: Vec<Use<'a>>,
}

impl<'a> Search<'a> {
    /// The VM that a traversal starts from, and how many of its steps lead there.
    fn subject(&self, traversal: &Traversal) -> Option<(&'a Renames, usize)> {
        match traversal.expr.as_variable()?.as_str() {
            TYPE => Some((self.vms.get(step_name(traversal.operators.first()?)?)?, 1)),
            name => Some((self.names.iter().rfind(|(known, _)| known == name)?.1?, 0)),
        }
    }

    /// The VM of which a collection holds the instances.
    fn instances(&self, collection: &Expression) -> Option<&'a Renames> {
        match collection {
            Expression::FuncCall(call) if call.name.name.as_str() == "values" => self.instances(call.args.get(0)?),
            Expression::Traversal(whole) if whole.operators.len() == 1 => {
                self.subject(whole).filter(|(_, steps)| *steps == 1).map(|(vm, _)| vm)
            }
            _ => None,
        }
    }

    fn find_use(&self, traversal: &Traversal) -> Option<Use<'a>> {
        let (vm, skipped) = self.subject(traversal).or_else(|| Some((self.instances(&traversal.expr)?, 0)))?;
        let mut path = Vec::new();
        traversal.operators.iter().skip(skipped).find_map(|step| {
            path.push(step_name(step)?);
            let path = path.join(".");
            let span = step.span()?;
            Some(Use {
                fate: vm.fate(&path)?,
                path,
                span: span.start.checked_sub(OPENING.len())?..span.end - OPENING.len(),
            })
        })
    }
}

impl Visit for Search<'_> {
    fn visit_traversal(&mut self, traversal: &Traversal) {
        self.uses.extend(self.find_use(traversal));
        visit::visit_traversal(self, traversal);
    }

    fn visit_for_expr(&mut self, each: &ForExpr) {
        let vm = self.instances(&each.intro.collection_expr);
        self.names.push((each.intro.value_var.as_str().into(), vm));
        visit::visit_for_expr(self, each);
        self.names.pop();
    }
}

fn step_name(step: &TraversalOperator) -> Option<&str> {
    match step {
        TraversalOperator::GetAttr(name) => Some(name.as_str()),
        _ => None,
    }
}
