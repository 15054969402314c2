//! Values as people write them, in every attribute of every dialect that takes one of their kind.

use pveform::table::Shape;
use regex::Regex;
use tf_plugin::Kind;

use crate::harness::*;
use crate::vm::KEY;

/// The typed value plans empty once applied, and putting the clean one in its place writes nothing.
async fn attempt(example: &Example, leaf: &Leaf, typed: &Json, clean: &Json) -> Result<(), String> {
    let Stage { driver, address, config, .. } = example.stage().await;
    let [typed, clean] = [typed, clean].map(|value| leaf.set_in(&config, value, 1));
    driver.apply(&address, &typed).await;
    take_writes(&driver.sim);
    driver.apply(&address, &clean).await;
    match &take_writes(&driver.sim)[..] {
        [] => Ok(()),
        writes => Err(format!("the clean value differs from it: {writes:?}")),
    }
}

/// Tries each string whose path matches `paths`, and in which `clean` applies.
async fn try_each(paths: &str, clean: &str, typed: &[&str]) {
    let (paths, clean, mut findings) = (Regex::new(paths).unwrap(), json!(clean), Findings::default());
    let (examples, mut tried) = (Example::in_process(&[Kind::Resource]), Vec::new());
    for example in &examples {
        let mut leaves = Leaf::inputs(&example.of.unwrap().definition().table);
        leaves.retain(|leaf| matches!(leaf.field.shape.leaf(), Shape::String) && paths.is_match(&leaf.path));
        for leaf in leaves {
            let stage = example.stage().await;
            if stage.run(&leaf.set_in(&stage.config, &clean, 1)).await.is_err() {
                continue;
            }
            tried.push(format!("{}.{}", example.title, leaf.path));
            for typed in typed {
                let title = format!("{}.{} = {typed:?}", example.title, leaf.path);
                findings.check(title, attempt(example, &leaf, &json!(typed), &clean)).await;
            }
        }
    }
    assert!(examples.is_empty() || tried.len() > 1, "only {tried:?} took {clean}");

    findings.assert_none();
}

#[tokio::test(start_paused = true)]
async fn keys_with_line_ends() {
    let typed = [format!("{KEY}\n"), format!("{KEY}\r\n"), format!("\u{feff}{KEY}\r\n")];
    try_each("(user_account.|public_|ssh)keys$", KEY, &typed.each_ref().map(String::as_str)).await;
}

#[tokio::test(start_paused = true)]
async fn a_mac_in_lower_case() {
    try_each(r"(mac_address|macaddr|hwaddr|\bmac)$", "BC:24:11:AB:CD:EF", &["bc:24:11:ab:cd:ef"]).await;
}

#[tokio::test(start_paused = true)]
async fn unsorted_tags() {
    try_each("^tags$", "a;b", &["b;a", "b, a"]).await;
}

#[tokio::test(start_paused = true)]
async fn sizes_in_other_units() {
    try_each("size$", "10G", &["10g", "10240M"]).await;
}

#[tokio::test(start_paused = true)]
async fn durations_in_other_units() {
    try_each("timeout", "15m", &["900s"]).await;
}

#[tokio::test(start_paused = true)]
async fn notes_with_line_ends() {
    try_each("^(description|desc|notes)$", "one\ntwo", &["one\ntwo\n", "one\r\ntwo\r\n"]).await;
}
