//! `proxmox_lxc_guest`: a container in the words of Telmate's VM.

use std::sync::LazyLock;

use pve::VmId;
use pve_guest::{CloneSource, Disposal, Kind, Observed, Origin, Place, Setting, Spec, Timeouts, Want, keys};

use super::super::fields::{self, optional_number};
use super::super::guest;
use super::super::slots::{Family, Key, inner, slot_blocks, variants};
use super::{credentials, image, mounts, networks};
use crate::guest::binding::{self, Silence};
use crate::guest::fields::{dns_name, guest_id, tag, trimmed};
use crate::guest::{Creation, Dialect, Memory, Names};
use crate::prelude::*;

const MOUNTS: [Family; 2] =
    [Family::only("root_mount", "rootfs"), Family::listed("mount", "mp", Key::Field("slot")).or_tree("mounts")];
const CARDS: Family = Family::listed("network", "net", Key::Field("id")).or_tree("networks");
const PRIVILEGES: [&str; 2] = ["privileged", "unprivileged"];
/// The features that allow a file system to be mounted, and that system.
const FILE_SYSTEMS: [(&str, &str); 2] = [("smb", "cifs"), ("nfs", "nfs")];

const EXAMPLE: &str = r#"resource "proxmox_lxc_guest" "wiki" {
  target_node  = "pve"
  name         = "wiki"
  unprivileged = true

  template {
    storage = "local"
    file    = "tiny.tar.gz"
  }

  root_mount {
    storage = "local-lvm"
    size    = "8G"
  }

  network {
    id        = "net0"
    name      = "eth0"
    bridge    = "vmbr0"
    ipv4_dhcp = true
  }
}
"#;

static DEFINITION: LazyLock<Definition> = LazyLock::new(|| {
    let groups = [
        guest::fields("guest_id"),
        guest::reboot_fields().into(),
        credentials().into(),
        origin(),
        settings(),
        volumes(),
        networks::modern().into(),
    ];
    Definition::sdk("A container, as Telmate/proxmox now describes one.", groups.into_iter().flatten())
        .example(EXAMPLE)
        .import_id("pve/lxc/100")
});

fn origin() -> Vec<Field> {
    let template = [
        string("storage").required().without_commas().normalize(trimmed).doc("Storage that holds the file."),
        string("file").required().without_commas().normalize(trimmed).doc("Name of the file."),
    ];
    let clone = [
        guest_id("id").replace().doc("Id of the container to clone."),
        string("name")
            .normalize(trimmed)
            .replace()
            .conflicts_with("id")
            .doc("Host name of the container to clone, in place of `id`."),
        flag("linked").default(false).replace().doc("Link the volumes to the template's, in place of copying them."),
        string("storage").normalize(trimmed).doc("Storage for the copies."),
    ];
    vec![
        guest::target_nodes(),
        block("template", template).local().doc("The template file that a new container is unpacked from. Changing it later does nothing."),
        block("clone", clone).local().replace().conflicts_with("template").doc("The container that this one is cloned from. Changing it replaces the container."),
        flag("unprivileged").local().doc("Map the container's users to harmless ones of the node. Changing it replaces the container. A clone follows its source."),
        flag("privileged").local().conflicts_with("unprivileged").doc("The opposite of `unprivileged`, and the default."),
    ]
}

