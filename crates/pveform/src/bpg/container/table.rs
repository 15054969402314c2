//! The container's top-level attributes and its plain blocks. The others are in the modules beside this one.

use super::{identity, network, origin, volumes};
use crate::guest::fields::{description, guest_id, node_name, startup, tag, timeout, trimmed, volume_id};
use crate::prelude::*;

const EXAMPLE: &str = r#"resource "proxmox_virtual_environment_container" "web" {
  node_name    = "pve"
  unprivileged = true

  operating_system {
    template_file_id = "local:vztmpl/tiny.tar.gz"
    type             = "debian"
  }
  disk {
    datastore_id = "local-lvm"
    size         = 8
  }
  mount_point {
    volume = "local-lvm"
    size   = "10G"
    path   = "/srv"
    backup = true
  }
  network_interface {
    name = "eth0"
  }
  initialization {
    hostname = "web"
    ip_config {
      ipv4 {
        address = "dhcp"
      }
    }
  }
}"#;

pub fn definition() -> Definition {
    let fields =
        [settings(), resources(), access(), origin::fields(), identity::fields(), network::fields(), volumes::fields()];
    Definition::sdk(
        "An LXC container, made from a template file, cloned or restored, or a template for such clones.",
        fields.into_iter().flatten(),
    )
    .example(EXAMPLE)
    .import_id("pve/100")
    .identity(crate::guest::identity())
}

fn settings() -> Vec<Field> {
    vec![
        node_name().doc("Node that runs the container. Changing it migrates, with a restart."),
        guest_id("vm_id")
            .api("vmid")
            .optional_computed()
            .doc("Id of the container. By default the lowest free one. Changing it replaces."),
        string("pool_id")
            .unsent()
            .api("pool")
            .default("")
            .normalize(trimmed)
            .doc("Pool that the container belongs to. Never written, its membership is not managed."),
        description().default("").doc("Notes shown in the web interface, in Markdown."),
        list(tag()).doc("Tags, in any order. Case matters only if the cluster keeps it."),
        volume_id("hook_script_file_id")
            .api("hookscript")
            .default("")
            .doc("Executable snippet that the node runs around starts and stops. Needs a root login."),
        flag("protection")
            .default(false)
            .always_sent()
            .doc("Refuse to destroy the container or to change its volumes."),
        flag("start_on_boot")
            .api("onboot")
            .default(true)
            .absent(false)
            .always_sent()
            .doc("Start the container when its node boots."),
        flag("started")
            .unsent()
            .default(true)
            .doc("Whether the container runs. Stopping it is forced after `timeout_delete`."),
        flag("template").unsent().default(false).doc("Turn the container into a template, which cannot be undone."),
        startup(),
        timeout("timeout_clone", 1800).doc("Seconds that cloning may take."),
        timeout("timeout_create", 1800).doc("Seconds that creating the container may take."),
        timeout("timeout_delete", 60)
            .doc("Seconds that the container gets to shut down. For a restart it gets at least 300."),
        timeout("timeout_start", 300)
            .doc("Seconds that starting the container may take, and that `wait_for_ip` waits."),
        timeout("timeout_update", 1800).doc("Seconds that each step of a change may take, such as a migration."),
    ]
}

fn resources() -> Vec<Field> {
    let cpu = [
        string("architecture")
            .api("arch")
            .default("amd64")
            .one_of(["amd64", "arm64", "armhf", "i386", "riscv32", "riscv64"])
            .doc("Architecture of the container's programs."),
        int("cores").default(1).range(1..=8192).doc("Number of cores that it may run on."),
        float("limit")
            .api("cpulimit")
            .default(0)
            .range(0..=8192)
            .zero_means_unset()
            .doc("Most CPU time that it may use, in cores. 0 for no limit."),
        int("units")
            .api("cpuunits")
            .optional_computed()
            .absent(0)
            .range(0..=500_000)
            .doc("Its weight when the node's CPUs are contended."),
    ];
    let memory = [
        int("dedicated").api("memory").default(512).range(16..=268_435_456).doc("Memory in MiB."),
        int("swap").default(0).range(0..=268_435_456).doc("Swap in MiB."),
    ];
    let console = [
        flag("enabled").api("console").default(true).doc("Give the container `/dev/console`."),
        int("tty_count").api("tty").default(2).range(0..=6).doc("Number of terminals."),
        string("type")
            .api("cmode")
            .default("tty")
            .one_of(["console", "shell", "tty"])
            .doc("What Proxmox's console opens: `/dev/console`, a shell with no login, or a terminal."),
    ];
    let keys = |name, fields: Table, doc| block(name, fields).flat().always_sent().implied().doc(doc);
    vec![
        keys("cpu", cpu.into(), "Processors."),
        keys("memory", memory.into(), "Memory, which changes without a restart."),
        keys("console", console.into(), "Consoles."),
    ]
}

/// What the container may do on its node.
fn access() -> Vec<Field> {
    let feature = |name, doc| flag(name).default(false).doc(doc);
    let features = [
        feature("nesting", "Allow containers inside it, which systemd also needs."),
        feature("keyctl", "Allow the `keyctl` system call, which Docker needs."),
        feature("fuse", "Allow FUSE mounts."),
        feature("mknod", "Allow making some device nodes."),
        list(string("mount").pattern(r"\w+", "a type of file system, such as nfs or cifs"))
            .unordered()
            .joined(";")
            .doc("Types of file system that it may mount, such as `nfs`."),
    ];
    let owner = |name, doc| int(name).default(0).range(0..).zero_means_unset().doc(doc);
    let device = [
        string("path")
            .required()
            .normalize(trimmed)
            .pattern("/dev/.+", "a path under /dev")
            .doc("Device on the node, which appears at the same path."),
        string("mode")
            .default("0660")
            .pattern("0[0-7]{3}", "an octal mode, such as 0660")
            .doc("Permissions of the device in the container."),
        owner("uid", "User that owns the device in the container."),
        owner("gid", "Group that owns the device in the container."),
        flag("deny_write").api("deny-write").default(false).doc("Allow reading only."),
    ];
    vec![
        block("features", features).always_sent().implied().doc(
            "Extra abilities, from the next start on. All need a root login, except `nesting` on an unprivileged container.",
        ),
        blocks("device_passthrough", device).max_items(128).api("dev")
            .doc("A device of the node: the first is `dev0`. Needs a root login."),
    ]
}
