//! Turns a wanted guest and an observed guest into ordered steps.
//!
//! Invariant: no I/O, and no knowledge of Terraform or of either dialect. Only the first step of a plan is exact:
//! the executor looks again after each one, so stopping anywhere and planning anew leads to the same guest.

mod container;
mod migration;
mod seed;
mod settings;
mod step;
#[cfg(test)]
mod tests;
mod vm;
mod volumes;

use std::collections::{BTreeMap, BTreeSet};

pub(crate) use seed::outset as seed_outset;
pub use step::{Edit, Step};
pub(crate) use volumes::cloud_init_slot;

use crate::{Kind, Observed, Power, Problem, Restart, Spec, Want, keys};

/// The steps to a wanted guest, and what a user should know before they run.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Plan {
    pub steps: Vec<Step>,
    /// The keys for whose sake the running guest is stopped and started again.
    pub restart_for: BTreeSet<String>,
    /// The keys whose changes wait for a restart that this plan does not make.
    pub left_pending: BTreeSet<String>,
    /// Volumes that leave their slots, by slot.
    pub detached: BTreeMap<String, String>,
    /// Slots whose volumes go to another slot: old to new.
    pub reattached: BTreeMap<String, String>,
    /// Keys that only root@pam, logged in with a password, may write.
    pub needs_root: BTreeSet<String>,
    /// Every key that is written or removed.
    pub changed: BTreeSet<String>,
    /// Proxmox edits the boot order by itself when a device leaves or a CD-ROM is written.
    pub changes_boot_order: bool,
}

impl Plan {
    /// Whether the guest's addresses may be different afterwards.
    pub fn changes_addresses(&self) -> bool {
        self.steps.iter().any(|step| matches!(step, Step::Start | Step::Stop))
            || self.changed.iter().any(|key| keys::family(key) == "net")
    }
}

/// What a change does to a running guest.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Effect {
    Live,
    /// It is stored, and reaches the guest at its next start.
    AtNextStart,
    /// It cannot be made while the guest runs.
    Offline,
}

/// The differences between a spec and a guest, by the stage that deals with them.
#[derive(Default)]
struct Work {
    /// Moves and growth of volumes that are attached now.
    storage: Vec<Step>,
    /// Slots to empty before something else takes their place.
    clear: Edit,
    edit: Edit,
    /// Imports, the growth of what they bring in, and a new seed.
    imports: Vec<Step>,
    /// Takes the seed out for a migration.
    eject: Option<Step>,
    /// The guest has to read a seed that it has not read yet.
    reseeds: bool,
    /// Keys that need the guest stopped, whatever the rules of its kind say about their values.
    offline: BTreeSet<String>,
    detached: BTreeMap<String, String>,
    reattached: BTreeMap<String, String>,
}

pub fn plan(spec: &Spec, guest: &Observed) -> Result<Plan, Problem> {
    if !spec.mounts.is_empty() {
        let mut placed = spec.clone();
        placed.place_mounts(guest);
        return plan(&placed, guest);
    }
    let mut work = Work::default();
    settings::compare(spec, guest, &mut work)?;
    container::check_privileges(guest, &work)?;
    volumes::compare(spec, guest, &mut work)?;
    seed::compare(spec, guest, &mut work)?;
    vm::keep_boot_order(spec, guest, &mut work)?;
    let migration = migration::steps(spec, guest, &mut work)?;
    let make_template = spec.template && !guest.is_set("template");
    let id_map = spec.id_map.clone().filter(|lines| *lines != guest.id_map());
    let should_run = spec.power.map_or(guest.running, |power| power == Power::Running)
        && !spec.template
        && !guest.is_set("template");

    let mut effects = work.effects(guest);
    effects.extend(id_map.is_some().then(|| ("idmap".to_owned(), Effect::AtNextStart)));
    effects.extend(work.reseeds.then(|| (keys::SEED.to_owned(), Effect::AtNextStart)));
    let mut plan =
        Plan { changed: effects.keys().cloned().collect(), needs_root: work.needs_root(guest), ..Plan::default() };
    let order = guest.boot_order();
    plan.changes_boot_order = work.writes().any(|(key, value)| match value {
        Some(value) => key == "boot" || value.contains("media=cdrom"),
        None => order.iter().any(|device| device == key),
    });
    if guest.running && make_template {
        restart_or_wait(spec, guest, [("template".to_owned(), Effect::Offline)].into(), &mut Plan::default())?;
    } else if guest.running && should_run {
        restart_or_wait(spec, guest, effects, &mut plan)?;
    }
    let stops = guest.running && (!should_run || !plan.restart_for.is_empty());
    let stops_first = !should_run || (!migration.is_empty() && work.offline.contains("node"));

    // Protection blocks changes to drives, so it is lifted first and set last.
    let touches_drives = work.writes().any(|(key, _)| keys::is_volume_slot(key));
    let protection = work.edit.take_if("protection", touches_drives);
    let (unprotect, protect) = if guest.is_set("protection") { (protection, None) } else { (None, protection) };
    // Writing a CD-ROM appends it to the old boot order, which may overwrite one sent in the same request.
    let writes_cdrom = work.edit.values().any(|value| value.contains("media=cdrom"));
    let boot = work.edit.take_if(
        "boot",
        writes_cdrom || work.imports.iter().any(|step| matches!(step, Step::Import { .. } | Step::InsertSeed { .. })),
    );
    let (offline, live): (Vec<_>, Vec<_>) =
        work.storage.into_iter().partition(|step| step.slot().is_some_and(|slot| work.offline.contains(slot)));

    let steps = &mut plan.steps;
    steps.extend(pool(&spec.pool, guest));
    steps.extend(unprotect.map(Step::Configure));
    steps.extend((stops && stops_first).then_some(Step::Stop));
    steps.extend(work.eject);
    steps.extend(migration);
    steps.extend(live);
    steps.extend((stops && !stops_first).then_some(Step::Stop));
    steps.extend(offline);
    steps.extend([work.clear, work.edit].into_iter().filter(|edit| !edit.is_empty()).map(Step::Configure));
    steps.extend(work.imports);
    steps.extend([boot, protect].into_iter().flatten().map(Step::Configure));
    steps.extend(id_map.map(Step::MapIds));
    steps.extend(make_template.then_some(Step::MakeTemplate));
    steps.extend((should_run && (stops || !guest.running)).then_some(Step::Start));
    Ok(Plan { detached: work.detached, reattached: work.reattached, ..plan })
}