fn settings() -> Vec<Field> {
    let cpu = [
        optional_number("cores").default(0).range(0..=8192).doc("Number of cores. 0 for all of the node's."),
        optional_number("limit")
            .api("cpulimit")
            .default(0)
            .range(0..=8192)
            .doc("Most processor time, in cores. 0 is no limit."),
        int("units").api("cpuunits").default(100).range(0..=500_000).doc("Weight against other guests."),
    ];
    let dns = [
        list(string("nameserver").normalize(trimmed)).joined(" ").doc("Name servers. By default the node's."),
        fields::search_domain(),
    ];
    let feature = |name, doc| flag(name).default(false).doc(doc);
    let features = |own: Vec<Field>| {
        let nesting = feature("nesting", "Allow containers inside it, and what newer systemd needs.");
        [
            nesting,
            feature("fuse", "Allow FUSE mounts."),
            feature("create_device_nodes", "Allow it to make device files.").api("mknod"),
        ]
        .into_iter()
        .chain(own)
        .collect()
    };
    let features = variants(vec![
        (
            PRIVILEGES[0],
            features(vec![feature("nfs", "Allow NFS mounts.").unsent(), feature("smb", "Allow SMB mounts.").unsent()]),
            "Features of a privileged container.",
        ),
        (
            PRIVILEGES[1],
            features(vec![feature("keyctl", "Allow the kernel's key store.")]),
            "Features of an unprivileged container.",
        ),
    ]);
    vec![
        dns_name("name").api("hostname").optional_computed().doc("Host name."),
        fields::description(),
        set(tag()).doc("Tags."),
        string("power_state").unsent().default("running").one_of(["running", "stopped"]).doc("Whether the container runs."),
        flag("start_at_node_boot").api("onboot").doc("Start the container when its node starts."),
        fields::startup_shutdown(),
        int("memory").default(512).range(16..).doc("Memory in MiB."),
        int("swap").default(512).range(0..).doc("Swap in MiB."),
        block("cpu", cpu).flat().always_sent().implied().doc("Processors."),
        block("dns", dns).flat().always_sent().implied().doc("Name resolution."),
        block("features", features).unsent().doc("What the container may do beyond the usual. All but `nesting` in an unprivileged container need a root login."),
        string("os").computed().doc("Distribution that Proxmox detected."),
        string("cpu_architecture").computed().doc("Architecture that Proxmox detected."),
    ]
}

fn volumes() -> Vec<Field> {
    const OPTIONS: [(&str, &str); 6] = [
        ("discard", "discard"),
        ("lazy_time", "lazytime"),
        ("no_atime", "noatime"),
        ("no_suid", "nosuid"),
        ("no_device", "nodev"),
        ("no_exec", "noexec"),
    ];
    let acl = || {
        string("acl")
            .one_of(["", "default", "false", "true"])
            .same_if(|prior, new| [prior, new].iter().all(|acl| matches!(acl.text(), "" | "default")))
            .convert(
                |acl| acl.text().parse::<bool>().ok().into(),
                |acl| pve::parse_flag(acl.text()).map(|on| on.to_string()).into(),
            )
            .doc("Turn ACLs on or off, whatever the file system's default.")
    };
    let quota = || flag("quota").doc("Allow user quotas in a privileged container.");
    let replicate =
        |default: bool| flag("replicate").default(default).absent(true).doc("Include the volume in replication jobs.");
    let of_volume =
        || [acl(), quota(), flag("backup").default(true).absent(false).doc("Include the volume in backups.")];
    let host_path = || {
        string("host_path")
            .unsent()
            .normalize(trimmed)
            .pattern("(/.*)?", "an absolute path")
            .doc("Path on the node. Setting it needs a root login.")
    };
    let mount = |own: Vec<Field>| -> Vec<Field> {
        let common = [
            string("guest_path").api("mp").required().normalize(trimmed).doc("Path in the container."),
            flag("read_only").api("ro").doc("Mount it read-only."),
            replicate(true),
        ];
        let options = OPTIONS.map(|(name, key)| mounts::option(format!("option_{name}"), key).default(false));
        own.into_iter().chain(common).chain(options).collect()
    };
    let listed = [
        string("slot")
            .local()
            .required()
            .normalize(|slot| format!("mp{}", slot.trim().to_lowercase().trim_start_matches("mp")))
            .pattern("mp(1?[0-9]?[0-9]|2[0-4][0-9]|25[0-5])", "mp0 to mp255")
            .doc("Slot, such as `mp0`."),
        string("type")
            .unsent()
            .default("data")
            .one_of(["bind", "data"])
            .doc("`data` for a volume, or `bind` for `host_path`."),
        host_path(),
    ];
    let slot = variants(vec![
        (
            "data",
            mount(mounts::sized(true).into_iter().chain(of_volume()).collect()),
            "A volume. Removing it keeps the volume as unused.",
        ),
        ("bind", mount(vec![host_path().required()]), "A path of the node."),
    ]);
    let root_options: Table =
        OPTIONS[..4].iter().map(|(name, key)| mounts::option(*name, key).default(false)).collect();
    let root = [
        acl(),
        quota(),
        replicate(false),
        block("options", root_options).unsent().implied().doc("Options for mounting it."),
    ];
    vec![
        block("root_mount", mounts::sized(true).into_iter().chain(root).collect::<Table>())
            .unsent()
            .required()
            .doc("The root file system."),
        blocks("mount", mount(listed.into_iter().chain(mounts::sized(false)).chain(of_volume()).collect()))
            .unsent()
            .keyed_by("slot")
            .max_items(256)
            .doc("A further volume, or a path of the node. Removing the block keeps a volume as unused."),
        block("mounts", slot_blocks("mp", 0..256, slot, "The mount in this slot."))
            .unsent()
            .conflicts_with("mount")
            .doc("Mounts by slot, in place of `mount`."),
    ]
}

