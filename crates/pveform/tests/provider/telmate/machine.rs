//! A VM's power, addresses, origin and deprecated attributes.

use super::*;

fn networked(settings: Json) -> Json {
    merged(&vm(json!({"agent": 1, "skip_ipv6": true, "network": card()})), &settings)
}

fn boots(driver: &Driver) -> u32 {
    driver.sim.guest(100).unwrap().boots
}

#[tokio::test(start_paused = true)]
async fn f32_without_automatic_reboot_there_is_no_power_call() {
    let driver = Driver::new(sim!());
    let manual = |settings| merged(&vm(json!({"automatic_reboot": false})), &settings);
    driver.apply(VM, &manual(json!({}))).await;
    let strict = manual(json!({"memory": 1024, "automatic_reboot_severity": "error"}));
    driver.try_plan(VM, &strict).await.err().unwrap().assert_says("automatic_reboot is false");
    assert!(driver.try_apply(VM, &manual(json!({"memory": 1024}))).await.unwrap()["reboot_required"].is_true());
    assert_warned(&driver, "Proxmox has stored memory");
    driver.assert_no_changes(VM, &manual(json!({"memory": 1024}))).await;

    driver.sim.call("POST", "/nodes/pve/qemu/100/status/stop", Json::Null).await.unwrap();
    let state = driver.apply(VM, &manual(json!({"memory": 1024, "description": "Off"}))).await;
    assert_eq!(
        (boots(&driver), state["power_state"].text(), state["reboot_required"].is_true()),
        (1, "stopped", false)
    );
}

#[tokio::test(start_paused = true)]
async fn f03_a_change_to_cicustom_restarts_the_vm_and_keeps_it() {
    let driver = Driver::new(sim!());
    let with = |name: &str| {
        driver.sim.put_file("pve", &format!("local:snippets/{name}"), format!("#cloud-config\n# {name}\n")).unwrap();
        vm(
            json!({"cicustom": format!("user=local:snippets/{name}"), "disk": [{"slot": "ide2", "type": "cloudinit", "storage": "local-lvm"}]}),
        )
    };
    driver.apply(VM, &with("a")).await;
    update(&driver, VM, &with("b")).await;
    assert_warned(&driver, "replace_triggered_by");
    assert_eq!(boots(&driver), 2);
}

#[tokio::test(start_paused = true)]
async fn f11_an_imported_clone_is_adopted_without_a_write() {
    let driver = Driver::new(sim!());
    template(&driver.sim).await;
    let config = merged(
        &networked(json!({})),
        &clone(
            json!({"full_clone": false, "cipassword": "secret", "force_recreate_on_change_of": "a", "disk": [disk("scsi0", "4G")]}),
        ),
    );
    driver.apply(VM, &config).await;
    assert_eq!(driver.plan(VM, &merged(&config, &json!({"clone": "silver"}))).await.action, Action::Replace);
    assert_eq!(
        driver.plan(VM, &merged(&config, &json!({"force_recreate_on_change_of": "b"}))).await.action,
        Action::Replace
    );
    driver.assert_no_changes(VM, &merged(&config, &json!({"clone": null}))).await;

    driver.forget(VM);
    driver.import(VM, "pve/qemu/100").await.unwrap();
    take_writes(&driver.sim);
    update(&driver, VM, &config).await;
    assert_eq!(take_writes(&driver.sim), [""; 0]);
    driver.import(VM, "pve/lxc/100").await.unwrap_err().assert_says("as in pve/qemu/100");
}

#[tokio::test(start_paused = true)]
async fn f21_a_taken_id_is_an_error_unless_force_create_is_written() {
    let driver = Driver::new(sim!());
    driver.sim.call("POST", "/nodes/pve/qemu", json!({"vmid": 100, "scsi0": "local-lvm:1"})).await.unwrap();
    let data = data_in(&driver.sim, "scsi0");
    driver.try_apply(VM, &vm(json!({}))).await.unwrap_err().assert_says("The id 100 is taken");
    driver.apply(VM, &vm(json!({"force_create": true, "disk": [disk("scsi0", "2G")]}))).await;
    assert_eq!((data_in(&driver.sim, "scsi0"), setting(&driver.sim, "name")), (data, "subject".into()));
}

#[tokio::test(start_paused = true)]
async fn f25_f28_f29_addresses_are_the_first_cards_and_outlast_a_silent_agent() {
    let driver = Driver::new(sim!());
    driver.sim.behave(100, |guest| guest.docker = true);
    let address = driver.apply(VM, &networked(json!({}))).await["default_ipv4_address"].clone();
    assert!(address.text().starts_with("198.1"));
    let renamed = networked(json!({"description": "Harmless"}));
    assert_eq!(driver.plan(VM, &renamed).await.plan.planned["ssh_host"], address);

    driver.sim.behave(100, |guest| guest.agent_dead = true);
    driver.sim.take_requests();
    assert_eq!(driver.refresh(VM).await.unwrap()["default_ipv4_address"], address);
    assert_eq!(driver.sim.requests().iter().filter(|request| request.path.contains("/agent/")).count(), 1);
    assert_warned(&driver, "keeps its last known addresses");
}

