//! `proxmox_lxc`: a container in Proxmox's own words.

use std::sync::LazyLock;

use pve::VmId;
use pve_guest::{CloneSource, Disposal, Kind, Observed, Origin, Place, Power, Restart, Spec, Timeouts, keys};

use super::super::fields;
use super::super::guest;
use super::super::slots::{Entry, Family, Key};
use super::{credentials, image, mounts, networks};
use crate::guest::binding::{self, Silence};
use crate::guest::fields::{description, dns_name, trimmed, volume_id};
use crate::guest::{Creation, Dialect, Memory, Names};
use crate::prelude::*;

const MOUNTS: [Family; 2] = [Family::only("rootfs", "rootfs"), Family::listed("mountpoint", "mp", Key::Field("slot"))];
const CARDS: Family = Family::listed("network", "net", Key::Position);

const EXAMPLE: &str = r#"resource "proxmox_lxc" "files" {
  target_node  = "pve"
  hostname     = "files"
  ostemplate   = "local:vztmpl/tiny.tar.gz"
  unprivileged = true
  start        = true

  rootfs {
    storage = "local-lvm"
    size    = "8G"
  }

  network {
    name   = "eth0"
    bridge = "vmbr0"
    ip     = "dhcp"
  }
}
"#;

static DEFINITION: LazyLock<Definition> = LazyLock::new(|| {
    let groups =
        [guest::fields("vmid"), guest::ha_fields().into(), credentials().into(), origin(), settings(), blocks_of_it()];
    let about = "A container, as Telmate/proxmox first described one. It is restarted only for what cannot be done while it runs: other changes stay pending.";
    Definition::sdk(about, groups.into_iter().flatten()).example(EXAMPLE).import_id("pve/lxc/100")
});

fn origin() -> Vec<Field> {
    vec![
        volume_id("ostemplate").local().replace().doc("Template file to unpack, or with `restore` a backup. Changing it replaces the container."),
        string("clone").local().normalize(trimmed).replace().doc("Host name of the container to clone, in place of `ostemplate`."),
        string("clone_storage").local().normalize(trimmed).doc("Storage for the volumes of a new full clone."),
        flag("full").local().doc("Copy a new clone's volumes. Otherwise they are linked to the template's."),
        flag("restore").local().doc("`ostemplate` is a backup to restore."),
        flag("force").local().doc("Let a new container overwrite one that has its `vmid`."),
        flag("unique").local().doc("Give a restored container new MAC addresses."),
        flag("ignore_unpack_errors").local().doc("Go on if some of the template cannot be unpacked."),
        int("bwlimit").local().range(0..).doc("Most KiB each second while the container is made."),
        flag("unprivileged").unsent().default(false).doc("Map the container's users to harmless ones of the node. It is settled when the container is made, and a clone follows its source."),
    ]
}

fn settings() -> Vec<Field> {
    let always = [
        string("arch")
            .default("amd64")
            .one_of(["amd64", "arm64", "armhf", "i386", "riscv32", "riscv64"])
            .doc("Architecture of the container's programs."),
        string("cmode").default("tty").one_of(["console", "shell", "tty"]).doc("What the web console connects to."),
        flag("console").default(true).doc("Give the container a `/dev/console`."),
        int("tty").default(2).range(0..=6).doc("Number of terminals."),
        int("cpulimit").default(0).range(0..=8192).doc("Most processor time, in cores. 0 is no limit."),
        int("cpuunits").default(1024).range(0..=500_000).doc("Weight against other guests."),
        int("memory").default(512).range(16..).doc("Memory in MiB."),
        int("swap").default(0).absent(512).range(0..).doc("Swap in MiB."),
        flag("onboot").default(false).doc("Start the container when its node starts."),
        flag("protection").default(false).doc("Refuse to destroy the container or to change its volumes."),
    ];
    let others = [
        dns_name("hostname").optional_computed().doc("Host name."),
        description().doc("Notes about the container, in Markdown."),
        fields::tags(),
        int("cores").optional_computed().absent(0).range(0..=8192).doc("Number of cores. 0, the default of a new container, is all of the node's. Left out later, it stays as it is."),
        string("ostype").optional_computed().doc("Distribution whose network files Proxmox writes, such as `debian` or `unmanaged`. By default it is detected."),
        fields::name_servers(),
        fields::search_domain(),
        fields::startup_text().doc("Place in the node's start and shutdown sequence, such as `order=2,up=30,down=60`."),
        volume_id("hookscript").doc("Snippet that the node runs as the container starts and stops. Setting it needs a root login."),
        flag("start").local().default(false).doc("Start a new container. Changing it starts or stops the container, which is otherwise left as it is found."),
        flag("template").unsent().doc("Make the container a template, which cannot be undone."),
        string("lock").local().optional_computed().doc("The lock that Proxmox holds on the container. It cannot be set, since the API could never lift it."),
        list(string("unused")).local().computed().doc("Volumes that the container owns, but that are in no slot."),
    ];
    always.into_iter().map(Field::always_sent).chain(others).collect()
}