fn pool(wanted: &Want<String>, guest: &Observed) -> Option<Step> {
    match wanted {
        Want::Set(pool) if guest.pool.as_ref() != Some(pool) => Some(Step::JoinPool(pool.clone())),
        Want::Absent => guest.pool.clone().map(Step::LeavePool),
        _ => None,
    }
}

/// Sorts the changes that a running guest cannot take into those it is restarted for and those that wait.
fn restart_or_wait(
    spec: &Spec,
    guest: &Observed,
    effects: BTreeMap<String, Effect>,
    plan: &mut Plan,
) -> Result<(), Problem> {
    for (key, effect) in effects {
        match (effect, &spec.restart) {
            (Effect::Live, _) => false,
            (Effect::Offline, Restart::Refused { because }) | (_, Restart::Forbidden { because }) => {
                return Err(Problem::new(
                    &key,
                    format!("{} must be stopped to change {key}", guest.place),
                    format!(
                        "It is running, and is not restarted because {because}. Stop it first, or allow the restart."
                    ),
                ));
            }
            (Effect::AtNextStart, Restart::Refused { .. }) => plan.left_pending.insert(key),
            (Effect::AtNextStart, Restart::Allowed { except_for }) if except_for.contains(&key) => {
                plan.left_pending.insert(key)
            }
            _ => plan.restart_for.insert(key),
        };
    }
    if !plan.restart_for.is_empty() {
        plan.left_pending.clear();
    }
    Ok(())
}

impl Work {
    fn writes(&self) -> impl Iterator<Item = (&str, Option<&str>)> {
        let imports = self.imports.iter().filter_map(|step| match step {
            Step::Import { slot, drive, .. } => Some((slot.as_str(), Some(drive.as_str()))),
            Step::InsertSeed { slot, .. } => Some((slot.as_str(), Some("seed,media=cdrom"))),
            _ => None,
        });
        self.clear.iter().chain(self.edit.iter()).chain(imports)
    }

    fn effects(&self, guest: &Observed) -> BTreeMap<String, Effect> {
        let effect = |key, value| match guest.place.kind {
            _ if !keys::is_cloud_init(key) && value == guest.in_force(key) => Effect::Live,
            Kind::Vm => vm::effect(guest, key, value),
            Kind::Container => container::effect(guest, key, value),
        };
        let written = self.writes().map(|(key, value)| (key.to_owned(), effect(key, value)));
        written.chain(self.offline.iter().map(|key| (key.clone(), Effect::Offline))).collect()
    }

    fn needs_root(&self, guest: &Observed) -> BTreeSet<String> {
        let kind = guest.place.kind;
        let needs_root = |&(key, value): &(&str, Option<&str>)| match (kind, keys::family(key)) {
            (Kind::Container, "features") => container::features_need_root(guest, value),
            (Kind::Container, "mp") => value.is_some_and(|value| keys::needs_root(kind, key, value)),
            _ => value.into_iter().chain(guest.get(key)).any(|value| keys::needs_root(kind, key, value)),
        };
        self.writes().filter(needs_root).map(|(key, _)| key.to_owned()).collect()
    }
}