pub struct LxcGuest;

impl Dialect for LxcGuest {
    fn kind(&self) -> Kind {
        Kind::Container
    }

    fn names(&self) -> &'static Names {
        &Names {
            node: "target_node",
            pool: "pool",
            tags: "tags",
            addresses: &[],
            harmless: &["description", "name", "tags", "pool"],
        }
    }

    fn definition(&self) -> Definition {
        DEFINITION.clone()
    }

    fn validate(&self, _call: &Call, config: &Value) -> Result<()> {
        for mount in config["mount"].items().iter().filter(|mount| !mount["type"].is_unknown()) {
            let (needed, foreign): (&[&str], _) =
                if mount["type"] == "bind" { (&["host_path"], "") } else { (&["storage", "size"], "host_path") };
            let fault = needed.iter().find(|name| mount[**name].is_zero()).map(|name| format!("has no {name}"));
            if let Some(fault) =
                fault.or(mount[foreign].non_empty().map(|_| format!("is a volume, but has a {foreign}")))
            {
                return Err(Diagnostic::error(
                    format!("The mount {} {fault}", mount["slot"]),
                    "A mount of the type data takes storage and size, and one of the type bind takes host_path.",
                )
                .at("mount"));
            }
        }
        guest::validate(config)
    }

    fn place(&self, state: &Value) -> Result<Place> {
        self.import(state["id"].text())
    }

    fn identify(&self, state: Value, place: &Place) -> Value {
        guest::identify(state, place, "guest_id")
    }

    fn import(&self, id: &str) -> Result<Place> {
        guest::place(Kind::Container, id)
    }

    fn adjust(&self, _cx: &Context, plan: &mut Plan, memory: &Memory) -> Result<()> {
        guest::plan_place(plan, memory, Kind::Container, "guest_id")?;
        guest::plan_origin(plan, memory, &["clone"], &[]);
        super::plan_credentials(plan, memory);
        if plan.prior.is_null() {
            return Ok(());
        }
        if plan.planned["unprivileged"] != plan.prior["unprivileged"] && plan.planned["clone"].is_zero() {
            plan.replace.push("unprivileged".into());
        } else if plan.config["privileged"].is_null() {
            // Telmate's state says `privileged` although its configuration does not.
            plan.planned.set(
                "privileged",
                plan.prior["privileged"]
                    .as_bool()
                    .filter(|_| !plan.planned["unprivileged"].is_true() || plan.prior["unprivileged"].is_true()),
            );
        }
        Ok(())
    }

    fn foresee(&self, plan: &mut Plan, steps: &pve_guest::Plan) {
        guest::foresee_reboot(plan, steps);
    }

    fn creation(&self, planned: &Value, config: &Value) -> Result<Creation> {
        let (node, id) = guest::birthplace(planned, "guest_id");
        let (clone, template) = (&planned["clone"][0], &planned["template"][0]);
        let origin = match guest::clone_source(Kind::Container, &clone["name"], &clone["id"], &node) {
            Some(source) => Origin::Clone(CloneSource {
                full: Some(!clone["linked"].is_true()),
                storage: clone["storage"].non_empty().map(str::to_owned),
                ..source
            }),
            None if template.is_set() => image(
                planned,
                config,
                format!("{}:vztmpl/{}", template["storage"], template["file"]),
                planned["unprivileged"].is_true(),
            ),
            None => {
                return Err(Diagnostic::error(
                    "The container has nothing to be made from",
                    "Add a template block, or a clone block with an id or a name.",
                )
                .at("template"));
            }
        };
        Ok(Creation { node, id, origin, reboot: None })
    }

    fn shows_pending(&self, state: &Value) -> bool {
        state["reboot_required"].is_true()
    }

    fn lower(&self, table: &Table, state: &Value, earlier: &Value) -> Result<Spec> {
        let mut spec = guest::spec(state, guest::power(&state["power_state"]));
        spec.owned.insert("net");
        binding::lower(table, state, earlier, Silence::Default, &mut spec)?;
        if let Some((_, table, features)) = features(table, state) {
            let mut properties = binding::properties(table, features)?;
            let systems: Vec<&str> = FILE_SYSTEMS
                .into_iter()
                .filter(|(name, _)| features[*name].is_true())
                .map(|(_, system)| system)
                .collect();
            if table.field("nfs").is_some() {
                properties.insert("mount".to_owned(), (!systems.is_empty()).then(|| systems.join(";")));
            }
            spec.settings.insert("features".to_owned(), Want::Set(Setting::Properties(properties)));
        }
        CARDS.lower(table, state, &mut spec, networks::lower_addresses)?;
        mounts::lower(&MOUNTS, table, state, &mut spec)?;
        Ok(spec)
    }

    fn complete(&self, spec: &mut Spec, _prior: &Value, planned: &Value, config: &Value, _id: Option<VmId>) {
        spec.restart = guest::restart(planned, config, &[]);
    }

    fn lift(&self, table: &Table, guest: &Observed, shape: &Value, everything: bool) -> Value {
        let mut state = binding::lift(table, guest, shape, Silence::Default);
        let unprivileged = guest.is_set("unprivileged");
        if shape["clone"].is_zero() {
            state.set("unprivileged", unprivileged);
        }
        if everything {
            CARDS.name_all(table, guest, &mut state);
            let block = Value::empty().with(PRIVILEGES[usize::from(unprivileged)], [Value::empty()]);
            state.set("features", guest.get("features").map(|_| [block]));
        }
        let found = guest.properties("features");
        let block = features(table, &state).map(|(name, table, prior)| {
            let mut features = binding::read_properties(table, &found, prior);
            for (name, system) in FILE_SYSTEMS.into_iter().filter(|(name, _)| table.field(name).is_some()) {
                features.set(name, keys::words(found.get("mount").unwrap_or_default()).contains(&system));
            }
            Value::empty().with(name, [features])
        });
        if let Some(block) = block {
            state.set("features", [block]);
        }
        CARDS.lift(table, guest, &mut state, |_, _| None, networks::lift_addresses);
        mounts::lift(&MOUNTS, table, guest, &mut state, everything);
        state
            .with("power_state", guest::power_name(guest.running))
            .with("reboot_required", guest.running && !guest.pending.is_empty())
            .with("pool", guest.pool.as_deref().unwrap_or_default())
            .with("os", guest.get("ostype"))
            .with("cpu_architecture", guest.get("arch"))
    }

    fn widen(&self, prior: &Value, planned: &Value) -> Value {
        let mut shape = prior.clone();
        MOUNTS.iter().chain([&CARDS]).for_each(|family| family.widen(&DEFINITION.table, &mut shape, planned));
        shape
    }

    fn timeouts(&self, cx: &Context, state: &Value) -> Timeouts {
        guest::limits(cx, state)
    }

    fn disposal(&self, _state: &Value, _guest: &Observed) -> Disposal {
        guest::DISPOSAL
    }

    fn attribute(&self, table: &Table, state: &Value, key: &str) -> Option<String> {
        let family = MOUNTS.iter().chain([&CARDS]).find(|family| family.has(key));
        family.map(|family| family.attribute(state).to_owned()).or_else(|| binding::attribute(table, key))
    }
}

/// The name, table and value of whichever block of features `state` has.
fn features<'a>(table: &'a Table, state: &'a Value) -> Option<(&'static str, &'a Table, &'a Value)> {
    let blocks = &state["features"][0];
    let name = PRIVILEGES.into_iter().find(|name| blocks[*name][0].is_set())?;
    Some((name, inner(inner(table, "features")?, name)?, &blocks[name][0]))
}
