//! Scheduled backups.

use pve::{PropertyString, Version};

use crate::prelude::*;

pub fn job() -> Generic {
    let fleecing = [
        flag("enabled").optional_computed().bare().doc("Whether to use it."),
        string("storage").doc("Storage for the temporary images."),
    ];
    let performance = [
        int("max_workers").api("max-workers").range(1..=256).doc("Number of parallel readers for a VM."),
        int("pbs_entries_max")
            .api("pbs-entries-max")
            .range(1..)
            .doc("Most files that a container's backup to PBS holds in memory."),
    ];
    let definition = Definition::framework(
        "A job that backs guests up on a schedule. Destroying it keeps the backups.",
        [
            // A job that was made without an id has a UUID, which is no name that a new one may take.
            string("id").required().replace().pattern(r"\S{1,50}", "up to 50 characters, without spaces").doc("Name of the job."),
            string("schedule").required().normalize(|text| text.trim().into()).doc("When it runs, as a calendar event such as `02:30` or `sat 04:00`."),
            // Proxmox wants it beside `notes-template` and `protected`.
            string("storage").required().always_sent().doc("Storage that receives the backups."),
            flag("enabled").optional_computed().doc("Whether the job runs."),
            string("node").doc("Backs up only guests that are on this node."),
            flag("all").optional_computed().conflicts_with("vmid").conflicts_with("pool").doc("Backs up every guest."),
            list(string("vmid")).unordered().conflicts_with("pool").doc("Ids of the guests to back up."),
            string("pool").doc("Backs up the guests in this pool."),
            string("mode").optional_computed().one_of(["snapshot", "suspend", "stop"]).doc("How a running guest is made to hold still."),
            string("compress").optional_computed().one_of(["zstd", "gzip", "lzo", "0", "1"]).doc("Compression. `0` is none, and `1` is `lzo`."),
            retention(),
            flag("remove").optional_computed().doc("Prunes old backups after each run."),
            flag("protected").optional_computed().doc("Protects each new backup from being removed."),
            string("notes_template").api("notes-template").doc("Notes for each backup, in which `{{guestname}}` and the like are filled in."),
            flag("repeat_missed").api("repeat-missed").optional_computed().doc("Catches up on a run that was missed while the node was down."),
            list(string("mailto")).unordered().doc("Addresses or users that get a report by mail."),
            string("mailnotification").optional_computed().one_of(["always", "failure"]).doc("When the report is mailed."),
            int("bwlimit").optional_computed().range(0..).doc("Limit in KiB/s, or 0 for none."),
            int("ionice").optional_computed().range(0..=8).doc("I/O priority, from 0, the highest, to 8, only when idle."),
            int("pigz").range(0..).doc("Threads for `gzip`. 1 takes half the cores."),
            int("zstd").range(0..).doc("Threads for `zstd`. 0 takes half the cores."),
            int("lockwait").range(0..).doc("Minutes to wait for another backup to finish."),
            int("stopwait").range(0..).doc("Minutes to wait for a guest to stop."),
            flag("stdexcludes").optional_computed().doc("Leaves out containers' temporary files and logs."),
            list(string("exclude_path")).api("exclude-path").array().doc("Patterns for files to leave out of containers."),
            nested("fleecing", fleecing).since(8, 2).doc("Buffers old data on a fast storage, so that a slow target does not hold a VM up."),
            nested("performance", performance).doc("Tuning."),
            string("pbs_change_detection_mode")
                .api("pbs-change-detection-mode")
                .since_patch(8, 2, 4)
                .one_of(["legacy", "data", "metadata"])
                .doc("How a container's backup to PBS finds changed files."),
            string("script").doc("Path of a hook script on the node. It needs the password of `root@pam`."),
            string("tmpdir").doc("Directory for temporary files. It needs the password of `root@pam`."),
            int("maxfiles").range(1..).doc("Number of backups to keep. Proxmox VE 9 has only `prune_backups`."),
            string("starttime")
                .check(|_| Err("Proxmox does not take it together with schedule. Put the time in schedule, and remove starttime.".into()))
                .doc("Refused by Proxmox beside `schedule`, which holds the time."),
        ],
    )
    .example(
        r#"resource "proxmox_backup_job" "nightly" {
  id            = "nightly"
  schedule      = "02:30"
  storage       = "local"
  all           = true
  prune_backups = { keep-daily = "7" }
}"#,
    )
    .import_id("nightly");
    Generic::new("/cluster/backup/{id}", definition).listed("/cluster/backup").hooks(Job)
}

pub fn listing() -> Listing {
    job()
        .showing("id schedule storage enabled node all vmid pool mode compress prune_backups protected notes_template mailto mailnotification")
        .listing("All backup jobs.")
        .id("backup_jobs")
        .rows("jobs", "The jobs, in the order of their names.")
}

/// Written as a property string, and read as an object or, in older releases, as that string.
fn retention() -> Field {
    fn to_api(counts: &Value) -> Value {
        let parts =
            counts.entries().filter(|(_, count)| count.is_set()).map(|(period, count)| format!("{period}={count}"));
        parts.collect::<Vec<_>>().join(",").into()
    }
    fn from_api(raw: &Value) -> Value {
        let text = raw.as_str().map_or_else(|| to_api(raw), Value::from);
        Value::object(PropertyString::parse(text.text()).iter().map(|(period, count)| (period, count.into())))
    }
    map(string("prune_backups").pattern(r"\d+", "a whole number"))
        .keys(
            "keep-(all|last|hourly|daily|weekly|monthly|yearly)",
            "`keep-` and one of all, last, hourly, daily, weekly, monthly and yearly",
        )
        .api("prune-backups")
        .optional_computed()
        .convert(to_api, from_api)
        .doc("How many backups to keep, such as `{ keep-daily = \"7\" }`. `{}` leaves it to the storage.")
}

struct Job;

#[async_trait]
impl Hooks for Job {
    async fn plan(&self, cx: &Context, plan: &mut Plan) -> Result<()> {
        // Naming guests makes Proxmox drop `all`.
        if plan.planned["all"].is_true() && !(plan.planned["vmid"].is_zero() && plan.planned["pool"].is_zero()) {
            plan.planned.set("all", false);
        }
        if plan.planned["maxfiles"].is_set()
            && plan.planned != plan.prior
            && cx.is_configured()
            && cx.client()?.version().await? >= Version(9, 0, 0)
        {
            let advice =
                format!("Write prune_backups = {{ keep-last = \"{}\" }} in its place.", plan.planned["maxfiles"]);
            return Err(Diagnostic::error("Proxmox VE 9 has no maxfiles", advice).at("maxfiles"));
        }
        Ok(())
    }
}
