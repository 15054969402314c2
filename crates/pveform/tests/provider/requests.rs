//! How many requests a fleet costs. The limits are what bpg sends for the same jobs in the benchmark.

use crate::container::{CT, container};
use crate::harness::*;
use crate::vm::{VM, disk, is_running, setting, template_on, vm};

const LANES: usize = 10;
/// How many guests, on how many nodes.
const SHAPES: [(usize, usize); 4] = [(10, 1), (20, 1), (60, 1), (10, 10)];
const STATIC: &str = "192.0.2.7/24";

fn fleet(count: usize, nodes: usize, kind: &str, settings: &Json) -> Vec<(String, Json)> {
    let guest = |index: usize| {
        let node = match index % nodes {
            0 => "pve".to_owned(),
            number => format!("pve{}", number + 1),
        };
        let place = json!({"node_name": node, "vm_id": 1000 + index});
        (format!("proxmox_virtual_environment_{kind}.n{index}"), merged(settings, &place))
    };
    (0..count).map(guest).collect()
}

fn clones(count: usize, nodes: usize) -> Vec<(String, Json)> {
    let settings = json!({
        "clone": [{"vm_id": 9000, "full": false, "node_name": "pve"}],
        "disk": [merged(&disk("scsi0", 8), &json!({"datastore_id": "shared"}))],
        "initialization": [{"datastore_id": "shared", "ip_config": [{"ipv4": [{"address": "dhcp"}]}]}],
    });
    fleet(count, nodes, "vm", &settings)
}

fn containers(count: usize, nodes: usize, address: &str) -> Vec<(String, Json)> {
    let network = json!({
        "network_interface": [{"name": "eth0"}],
        "initialization": [{"ip_config": [{"ipv4": [{"address": address}]}]}],
    });
    fleet(count, nodes, "container", &container(network))
}

async fn assert_requests_per_guest(sim: Sim, fleet: &[(String, Json)], lanes: usize, limit: usize) {
    let driver = Driver::new(sim);
    driver.try_apply_in_lanes(fleet, lanes).await.unwrap();
    let requests = driver.sim.take_requests().len();
    assert!(requests <= limit * fleet.len(), "{requests} requests for {} guests", fleet.len());
}

#[tokio::test(start_paused = true)]
async fn clones_cost_no_more_requests_than_with_bpg() {
    for (count, nodes) in SHAPES {
        let sim = sim!(timing: Timing::Realistic, nodes: nodes, seed: 1);
        template_on(&sim, "shared").await;
        assert_requests_per_guest(sim, &clones(count, nodes), LANES, 25).await;
    }
}

#[tokio::test(start_paused = true)]
async fn containers_cost_no_more_requests_than_with_bpg() {
    for (address, limit) in [(STATIC, 10), ("dhcp", 12)] {
        for (count, nodes) in SHAPES {
            let sim = sim!(timing: Timing::Realistic, nodes: nodes, seed: 1);
            assert_requests_per_guest(sim, &containers(count, nodes, address), LANES, limit).await;
        }
    }
}

