//! Jobs that copy a guest's ZFS volumes to another node.

use std::time::Duration;

use pve::{Kind, Params};

use super::{comment, disable};
use crate::prelude::*;

/// The scheduler comes by each minute, but may be busy with other jobs.
const CLEAN_UP_LIMIT: Duration = Duration::from_secs(15 * 60);

pub fn job() -> Generic {
    let definition = Definition::framework(
        "A job that keeps a copy of a guest's ZFS volumes on another node. Destroying it removes the copy.",
        [
            string("id").required().replace().pattern(r"\d+-\d+", "a guest's id and a number, such as `100-0`").doc("Id of the guest and number of the job, such as `100-0`."),
            string("target").required().replace().doc("Node that receives the copy. When the guest moves there, the direction turns round, which is no change."),
            string("type").required().replace().one_of(["local"]).doc("Always `local`."),
            string("schedule").optional_computed().doc("When it runs, as a calendar event. By default `*/15`."),
            float("rate").range(1..).doc("Limit in MB/s."),
            comment(),
            disable().doc("Pauses the job."),
            string("source").computed().doc("Node that the guest is copied from."),
            int("guest").computed().doc("Id of the guest."),
            int("jobnum").computed().doc("Number of the job among the guest's."),
        ],
    )
    .example(
        r#"resource "proxmox_replication" "database" {
  id       = "100-0"
  type     = "local"
  target   = "pve2"
  schedule = "*/5"
}"#,
    )
    .import_id("100-0");
    Generic::new("/cluster/replication/{id}", definition).listed("/cluster/replication").hooks(Job)
}

pub fn listing() -> Listing {
    let mut job = job();
    let removal = string("remove_job").doc("`local` or `full` while the job is being removed.");
    job.definition.table = job.definition.table.fields().iter().cloned().chain([removal]).collect();
    job.listing("All replication jobs.").plain_rows("replications", "The jobs, in the order of their ids.")
}

struct Job;

#[async_trait]
impl Hooks for Job {
    async fn read(&self, generic: &Generic, cx: &Context, prior: &Value) -> Result<Option<Value>> {
        let live = generic.fetch(cx, prior).await?.filter(|job| job["remove_job"].is_null());
        Ok(live.map(|mut job| {
            if prior["target"].is_set() && job["source"] == prior["target"] {
                job.set("target", &prior["target"]);
            }
            generic.state_from(&job, prior)
        }))
    }

    /// A DELETE only marks the job, and its id stays taken until the scheduler has cleaned up.
    async fn write(&self, cx: &Context, change: &mut Change, request: Request<'_>) -> Result<()> {
        let (operation, path) = (request.operation, request.path.clone());
        request.send(cx, change).await?;
        if operation == Operation::Delete {
            let client = cx.client()?.with_timeout(CLEAN_UP_LIMIT);
            let is_gone = || async {
                match client.get(&path, Params::new()).await {
                    Err(error) if error.is(Kind::Missing) => Ok(Some(())),
                    reply => reply.map(|_| None),
                }
            };
            let what = format!("Proxmox to clean up after the replication job {}", change.prior["id"]);
            client.waiter().until(&what, is_gone).await?;
        }
        Ok(())
    }
}
