//! An attribute's value: its text, and what can be told without evaluating it.

use std::ops::Range;

use hcl_edit::Span;
use hcl_edit::expr::Expression;
use serde_json::Value;

#[derive(Clone, Default)]
pub struct Expr {
    /// The value in native syntax, whichever syntax its file has.
    pub hcl: String,
    /// Set if it is a constant scalar.
    pub literal: Option<Value>,
    /// Its elements, if it is written as `[a, b]`.
    pub elements: Vec<Expr>,
    /// Where it stands in its file. Empty for a value that we made.
    pub span: Range<usize>,
}

impl Expr {
    pub fn code(hcl: impl Into<String>) -> Self {
        Self { hcl: hcl.into(), ..Self::default() }
    }

    /// A constant of our own, which holds no template marker.
    pub fn constant(value: impl Into<Value>) -> Self {
        let value = value.into();
        Self { hcl: value.to_string(), literal: Some(value), ..Self::default() }
    }

    pub(super) fn from_parsed(parsed: &Expression, text: &str) -> Self {
        let span = parsed.span().unwrap_or_default();
        let hcl = &text[span.clone()];
        let literal = match parsed {
            Expression::String(string) => Some(string.as_str().into()),
            Expression::Null(_) | Expression::Bool(_) | Expression::Number(_) => hcl.parse().ok(),
            _ => None,
        };
        let elements = parsed.as_array().into_iter().flatten();
        let elements = elements.map(|element| Self::from_parsed(element, text)).collect();
        Self { hcl: hcl.into(), literal, elements, span }
    }

    pub fn string(&self) -> Option<&str> {
        self.literal.as_ref()?.as_str()
    }

    /// Terraform takes `"1"` and `1.0` for `1`, so we do.
    pub fn integer(&self) -> Option<i64> {
        let number = self.literal.as_ref()?.as_f64();
        let number = number.or_else(|| self.string()?.parse().ok())?;
        (number.fract() == 0.0).then_some(number as i64)
    }

    pub fn is_true(&self) -> bool {
        self.literal == Some(Value::Bool(true)) || self.string() == Some("true")
    }

    pub fn is_unset(&self) -> bool {
        self.literal == Some(Value::Null) || self.string() == Some("")
    }

    pub fn parsed(&self) -> Option<Expression> {
        self.hcl.parse().ok()
    }

    /// The text, safe to put beside an operator.
    pub fn operand(&self) -> String {
        match self.parsed() {
            Some(Expression::Conditional(_) | Expression::BinaryOp(_)) | None => {
                format!("({})", self.hcl)
            }
            Some(_) => self.hcl.clone(),
        }
    }
}
