//! Tells the user at plan time what an apply will do to a guest, and refuses what it could not do.

use std::collections::{BTreeMap, BTreeSet};

use pve::VmId;
use pve_guest::{Observed, Origin, Place, Spec, Step, keys};

use super::{Creation, Memory, Operation};
use crate::prelude::*;

impl Operation<'_> {
    pub(super) async fn plan(&self, plan: &mut Plan) -> Result<()> {
        let mut memory = if plan.prior.is_null() { Memory::default() } else { Memory::load(&plan.private) };
        // Against such a bare state, whatever is fixed at creation would seem to have changed.
        if memory.imported && memory.seen.is_none() {
            return Err(Diagnostic::error(
                format!("{} has not been read since it was moved", self.dialect.place(&plan.prior)?),
                "Plan once without -refresh=false, and with a provider block whose values are known.",
            ));
        }
        self.dialect.adjust(self.cx, plan, &memory)?;
        self.warn_of_ha_group(&plan.config).await?;
        if plan.prior.is_null() {
            return self.plan_create(plan).await;
        }
        self.plan_tag_case(plan).await?;
        if plan.planned == plan.prior {
            return Ok(());
        }

        let place = self.dialect.place(&plan.prior)?;
        // Only a state that a peer wrote, planned without a refresh, has not been seen.
        let guest = match memory.seen.clone() {
            None if self.cx.is_configured() => self.guests(&plan.prior)?.refresh(&place).await?,
            seen => seen,
        };
        let Some(guest) = guest else {
            self.forget_addresses(plan);
            return Ok(());
        };
        if !plan.replace.is_empty() {
            self.warn_of_replacement(plan, &guest);
            return Ok(());
        }
        let unknown = self.unknown_inputs(&plan.config);
        if !unknown.is_empty() {
            if guest.running {
                let detail = format!("That depends on {}, which is known only after apply.", unknown.join(" and "));
                self.cx.warn(format!("{place} may be restarted"), detail);
            }
            self.warn_of_known_volumes(plan, &guest, &memory);
            self.dialect.foresee(plan, &pve_guest::Plan { changes_boot_order: true, ..pve_guest::Plan::default() });
            self.forget_addresses(plan);
            return Ok(());
        }

        let [prior, planned, config] =
            [&plan.prior, &plan.planned, &plan.config].map(|value| self.table.canonical(value.clone()));
        let spec = self.update_spec(&prior, &planned, &config, &memory)?;
        let steps = pve_guest::plan(&spec, &guest).map_err(|problem| self.diagnostic(&planned, problem))?;
        self.warn_of_steps(&place, &prior, &planned, &steps);
        self.warn_of_root(&place.to_string(), &planned, &steps.needs_root)?;
        if memory.imported {
            self.warn_of_unnamed_volumes(&guest, &prior, &planned)?;
        }
        self.dialect.foresee(plan, &steps);
        if steps.changes_addresses() {
            self.forget_addresses(plan);
        }
        memory.stop_announced = steps.steps.contains(&Step::Stop);
        memory.store(&mut plan.private);
        Ok(())
    }

    async fn plan_create(&self, plan: &Plan) -> Result<()> {
        let planned = self.table.canonical(plan.planned.clone());
        let Ok(spec) = self.dialect.lower(self.table, &planned, &Value::Null) else {
            return Ok(());
        };
        let place =
            Place { kind: self.dialect.kind(), id: VmId::new(100)?, node: planned[self.names.node].text().to_owned() };
        let mut guest = Observed::new(place);
        guest.config.insert(
            "unprivileged".to_owned(),
            // A clone is as its source, which most likely is unprivileged.
            (planned["unprivileged"].is_true() || !planned["clone"].is_zero()).to_string(),
        );
        // A refusal may rest on what is unknown, or on a template that is not at hand. The apply will see.
        let needs_root = pve_guest::plan(&spec, &guest).map(|plan| plan.needs_root).unwrap_or_default();
        let name = ["name", "hostname"].iter().find_map(|key| match spec.settings.get(*key)?.value()? {
            pve_guest::Setting::Text(name) => Some(name),
            pve_guest::Setting::Properties(_) => None,
        });
        let name = name.map_or_else(|| "A new guest".to_owned(), |name| format!("The new guest {name}"));
        self.warn_of_root(&name, &planned, &needs_root)?;
        self.plan_clone(&name, plan, &planned, &spec).await
    }

    /// A clone that is to have the declared drives and no others: refuses a shrink, and names what it drops.
    async fn plan_clone(&self, name: &str, plan: &Plan, planned: &Value, spec: &Spec) -> Result<()> {
        let drops = keys::BUSES.iter().any(|bus| spec.owned.contains(bus));
        let drives = self.dialect.attribute(self.table, planned, "scsi0").unwrap_or_default();
        if !drops || !self.cx.is_configured() || plan.config[drives.as_str()].has_unknown() {
            return Ok(());
        }
        let Ok(Creation { origin: Origin::Clone(source), node, .. }) = self.dialect.creation(planned, &plan.config)
        else {
            return Ok(());
        };
        // The source may be made in this very run. The apply will see.
        let Ok(Some(clone)) = self.guests(planned)?.preview_clone(&source, &node).await else {
            return Ok(());
        };
        let drives = Spec { volumes: spec.volumes.clone(), owned: spec.owned.clone(), ..Spec::default() };
        let steps = pve_guest::plan(&drives, &clone).map_err(|problem| self.diagnostic(planned, problem))?;
        if !steps.detached.is_empty() {
            let slots: Vec<&str> = steps.detached.keys().map(String::as_str).collect();
            self.cx.warn(
                format!("{name} will not have every disk of {}", clone.place),
                format!("The configuration does not declare {}, so the clone's copy is detached and kept as unused. To keep a disk, declare it or mark its slot as ignored.", slots.join(", ")),
            );
        }
        Ok(())
    }

    /// Names the volumes that leave their slots whatever the unknown values turn out to be.
    fn warn_of_known_volumes(&self, plan: &Plan, guest: &Observed, memory: &Memory) {
        let [prior, mut planned, config] =
            [&plan.prior, &plan.planned, &plan.config].map(|value| self.table.canonical(value.clone()));
        for (name, _) in plan.planned.entries().filter(|(_, value)| value.is_unknown()) {
            planned.set(name, &prior[name]);
        }
        // A refusal may rest on what is unknown. The plan that comes just before the apply will see.
        if let Ok(spec) = self.update_spec(&prior, &planned, &config, memory)
            && let Ok(steps) = pve_guest::plan(&spec, guest)
        {
            let certain = pve_guest::Plan {
                detached: steps.detached,
                reattached: steps.reattached,
                ..pve_guest::Plan::default()
            };
            self.warn_of_steps(&guest.place, &prior, &planned, &certain);
        }
    }

    /// The attributes that are known only after apply, and could matter to a running guest.
    fn unknown_inputs<'v>(&self, config: &'v Value) -> Vec<&'v str> {
        let unknown = |(name, value): &(&str, &Value)| value.has_unknown() && !self.names.harmless.contains(name);
        config.entries().filter(unknown).map(|(name, _)| name).collect()
    }

    /// Tags that differ only in case are the same tags, unless the cluster is set to keep their case.
    async fn plan_tag_case(&self, plan: &mut Plan) -> Result<()> {
        let name = self.names.tags;
        let spelling = |tags: &Value| -> BTreeSet<String> {
            tags.strings().chain(tags.as_str()).flat_map(keys::words).map(str::to_owned).collect()
        };
        let respelled = plan.config[name].is_set()
            && !plan.config[name].has_unknown()
            && spelling(&plan.config[name]) != spelling(&plan.planned[name]);
        if respelled && self.cx.is_configured() && self.guests(&plan.prior)?.tags_keep_case().await? {
            plan.planned.set(name, &plan.config[name]);
        }
        Ok(())
    }

    fn forget_addresses(&self, plan: &mut Plan) {
        for name in self.names.addresses {
            plan.planned.set(*name, Value::Unknown);
        }
    }

    fn warn_of_replacement(&self, plan: &Plan, guest: &Observed) {
        let causes: Vec<String> = plan.replace.iter().map(ToString::to_string).collect();
        let volumes: Vec<String> =
            guest.owned_volumes().map(|drive| format!("{} ({})", drive.volume, drive.slot)).collect();
        if !volumes.is_empty() {
            self.cx.warn(
                format!("{} will be replaced, and its volumes lost", guest.place),
                format!(
                    "Proxmox cannot change {} on an existing guest. These volumes go with it: {}.\n\n\
                     To keep the guest as it is, add: lifecycle {{ ignore_changes = [{}] }}",
                    causes.join(" or "),
                    volumes.join(", "),
                    causes.join(", ")
                ),
            );
        }
    }

    fn warn_of_steps(&self, place: &Place, prior: &Value, planned: &Value, steps: &pve_guest::Plan) {
        let attributes =
            |keys: &BTreeSet<String>| keys.iter().map(|key| self.describe(planned, key)).collect::<Vec<_>>().join(", ");
        if !steps.restart_for.is_empty() {
            let detail = format!(
                "It is shut down and started again, once, for the change to {}.",
                attributes(&steps.restart_for)
            );
            self.cx.warn(format!("{place} will be restarted"), detail);
        }
        if !steps.left_pending.is_empty() {
            let detail = format!(
                "It is not restarted, so the change to {} takes effect at its next start.",
                attributes(&steps.left_pending)
            );
            self.cx.warn(format!("{place} will have pending changes"), detail);
        }
        let lines = |pairs: &BTreeMap<String, String>, verb: &str| {
            pairs
                .iter()
                .map(|(slot, other)| format!("{} {verb} {other}.", self.describe(prior, slot)))
                .collect::<Vec<_>>()
                .join("\n")
        };
        if !steps.detached.is_empty() {
            let detail = format!(
                "{}\n\nThe guest no longer sees that data. A volume that it owns is kept as unused until you delete it, or \
                 destroy the guest.",
                lines(&steps.detached, "lets go of")
            );
            self.cx.warn(format!("{place} will have a volume detached"), detail);
        }
        if !steps.reattached.is_empty() {
            self.cx.warn(
                format!("{place} will have a disk attached elsewhere"),
                lines(&steps.reattached, "keeps its data, and becomes"),
            );
        }
        if steps.changed.contains("cicustom") {
            self.cx.warn(
                format!("{place} keeps its disks, although its cloud-init files change"),
                "Cloud-init runs again at the next start only if the user or network data differ. To rebuild the guest \
                 instead, add: lifecycle { replace_triggered_by = [<the file's resource>] }",
            );
        }
    }

    fn warn_of_root(&self, guest: &str, planned: &Value, keys: &BTreeSet<String>) -> Result<()> {
        if keys.is_empty() || !self.cx.is_configured() || self.cx.client()?.is_root() {
            return Ok(());
        }
        let attributes: Vec<String> = keys.iter().map(|key| self.describe(planned, key)).collect();
        self.cx.warn(
            format!("{guest} needs a root login for {}", attributes.join(", ")),
            format!(
                "Proxmox will refuse this from {}. Only root@pam with a password may set it: an API token is not enough, \
                 not even root's. Log in that way, or leave the setting out.",
                self.cx.client()?.identity()
            ),
        );
        Ok(())
    }

    fn warn_of_unnamed_volumes(&self, guest: &Observed, prior: &Value, planned: &Value) -> Result<()> {
        let named = self.dialect.lower(self.table, planned, prior)?.volumes;
        let shown = self.dialect.lower(self.table, prior, &Value::Null)?.volumes;
        let unnamed: Vec<String> =
            shown.into_keys().filter(|slot| !named.contains_key(slot) && guest.get(slot).is_some()).collect();
        if !unnamed.is_empty() {
            let detail = format!(
                "The import found {}, which no applied configuration has named. They leave the state, and stay attached. To \
                 detach one, apply a configuration that has it, and then remove it.",
                unnamed.join(", ")
            );
            self.cx.warn(format!("{} keeps the drives that the configuration does not name", guest.place), detail);
        }
        Ok(())
    }
}
