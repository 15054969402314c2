//! The `initialization` block: the cloud-init drive, and what Proxmox puts on it.

use pve::Secret;
use pve_guest::{CloudInitDrive, Observed, Setting, Spec, Want};

use super::drives::{file_format, interface, shown_format};
use super::seed;
use crate::bpg::placement::silence;
use crate::guest::Memory;
use crate::guest::binding::Silence;
use crate::guest::fields::{MASK, complete_password, decode_keys, encode_keys, key_lines, trimmed, volume_id};
use crate::prelude::*;

pub fn field() -> Field {
    let file = |name, part, doc| volume_id(name).optional_computed().api("cicustom").part(part).absent("").doc(doc);
    let fields = [
        string("datastore_id")
            .local()
            .without_commas()
            .default("local-lvm")
            .normalize(trimmed)
            .doc("Storage for the cloud-init drive. Data given as text goes here if it takes ISOs, and otherwise to `local` or another storage that does."),
        interface(
            "(ide[0-3]|sata[0-5]|scsi([12]?[0-9]|30))?",
            "ide0 to ide3, sata0 to sata5, or scsi0 to scsi30",
        )
        .optional_computed()
        .doc("Slot of the drive. By default the one that it has, or `ide2`."),
        file_format()
            .same_if(|prior, new| prior.is_zero() && *new == "raw")
            .doc("Format of the drive on file storage."),
        string("type")
            .api("citype")
            .optional_computed()
            .absent("")
            .one_of(["", "configdrive2", "nocloud", "opennebula"])
            .doc("Layout of the data. By default `nocloud`, or `configdrive2` for Windows."),
        flag("upgrade")
            .api("ciupgrade")
            .optional_computed()
            .absent(true)
            .doc("Upgrade the guest's packages on its first boot, as Proxmox does by default."),
        file(
            "user_data_file_id",
            "user",
            "Snippet to use as user data, in place of `user_account`.",
        ),
        file(
            "network_data_file_id",
            "network",
            "Snippet to use as network data, in place of `ip_config` and `dns`.",
        ),
        file(
            "vendor_data_file_id",
            "vendor",
            "Snippet to use as vendor data, which adds to the rest.",
        ),
        file("meta_data_file_id", "meta", "Snippet to use as metadata."),
        dns(),
        ip_config(),
        user_account(),
    ];
    let fields: Table = fields.into_iter().chain(seed::fields()).collect();
    block("initialization", fields)
        .flat()
        .doc("Cloud-init. A change restarts a running VM, since the guest reads this only while it boots.")
}

fn dns() -> Field {
    let is_address = |server: &Value| {
        server.text().parse::<std::net::IpAddr>().map(drop).map_err(|_| "It must be an IP address.".to_owned())
    };
    let split = |text: &Value| text.text().split([' ', ',', ';']).filter(|server| !server.is_empty()).collect();
    let fields = [
        string("domain")
            .api("searchdomain")
            .default("")
            .normalize(trimmed)
            .doc("Search domain. By default the node's."),
        list(string("servers").normalize(trimmed).check(is_address))
            .api("nameserver")
            .convert(|servers| servers.strings().collect::<Vec<_>>().join(" ").into(), split)
            .doc("Name servers. By default the node's."),
    ];
    block("dns", fields).flat().doc("Name resolution.")
}

fn ip_config() -> Field {
    let family = |name, [address, gateway]: [&'static str; 2], choices| {
        let text = |name, key| string(name).api(key).default("").normalize(|text| text.trim().to_lowercase());
        block(
            name,
            [
                text("address", address).doc(choices),
                text("gateway", gateway).doc("Default gateway, for a static address."),
            ],
        )
        .flat()
    };
    let fields = [
        family("ipv4", ["ip", "gw"], "Address with its prefix length, or `dhcp`.").doc("IPv4 settings."),
        family("ipv6", ["ip6", "gw6"], "Address with its prefix length, `dhcp` or `auto`.").doc("IPv6 settings."),
    ];
    blocks("ip_config", fields)
        .max_items(32)
        .api("ipconfig")
        .doc("Addresses of the `network_device` at the same position.")
}

