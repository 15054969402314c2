//! The datacenter's options.

use pve::{PropertyString, Version};

use super::notes;
use crate::prelude::*;

const KEYBOARDS: &str =
    "de de-ch da en-gb en-us es fi fr fr-be fr-ca fr-ch hu is it ja lt mk nl no pl pt pt-br sv sl tr";

pub fn options() -> Generic {
    let bandwidth = |name, part| int(name).api("bwlimit").part(part).range(0..);
    let scheduler = |field: Field, part| field.api("crs").part(part);
    let balancing = |field, part| scheduler(field, part).since(9, 2).requires("crs_ha_auto_rebalance");
    let next_id = [
        int("lower").range(100..=999_999_999).doc("Lowest id to hand out."),
        int("upper").range(100..=1_000_000_000).doc("Ids stay below this."),
    ];
    let definition = Definition::framework(
        "The options of the whole cluster. Those that are left out keep their value, and destroying unsets the rest.",
        [
            id(),
            notes().doc("Notes that the web interface shows for the datacenter."),
            string("keyboard").one_of(KEYBOARDS.split(' ')).doc("Default keyboard layout of VNC consoles."),
            string("language")
                .pattern("[a-z]{2,3}(_[A-Z]{2})?", "a language code, such as `en` or `pt_BR`")
                .doc("Default language of the web interface."),
            string("console")
                .one_of(["html5", "xtermjs", "vv", "applet"])
                .normalize(|viewer| viewer.replace("applet", "html5"))
                .doc("Default console viewer. `vv` is SPICE, and `applet` means `html5`."),
            string("email_from").doc("Sender of the cluster's mail."),
            string("http_proxy")
                .pattern("http://.*", "a URL that starts with `http://`")
                .doc("Proxy for the nodes' downloads."),
            string("mac_prefix").optional_computed().doc("Start of generated MAC addresses, such as `02:00:00`."),
            int("max_workers").range(1..).doc("Most guests that a node starts or stops at once in a bulk action."),
            string("ha_shutdown_policy")
                .api("ha")
                .part("shutdown_policy")
                .one_of(["freeze", "failover", "migrate", "conditional"])
                .doc("What happens to HA guests when their node shuts down."),
            string("migration_type")
                .api("migration")
                .part("type")
                .bare()
                .absent("secure")
                .one_of(["secure", "insecure"])
                .doc("Whether migrations are encrypted, as they are by default."),
            string("migration_cidr")
                .api("migration")
                .part("network")
                .doc("Network that migrations use, such as `10.1.0.0/24`."),
            nested("next_id", next_id).api("next-id").doc("Range from which free guest ids are chosen."),
            notify(),
            bandwidth("bandwidth_limit_clone", "clone").doc("Limit for cloning disks, in KiB/s."),
            bandwidth("bandwidth_limit_default", "default").doc("Limit wherever no other is set, in KiB/s."),
            bandwidth("bandwidth_limit_migration", "migration").doc("Limit for migrating guests, in KiB/s."),
            bandwidth("bandwidth_limit_move", "move").doc("Limit for moving disks, in KiB/s."),
            bandwidth("bandwidth_limit_restore", "restore").doc("Limit for restoring backups, in KiB/s."),
            scheduler(string("crs_ha"), "ha").optional_computed().one_of(["basic", "static", "dynamic"]).doc(
                "How HA picks a node: by number of guests, by their sizes, or, from Proxmox VE 9.1.8, by their load.",
            ),
            scheduler(flag("crs_ha_rebalance_on_start"), "ha-rebalance-on-start")
                .doc("Picks the best node whenever an HA guest starts."),
            scheduler(flag("crs_ha_auto_rebalance"), "ha-auto-rebalance")
                .since_patch(9, 1, 8)
                .doc("Migrates HA guests when the nodes' loads differ too much."),
            balancing(int("crs_ha_auto_rebalance_threshold"), "ha-auto-rebalance-threshold")
                .range(0..=100)
                .doc("Imbalance, in percent, above which guests are migrated."),
            balancing(int("crs_ha_auto_rebalance_hold_duration"), "ha-auto-rebalance-hold-duration")
                .range(0..)
                .doc("Number of HA rounds that the imbalance must last."),
            balancing(int("crs_ha_auto_rebalance_margin"), "ha-auto-rebalance-margin")
                .range(0..=100)
                .doc("Least improvement, in percent, that is worth a migration."),
            balancing(string("crs_ha_auto_rebalance_method"), "ha-auto-rebalance-method")
                .one_of(["bruteforce", "topsis"])
                .doc("How the possible migrations are scored."),
        ],
    )
    .example(
        r#"resource "proxmox_cluster_options" "this" {
  keyboard = "en-us"
  next_id  = { lower = 1000, upper = 2000 }
}"#,
    )
    .import_id("cluster");
    Generic::new("/cluster/options", definition).singleton().id("cluster").hooks(Options)
}

fn notify() -> Field {
    let fields = [
        string("ha_fencing_mode").api("fencing").one_of(["always", "never"]).doc("Whether fencing a node is reported."),
        string("ha_fencing_target").api("target-fencing").doc("Target for reports of fencing."),
        string("package_updates")
            .api("package-updates")
            .one_of(["auto", "always", "never"])
            .doc("Whether new packages are reported. `auto` does so with a subscription."),
        string("package_updates_target").api("target-package-updates").doc("Target for reports of new packages."),
        string("replication").one_of(["always", "never"]).doc("Whether failed replication is reported."),
        string("replication_target").api("target-replication").doc("Target for reports of replication."),
    ];
    nested("notify", fields).doc("Old notification settings. Proxmox VE 8.1 and later heed only `package_updates`, and use matchers for the rest.")
}

struct Options;

#[async_trait]
impl Hooks for Options {
    async fn read(&self, generic: &Generic, cx: &Context, prior: &Value) -> Result<Option<Value>> {
        Ok(generic.fetch(cx, prior).await?.map(|reply| {
            let mut state = generic.state_from(&reply, prior);
            // An import shows a type that is written down, even if it is the default.
            if reply["migration"].is_set() && state["migration_type"].is_null() {
                state.set("migration_type", "secure");
            }
            state
        }))
    }

    async fn plan(&self, cx: &Context, plan: &mut Plan) -> Result<()> {
        if cx.is_configured() && plan.planned["crs_ha"] == "dynamic" {
            cx.require(Version(9, 1, 8), "crs_ha = \"dynamic\"").await?;
        }
        Ok(())
    }

    async fn write(&self, cx: &Context, change: &mut Change, mut request: Request<'_>) -> Result<()> {
        // Proxmox refuses a network that comes without a type.
        if let Some(mut migration) = request.params.get("migration").map(PropertyString::parse)
            && migration.get("type").is_none()
        {
            migration.set("type", "secure")?;
            request.params.set("migration", migration.to_string());
        }
        request.send(cx, change).await.map(drop)
    }
}
