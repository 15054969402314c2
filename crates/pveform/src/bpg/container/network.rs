//! Network interfaces, the addresses that they are given, and those that they turn out to have.
//!
//! Proxmox keeps an interface and its addresses in one key, which bpg splits between two blocks of equal position.

use std::time::Duration;

use pve_guest::{AddressWait, Addresses, Observed, Properties, Setting, Spec, Want};

use super::{inner, set_initialization, silence};
use crate::guest::binding::{self, Silence};
use crate::guest::fields::{mac_address, seconds, trimmed};
use crate::prelude::*;

const MOST_INTERFACES: usize = 32;
const FAMILIES: [(&str, [&str; 2]); 2] = [("ipv4", ["ip", "gw"]), ("ipv6", ["ip6", "gw6"])];
/// The wait where nothing says that an address must come.
const SHORT_WAIT: Duration = Duration::from_secs(10);

pub fn fields() -> Vec<Field> {
    let interface = [
        string("name").required().normalize(trimmed).doc("Name inside the container, such as `eth0`."),
        string("bridge").default("vmbr0").absent("").normalize(trimmed).doc("Bridge or VNet to attach to."),
        mac_address("mac_address")
            .api("hwaddr")
            .optional_computed()
            .absent("")
            .doc("MAC address. By default Proxmox makes one up, which stays with the interface's name."),
        int("vlan_id")
            .api("tag")
            .default(0)
            .zero_means_unset()
            .range(0..=4094)
            .doc("VLAN that its traffic is tagged with. 0 for none."),
        int("mtu").default(0).zero_means_unset().range(64..=65535).doc("MTU. 0 for the bridge's."),
        float("rate_limit")
            .api("rate")
            .default(0)
            .zero_means_unset()
            .range(0..)
            .doc("Most traffic in MB/s. 0 for no limit."),
        flag("firewall").default(false).doc("Apply the container's firewall rules to it."),
        flag("host_managed")
            .api("host-managed")
            .since(9, 1)
            .default(false)
            .doc("Have the node set its addresses, as an application image needs."),
        flag("enabled").local().default(true).doc("False leaves the slot empty."),
    ];
    let wait = [
        flag("ipv4").default(false).doc("Wait for an IPv4 address."),
        flag("ipv6").default(false).doc("Wait for a global IPv6 address."),
    ];
    let output = |name, doc| map(string(name)).local().computed().doc(doc);
    vec![
        blocks("network_interface", interface)
            .max_items(MOST_INTERFACES)
            .api("net")
            .doc("A network interface: the first is `net0`."),
        block("wait_for_ip", wait)
            .local()
            .doc("Addresses to wait for, up to `timeout_start`. Otherwise the wait is 10 seconds at most."),
        output("ipv4", "First IPv4 address of each interface, by its name."),
        output("ipv6", "First IPv6 address of each interface, by its name."),
    ]
}

pub fn ip_config() -> Field {
    let families = FAMILIES.map(|(name, [address, gateway])| {
        let part =
            |name, key, doc| string(name).api(key).default("").normalize(|text| text.trim().to_lowercase()).doc(doc);
        let parts = [
            part("address", address, "Address with its prefix length, `dhcp`, `manual`, or for IPv6 `auto`."),
            part("gateway", gateway, "Default gateway."),
        ];
        block(name, parts).flat().doc("Settings for this family of addresses.")
    });
    blocks("ip_config", families)
        .max_items(MOST_INTERFACES)
        .unsent()
        .doc("Addresses of the `network_interface` at the same position.")
}

fn ip_configs(state: &Value) -> &Value {
    &state["initialization"][0]["ip_config"]
}

/// Whether the interfaces are those of the clone's source, which the configuration only gives addresses.
fn inherits_interfaces(state: &Value) -> bool {
    silence(state) != Silence::Default && state["network_interface"].is_zero()
}

pub fn validate(call: &Call, config: &Value) {
    let (interfaces, addressed) = (&config["network_interface"], ip_configs(config).items().len());
    let known = !interfaces.is_unknown() && !config["clone"].is_unknown();
    if known && !inherits_interfaces(config) && addressed > interfaces.items().len() {
        call.warn(
            "An ip_config has no network_interface",
            "Each applies to the interface at the same position, so the last has no effect. Add an interface, or remove it.",
        );
    }
}

/// A generated MAC follows its interface's name, when removing or reordering blocks moves that to another slot.
pub fn adjust(plan: &mut Plan) {
    let (prior, config) = (&plan.prior["network_interface"], &plan.config["network_interface"]);
    let named = |list: &'_ Value, name: &Value| list.items().iter().position(|item| item["name"] == *name);
    for (index, interface) in plan.planned.items_mut("network_interface").iter_mut().enumerate() {
        let was = &prior[index];
        if !config[index]["mac_address"].is_zero()
            || was["name"] == interface["name"] && was["enabled"] == interface["enabled"]
        {
            continue;
        }
        match named(prior, &interface["name"]).map(|index| &prior[index]["mac_address"]) {
            Some(mac) if !mac.is_zero() => interface.set("mac_address", mac),
            None if named(config, &was["name"]).is_none() && !was["mac_address"].is_zero() && !config.has_unknown() => {
            }
            _ => interface.set("mac_address", Value::Unknown),
        }
    }
}