fn user_account() -> Field {
    let fields = [
        string("username").api("ciuser").normalize(trimmed).doc("Name of the account, in place of the image's default."),
        list(string("keys")).api("sshkeys").same_if(|prior, new| key_lines(prior) == key_lines(new)).convert(encode_keys, decode_keys).doc("Public SSH keys that may log in."),
        string("password")
            .local()
            .api("cipassword")
            .sensitive()
            .default("")
            .same_if(|prior, _| *prior == MASK)
            .doc("Password, or its hash. It is kept in the state; a row of asterisks there, from an import, equals any password."),
        string("password_wo").local().write_only().conflicts_with("password").doc("Like `password`, but never in a plan or the state."),
        int("password_wo_version").local().requires("password_wo").doc("Change it to have `password_wo` written again."),
    ];
    block("user_account", fields).flat().doc("The account that cloud-init makes.")
}

/// bpg's state has what a clone inherited within a written block, and bpg never removes that. Doing so would repeat
/// the guest's first boot.
pub fn adjust(plan: &mut Plan, memory: &Memory) {
    if plan.prior["clone"].is_zero() || !memory.may_be_a_peers() {
        return;
    }
    let [config, prior] = [&plan.config, &plan.prior].map(|state| &state["initialization"][0]);
    let [planned] = plan.planned.items_mut("initialization") else {
        return;
    };
    let inheritable = [("user_account", ["username", "keys"]), ("dns", ["domain", "servers"])];
    for (block, names) in inheritable {
        for name in names {
            let inherited = &prior[block][0][name];
            if let [planned] = planned.items_mut(block)
                && config[block][0][name].is_null()
                && !inherited.is_zero()
            {
                planned.set(name, inherited);
            }
        }
    }
}

pub fn lower(state: &Value, spec: &mut Spec) {
    let block = &state["initialization"][0];
    if !block.is_set() {
        return;
    }
    let text = |name: &str| block[name].non_empty().map(str::to_owned);
    spec.cloud_init = Want::Set(CloudInitDrive {
        slot: text("interface"),
        storage: text("datastore_id"),
        format: text("file_format"),
    });
    if let Some(password) = block["user_account"][0]["password"].non_empty() {
        spec.password = Want::Set(Secret::new(password));
    }
}

pub fn complete(spec: &mut Spec, prior: &Value, planned: &Value, config: &Value) {
    let [before, after, written] = [prior, planned, config].map(|state| &state["initialization"][0]["user_account"][0]);
    complete_password(spec, "password", before, after, written);
    // A clone that names any file of its own inherits none.
    if let (true, Some(Want::Set(Setting::Properties(files)))) = (prior.is_null(), spec.settings.get_mut("cicustom"))
        && !files.is_empty()
        && silence(planned) != Silence::Untouched
    {
        for part in ["user", "network", "vendor", "meta"] {
            files.entry(part.to_owned()).or_default();
        }
    }
}

/// Adds what the table does not bind. `shape` is the state before the table's own fields were read into `state`.
pub fn lift(guest: &Observed, shape: &Value, state: &mut Value, shows_all: bool, everything: bool) {
    let prior = &shape["initialization"][0];
    let drive = guest.cloud_init_drive();
    let mut block = state["initialization"][0].clone();
    if !(block.is_set() || shows_all && drive.is_some()) {
        return;
    }
    if !seed::lift(guest, shape, &mut block) {
        block.set("interface", drive.as_ref().map_or("", |drive| &drive.slot));
        block.set("datastore_id", drive.as_ref().and_then(|drive| drive.storage()).unwrap_or_default());
        block.set("file_format", drive.as_ref().and_then(|drive| shown_format(drive, prior)).unwrap_or_default());
    }
    match (guest.get("cipassword").is_some(), block.items_mut("user_account")) {
        (false, [account]) => account.set("password", ""),
        (true, [account]) if everything => account.set("password", MASK),
        (true, []) if everything => block.set("user_account", [Value::empty().with("password", MASK)]),
        _ => {}
    }
    state.set("initialization", [block]);
}
