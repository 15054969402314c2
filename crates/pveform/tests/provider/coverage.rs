//! What must hold for every registered type, so that a new one cannot be left out.

use std::path::Path;

use pveform::plugin::{registration, registrations};
use tf_plugin::Kind;

use crate::harness::*;

/// The text of a file, or of all the files in a folder.
fn text_of(path: &Path) -> String {
    match std::fs::read_dir(path) {
        Ok(files) => files.map(|file| text_of(&file.unwrap().path())).collect(),
        Err(_) => std::fs::read_to_string(path).unwrap(),
    }
}

#[test]
fn every_resource_is_named_by_a_module_that_tries_every_field() {
    let modules = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/provider").read_dir().unwrap();
    let tests: String = modules
        .map(|module| text_of(&module.unwrap().path()))
        .filter(|text| text.contains(concat!("EveryField", "::new")))
        .collect();
    let resources = registrations().iter().filter(|of| of.kind == Kind::Resource);
    let lacking: Vec<_> = resources.map(|of| of.name).filter(|name| !tests.contains(&format!("{name:?}"))).collect();
    assert_eq!(lacking, [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn every_data_source_is_read_under_each_of_its_names() {
    let mut findings = Findings::default();
    for example in Example::in_process(&[Kind::DataSource]) {
        let trial = async {
            let stage = example.stage().await;
            let old_names = stage.of.old_names.iter().map(String::as_str);
            for name in old_names.chain([stage.of.name]) {
                let found = stage.driver.data(name, &stage.config).await.unwrap();
                let mut fields = stage.of.definition().table.fields().iter();
                let has_output = fields.any(|field| {
                    let name = &*field.name;
                    stage.config[name].is_null() && found[name].is_set()
                });
                assert!(has_output, "{name} found nothing");
            }
            Ok(())
        };
        findings.check(example.title.clone(), trial).await;
    }
    findings.assert_none();
}

#[test]
fn each_of_bpgs_long_names_is_the_type_of_its_short_one() {
    let Some(path) = shared("peers/bpg-schema.json") else {
        return;
    };
    let types = &read_json(&path)["resource_schemas"];
    for long in types.as_object().unwrap().keys() {
        let short = match long.replace("virtual_environment_", "") {
            short if short == "proxmox_vm2" => "proxmox_vm".into(),
            short if short == "proxmox_vm" || types[&short].is_null() => continue,
            short => short,
        };
        assert_eq!(registration(Kind::Resource, long).unwrap().name, short);
    }
}

#[tokio::test(start_paused = true)]
async fn every_long_name_moves_to_its_short_one_with_no_change() {
    let mut findings = Findings::default();
    for example in Example::in_process(&[Kind::Resource]) {
        for old_name in &example.of.unwrap().old_names {
            let trial = async {
                let stage = example.stage().await;
                let (driver, old) = (&stage.driver, format!("{old_name}.old"));
                driver.apply(&old, &stage.config).await;
                driver.sim.take_requests();
                driver.move_state(&old, &stage.address).await.unwrap();
                driver.assert_no_changes(&stage.address, &stage.config).await;
                assert_eq!(take_writes(&driver.sim), [""; 0]);
                Ok(())
            };
            findings.check(old_name.clone(), trial).await;
        }
    }
    findings.assert_none();
}
