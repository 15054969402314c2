//! bpg's recorded containers, and the founding case of needless replacement, under the real CLI.

use super::*;

#[tokio::test]
async fn container_minimal() {
    switch_case("bpg/container-minimal").await;
}

#[tokio::test]
async fn container_full() {
    switch_case("bpg/container-full").await;
}

#[tokio::test]
async fn container_clone() {
    switch_case("bpg/container-clone").await;
}

fn resource(body: &str) -> String {
    format!(
        r#"resource "{TYPE}" "subject" {{
          node_name    = "pve"
          vm_id        = 100
          unprivileged = true
          operating_system {{ template_file_id = "local:vztmpl/tiny.tar.gz" }}
          disk {{ datastore_id = "local-lvm" }}
          network_interface {{ name = "eth0" }}
          initialization {{
            ip_config {{
              ipv4 {{ address = "dhcp" }}
            }}
            user_account {{
              password = "not a secret"
              keys     = ["{KEY}"]
            }}
          }}
          {body}
        }}"#
    )
}

fn with_mounts(mounts: &[(&str, &str, &str)]) -> String {
    let block = |(path, volume, size): &(&str, &str, &str)| {
        format!("mount_point {{\npath = {path:?}\nvolume = {volume:?}\nsize = {size:?}\n}}\n")
    };
    resource(&mounts.iter().map(block).collect::<String>())
}

#[tokio::test]
async fn s4_mounts_change_alone_generated_values_survive_and_an_import_is_adopted() {
    for sim in clusters(None) {
        let cli = Cli::new(sim).await;
        let (sim, kept) = (&cli.sim, ("/kept", "local-lvm", "1G"));
        cli.apply(&with_mounts(&[kept])).await;
        let untouched = || ["net0", "rootfs", "mp0"].map(|key| setting(sim, key));
        let before = untouched();
        for other in [&[("/new", "local-lvm", "1G")][..], &[("/new", "other", "2G")], &[]] {
            cli.apply(&with_mounts(&[other, &[kept]].concat())).await;
            assert_eq!(untouched(), before);
        }

        cli.run(&["state", "rm", CT]).await.success();
        cli.import(CT, "pve/100").await.success();
        take_writes(sim);
        cli.apply(&with_mounts(&[kept])).await;
        assert_eq!(take_writes(sim), [""; 0]);
        cli.destroy().await;
        assert_eq!(sim.guest_volumes(), []);
    }
}

#[cfg(unix)]
#[tokio::test]
async fn s4_a_timeout_or_an_interrupt_while_waiting_taints_nothing() {
    let waiting = |seconds: u32| resource(&format!("timeout_start = {seconds}\nwait_for_ip {{ ipv6 = true }}"));
    let finished =
        |cli: &Cli| !cli.state().to_string().contains("\"tainted\"") && cli.attributes(CT)["started"] == true;
    let cli = Cli::new(sim!()).await;
    cli.try_apply(&waiting(1)).await.success().assert_says("Wanted: an IPv6 address");
    assert!(finished(&cli));

    let cli = Cli::new(sim!()).await;
    let asked = async {
        while !cli.sim.requests().iter().any(|request| request.path.ends_with("/interfaces")) {
            tokio::time::sleep(std::time::Duration::from_millis(20)).await;
        }
    };
    cli.interrupt_apply(&waiting(600), asked).await;
    assert!(finished(&cli));
}

#[cfg(unix)]
#[tokio::test]
async fn idmap_is_written_over_ssh_before_the_first_start() {
    let password = format!("{:x}", fastrand::u128(..));
    for sim in clusters(Some(&password)) {
        let cli = Cli::new(sim).await;
        let ssh = cli.sim.listen_ssh(0).await.unwrap();
        let node = format!("node {{\nname = \"pve\"\naddress = \"127.0.0.1\"\nport = {}\n}}", ssh.port);
        let token = pve_sim::ROOT_TOKEN;
        cli.provider(&format!(
            "api_token = {token:?}\nssh {{\nusername = \"ops\"\npassword = {password:?}\n{node}\n}}"
        ));
        let range = |kind: &str, host: u32| {
            format!("idmap {{\ntype = {kind:?}\ncontainer_id = 0\nhost_id = {host}\nsize = 65536\n}}\n")
        };
        let lines = async || get(&cli.sim, "/nodes/pve/lxc/100/config").await["lxc"].take();

        cli.apply(&resource(&(range("uid", 100_000) + &range("gid", 200_000)))).await;
        assert_eq!(lines().await, json!([["lxc.idmap", "u 0 100000 65536"], ["lxc.idmap", "g 0 200000 65536"]]));
        assert_eq!(take_power_calls(&cli.sim), ["start"]);
        cli.apply(&resource("")).await.assert_says("for the change to idmap");
        assert_eq!(lines().await, Json::Null);
        assert_eq!(take_power_calls(&cli.sim), ["shutdown", "start"]);
    }
}
