//! `agent.wait_for_cloud_init`.

use std::time::Duration;

use pve_sim::CloudInitOutcome::{self, Degraded, Disabled, Failed, NotInstalled};
use tokio::time::Instant;

use super::*;
use crate::vm::{VM, assert_warned, networked};

fn waiting() -> Json {
    networked(json!({"agent": [{"wait_for_cloud_init": true}], "initialization": [{}]}))
}

fn cloud_init(sim: &Sim, seconds: u64, outcome: CloudInitOutcome) {
    sim.behave(100, |guest| {
        guest.cloud_init.finishes_after = Duration::from_secs(seconds);
        guest.cloud_init.outcome = outcome;
    });
}

#[tokio::test(start_paused = true)]
async fn the_apply_ends_when_cloud_init_does_and_waits_again_only_after_a_start() {
    let driver = Driver::new(sim!());
    cloud_init(&driver.sim, 200, CloudInitOutcome::Done);
    driver.sim.behave(100, |guest| guest.busy_for = Duration::from_secs(90));
    driver.sim.inject(On::request("POST", "*/agent/exec").after(3), Fault::ReplyLost);
    for (settings, seconds) in
        [(json!({}), 200..210), (json!({"tags": ["a"]}), 0..5), (json!({"cpu": [{"cores": 2}]}), 200..210)]
    {
        let start = Instant::now();
        let state = driver.apply(VM, &merged(&waiting(), &settings)).await;
        assert!(seconds.contains(&start.elapsed().as_secs()), "{:?}", start.elapsed());
        assert!(state["primary_ipv4"].is_set());
    }
}

#[tokio::test]
async fn a_failure_of_cloud_init_fails_the_apply_with_its_words() {
    let cli = Cli::new(sim!()).await;
    cloud_init(&cli.sim, 0, Failed("no package called ngnix".into()));
    let hcl = "resource \"proxmox_virtual_environment_vm\" \"web\" {\nnode_name = \"pve\"\nagent {\nenabled = true\nwait_for_cloud_init = true\n}\n}";
    let output = cli.try_apply(hcl).await;
    assert_eq!(output.code, Some(1));
    output.assert_says("Cloud-init failed in VM 100");
    output.assert_says("no package called ngnix");
    assert_eq!(cli.state()["resources"][0]["instances"][0]["status"], "tainted");
}

#[tokio::test(start_paused = true)]
async fn a_guest_that_is_not_ready_in_time_is_an_error() {
    for agent_dead in [false, true] {
        let driver = Driver::new(sim!());
        cloud_init(&driver.sim, 9999, CloudInitOutcome::Done);
        driver.sim.behave(100, |guest| guest.agent_dead = agent_dead);
        let config = merged(&waiting(), &json!({"agent": [{"timeout": "1m"}]}));
        let failure = driver.try_apply(VM, &config).await.unwrap_err();
        failure.assert_says("Cloud-init has not finished in VM 100");
        failure.assert_says("60 s");
    }
}

#[tokio::test(start_paused = true)]
async fn what_says_nothing_against_the_guest_is_a_warning() {
    for (outcome, words) in [
        (Degraded("a deprecated key".into()), "a deprecated key"),
        (Disabled, "does not run cloud-init"),
        (NotInstalled, "No such file"),
    ] {
        let driver = Driver::new(sim!());
        cloud_init(&driver.sim, 0, outcome);
        driver.apply(VM, &waiting()).await;
        assert_warned(&driver, &["VM 100", words]);
    }
    let driver = Driver::new(sim!());
    let refusal = "Permission check failed (/vms/100, VM.GuestAgent.Unrestricted)";
    driver.sim.inject(On::request("POST", "*/agent/exec"), Fault::Error(403, refusal.into()));
    driver.apply(VM, &waiting()).await;
    assert_warned(&driver, &["was not waited for", "VM.GuestAgent.Unrestricted"]);
}

#[tokio::test(start_paused = true)]
async fn waiting_needs_the_agent() {
    let config = merged(&waiting(), &json!({"agent": [{"enabled": null}]}));
    let failure = Driver::new(sim!()).try_plan(VM, &config).await.unwrap_err();
    failure.assert_says("Set enabled = true");
}
