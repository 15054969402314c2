//! Builds command lines in which an argument can only ever be an argument.

use crate::{Content, Error, Result};

/// A program and its arguments.
#[derive(Clone)]
pub struct Command {
    words: Vec<String>,
    as_root: bool,
    pub(super) input: Option<Content>,
}

impl Command {
    pub fn new(program: &str) -> Self {
        Self { words: vec![program.into()], as_root: false, input: None }
    }

    /// Runs through `sudo` unless the account is root. Give the full path, as sudoers names it.
    pub fn root(program: &str) -> Self {
        Self { as_root: true, ..Self::new(program) }
    }

    pub fn arg(mut self, argument: impl ToString) -> Self {
        self.words.push(argument.to_string());
        self
    }

    pub fn args(self, arguments: impl IntoIterator<Item = impl ToString>) -> Self {
        arguments.into_iter().fold(self, Self::arg)
    }

    pub fn stdin(self, input: impl Into<bytes::Bytes>) -> Self {
        Self { input: Some(Content::Bytes(input.into())), ..self }
    }

    pub(super) fn script(&self, user: &str) -> Result<String> {
        let words: Vec<_> = self.words.iter().map(|word| quote(word)).collect::<Result<_>>()?;
        let sudo = if self.sudo_rule(user).is_some() { "sudo -n " } else { "" };
        Ok(format!("{sudo}{}", words.join(" ")))
    }

    pub(super) fn sudo_rule(&self, user: &str) -> Option<String> {
        (self.as_root && user != "root").then(|| self.words[0].clone())
    }
}

/// Quotes a word so that sh, bash, zsh, fish and csh all read it back unchanged.
pub(super) fn quote(word: &str) -> Result<String> {
    if word.contains(char::is_control) {
        return Err(Error::invalid(format!(
            "{word:?} cannot be used on a node: it holds a line break or another control character."
        )));
    }
    if !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || "-_./:,".contains(c)) {
        return Ok(word.into());
    }
    // Inside single quotes fish still reads `\` and csh `!`. Outside, all take a backslash.
    let escape = |c: char| {
        if "'\\!".contains(c) { format!("'\\{c}'") } else { c.into() }
    };
    Ok(format!("'{}'", word.chars().map(escape).collect::<String>()))
}
