//! Keeps finished rows in a folder, so that a benchmark of an hour can be run in parts.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};

use super::Row;
use crate::workspace::read_json;

/// The row that `folder` holds under `name`, or else the one that `measure` gives. A row that failed is not kept.
pub async fn kept(folder: Option<&Path>, name: &str, measure: impl Future<Output = Row>) -> Result<Row> {
    let Some(folder) = folder else {
        return Ok(measure.await);
    };
    let words: Vec<_> = name.split(|letter: char| !letter.is_alphanumeric()).filter(|word| !word.is_empty()).collect();
    let file = folder.join(words.join("-").to_lowercase() + ".json");
    if file.exists() {
        return serde_json::from_value(read_json(&file)?).with_context(|| format!("cannot read {}", file.display()));
    }
    fs::create_dir_all(folder).with_context(|| format!("cannot make {}", folder.display()))?;
    let row = measure.await;
    if !row.failed() {
        fs::write(&file, serde_json::to_vec(&row)?).with_context(|| format!("cannot write {}", file.display()))?;
    }
    Ok(row)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bench::Series;

    #[tokio::test]
    async fn a_row_is_measured_again_only_if_it_failed() {
        let folder = tempfile::tempdir().unwrap();
        for (title, failed, expected) in
            [("first", true, "first"), ("second", false, "second"), ("third", false, "second")]
        {
            let row = Row { title: title.into(), ours: Series { failed, samples: Vec::new() }, ..Row::default() };
            assert_eq!(kept(Some(folder.path()), "tofu: Plan 10", async { row }).await.unwrap().title, expected);
        }
    }
}