/// A lone guest costs 45 to 60.
#[tokio::test(start_paused = true)]
async fn guests_made_one_after_another_are_not_each_polled_as_a_lone_one() {
    for (fleet, limit) in [(containers(10, 1, STATIC), 16), (containers(10, 1, "dhcp"), 19), (clones(10, 1), 32)] {
        let sim = sim!(timing: Timing::Realistic, seed: 1);
        template_on(&sim, "shared").await;
        sim.take_requests();
        assert_requests_per_guest(sim, &fleet, 1, limit).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_new_container_is_read_once_and_described_after_its_start_unless_a_hook_script_runs() {
    let (write, start) = ("PUT /100/config", "POST /100/status/start");
    let hooked = json!({"description": "Notes", "hook_script_file_id": "local:snippets/hook.sh"});
    for (settings, last) in
        [(json!({}), [start, write]), (json!({"description": "Notes"}), [start, write]), (hooked, [write, start])]
    {
        let (driver, config) = (Driver::new(sim!()).as_root(), container(settings));
        driver.sim.put_file("pve", "local:snippets/hook.sh", "#!/bin/sh\n").unwrap();
        driver.try_apply(CT, &config).await.unwrap();
        let requests = driver.sim.take_requests();
        let step = |request: &pve_sim::LoggedRequest| {
            Some(format!("{} {}", request.method, request.path.strip_prefix("/nodes/pve/lxc")?))
        };
        assert_eq!(requests.iter().filter_map(step).collect::<Vec<_>>(), [["POST ", "GET /100/config"], last].concat());
        driver.assert_no_changes(CT, &config).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_refresh_costs_two_requests_a_container_and_one_a_node() {
    for (count, nodes) in [(10, 1), (100, 1), (100, 10)] {
        let (driver, fleet) = (Driver::new(sim!(nodes: nodes)), containers(count, nodes, STATIC));
        driver.try_apply_all(&fleet).await.unwrap();
        driver.sim.take_requests();
        driver.try_plan_all(&fleet).await.unwrap();
        assert_eq!(driver.sim.take_requests().len(), 2 * count + nodes + 1);
    }
}

#[tokio::test(start_paused = true)]
async fn a_template_is_read_once_for_all_its_clones() {
    let driver = Driver::new(sim!());
    template_on(&driver.sim, "shared").await;
    driver.try_apply_in_lanes(&clones(4, 1), 1).await.unwrap();
    assert_eq!(driver.sim.requests().iter().filter(|request| request.is("GET", "*/9000/pending")).count(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_lone_container_is_not_kept_waiting_for_a_crowd() {
    let driver = Driver::new(sim!(timing: Timing::Realistic));
    driver.try_apply_all(&containers(1, 1, "dhcp")).await.unwrap();
    let questions = driver.sim.requests().iter().filter(|request| request.is("GET", "*/interfaces")).count();
    assert!((10..30).contains(&questions), "{questions} questions");
}

#[tokio::test(start_paused = true)]
async fn a_guest_is_asked_for_its_addresses_while_it_is_read() {
    let (driver, fleet) = (Driver::new(sim!()), containers(1, 1, STATIC));
    driver.try_apply_all(&fleet).await.unwrap();
    driver.sim.set_latency(std::time::Duration::from_millis(30));
    driver.sim.take_requests();
    assert_eq!(driver.refresh(&fleet[0].0).await.unwrap()["ipv4"]["eth0"], "192.0.2.7");
    let paths: Vec<_> = driver.sim.take_requests().into_iter().map(|request| request.path).collect();
    let position = |end| paths.iter().position(|path| path.ends_with(end)).unwrap();
    assert!(position("/interfaces") < position("/config"), "{paths:?}");

    driver.sim.call("POST", "/nodes/pve/lxc/1000/status/stop", Json::Null).await.unwrap();
    assert!(driver.refresh(&fleet[0].0).await.unwrap()["ipv4"].is_zero());
    assert_eq!(driver.take_warnings(), [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn new_labels_cost_a_write_between_two_reads() {
    let driver = Driver::new(sim!());
    for (address, config) in [(VM, vm(json!({}))), (CT, container(json!({"vm_id": 101})))] {
        driver.apply(address, &config).await;
        for labels in [json!({"description": "new", "tags": ["a"]}), json!({"tags": ["a"]})] {
            driver.sim.take_requests();
            driver.try_apply(address, &merged(&config, &labels)).await.unwrap();
            let requests = driver.sim.take_requests();
            assert_eq!(requests.iter().filter(|request| request.is_write()).count(), 1);
            assert!(!requests.iter().any(|request| request.is("GET", "*/status/current")), "{address} {labels}");
            driver.assert_no_changes(address, &merged(&config, &labels)).await;
        }
    }
}

#[tokio::test(start_paused = true)]
async fn relabelling_by_an_old_plan_leaves_the_power_as_it_is_now() {
    for fault in [None, Some(Fault::ReplyLost), Some(Fault::TimedOut)] {
        let driver = Driver::new(sim!());
        driver.apply(VM, &vm(json!({"started": false}))).await;
        let planned = driver.plan(VM, &vm(json!({"started": false, "description": "new"}))).await;
        driver.sim.call("POST", "/nodes/pve/qemu/100/status/start", Json::Null).await.unwrap();
        fault.into_iter().for_each(|fault| driver.sim.inject(On::request("PUT", "*/config"), fault));
        driver.apply_saved(VM, planned).await.unwrap();
        assert_eq!((setting(&driver.sim, "description").await.trim(), is_running(&driver.sim)), ("new", true));
    }
}
