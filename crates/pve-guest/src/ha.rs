//! A guest's entry among the resources of the HA manager.

use pve::{Lenient, Params, path};

use crate::guests::ATTEMPTS;
use crate::{Guests, Kind, Observed, Place, Problem};

const RESOURCES: &str = "/cluster/ha/resources";

#[derive(Clone, Debug, PartialEq)]
pub struct HaEntry {
    /// The state that the manager is asked to keep, such as `started`.
    pub state: String,
    pub group: Option<String>,
}

impl Guests {
    /// The guest's entry in the run's shared list.
    pub async fn ha_entry(&self, place: &Place) -> pve::Result<Option<HaEntry>> {
        let rows = self.client.shared_list(RESOURCES, Params::new()).await?;
        let service = service(place);
        Ok(rows.iter().find(|row| row["sid"] == service).map(|row| HaEntry {
            state: row["state"].text().unwrap_or_else(|| "started".to_owned()),
            group: row["group"].text(),
        }))
    }

    /// Whether the cluster still has HA groups. Proxmox VE 9 turns them into rules.
    pub async fn has_ha_groups(&self) -> pve::Result<bool> {
        let fetch = async {
            match self.client.get("/cluster/ha/groups", Params::new()).await {
                Err(error) if error.is(pve::Kind::GroupsMigrated) => Ok(false),
                outcome => outcome.map(|_| true),
            }
        };
        Ok(*self.ledger.inventory.has_ha_groups.get((), fetch).await?)
    }

    /// Makes, changes or with `None` removes the guest's entry. A group is left out where there are none.
    pub(crate) async fn enrol(&self, guest: &mut Observed, wanted: Option<&HaEntry>) -> Result<(), Problem> {
        for attempt in 1.. {
            self.client.forget_list(RESOURCES);
            match self.write_ha_entry(&guest.place, wanted).await {
                Ok(()) => break,
                Err(error) if error.is(pve::Kind::OutcomeUnknown) && attempt < ATTEMPTS => {}
                Err(error) => {
                    return Err(Problem::failed(
                        format!("The HA settings of {} could not be changed", guest.place),
                        &error,
                    ));
                }
            }
        }
        self.client.forget_list(RESOURCES);
        guest.under_ha = wanted.is_some_and(|entry| entry.state != "ignored");
        self.record(guest).await;
        Ok(())
    }

    async fn write_ha_entry(&self, place: &Place, wanted: Option<&HaEntry>) -> pve::Result<()> {
        let (found, path) = (self.ha_entry(place).await?, path!("/cluster/ha/resources/{}", service(place)));
        let Some(wanted) = wanted else {
            return match found {
                Some(_) => self.client.delete(path, Params::new()).await.map(drop),
                None => Ok(()),
            };
        };
        let grouped = wanted.group.is_some() && self.has_ha_groups().await?;
        let group = wanted.group.as_ref().filter(|_| grouped);
        let params = Params::new().with("state", &wanted.state).with_some("group", group);
        match found {
            None => self.client.post(RESOURCES, params.with("sid", service(place))).await.map(drop),
            Some(found) if found.state == wanted.state && found.group.as_ref() == group => Ok(()),
            Some(found) => {
                let leaves_group = found.group.is_some() && group.is_none();
                self.client.put(path, params.with_some("delete", leaves_group.then_some("group"))).await.map(drop)
            }
        }
    }
}

/// The guest's name in the HA manager.
pub(crate) fn service(place: &Place) -> String {
    match place.kind {
        Kind::Vm => format!("vm:{}", place.id),
        Kind::Container => format!("ct:{}", place.id),
    }
}
