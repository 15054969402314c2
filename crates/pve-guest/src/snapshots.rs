//! Snapshots of either kind of guest.

use pve::{Contended, Error, Kind, Lenient, Method, Params};

use crate::guests::ATTEMPTS;
use crate::{Guests, Observed, boxed};

#[derive(Clone, Debug, Default)]
pub struct Snapshot {
    pub name: String,
    pub description: String,
    /// It holds the memory of a VM that was running.
    pub memory: bool,
    /// Seconds since 1970, which tell it from an earlier one of the same name.
    pub taken_at: i64,
}

impl Guests {
    #[boxed]
    pub async fn snapshot(&self, guest: &Observed, name: &str) -> pve::Result<Option<Snapshot>> {
        let path = guest.place.path().sub("snapshot");
        let rows = self.client.get_list(path, Params::new()).await?;
        pve::require_keys(&rows, &["name"])?;
        // The list ends with an entry for the present.
        let row = rows.iter().find(|row| row["name"] == name && name != "current");
        Ok(row.map(|row| Snapshot {
            name: name.to_owned(),
            description: row["description"].text().unwrap_or_default(),
            memory: row["vmstate"].flag() == Some(true),
            taken_at: row["snaptime"].int().unwrap_or_default(),
        }))
    }

    /// An error of the kind `OutcomeUnknown` means that the snapshot may exist, and is ours if it does.
    #[boxed]
    pub async fn take_snapshot(&self, guest: &mut Observed, wanted: &Snapshot) -> pve::Result<()> {
        if wanted.memory && guest.place.kind == crate::Kind::Container {
            return Err(Error::invalid("Proxmox cannot save a container's memory. Leave include_memory out."));
        }
        let _turn = self.client.acquire(Contended::Guest(guest.place.id)).await?;
        if self.snapshot(guest, &wanted.name).await?.is_some() {
            let taken = Error::new(Kind::AlreadyExists, "It already has one of that name.");
            return Err(taken.advise("Choose another name, or import that snapshot."));
        }
        let params = Params::new()
            .with("snapname", &wanted.name)
            .with("description", &wanted.description)
            .with_some("vmstate", wanted.memory.then_some(true));
        self.make_or_drop(guest, &wanted.name, Some(params)).await
    }

    #[boxed]
    pub async fn describe_snapshot(&self, guest: &mut Observed, name: &str, description: &str) -> pve::Result<()> {
        let _turn = self.client.acquire(Contended::Guest(guest.place.id)).await?;
        self.await_unlock(guest).await?;
        let path = guest.place.path().sub("snapshot").join(name).sub("config");
        let params = Params::new().with("description", description);
        self.client.put(path, params).await.map(drop)
    }

    #[boxed]
    pub async fn delete_snapshot(&self, guest: &mut Observed, name: &str) -> pve::Result<()> {
        let _turn = self.client.acquire(Contended::Guest(guest.place.id)).await?;
        self.make_or_drop(guest, name, None).await
    }

    /// Neither task is ever stopped, since that would leave the guest locked.
    async fn make_or_drop(&self, guest: &mut Observed, name: &str, make: Option<Params>) -> pve::Result<()> {
        let mut attempt = 0;
        loop {
            attempt += 1;
            self.await_unlock(guest).await?;
            let list = guest.place.path().sub("snapshot");
            let (method, path, params) = match &make {
                Some(params) => (Method::POST, list, params.clone()),
                None => (Method::DELETE, list.join(name), Params::new()),
            };
            let error = match self.client.run_to_end(method, path, params).await {
                Ok(finished) => {
                    self.note(&guest.place, finished);
                    return Ok(());
                }
                Err(error) => error,
            };
            if !matches!(error.kind(), Kind::OutcomeUnknown | Kind::GuestLocked) {
                return Err(error);
            }
            let look = async {
                self.await_tasks(&guest.place).await?;
                let found = self.snapshot(guest, name).await?;
                Ok::<_, Error>((found, self.reread(guest).await?))
            };
            match look.await {
                Ok((found, _)) if found.is_some() == make.is_some() => return Ok(()),
                Ok((_, now)) if attempt < ATTEMPTS => *guest = now,
                _ => return Err(error),
            }
        }
    }
}
