//! Every field of the container's table.

use super::*;

#[tokio::test(start_paused = true)]
async fn every_field() {
    let driver = Driver::new(sim!(nodes: 2)).as_root();
    make_pools(&driver.sim).await;
    for name in ["a", "b"] {
        driver.sim.put_file("pve", &format!("local:snippets/{name}.sh"), "#!/bin/sh\n").unwrap();
    }
    driver.sim.put_file("pve", "local:vztmpl/other.tar.gz", "archive").unwrap();
    let base = networked(json!({"initialization": [{"ip_config": null}]}));
    let bind = json!({"mount_point": [{"volume": "/mnt/a", "path": "/a"}]});
    EveryField::new(TYPE, base)
        .import_id(|state| format!("pve/{}", state["id"]))
        .sample("node_name", "pve2", "pve")
        .sample("pool_id", "a", "b")
        .sample("hook_script_file_id", "local:snippets/a.sh", "local:snippets/b.sh")
        .sample("operating_system.template_file_id", "local:vztmpl/other.tar.gz", "local:vztmpl/tiny.tar.gz")
        .sample("features.mount", ["nfs"], ["cifs", "nfs"])
        .sample("device_passthrough.path", "/dev/fuse", "/dev/net/tun")
        .sample("device_passthrough.mode", "0600", "0666")
        .along_with("device_passthrough", json!({"device_passthrough": [{"path": "/dev/kvm"}]}))
        .sample("initialization.dns.servers", ["198.18.0.2"], ["198.18.0.3", "198.18.0.2"])
        .sample("initialization.dns.server", "198.18.0.2", "198.18.0.3")
        .sample("initialization.ip_config.ipv4.address", "198.18.0.9/24", "dhcp")
        .sample("initialization.ip_config.ipv4.gateway", "198.18.0.1", "198.18.0.2")
        .sample("initialization.ip_config.ipv6.address", "2001:db8::9/64", "auto")
        .sample("initialization.ip_config.ipv6.gateway", "2001:db8::1", "2001:db8::2")
        .sample("initialization.user_account.keys", [KEY], [KEY.replace("a@", "b@")])
        .sample("network_interface.name", "eth1", "eth2")
        .sample("network_interface.bridge", "vmbr1", "vmbr0")
        .sample("network_interface.mac_address", "02:00:00:00:00:01", "02:00:00:00:00:02")
        .along_with("network_interface.bridge", json!({"started": false}))
        .sample("disk.datastore_id", "other", "local-lvm")
        .sample("disk.size", 5, 6)
        .sample("disk.mount_options", ["noatime"], ["nosuid", "noatime"])
        .along_with("mount_point", bind)
        .sample("mount_point.volume", "/mnt/b", "/mnt/c")
        .sample("mount_point.path", "/b", "/c")
        .sample("mount_point.mount_options", ["noatime"], ["nosuid", "noatime"])
        .sample("timeout_start", 100, 200)
        .sample("timeout_create", 100, 200)
        .sample("timeout_update", 100, 200)
        .along_with("disk.quota", json!({"unprivileged": false}))
        .along_with("mount_point.quota", json!({"unprivileged": false}))
        .tested_elsewhere([
            "vm_id",
            "clone",
            "restore",
            "template",
            "idmap",
            "disk.replicate",
            "mount_point.size",
            "network_interface.enabled",
            "initialization.user_account.password_wo",
        ])
        .run(&driver)
        .await;
}
