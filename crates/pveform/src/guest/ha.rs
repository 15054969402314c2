//! The HA settings of dialects that keep them on the guest itself.

use pve_guest::{Guests, Observed};

use super::Operation;
use crate::prelude::*;

impl Operation<'_> {
    /// An entry that the state does not name is somebody else's, and only an import shows it.
    pub(super) async fn refresh_ha(
        &self,
        guests: &Guests,
        guest: &Observed,
        state: &mut Value,
        imported: bool,
    ) -> Result<()> {
        let Some([ha_state, group]) = self.dialect.ha_names() else {
            return Ok(());
        };
        if state[ha_state].is_zero() && !(imported && guest.under_ha) {
            return Ok(());
        }
        let entry = match guests.ha_entry(&guest.place).await {
            Err(error) if error.is(pve::Kind::Forbidden) => return Ok(()),
            entry => entry?,
        };
        let (found_state, found_group) = entry.map(|entry| (entry.state, entry.group)).unwrap_or_default();
        state.set(ha_state, found_state);
        // A group that has become a rule is no longer listed, and could not be written again.
        if found_group.is_some() || state[group].is_zero() || guests.has_ha_groups().await? {
            state.set(group, found_group.unwrap_or_default());
        }
        Ok(())
    }

    pub(super) async fn warn_of_ha_group(&self, config: &Value) -> Result<()> {
        let Some([_, attribute]) = self.dialect.ha_names().filter(|_| self.cx.is_configured()) else {
            return Ok(());
        };
        if let Some(group) = config[attribute].non_empty()
            && !self.guests(config)?.has_ha_groups().await.unwrap_or(true)
        {
            self.cx.warn(
                format!("The HA group {group} has no effect"),
                format!("This cluster has turned its HA groups into rules. Remove {attribute}, and name the guest in a node-affinity rule, such as a proxmox_harule."),
            );
        }
        Ok(())
    }
}
