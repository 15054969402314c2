//! Configuration that the CLI generates for an imported guest.

use crate::harness::*;

/// Imports each guest of a recorded case as each type that can hold it.
async fn plans_empty(recorded: &Json) {
    let cli = Cli::new(sim!()).await;
    cli.sim.load(recorded).unwrap();
    let mut imports = String::new();
    for guest in cli.sim.guests() {
        let types = match guest.is_container {
            true => &["virtual_environment_container"][..],
            false => &["virtual_environment_vm", "vm", "cloned_vm"],
        };
        for name in types {
            let id = guest.id;
            imports += &format!("import {{\nto = proxmox_{name}.guest{id}\nid = \"pve/{id}\"\n}}\n");
        }
    }
    cli.write("main.tf", &imports);
    let generation = cli.run(&["plan", "-generate-config-out=generated.tf"]).await;
    eprintln!("{}", std::fs::read_to_string(cli.dir().join("generated.tf")).unwrap_or_default());
    generation.success();
    cli.plan(&imports).await.assert_says("to import, 0 to add, 0 to change, 0 to destroy");
}

async fn each_case_plans_empty(prefix: &str) {
    let Some(cases) = shared("cases/bpg") else {
        return;
    };
    let mut tried = 0;
    for case in std::fs::read_dir(cases).unwrap().map(Result::unwrap) {
        let recorded = read_json(&case.path().join("after.json"));
        let has_guest =
            recorded.as_object().unwrap().keys().any(|path| path.starts_with(prefix) && path.ends_with("/config"));
        if has_guest {
            // Shown if the test fails, as is the configuration.
            eprintln!("importing {}", case.file_name().display());
            plans_empty(&recorded).await;
            tried += 1;
        }
    }
    assert!(tried > 0);
}

#[tokio::test]
async fn for_every_recorded_container_it_plans_empty() {
    each_case_plans_empty("/nodes/pve/lxc/").await;
}

#[tokio::test]
async fn for_every_recorded_vm_it_plans_empty() {
    each_case_plans_empty("/nodes/pve/qemu/").await;
}
