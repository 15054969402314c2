//! Holds the simulator to exchanges with Proxmox's own API code, and to the clusters that the peers built there.

use std::path::{Path, PathBuf};
use std::process::Command;

use pve_sim::Sim;
use serde_json::{Value, json};

use crate::{options, shared};

fn entries(directory: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> = std::fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    paths
}

#[test]
fn every_recording_replays() {
    let Some(directory) = shared("pve/recordings") else {
        return;
    };
    let mut files = entries(&directory);
    files.retain(|file| file.extension().is_some_and(|end| end == "jsonl"));
    // Much of a replay is waiting, so several run at once.
    let replay = |files: &[PathBuf]| {
        let mut command = Command::new("python3");
        command
            .arg(directory.join("replay"))
            .args(["--sim", env!("CARGO_BIN_EXE_pve-sim")])
            .args(files)
            .output()
            .unwrap()
    };
    let outputs: Vec<_> = std::thread::scope(|scope| {
        let runs: Vec<_> = files.chunks(files.len().div_ceil(3)).map(|files| scope.spawn(|| replay(files))).collect();
        runs.into_iter().map(|run| run.join().unwrap()).collect()
    });
    let report: String = outputs
        .iter()
        .flat_map(|output| [&output.stdout, &output.stderr])
        .map(|text| String::from_utf8_lossy(text))
        .collect();
    assert!(outputs.iter().all(|output| output.status.success()), "{report}");
}

/// A reply without what is generated or has no order.
fn comparable(value: &Value, key: &str) -> Value {
    match value {
        Value::Object(members) => {
            let kept = members.iter().filter(|(key, _)| {
                !["digest", "next-run", "time", "localtime", "used", "members"].contains(&key.as_str())
            });
            kept.map(|(key, value)| (key, comparable(value, key))).collect()
        }
        Value::Array(items) => {
            let items = items.iter().filter(|item| item["key"] != "digest");
            let mut items: Vec<_> = items.map(|item| comparable(item, "")).collect();
            items.sort_by_cached_key(Value::to_string);
            items.into()
        }
        Value::String(list) if key == "content" => comparable(&list.split(',').collect(), ""),
        other => other.clone(),
    }
}

#[tokio::test]
async fn a_loaded_cluster_reads_back_its_guests_access_storage_and_settings() {
    let Some(cases) = shared("cases") else { return };
    let areas = [
        "/access",
        "/pools",
        "/storage",
        "/cluster/backup",
        "/cluster/mapping",
        "/cluster/options",
        "/nodes/pve/storage",
        "/nodes/pve/qemu",
        "/nodes/pve/lxc",
        "/cluster/ha",
        "/nodes/pve/config",
        "/nodes/pve/dns",
        "/nodes/pve/time",
    ];
    let files =
        ["bpg", "telmate"].into_iter().flat_map(|peer| entries(&cases.join(peer))).flat_map(|case| entries(&case));
    let mut compared = 0;
    for file in files.filter(|file| file.file_name().unwrap().to_string_lossy().starts_with("after")) {
        let recorded: Value = serde_json::from_slice(&std::fs::read(&file).unwrap()).unwrap();
        let sim = Sim::new(options());
        sim.load(&recorded).unwrap_or_else(|error| panic!("{}: {error}", file.display()));
        for (target, expected) in
            recorded.as_object().unwrap().iter().filter(|(path, _)| areas.iter().any(|area| path.starts_with(area)))
        {
            // Usage figures are invented, and the firewall is no part of a guest.
            if target.ends_with("/status/current") || target.contains("/firewall/") {
                continue;
            }
            let (path, query) = target.split_once('?').unwrap_or((target, ""));
            let params = query.split_once('=').map_or(json!({}), |(name, value)| json!({name: value}));
            let actual = sim.call("GET", path, params).await.unwrap();
            assert_eq!(comparable(&actual, ""), comparable(expected, ""), "{target} of {}", file.display());
            compared += 1;
        }
    }
    assert!(compared > 50, "only {compared} replies were compared");
}