#[tokio::test(start_paused = true)]
async fn a_static_address_or_no_connection_info_spares_the_agent() {
    let fixed = json!({"ipconfig0": "ip=198.18.0.9/24, ip6=2001:db8::9/64", "disk": [{"slot": "ide2", "type": "cloudinit", "storage": "local-lvm"}]});
    for (settings, expected) in
        [(fixed, ["198.18.0.9", "2001:db8::9", "22"]), (json!({"define_connection_info": false}), [""; 3])]
    {
        let driver = Driver::new(sim!());
        let state = driver.apply(VM, &networked(settings)).await;
        assert_eq!(["ssh_host", "default_ipv6_address", "ssh_port"].map(|name| state[name].text()), expected);
        assert!(!driver.sim.requests().iter().any(|request| request.path.contains("/agent/")));
    }
}

#[tokio::test(start_paused = true)]
async fn the_wait_is_for_each_family_that_is_not_skipped() {
    let driver = Driver::new(sim!());
    driver.sim.behave(100, |guest| (guest.no_ipv4, guest.slaac) = (true, true));
    driver.apply(VM, &networked(json!({"skip_ipv6": null, "agent_timeout": 20}))).await;
    assert_warned(&driver, "an IPv4 and an IPv6 address on net0");
    let state = driver.apply(VM, &networked(json!({"skip_ipv6": null, "skip_ipv4": true, "memory": 1024}))).await;
    assert!(state["ssh_host"].text().contains(':'));
    assert!(!driver.take_warnings().iter().any(|warning| warning.contains("without the address")));
}

#[tokio::test(start_paused = true)]
async fn f33_destroy_does_not_wait_for_a_guest_that_ignores_shutdown() {
    let driver = Driver::new(sim!());
    driver.apply(VM, &vm(json!({"name": "noagent"}))).await;
    take_writes(&driver.sim);
    driver.destroy(VM).await.unwrap();
    assert_eq!(take_writes(&driver.sim), ["POST /nodes/pve/qemu/100/status/stop", "DELETE /nodes/pve/qemu/100"]);
}

#[tokio::test(start_paused = true)]
async fn deprecated_attributes_and_their_successors_build_the_same_vm() {
    let driver = Driver::new(sim!());
    let old = vm(
        json!({"desc": "Old", "cores": 2, "cpu_type": "kvm64", "onboot": true, "startup": "up=30, order=2", "vm_state": "stopped", "tags": "B,a"}),
    );
    let new = json!({"description": "Old", "cpu": [{"cores": 2, "type": "kvm64"}], "start_at_node_boot": true, "startup_shutdown": [{"order": 2, "startup_delay": 30}], "power_state": "stopped", "tags": "a;b"});
    driver.apply(VM, &old).await;
    take_writes(&driver.sim);
    assert_eq!(driver.apply(VM, &vm(new)).await["cpu"][0]["cores"], 2);
    driver.apply(VM, &old).await;
    assert_eq!(take_writes(&driver.sim), [""; 0]);

    let drift = json!({"description": "New", "sockets": 2, "onboot": 0, "startup": "order=1"});
    driver.sim.call("PUT", "/nodes/pve/qemu/100/config", drift).await.unwrap();
    update(&driver, VM, &old).await;
    assert_eq!(["description", "sockets", "onboot"].map(|key| setting(&driver.sim, key)), ["Old", "1", "1"]);
    assert!(setting(&driver.sim, "startup").contains("up=30"));
}

#[tokio::test(start_paused = true)]
async fn bad_input_names_the_way_out() {
    let driver = Driver::new(sim!());
    let cases = [
        (json!({"pxe": true, "boot": "order=scsi0"}), "Name a network card in boot"),
        (json!({"target_node": null}), "Set target_node"),
        (json!({"target_nodes": ["pve"]}), "Remove one of them"),
        (json!({"disk": [{"slot": "scsi0", "storage": "local-lvm"}]}), "scsi0 has no size"),
        (json!({"disk": [disk("scsi0", "big")]}), "such as 512M"),
        (json!({"disk": [disk("scsi0", "1G"), disk("SCSI0", "2G")]}), "More than one disk"),
        (json!({"disks": [{"virtio": [{"virtio2": [{"cdrom": [{}]}]}]}]}), "Use an IDE, SATA or SCSI slot"),
        (json!({"clone": "nothing"}), "the VM nothing, does not exist"),
    ];
    for (settings, advice) in cases {
        driver.try_apply(VM, &vm(settings)).await.unwrap_err().assert_says(advice);
    }
    assert_eq!(take_writes(&driver.sim), [""; 0]);
    driver.apply(VM, &vm(json!({"pxe": true, "boot": "order=net0", "network": card()}))).await;
}
