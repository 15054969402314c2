//! Destroying a guest and the volumes that it owns.

use serde_json::Value;

use super::Kind;
use super::config::Config;
use super::op::Op;
use super::power::Halt;
use crate::error::{Error, Result};
use crate::timing::typical;

pub async fn destroy(op: Op) -> Result<Value> {
    op.refuse_unless_root("skiplock")?;
    check_obstacles(&op)?;
    op.spawn(&op.kind.task("destroy"), |op| async move {
        let _lock = op.lock().await?;
        check_obstacles(&op)?;
        if op.is_running() {
            op.log(format!("forced to stop CT {} before destroying!", op.id));
            op.halt(Halt::Kill).await?;
        }
        if op.config()?.current.get("lock") != Some("suspended") {
            op.unlocked_config()?;
        }
        op.spend(typical::DESTROY).await?;
        let config = op.config()?;
        op.free_volumes(&config).await?;
        if op.params.flag("destroy-unreferenced-disks") {
            for volume in op.volumes_bearing_id() {
                op.free_or_warn(&volume).await;
            }
        }
        op.edit(|config| {
            *config = Config::default();
            config.current.set("lock", "destroyed");
        })?;
        let _users = op.cluster.lock_cluster("file-user_cfg").await?;
        op.state().forget_guest(op.id, op.params.flag("purge"));
        if op.params.flag("purge") {
            let guest = format!("{} {}", op.kind.label(), op.id);
            op.log(format!("purging {guest} from related configurations.."));
            op.state().guests.replication.purge(op.id);
            if op.state().guests.ha.remove(&op.service_id(), true) {
                op.log(format!("NOTE: removed {guest} from HA resource configuration."));
            }
        }
        op.state().guests.remove(op.id);
        Ok(())
    })
}

fn check_obstacles(op: &Op) -> Result<()> {
    let guest = format!("{} {}", op.kind.label(), op.id);
    let config = op.config()?;
    config.check_protection(&format!("can't remove {guest}"))?;
    if op.kind == Kind::Container {
        op.unlocked_config()?;
    }
    if !op.params.flag("purge") {
        if op.state().guests.ha.is_configured(&op.service_id()) {
            fail!("unable to remove {guest} - used in HA resources and purge parameter not set.");
        }
        if let Some(job) = op.state().guests.replication.job_of(op.id) {
            fail!("There is a replication job '{job}' for guest '{}' - Please remove that first.", op.id);
        }
    }
    match op.kind {
        _ if !op.is_running() || op.params.flag("force") => Ok(()),
        Kind::Vm => fail!("{guest} is running - destroy failed"),
        Kind::Container => fail!("unable to destroy {guest} - container is running"),
    }
}

impl Op {
    /// Frees every volume in the configuration that is the guest's own.
    pub async fn free_volumes(&self, config: &Config) -> Result<()> {
        let volumes = config.all_volumes();
        let mut disks = volumes.iter().map(|(_, disk)| disk);
        if let Some(base) = disks.find(|disk| self.has_linked_clones(&disk.volume)) {
            let volume = &base.volume;
            return Err(Error::new(self.kind.pick(
                format!("base volume '{volume}' is still in use by linked cloned"),
                format!("base volume '{volume}' is still in use by linked clones"),
            )));
        }
        for (_, disk) in volumes {
            if self.owns(&disk) {
                self.free_or_warn(&disk.volume).await;
            } else if self.kind == Kind::Container && !disk.is_path() {
                let (volume, id) = (disk.volume, self.id);
                self.log(format!("ignore deletion of '{volume}', CT {id} isn't the owner!"));
            }
        }
        Ok(())
    }

    async fn free_or_warn(&self, volume: &str) {
        if let Err(error) = self.free(volume).await {
            self.warn(format!("Could not remove disk '{volume}', check manually: {error}"));
        }
    }
}