fn blocks_of_it() -> Vec<Field> {
    let feature = |name, doc| flag(name).default(false).doc(doc);
    let features = [
        feature("nesting", "Allow containers inside it, and what newer systemd needs."),
        feature("keyctl", "Allow the kernel's key store in an unprivileged container."),
        feature("fuse", "Allow FUSE mounts."),
        feature("mknod", "Allow an unprivileged container to make device files."),
        string("mount")
            .default("")
            .normalize(|kinds| keys::words(kinds).join(";"))
            .doc("File systems that it may mount, such as `nfs;cifs`."),
    ];
    let root = [
        flag("ro").zero_means_unset().doc("Mount it read-only."),
        string("volume").local().computed().doc("Id of the volume."),
    ];
    let mount = [
        string("key")
            .local()
            .required()
            .doc("Any name that tells this block from the others. With the same key, another `slot` keeps the volume."),
        string("file").local().optional_computed().doc("Name of the volume on its storage."),
    ];
    let root: Table = mounts::sized(true).into_iter().chain(mounts::classic_flags()).chain(root).collect();
    let mount: Table = mounts::sized(false).into_iter().chain(mounts::classic_fields()).chain(mount).collect();
    vec![
        set(single_block("features", features)).max_items(1).always_sent().doc("What the container may do beyond the usual. All but `nesting` in an unprivileged container need a root login."),
        block("rootfs", root).unsent().optional_computed().doc("The root file system."),
        blocks("mountpoint", mount).unsent().keyed_by("key").doc("A further volume, or a path of the node. Removing the block keeps a volume as unused."),
        networks::classic(),
    ]
}

pub struct Lxc;

impl Dialect for Lxc {
    fn kind(&self) -> Kind {
        Kind::Container
    }

