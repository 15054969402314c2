//! Changes a guest's description or tags, for which it does not matter whether the guest runs.
//!
//! Asking that takes one of the node's three workers, and so as long as the write itself.

use crate::{Guests, Observed, Spec, Step, Want, plan};

impl Guests {
    /// Brings a guest that is still configured as `seen` to `spec`, if that only relabels it. Whatever else is the case,
    /// a failure included, is left to [`Guests::converge`].
    pub async fn relabel(&self, seen: &Observed, spec: &Spec) -> Option<Observed> {
        let is_label = |key: &str| matches!(key, "description" | "tags");
        let relabels = |step: &Step| matches!(step, Step::Configure(edit) if edit.iter().all(|(key, _)| is_label(key)));
        let rests_on_config = spec.power.is_none() && spec.pool == Want::Keep && spec.ha == Want::Keep;
        if !rests_on_config || spec.seed != Want::Keep || !plan(spec, seen).ok()?.steps.iter().all(relabels) {
            return None;
        }
        let mut guest = self.reread(seen).await.ok()?;
        let is_as_seen = guest.for_planning() == *seen && guest.get("lock").is_none();
        let [step] = plan(spec, &guest).ok()?.steps.try_into().ok().filter(|_| is_as_seen)?;
        if !relabels(&step) {
            return None;
        }
        self.take(&step, &mut guest, spec).await.ok()?;
        let guest = self.uninterruptible().reread(&guest).await.ok()?;
        self.record(&guest).await;
        Some(guest)
    }
}
