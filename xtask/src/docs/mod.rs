//! Writes the reference in a provider registry's layout, from the tables that define the types.

mod page;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use anyhow::{Result, ensure};
use pveform::plugin::registrations;
use tf_plugin::Kind;

use crate::workspace;
use page::Page;

/// Each kind's folder under `docs/`, which holds nothing else, and its name.
const KINDS: [(Kind, &str, &str); 5] = [
    (Kind::Resource, "resources", "Resource"),
    (Kind::DataSource, "data-sources", "Data source"),
    (Kind::Ephemeral, "ephemeral-resources", "Ephemeral resource"),
    (Kind::Action, "actions", "Action"),
    (Kind::List, "list-resources", "List resource"),
];

#[derive(clap::Args)]
pub struct Args {
    /// Write nothing, and fail if the reference is not up to date
    #[arg(long)]
    check: bool,
}

/// Each page's text, by its path under `docs/`.
type Pages = BTreeMap<String, String>;

pub fn run(Args { check }: Args) -> Result<()> {
    let (docs, pages) = (workspace::root().join("docs"), render()?);
    let stale = stale(&docs, &pages)?;
    ensure!(
        !check || stale.is_empty(),
        "run `cargo xtask docs`, since these are out of date:\n{}",
        Vec::from_iter(stale).join("\n")
    );
    for name in &stale {
        let path = docs.join(name);
        match pages.get(name) {
            Some(text) => {
                fs::create_dir_all(path.parent().unwrap_or(&docs))?;
                fs::write(path, text)?;
            }
            None => fs::remove_file(path)?,
        }
    }
    println!("{} pages, {} changed", pages.len(), stale.len());
    Ok(())
}

fn render() -> Result<Pages> {
    let (mut pages, mut faults) = (Pages::new(), Vec::new());
    let mut index = Page::provider(&pveform::provider::definition());
    for (kind, folder, noun) in KINDS {
        let mut types: Vec<_> = registrations().iter().filter(|it| it.kind == kind).collect();
        types.sort_by_key(|entry| entry.name);
        if !types.is_empty() {
            index.text += &format!("\n## {noun}s\n\n| Name | Purpose |\n|---|---|\n");
        }
        for entry in types {
            let (name, definition) = (entry.name, entry.definition());
            let path = format!("{folder}/{}.md", name.trim_start_matches("proxmox_"));
            let purpose = page::cell(page::first_sentence(definition.description));
            index.text += &format!("| [`{name}`]({path}) | {purpose} |\n");
            let page = Page::of_type(name, noun, &entry.old_names, definition);
            faults.extend(page.faults);
            pages.insert(path, page.text);
        }
    }
    faults.extend(index.faults);
    ensure!(faults.is_empty(), "{}", faults.join("\n"));
    pages.insert("index.md".into(), index.text);
    Ok(pages)
}

/// The pages that are missing, different, or no longer wanted.
fn stale(docs: &Path, pages: &Pages) -> Result<BTreeSet<String>> {
    let mut names: BTreeSet<_> = pages.keys().cloned().collect();
    for (_, folder, _) in KINDS {
        for entry in docs.join(folder).read_dir().into_iter().flatten() {
            names.insert(format!("{folder}/{}", entry?.file_name().display()));
        }
    }
    names.retain(|name| fs::read_to_string(docs.join(name)).ok().as_ref() != pages.get(name));
    Ok(names)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn missing_changed_and_leftover_pages_are_stale() {
        let docs = tempfile::tempdir().unwrap();
        fs::create_dir(docs.path().join("actions")).unwrap();
        for name in ["actions/same.md", "actions/changed.md", "actions/gone.md", "guide.md"] {
            fs::write(docs.path().join(name), "old").unwrap();
        }
        let pages = [("actions/same.md", "old"), ("actions/changed.md", "new"), ("index.md", "new")];
        let pages = pages.map(|(name, text)| (name.into(), text.into())).into();
        assert_eq!(
            Vec::from_iter(stale(docs.path(), &pages).unwrap()),
            ["actions/changed.md", "actions/gone.md", "index.md"]
        );
    }
}
