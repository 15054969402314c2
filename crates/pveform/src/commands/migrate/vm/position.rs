//! The place of each block among those of its type, which was a device's slot in older releases.

use std::collections::HashSet;

use hcl_edit::expr::Expression;

use super::super::project::Module;
use super::super::syntax::{Body, Expr};

#[derive(Clone, Default)]
pub struct Position {
    /// The blocks written out before it.
    fixed: i64,
    /// What `dynamic` blocks add to that.
    terms: Vec<String>,
}

impl Position {
    pub fn constant(&self) -> Option<i64> {
        self.terms.is_empty().then_some(self.fixed)
    }

    pub fn expr(&self) -> Expr {
        match (self.terms.join(" + "), self.fixed) {
            (_, fixed) if self.terms.is_empty() => Expr::constant(fixed),
            (sum, 0) => Expr::code(sum),
            (sum, fixed) => Expr::code(format!("{sum} + {fixed}")),
        }
    }
}

/// One `disk`, `network` or `usb` block, or the `content` of a dynamic one.
pub struct Device<'a> {
    pub line: usize,
    pub position: Position,
    pub body: &'a mut Body,
}

pub fn devices<'a>(vm: &'a mut Body, block: &str, lists: &HashSet<String>) -> Vec<Device<'a>> {
    let mut next = Position::default();
    let mut devices = Vec::new();
    for item in vm.items_mut().iter_mut().filter(|item| item.makes(block)) {
        let (line, is_dynamic) = (item.line, item.name == "dynamic");
        let Some(body) = item.body_mut() else {
            continue;
        };
        let mut position = next.clone();
        if !is_dynamic {
            next.fixed += 1;
            devices.push(Device { line, position, body });
        } else if let Some(each) = body.value("for_each") {
            let iterator = body.value("iterator").map_or(block, |name| name.string().unwrap_or(&name.hcl));
            // Only a list's keys are positions: a map's are names, and a set's are its values.
            position.terms.push(match each.parsed() {
                Some(parsed) if is_list(&parsed, lists) => format!("{iterator}.key"),
                _ => format!("index([for k, v in {} : k], {iterator}.key)", each.operand()),
            });
            next.terms.push(format!("length({})", each.hcl));
            devices.extend(body.block_mut("content").map(|body| Device { line, position, body }));
        }
    }
    devices
}

/// The position that a block added at the end would have, unless that depends on a `dynamic` one.
pub fn next_index(vm: &Body, block: &str) -> Option<usize> {
    let mut blocks = vm.items().iter().filter(|item| item.makes(block));
    blocks.try_fold(0, |count, item| (item.name == block).then_some(count + 1))
}

fn is_list(value: &Expression, lists: &HashSet<String>) -> bool {
    match value {
        Expression::Array(_) => true,
        Expression::ForExpr(each) => each.key_expr.is_none(),
        Expression::Conditional(choice) => is_list(&choice.true_expr, lists) && is_list(&choice.false_expr, lists),
        Expression::FuncCall(call) => {
            matches!(call.name.name.as_str(), "range" | "tolist" | "concat" | "flatten" | "values")
        }
        other => lists.contains(other.to_string().trim()),
    }
}

pub fn list_variables(module: &Module) -> HashSet<String> {
    let variables = module.files.iter().flat_map(|file| file.document.root.blocks("variable"));
    let is_list_type = |kind: &Expr| kind.string().unwrap_or(&kind.hcl).starts_with("list");
    let lists = variables.filter(|(_, body)| body.value("type").is_some_and(is_list_type));
    lists.map(|(variable, _)| format!("var.{}", variable.label(0))).collect()
}
