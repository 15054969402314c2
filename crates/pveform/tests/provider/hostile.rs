//! Puts awkward text into every string of every type, and extremes into every number.

use pve_sim::LoggedRequest;
use pveform::table::Shape;
use tf_plugin::Kind;

use crate::harness::*;

/// Each is the least that could break out in its own way. `stray` is what would then be a key, a line or a segment.
const TEXTS: [&str; 8] = [
    "it's \"é日本\" $(id) `id` %41 & #\\+",
    "a,stray=1",
    "a;stray",
    "stray=1",
    "a/../stray",
    "..",
    "a\nstray: 1",
    " a ",
];

/// Outputs that a configuration may write only because the peers' schemas let it.
const OUTPUTS: [&str; 2] = ["digest", "mountpoint.file"];

/// Why `request` shows that `text` broke out, if it did.
fn breach(request: &LoggedRequest, text: &str) -> Option<&'static str> {
    let embeds = |separator: &str| {
        // A hosts file and a container's environment have other separators.
        let is_exempt = |name: &str| separator.starts_with(',') && matches!(name, "data" | "env");
        let mut values = request.params.iter().filter(|(name, _)| !is_exempt(name));
        values.any(|(_, value)| value.contains(separator) && value.trim_matches(['/', '\n']) != text)
    };
    // Proxmox decodes a path before it splits it, so escaping is no help.
    if request.path.split('/').any(|segment| segment == "..") {
        Some("it left its place in a path")
    } else if embeds(",stray=") {
        Some("it added a key to a property string")
    } else if embeds("\nstray") {
        Some("it added a line")
    } else {
        None
    }
}

/// Whether an error points at the attribute, or shows its name, its key in Proxmox, or the text.
fn names(failure: &Failure, leaf: &Leaf, text: &str) -> bool {
    let (said, field) = (failure.to_string(), leaf.field);
    let points_at_it = |error: &tf_plugin::Diagnostic| error.path.to_string().contains(&*field.name);
    let (stored, dashed) = (field.name.trim_end_matches("_wo"), field.name.replace('_', "-"));
    let words =
        [stored, &dashed, field.api.part.unwrap_or(field.api_key()), text.trim(), &text.escape_debug().to_string()];
    let is_shown = |word: &&str| match word.len() {
        1 => said.split(|c: char| !c.is_alphanumeric()).any(|shown| shown == *word),
        _ => said.contains(word),
    };
    failure.0.iter().any(points_at_it) || words.iter().any(is_shown)
}

async fn attempt(example: &Example, leaf: &Leaf, value: &Json) -> Result<(), String> {
    let stage = example.stage().await;
    let (driver, config) = (&stage.driver, leaf.set_in(&stage.config, value, 1));
    driver.sim.take_requests();
    let outcome = stage.run(&config).await;
    // Of a number we only ask that it causes no panic.
    let Some(text) = value.as_str() else {
        return Ok(());
    };
    for request in driver.sim.take_requests() {
        if let Some(why) = breach(&request, text) {
            return Err(format!("{why}: {request}"));
        }
    }
    match outcome {
        Ok(_) if stage.of.kind == Kind::Resource => {
            driver.assert_no_changes(&stage.address, &config).await;
            Ok(())
        }
        Err(failure) if !names(&failure, leaf, text) => {
            // If a harmless word fares the same, the text is not what is wrong.
            let harmless = leaf.set_in(&stage.config, &json!("sample"), 1);
            match example.stage().await.run(&harmless).await {
                Err(other) if other.0[0].summary == failure.0[0].summary => Ok(()),
                _ => Err(format!("the error does not name it: {failure}")),
            }
        }
        _ => Ok(()),
    }
}

async fn try_everywhere(shape: fn(&Shape) -> bool, values: &[Json]) {
    let mut findings = Findings::default();
    let kinds = [Kind::Resource, Kind::DataSource, Kind::Ephemeral, Kind::Action];
    for example in Example::in_process(&kinds) {
        let Stage { driver, of, config, .. } = example.stage().await;
        let mut leaves = Leaf::inputs(&of.definition().table);

        leaves.retain(|leaf| shape(leaf.field.shape.leaf()) && !OUTPUTS.contains(&&*leaf.path));
        for leaf in leaves {
            // What validation refuses, it refuses by name.
            let is_valid = |value: &&Json| driver.validated(of.kind, of.name, &leaf.set_in(&config, value, 1)).is_ok();
            for value in values.iter().filter(is_valid) {
                let title = format!("{}.{} = {value}", example.title, leaf.path);
                findings.check(title, attempt(&example, &leaf, value)).await;
            }
        }
    }
    findings.assert_none();
}

#[tokio::test(start_paused = true)]
async fn awkward_text_arrives_as_written_or_is_refused_by_name() {
    try_everywhere(|shape| matches!(shape, Shape::String), &TEXTS.map(Json::from)).await;
}

#[tokio::test(start_paused = true)]
async fn no_number_causes_a_panic() {
    let extremes = [json!(-7), json!(u32::MAX), json!(9_000_000_000_000_000_000_i64)];
    try_everywhere(|shape| matches!(shape, Shape::Int | Shape::Float), &extremes).await;
}
