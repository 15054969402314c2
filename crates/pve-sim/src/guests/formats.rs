//! The formats of guests' parameters that the schema only names.

use serde_json::{Value, json};

use super::text::{among, list};
use crate::error::Result;
use crate::pattern::is_match;
use crate::props::Props;
use crate::registry::Registry;
use crate::schema::ensure;

/// The built-in CPU models, by family.
const CPU_TYPES: &str = concat!(
    r"^(486|athlon|core2duo|coreduo|host|max|kvm(32|64)|qemu(32|64)|pentium[23]?|phenom",
    r"|x86-64-v(2|2-AES|3|4)|Opteron_G[1-5]|cortex-a\d+|neoverse-\w+|a64fx",
    r"|(Broadwell|Cascadelake|ClearwaterForest|Conroe|Cooperlake|DiamondRapids|EPYC|GraniteRapids",
    r"|Haswell|Icelake|IvyBridge|KnightsMill|Nehalem|Penryn|SandyBridge|SapphireRapids",
    r"|SierraForest|Skylake|Westmere)(-\w+)*|custom-.+)$"
);
const BASE64: &str = r"[A-Za-z0-9+\/]+={0,2}";
const PCI_ID: &str = r"([a-f0-9]{4,}:)?[a-f0-9]{2}:[a-f0-9]{2}(\.[a-f0-9])?";

pub fn register(registry: &mut Registry) {
    registry.format("pve-hotplug-features", |features| {
        let known = |feature: &&str| among(feature, "network disk cpu memory usb cloudinit");
        match list(features).find(|feature| !known(feature)) {
            Some(other) if !among(features, "0 1") => fail!("invalid hotplug feature '{other}'"),
            _ => Ok(()),
        }
    });
    registry.format("pve-cpuset", |set| {
        ensure(is_match(r"^\d+(-\d+)?(,\d+(-\d+)?)*$", set), || format!("invalid range: {set}"))
    });
    registry.format("pve-qm-bootdev", |device| {
        let bootable = is_match(r"^(ide|sata|scsi|virtio|net|usb|hostpci)\d+$", device);
        ensure(bootable, || format!("invalid boot device '{device}'"))
    });
    registry.format("pve-lxc-mp-string", |path| {
        let illegal = path.split('/').skip(1).any(|part| among(part, ". ..")) || path.starts_with("../");
        ensure(!illegal, || format!("{path} contains illegal character sequences"))
    });
    registry.format("pve-lxc-dev-string", |path| {
        let legal = path.starts_with("/dev/") && !path.contains("/../");
        ensure(legal, || format!("{path} is not a valid device path"))
    });
    registry.format("lxc-ip-with-ll-iface", |address| {
        crate::schema::check_format("ip", address.split('%').next().unwrap_or_default(), "")
    });
    register_properties(registry);
}

fn register_properties(registry: &mut Registry) {
    let (text, flag) = (|| json!({"type": "string"}), || json!({"type": "boolean"}));
    let pattern = |pattern: &str| json!({"type": "string", "pattern": pattern});
    let format = |format: &str| json!({"type": "string", "format": format});
    let choice = |choices: &[&str]| json!({"type": "string", "enum": choices});
    let integer = || json!({"type": "integer"});
    let mut add = |name, default_key: &str, mut keys: Value, check: fn(&Props) -> Result<()>| {
        for (key, rule) in keys.as_object_mut().into_iter().flatten() {
            rule["optional"] = 1.into();
            if key == default_key {
                rule["default_key"] = 1.into();
            }
        }
        registry.property_format(name, keys, check);
    };
    let unchecked = |_: &Props| Ok(());

    let boot = json!({"legacy": pattern("[acdn]{1,4}"), "order": format("pve-qm-bootdev-list")});
    add("pve-qm-boot", "legacy", boot, unchecked);

    let snippets = ["meta", "network", "user", "vendor"].map(|key| (key, format("pve-volume-id")));
    add("pve-qm-cicustom", "", snippets.into_iter().collect(), unchecked);

    let addresses = json!({
        "ip": format("pve-ipv4-config"), "ip6": format("pve-ipv6-config"),
        "gw": {"type": "string", "format": "ipv4", "requires": "ip"},
        "gw6": {"type": "string", "format": "ipv6", "requires": "ip6"},
    });
    add("pve-qm-ipconfig", "", addresses, unchecked);

    let texts = ["family", "manufacturer", "product", "serial", "sku", "version"];
    let mut smbios: Value = texts.map(|key| (key, pattern(BASE64))).into_iter().collect();
    smbios["uuid"] = pattern("[a-fA-F0-9]{8}(?:-[a-fA-F0-9]{4}){3}-[a-fA-F0-9]{12}");
    smbios["base64"] = flag();
    add("pve-qm-smbios1", "", smbios, unchecked);

    let cpu = json!({
        "cputype": text(), "flags": pattern(r"[+-][\w.-]+(;[+-][\w.-]+)*"), "hidden": flag(),
        "hv-vendor-id": pattern("[a-zA-Z0-9]{1,12}"), "phys-bits": text(), "level": integer(),
        "guest-phys-bits": integer(), "reported-model": text(),
    });
    add("pve-vm-cpu-conf", "cputype", cpu, |cpu| match cpu.get("cputype") {
        None => fail!("CPU is missing cputype"),
        Some(model) if is_match(CPU_TYPES, model) => Ok(()),
        Some(model) => {
            fail!("Built-in cputype '{model}' is not defined (missing 'custom-' prefix?)")
        }
    });

    let mut pci = json!({
        "host": pattern(&format!("{PCI_ID}(;{PCI_ID})*")), "mapping": format("pve-configid"),
        "romfile": pattern("[^,;]+"), "mdev": pattern(r"[^/\.:]+"), "driver": choice(&["vfio", "keep"]),
        "rombar": flag(), "pcie": flag(), "x-vga": flag(), "legacy-igd": flag(),
    });
    for id in ["vendor-id", "device-id", "sub-vendor-id", "sub-device-id"] {
        pci[id] = pattern("0x[0-9a-fA-F]{4}");
    }
    add("pve-qm-hostpci", "host", pci, unchecked);

    let sources = choice(&["/dev/urandom", "/dev/random", "/dev/hwrng"]);
    let rng = json!({"source": sources, "max_bytes": integer(), "period": integer()});
    add("pve-qm-rng", "source", rng, unchecked);

    let actions = choice(&["reset", "shutdown", "poweroff", "pause", "debug", "none"]);
    let watchdog = json!({"model": choice(&["i6300esb", "ib700"]), "action": actions});
    add("pve-qm-watchdog", "model", watchdog, unchecked);

    let sev = json!({
        "type": choice(&["std", "es", "snp"]), "no-debug": flag(), "no-key-sharing": flag(),
        "allow-smt": flag(), "kernel-hashes": flag(),
    });
    add("pve-qemu-sev-fmt", "type", sev, unchecked);
}
