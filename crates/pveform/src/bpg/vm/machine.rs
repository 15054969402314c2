//! The blocks that describe the machine itself: processors, memory and firmware tables.

use pve::VmId;
use pve_guest::{Setting, Spec, Want};

use crate::guest::fields::trimmed;
use crate::guest::hardware::{mark_smbios_encoded, smbios};
use crate::prelude::*;

const RANGES: &str = r"(\d+(-\d+)?(;\d+(-\d+)?)*)?";

pub fn fields() -> Vec<Field> {
    let systems =
        ["l24", "l26", "other", "solaris", "w2k", "w2k3", "w2k8", "win7", "win8", "win10", "win11", "wvista", "wxp"];
    let system = string("type")
        .api("ostype")
        .default("other")
        .one_of(systems)
        .doc("Kind of guest system. `l26` is any current Linux.");
    vec![
        cpu(),
        memory(),
        numa(),
        smbios(),
        amd_sev(),
        block("operating_system", [system])
            .flat()
            .always_sent()
            .doc("The guest's system, by which Proxmox tunes the virtual hardware."),
    ]
}

fn cpu() -> Field {
    let fields = [
        string("type")
            .api("cpu")
            .part("cputype")
            .default("qemu64")
            .normalize(trimmed)
            .pattern(r"[\w.-]+", "a CPU model, such as host or x86-64-v2-AES")
            .doc("Model that the guest sees, such as `host`, `x86-64-v2-AES` or `custom-<name>`."),
        list(string("flags").pattern(r"[+-][\w.-]+", "a CPU flag after + or -, such as +aes"))
            .api("cpu")
            .part("flags")
            .doc("CPU flags to turn on (`+aes`) or off (`-pcid`)."),
        int("cores").default(1).range(1..=2304).doc("Cores in each socket."),
        int("sockets").default(1).range(1..=16).doc("Number of sockets."),
        int("hotplugged")
            .api("vcpus")
            .default(0)
            .range(0..=2304)
            .zero_means_unset()
            .doc("How many of the cores are plugged in. 0 for all."),
        float("limit")
            .api("cpulimit")
            .default(0)
            .range(0..=128)
            .zero_means_unset()
            .doc("Most CPU time that the VM may use, in cores. 0 for no limit."),
        int("units")
            .api("cpuunits")
            .optional_computed()
            .absent(0)
            .range(0..=262_144)
            .doc("Weight of the VM when the node's CPUs are contended. Proxmox caps it at 10000."),
        flag("numa").default(false).doc("Show the guest a NUMA topology, which hot-plugging memory needs."),
        string("affinity")
            .default("")
            .pattern(r"(\d+(-\d+)?(,\d+(-\d+)?)*)?", "host cores, such as 0,2-5")
            .doc("Host cores to run on, such as `0,2-5`. Needs a root login."),
        string("architecture")
            .api("arch")
            .default("")
            .one_of(["aarch64", "x86_64"])
            .doc("Architecture to emulate, by default the node's. Needs a root login."),
    ];
    block("cpu", fields).flat().always_sent().doc("Processors.")
}

fn memory() -> Field {
    let mebibytes = |name, default: u32| int(name).default(default).range(i64::from(default.min(64))..=268_435_456);
    let fields = [
        mebibytes("dedicated", 512).api("memory").part("current").doc("Memory in MiB."),
        mebibytes("floating", 0)
            .api("balloon")
            .doc("Least memory in MiB that ballooning leaves the guest. 0 removes the balloon device."),
        mebibytes("shared", 0)
            .api("ivshmem")
            .part("size")
            .zero_means_unset()
            .doc("Memory in MiB to share with the host or other VMs. Needs a root login."),
        string("hugepages")
            .default("")
            .one_of(["2", "1024", "any"])
            .doc("Size in MiB of the huge pages that back the memory. Needs a root login."),
        flag("keep_hugepages")
            .api("keephugepages")
            .default(false)
            .zero_means_unset()
            .doc("Keep the huge pages reserved after the VM stops. Needs a root login."),
    ];
    block("memory", fields).flat().always_sent().doc("Memory.")
}

fn numa() -> Field {
    let ranges = |name| {
        string(name)
            .normalize(|list| list.replace(',', ";").replace(' ', ""))
            .pattern(RANGES, "numbers or ranges, such as 0-3;8")
    };
    let fields = [
        string("device")
            .local()
            .required()
            .pattern("numa[0-7]", "numa0 to numa7")
            .doc("Slot, from `numa0` to `numa7`."),
        ranges("cpus").required().doc("The VM's CPUs that belong to this NUMA node, such as `0-3;8`."),
        int("memory").required().range(64..).doc("Memory of this NUMA node, in MiB."),
        ranges("hostnodes").doc("Host NUMA nodes to take the memory from."),
        string("policy")
            .default("preferred")
            .one_of(["bind", "interleave", "preferred"])
            .doc("How strictly the memory keeps to `hostnodes`."),
    ];
    blocks("numa", fields).keyed_by("device").doc("A NUMA node of the VM.")
}

fn amd_sev() -> Field {
    let fields = [
        string("type").default("std").one_of(["es", "snp", "std"]).doc("Variant: plain SEV, SEV-ES or SEV-SNP."),
        flag("allow_smt")
            .api("allow-smt")
            .default(true)
            .doc("Let an SEV-SNP guest run on a host with simultaneous multithreading."),
        flag("kernel_hashes")
            .api("kernel-hashes")
            .default(false)
            .doc("Include the kernel's hashes in the launch measurement."),
        flag("no_debug").api("no-debug").default(false).doc("Forbid debugging the guest."),
        flag("no_key_sharing").api("no-key-sharing").default(false).doc("Forbid sharing keys with other guests."),
    ];
    block("amd_sev", fields).api("amd-sev").doc("Encrypts the VM's memory with AMD SEV. Needs a root login.")
}

/// Adds the properties that follow from others, and have no attribute.
pub fn complete(spec: &mut Spec, id: Option<VmId>) {
    mark_smbios_encoded(spec);
    if let Some(Want::Set(Setting::Properties(shared))) = spec.settings.get_mut("ivshmem")
        && let Some(size) = shared.get("size")
    {
        shared.insert("name".to_owned(), id.filter(|_| size.is_some()).map(|id| format!("vm-{id}-ivshmem")));
    }
}
