//! Waiting for addresses, on a paused clock.

use std::time::Duration;

use pve_sim::Behaviour;
use tokio::time::Instant;

use super::*;

const MINUTE: Duration = Duration::from_secs(60);

/// Creates VM 100 as a guest that acts so, and returns its state and the simulated seconds that took.
async fn create(driver: &Driver, behaviour: Behaviour, settings: Json) -> (Value, u64) {
    driver.sim.behave(100, |guest| *guest = behaviour);
    let started = Instant::now();
    let state = driver.try_apply(VM, &networked(settings)).await.unwrap();
    (state, started.elapsed().as_secs())
}

fn dead() -> Behaviour {
    Behaviour { agent_dead: true, ..Behaviour::default() }
}

fn waiting_for(wanted: Json) -> Json {
    json!({"agent": [{"wait_for_ip": [wanted]}]})
}

#[tokio::test(start_paused = true)]
async fn s1_a_guest_without_an_agent_is_waited_for_until_it_is_idle() {
    let cases = [
        (json!({"disk": [disk("scsi0", 8)]}), 60..80, "idle for 60 s"),
        (json!({"initialization": [{}]}), 300..320, "idle for 300 s"),
        (json!({"operating_system": [{"type": "win11"}]}), 900..905, "limit of 900 s"),
        (json!({"agent": [{"timeout": "20m"}]}), 1200..1205, "limit of 1200 s"),
    ];
    for (settings, expected, reason) in cases {
        let driver = Driver::new(sim!());
        let (state, seconds) = create(&driver, dead(), settings).await;
        assert!(expected.contains(&seconds), "waited {seconds} s");
        assert_warned(&driver, &["VM 100 runs, but without", reason, "never answered", "agent.timeout"]);
        assert!(!driver.is_tainted(VM) && state["ipv4_addresses"].is_zero());
    }
}

#[tokio::test(start_paused = true)]
async fn s1_a_guest_that_is_busy_for_ten_minutes_gets_its_addresses() {
    let driver = Driver::new(sim!());
    let (state, seconds) =
        create(&driver, Behaviour { busy_for: 10 * MINUTE, ..Behaviour::default() }, json!({})).await;
    assert!((600..610).contains(&seconds) && state["primary_ipv4"].is_set(), "waited {seconds} s");
    assert_eq!(driver.take_warnings(), [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn s2_the_wait_can_be_for_a_family_a_nic_or_a_network() {
    let late = || Behaviour {
        slaac: true,
        lease_delay: Some(MINUTE),
        late_nics: [(1, 2 * MINUTE)].into(),
        ..Behaviour::default()
    };
    let two_nics = json!({"network_device": [{"bridge": "vmbr0"}, {"bridge": "vmbr0"}]});
    let cases = [
        (waiting_for(json!({})), 10..15),
        (json!({"initialization": [{"ip_config": [{"ipv4": [{"address": "dhcp"}]}]}]}), 60..65),
        (waiting_for(json!({"ipv6": true})), 0..5),
        (waiting_for(json!({"ipv4": true})), 60..65),
        (waiting_for(json!({"cidrs": ["198.18.0.0/15"]})), 60..65),
        (waiting_for(json!({"devices": ["net0", "net1"]})), 120..125),
    ];
    for (settings, expected) in cases {
        let driver = Driver::new(sim!());
        let (_, seconds) = create(&driver, late(), merged(&two_nics, &settings)).await;
        assert!(expected.contains(&seconds), "waited {seconds} s for {settings}");
        assert_eq!(driver.take_warnings(), [""; 0]);
    }
}

#[tokio::test(start_paused = true)]
async fn s2_a_timeout_says_what_was_wanted_and_what_was_seen() {
    let driver = Driver::new(sim!());
    let settings = json!({"agent": [{"timeout": "30s", "wait_for_ip": [{"cidrs": ["192.0.2.0/24"]}]}]});
    let (state, _) = create(&driver, Behaviour::default(), settings).await;
    assert_warned(&driver, &["limit of 30 s", "Wanted: an address in 192.0.2.0/24", state["primary_ipv4"].text()]);
}

#[tokio::test(start_paused = true)]
async fn f28_interfaces_inside_the_guest_neither_satisfy_nor_block() {
    let driver = Driver::new(sim!());
    let docker = Behaviour { docker: true, lease_delay: Some(Duration::from_secs(20)), ..Behaviour::default() };
    let (state, seconds) = create(&driver, docker, json!({})).await;
    assert!((20..25).contains(&seconds) && state["primary_ipv4"].text().starts_with("198.1"));
    assert_eq!(state["device_ipv4_addresses"]["net0"][0], state["primary_ipv4"]);
    let lengths = ["network_interface_names", "ipv4_addresses", "ipv6_addresses", "mac_addresses"]
        .map(|name| state[name].items().len());
    assert_eq!(lengths, [4; 4]);

    let driver = Driver::new(sim!());
    let (_, seconds) = create(&driver, Behaviour { foreign_macs: true, ..Behaviour::default() }, json!({})).await;
    assert!((30..35).contains(&seconds));
    assert_warned(&driver, &["none of its NICs"]);

    let driver = Driver::new(sim!());
    let (state, seconds) =
        create(&driver, Behaviour { no_ipv4: true, slaac: true, ..Behaviour::default() }, json!({})).await;
    assert!((10..15).contains(&seconds) && state["primary_ipv6"].is_set() && state["primary_ipv4"].is_null());
}

#[tokio::test(start_paused = true)]
async fn reboot_waits_for_idleness_where_no_agent_answers() {
    let driver = Driver::new(sim!());
    let settings = merged(&waiting_for(json!({"disabled": true})), &json!({"reboot": true}));
    let (_, seconds) = create(&driver, dead(), settings).await;
    assert!((60..90).contains(&seconds), "waited {seconds} s");
    assert_eq!(take_power_calls(&driver.sim), ["start", "shutdown", "start"]);
}

#[tokio::test(start_paused = true)]
async fn f25_f29_silent_agents_are_asked_twice_and_starve_nobody() {
    let driver = Driver::new(sim!());
    let fleet: Vec<(String, Json)> = (100..125)
        .map(|id| (format!("{TYPE}.n{id}"), networked(json!({"vm_id": id, "agent": [{"timeout": "5s"}]}))))
        .collect();
    (100..120).for_each(|id| driver.sim.behave(id, |guest| guest.agent_dead = true));
    driver.try_apply_all(&fleet).await.unwrap();
    driver.try_plan_all(&fleet).await.unwrap();
    let questions =
        || {
            let asked = driver.sim.take_requests().into_iter().filter(|request| request.path.contains("/agent/"));
            asked.fold((0, 0), |(answered, silent), request| {
                if request.status == Some(200) { (answered + 1, silent) } else { (answered, silent + 1) }
            })
        };
    questions();
    driver.try_plan_all(&fleet).await.unwrap();
    assert_eq!(questions(), (5, 2));

    let known = driver.state(&fleet[24].0)["primary_ipv4"].clone();
    driver.sim.behave(124, |guest| guest.agent_dead = true);
    driver.take_warnings();
    assert!(driver.try_plan_all(&fleet).await.unwrap().iter().all(|planned| planned.action == Action::Nothing));
    assert_eq!(questions(), (4, 3));
    assert!(known.is_set() && driver.state(&fleet[24].0)["primary_ipv4"] == known);
    assert_warned(&driver, &["VM 124 keeps its last known addresses"]);
}
