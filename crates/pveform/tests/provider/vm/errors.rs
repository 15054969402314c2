//! What goes wrong gives one error that says what to do.

use super::*;

/// A driver whose token has these privileges on these paths, and no others.
pub async fn restricted(sim: Sim, grants: &[(&str, &str)]) -> Driver {
    sim.call("POST", "/access/users", json!({"userid": "tf@pve"})).await.unwrap();
    for (index, (path, privileges)) in grants.iter().enumerate() {
        let role = format!("Role{index}");
        sim.call("POST", "/access/roles", json!({"roleid": role, "privs": privileges})).await.unwrap();
        sim.call("PUT", "/access/acl", json!({"path": path, "roles": role, "users": "tf@pve"})).await.unwrap();
    }
    let token = sim.call("POST", "/access/users/tf@pve/token/ci", json!({"privsep": 0})).await.unwrap();
    Driver::new(sim).with_provider(json!({"api_token": format!("tf@pve!ci={}", token["value"].as_str().unwrap())}))
}

pub const VM_PRIVILEGES: &str = "VM.Allocate,VM.Audit,VM.Clone,VM.PowerMgmt,VM.Config.CPU,VM.Config.Memory,VM.Config.Disk,\
    VM.Config.HWType,VM.Config.Options,VM.Config.Network,VM.Config.CDROM,VM.Config.Cloudinit";
pub const AROUND_VMS: [(&str, &str); 2] =
    [("/storage", "Datastore.AllocateSpace,Datastore.Audit"), ("/sdn", "SDN.Use")];

#[tokio::test(start_paused = true)]
async fn a_missing_template_is_named() {
    let driver = Driver::new(sim!());
    let failure = driver.try_apply(VM, &vm(json!({"clone": [{"vm_id": 9000}]}))).await.unwrap_err();
    failure.assert_says("The source of the clone, VM 9000, does not exist");
    assert_eq!((failure.0.len(), failure.0[0].path.to_string()), (1, "clone".to_owned()));
}

#[tokio::test(start_paused = true)]
async fn a_failed_task_shows_the_end_of_its_log_and_the_vm_is_in_state() {
    let driver = Driver::new(sim!());
    driver.sim.behave(100, |guest| guest.start_fails = Some("kvm: no such accelerator".into()));
    let failure = driver.try_apply(VM, &vm(json!({}))).await.unwrap_err();
    failure.assert_says("VM 100 could not start");
    failure.assert_says("kvm: no such accelerator");
    assert!(failure.0.len() == 1 && driver.is_tainted(VM));
}

#[tokio::test(start_paused = true)]
async fn a_taken_id_is_an_error_and_never_adopted() {
    let driver = Driver::new(sim!());
    template(&driver.sim).await;
    driver.sim.call("POST", "/nodes/pve/qemu", json!({"vmid": 100})).await.unwrap();
    for settings in [json!({}), json!({"clone": [{"vm_id": 9000, "retries": 3}]})] {
        driver.try_apply(VM, &vm(settings)).await.unwrap_err().assert_says("The id 100 is taken");
        assert!(driver.state(VM).is_null());
    }
}

#[tokio::test(start_paused = true)]
async fn bad_input_is_refused_by_name() {
    let driver = Driver::new(sim!());
    for (settings, expected) in [
        (json!({"name": "under_score"}), "DNS name"),
        (json!({"disk": [{"interface": "scsi31"}]}), "scsi0 to scsi30"),
        (json!({"disk": [{"interface": "sata0", "queues": 2}]}), "Only SCSI disks have queues"),
        (json!({"disk": [disk("ide3", 1)], "cdrom": [{"file_id": "none"}]}), "same slot"),
        (json!({"network_device": [{"bridge": "vmbr0,tag=5"}]}), "comma"),
        (json!({"hostpci": [{"device": "hostpci0"}]}), "either id or mapping"),
        (json!({"agent": [{"timeout": "soon"}]}), "a duration"),
    ] {
        driver.try_apply(VM, &vm(settings)).await.unwrap_err().assert_says(expected);
    }
    assert_eq!(take_writes(&driver.sim), [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn f39_rights_in_one_pool_are_enough() {
    let sim = sim!();
    template(&sim).await;
    sim.call("POST", "/pools", json!({"poolid": "team"})).await.unwrap();
    let grants = [("/pool/team", VM_PRIVILEGES), ("/vms/9000", "VM.Audit,VM.Clone"), AROUND_VMS[0], AROUND_VMS[1]];
    let driver = restricted(sim, &grants).await;
    for origin in [json!({}), json!({"clone": [{"vm_id": 9000}], "agent": [{"enabled": false}]})] {
        let config = vm(merged(&origin, &json!({"pool_id": "team", "disk": [disk("scsi0", 8)]})));
        driver.apply(VM, &config).await;
        let saved = driver.instance(VM);
        driver.destroy(VM).await.unwrap();
        driver.save(VM, saved);
        assert_eq!(driver.plan(VM, &config).await.action, Action::Create, "a 403 on a free id means deleted");
    }

    driver.apply(VM, &vm(json!({"pool_id": "team"}))).await;
    driver.sim.call("PUT", "/pools", json!({"poolid": "team", "vms": "100", "delete": 1})).await.unwrap();
    driver.refresh(VM).await.unwrap_err().assert_says("VM.Audit on /vms/100");
}