pub fn lower(table: &Table, state: &Value, earlier: &Value, spec: &mut Spec) -> Result<()> {
    let (configs, interfaces) = (ip_configs(state), "network_interface");
    let count = if inherits_interfaces(state) {
        let lists = [configs, ip_configs(earlier), &earlier[interfaces]];
        lists.map(|list| list.items().len()).into_iter().max().unwrap_or(0)
    } else {
        spec.owned.extend((silence(state) != Silence::Untouched).then_some("net"));
        state[interfaces].items().len()
    };
    for index in 0..count {
        let mut addresses = binding::properties(inner(table, "initialization.ip_config"), &configs[index])?;
        for (family, keys) in FAMILIES {
            let unnamed = configs[index][family].is_zero() && ip_configs(earlier)[index][family].is_zero();
            if unnamed && silence(state) == Silence::Untouched {
                addresses.retain(|key, _| !keys.contains(&key.as_str()));
            }
        }
        if let Some(properties) = slot(spec, index) {
            properties.extend(addresses);
        }
    }
    Ok(())
}

/// The properties wanted of one slot, unless it is to be empty.
fn slot(spec: &mut Spec, index: usize) -> Option<&mut Properties> {
    let blank = Want::Set(Setting::Properties(Properties::new()));
    match spec.settings.entry(format!("net{index}")).or_insert(blank) {
        Want::Set(Setting::Properties(properties)) => Some(properties),
        _ => None,
    }
}

pub fn complete(spec: &mut Spec, prior: &Value, planned: &Value) {
    // As with bpg, a clone does not take its source's addresses along.
    if prior.is_null() && inherits_interfaces(planned) && silence(planned) == Silence::Inherited {
        for index in ip_configs(planned).items().len()..MOST_INTERFACES {
            let keys = FAMILIES.into_iter().flat_map(|(_, keys)| keys);
            if let Some(properties) = slot(spec, index) {
                properties.extend(keys.map(|key| (key.to_owned(), None)));
            }
        }
    }
    // The MAC in the slot has gone with another interface.
    for (index, interface) in planned["network_interface"].items().iter().enumerate() {
        if interface["mac_address"].is_unknown()
            && prior["network_interface"][index].is_set()
            && let Some(properties) = slot(spec, index)
        {
            properties.insert("hwaddr".to_owned(), None);
        }
    }
}

pub fn lift(table: &Table, guest: &Observed, shape: &Value, state: &mut Value) {
    let (table, prior) = (inner(table, "initialization.ip_config"), ip_configs(shape));
    let untouched = silence(shape) == Silence::Untouched;
    let read = |index: usize| {
        let slot = format!("net{index}");
        if guest.get(&slot).is_none() {
            return prior[index].or(&Value::empty()).clone();
        }
        let mut config = binding::read_properties(table, &guest.properties(&slot), &prior[index]);
        for (family, _) in FAMILIES {
            if untouched && prior[index][family].is_zero() {
                config.take(family);
            }
        }
        config
    };
    let shown = if silence(shape) == Silence::Default { MOST_INTERFACES } else { 0 };
    let mut configs: Vec<Value> = (0..shown.max(prior.items().len())).map(read).collect();
    while configs.len() > prior.items().len() && configs.last().is_some_and(Value::is_zero) {
        configs.pop();
    }
    set_initialization(state, "ip_config", configs.into());
    // The block that stands for a gap among the slots needs a name like any other.
    for interface in state.items_mut("network_interface") {
        interface.set("name", interface["name"].text().to_owned());
    }
}

pub fn address_wait(state: &Value) -> AddressWait {
    let [ipv4, ipv6] = FAMILIES.map(|(family, _)| state["wait_for_ip"][0][family].is_true());
    AddressWait {
        ipv4,
        ipv6,
        timeout: Some(if ipv4 || ipv6 { seconds(&state["timeout_start"]) } else { SHORT_WAIT }),
        advice: "To wait longer, name the family in wait_for_ip, which waits for timeout_start. \
                 Later plans pick the addresses up when they appear.",
        ..AddressWait::default()
    }
}

pub fn show_addresses(state: &mut Value, reported: Option<&Addresses>) {
    let interfaces = || {
        let all = reported.into_iter().flat_map(|addresses| &addresses.0);
        all.filter(|interface| interface.name != "lo")
    };
    state.set("ipv4", Value::object(interfaces().map(|nic| (&nic.name, nic.ipv4.first().into()))));
    state.set("ipv6", Value::object(interfaces().map(|nic| (&nic.name, nic.ipv6.first().into()))));
}