    fn names(&self) -> &'static Names {
        &Names {
            node: "target_node",
            pool: "pool",
            tags: "tags",
            addresses: &[],
            harmless: &["description", "hostname", "tags", "pool"],
        }
    }

    fn definition(&self) -> Definition {
        DEFINITION.clone()
    }

    fn validate(&self, _call: &Call, config: &Value) -> Result<()> {
        let mut slots: Vec<String> =
            MOUNTS[1].entries(&DEFINITION.table, config).into_iter().map(|entry| entry.slot).collect();
        slots.sort();
        match slots.windows(2).find(|pair| pair[0] == pair[1]) {
            Some(pair) => {
                Err(Diagnostic::error(format!("More than one mountpoint is {}", pair[0]), "Give each its own slot.")
                    .at("mountpoint"))
            }
            None => Ok(()),
        }
    }

    fn place(&self, state: &Value) -> Result<Place> {
        self.import(state["id"].text())
    }

    fn identify(&self, state: Value, place: &Place) -> Value {
        guest::identify(state, place, "vmid")
    }

    fn import(&self, id: &str) -> Result<Place> {
        guest::place(Kind::Container, id)
    }

    fn adjust(&self, _cx: &Context, plan: &mut Plan, memory: &Memory) -> Result<()> {
        guest::plan_place(plan, memory, Kind::Container, "vmid")?;
        guest::plan_origin(plan, memory, &["ostemplate", "clone"], &[]);
        super::plan_credentials(plan, memory);
        if plan.config["lock"].non_empty().is_some_and(|lock| plan.prior["lock"] != lock) {
            return Err(Diagnostic::error(
                "A container cannot be locked this way",
                "The API could neither change it again nor lift the lock. Remove lock, and see protection.",
            )
            .at("lock"));
        }
        let changed = |name: &str| {
            plan.prior.is_set()
                && plan.replace.is_empty()
                && plan.planned[name].as_bool().is_some_and(|now| now != plan.prior[name].is_true())
        };
        let settled = [
            ("unprivileged", changed("unprivileged") && plan.planned["clone"].is_zero()),
            (
                "template",
                plan.prior["template"].is_true() && plan.replace.is_empty() && plan.planned["template"].is_zero(),
            ),
        ];
        if let Some((name, _)) = settled.into_iter().find(|(_, refused)| *refused) {
            let detail = format!(
                "Set {name} = {}, or have the container rebuilt, and its volumes lost, by marking it with `taint`.",
                plan.prior[name].is_true()
            );
            return Err(
                Diagnostic::error(format!("Proxmox cannot change {name} on {}", plan.prior["id"]), detail).at(name)
            );
        }
        Ok(())
    }

    fn foresee(&self, plan: &mut Plan, steps: &pve_guest::Plan) {
        if guest::renames(steps, None) {
            plan.planned.set("unused", Value::Unknown);
        }
        for family in MOUNTS {
            let written = family.entries(&DEFINITION.table, &plan.config);
            let forget = |entry: &Entry| {
                let left_out = |name: &&str| {
                    entry.table.field(name).is_some()
                        && written.iter().any(|new| new.slot == entry.slot && new.item[*name].is_zero())
                };
                let stale = ["volume", "file"]
                    .into_iter()
                    .filter(left_out)
                    .filter(|_| guest::renames(steps, Some(&entry.slot)));
                Some(stale.fold(entry.item.clone(), |item, name| item.with(name, Value::Unknown)))
            };
            family.edit(&DEFINITION.table, &mut plan.planned, &|_| None, &forget);
        }
    }

    fn creation(&self, planned: &Value, config: &Value) -> Result<Creation> {
        let (node, id) = guest::birthplace(planned, "vmid");
        let origin = match (
            guest::clone_source(Kind::Container, &planned["clone"], &Value::Null, &node),
            planned["ostemplate"].non_empty(),
        ) {
            (Some(source), _) => Origin::Clone(CloneSource {
                full: planned["full"].is_true().then_some(true),
                storage: planned["clone_storage"].non_empty().map(str::to_owned),
                bandwidth: planned["bwlimit"].as_int().filter(|limit| *limit > 0),
                ..source
            }),
            (None, Some(file)) => image(planned, config, file.to_owned(), planned["unprivileged"].is_true()),
            (None, None) => {
                return Err(Diagnostic::error("The container has nothing to be made from", "Set ostemplate or clone.")
                    .at("ostemplate"));
            }
        };
        Ok(Creation { node, id, origin, reboot: None })
    }

    fn ha_names(&self) -> Option<[&'static str; 2]> {
        Some(guest::HA_NAMES)
    }

    fn lower(&self, table: &Table, state: &Value, earlier: &Value) -> Result<Spec> {
        let mut spec = guest::spec(state, Some(if state["start"].is_true() { Power::Running } else { Power::Stopped }));
        spec.template = state["template"].is_true();
        for (name, parameter) in [
            ("restore", "restore"),
            ("force", "force"),
            ("unique", "unique"),
            ("ignore_unpack_errors", "ignore-unpack-errors"),
            ("bwlimit", "bwlimit"),
        ] {
            spec.at_creation
                .extend((!state[name].is_zero()).then(|| (parameter, state[name].as_i64().unwrap_or(1).to_string())));
        }
        binding::lower(table, state, earlier, silence(state), &mut spec)?;
        if state["cores"] == 0 {
            spec.set("cores", "");
        }
        CARDS.lower(table, state, &mut spec, networks::finish_classic)?;
        mounts::lower(&MOUNTS, table, state, &mut spec)?;
        Ok(spec)
    }

    fn complete(&self, spec: &mut Spec, prior: &Value, _planned: &Value, config: &Value, _id: Option<VmId>) {
        // After a move back, Telmate would read an absent `cmode` as empty.
        spec.spelled_out.extend(prior.is_null().then_some("cmode"));
        for entry in MOUNTS.iter().flat_map(|family| family.entries(&DEFINITION.table, config)) {
            mounts::stop_replicating(spec, &entry.slot, entry.item);
        }
        spec.restart =
            Restart::Allowed { except_for: spec.settings.keys().chain(spec.volumes.keys()).cloned().collect() };
    }

    fn lift(&self, table: &Table, guest: &Observed, shape: &Value, everything: bool) -> Value {
        let mut state = binding::lift(table, guest, shape, silence(shape));
        // Telmate never showed features that the configuration does not name, and so never removed them.
        if shape["features"].is_zero() && !everything {
            state.take("features");
        }
        if shape["clone"].is_zero() {
            state.set("unprivileged", guest.is_set("unprivileged"));
        }
        if everything {
            state.set("start", guest.running);
            CARDS.name_all(table, guest, &mut state);
        }
        CARDS.lift(table, guest, &mut state, |_, _| None, |entry, _, card| card.set("id", keys::index(&entry.slot)));
        mounts::lift(&MOUNTS, table, guest, &mut state, everything);
        let unused: Value = guest.slots("unused").into_iter().filter_map(|slot| guest.get(slot)).collect();
        state
            .with("unused", unused)
            .with("lock", guest.get("lock").unwrap_or_default())
            .with("template", guest.is_set("template"))
            .with("pool", guest.pool.as_deref().unwrap_or_default())
    }

    fn widen(&self, prior: &Value, planned: &Value) -> Value {
        // `start` is never read, so this is how the next apply learns to finish a restart that was cut short.
        let mut shape = prior.clone().with("start", prior["start"].is_true() && !planned["start"].is_true());
        MOUNTS.iter().chain([&CARDS]).for_each(|family| family.widen(&DEFINITION.table, &mut shape, planned));
        shape
    }

    fn timeouts(&self, cx: &Context, state: &Value) -> Timeouts {
        guest::limits(cx, state)
    }

    fn disposal(&self, _state: &Value, _guest: &Observed) -> Disposal {
        guest::DISPOSAL
    }

    fn attribute(&self, table: &Table, _state: &Value, key: &str) -> Option<String> {
        let family = MOUNTS.iter().chain([&CARDS]).find(|family| family.has(key));
        family.map(|family| family.list.to_owned()).or_else(|| binding::attribute(table, key))
    }
}

/// Telmate sends a clone only the settings that have a value.
fn silence(state: &Value) -> Silence {
    if state["clone"].is_zero() { Silence::Default } else { Silence::Inherited }
}
