//! An id that has passed to another container.

use super::*;

async fn applied() -> Option<(Driver, Json)> {
    let driver = drivers().pop()?;
    let config = networked(json!({"started": false, "initialization": [{"hostname": "ours"}]}));
    driver.apply(CT, &config).await;
    Some((driver, config))
}

#[tokio::test(start_paused = true)]
async fn a_container_that_took_over_the_id_is_left_alone() {
    let Some((driver, config)) = applied().await else { return };
    let stranger = json!({
        "vmid": 100, "ostemplate": "local:vztmpl/tiny.tar.gz", "hostname": "theirs", "unprivileged": 1,
        "rootfs": "local-lvm:4", "net0": "name=eth0,bridge=vmbr0",
    });
    driver.sim.call("DELETE", "/nodes/pve/lxc/100", Json::Null).await.unwrap();
    driver.sim.call("POST", "/nodes/pve/lxc", stranger).await.unwrap();
    take_writes(&driver.sim);
    for _ in 0..2 {
        let refusal = driver.try_apply(CT, &config).await.unwrap_err();
        refusal.assert_says("is not the container that this resource made");
        refusal.assert_says("It was called ours, and is now called theirs");
    }
    driver.destroy(CT).await.unwrap_err().assert_says("state rm");
    assert_eq!(take_writes(&driver.sim), [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn a_new_hostname_or_a_new_mac_is_only_drift() {
    let Some((driver, config)) = applied().await else { return };
    for drift in [json!({"hostname": "renamed"}), json!({"net0": "name=eth0,bridge=vmbr0"})] {
        edit(&driver.sim, drift).await;
        driver.apply(CT, &config).await;
        assert_eq!(setting(&driver.sim, "hostname"), "ours");
    }
    let both = json!({
        "initialization": [{"hostname": "moved"}], "network_interface": [{"mac_address": "02:00:00:00:00:07"}],
    });
    driver.apply(CT, &merged(&config, &both)).await;
    driver.destroy(CT).await.unwrap();
}
