//! Backs a guest up, and reads what a backup would restore.

use percent_encoding::percent_decode_str;
use pve::{Error, Lenient, Method, Params, VmId, path};
use tokio::time::Instant;

use crate::seed::content_path;
use crate::{Guests, Kind, Observed, Place, boxed};

/// The backup that a guest is made from.
#[derive(Clone, Debug)]
pub struct Archive {
    pub kind: Kind,
    pub volume: String,
    /// Where the volumes go. By default each returns to the storage that it came from.
    pub storage: Option<String>,
    /// Gives the guest new MACs, so that it can run beside the original.
    pub unique: bool,
}

pub struct Backup<'a> {
    pub storage: &'a str,
    /// `snapshot`, `suspend` or `stop`.
    pub mode: &'a str,
    pub notes: Option<&'a str>,
    pub protected: bool,
}

impl Guests {
    /// Returns the new archive, if the account may list it. No older one is pruned.
    #[boxed]
    pub async fn back_up(&self, guest: &mut Observed, backup: &Backup<'_>) -> pve::Result<Option<String>> {
        self.await_unlock(guest).await?;
        let place = &guest.place;
        // Proxmox reads the notes as a template of one line.
        let notes = backup.notes.map(|notes| notes.replace('\\', r"\\").replace('\n', r"\n"));
        let params = Params::new()
            .with("vmid", place.id)
            .with("storage", backup.storage)
            .with("mode", backup.mode)
            .with("compress", "zstd")
            .with("remove", false)
            .with_some("notes-template", notes)
            .with_some("protected", backup.protected.then_some(true));
        let (limit, sent) = (self.timeouts.update, Instant::now());
        let path = path!("/nodes/{}/vzdump", place.node);
        let finished = match self.run_stoppable(limit, Method::POST, path, params).await {
            Err(error) if error.is_transient() => {
                let id = place.id.to_string();
                let task = self.client.find_task(&place.node, "vzdump", &id, sent);
                let task = task.await?.ok_or(error)?;
                self.client.with_timeout(limit).finish(&task).await?
            }
            outcome => outcome?,
        };
        self.note(place, finished);

        let filter = Params::new().with("content", "backup").with("vmid", place.id);
        let path = content_path(&place.node, backup.storage);
        let listed = self.client.get_list(path, filter).await.unwrap_or_default();
        let newest = listed.iter().max_by_key(|row| row["ctime"].int());
        Ok(newest.and_then(|row| row["volid"].text()))
    }

    /// The guest in a backup, under the id that its volumes bear.
    pub(crate) async fn read_archive(&self, archive: &Archive, node: &str) -> pve::Result<Observed> {
        let path = path!("/nodes/{}/vzdump/extractconfig", node);
        let params = Params::new().with("volume", &archive.volume);
        let text = self.client.get(path, params).await?.text();
        let text = text.ok_or_else(|| Error::new(pve::Kind::BadReply, "The reply is not a configuration."))?;
        let mut guest = Observed::new(Place { kind: archive.kind, id: VmId::new(100)?, node: node.to_owned() });
        let mut description = Vec::new();
        for line in text.lines().take_while(|line| !line.starts_with('[')) {
            match (line.strip_prefix('#'), line.split_once(':')) {
                (Some(note), _) if note.starts_with("qmdump#") || note.starts_with("vzdump#") => {}
                (Some(note), _) => description.push(percent_decode_str(note).decode_utf8_lossy()),
                (None, Some((key, value))) => {
                    guest.config.insert(key.into(), value.trim().into());
                }
                (None, None) => {}
            }
        }
        if !description.is_empty() {
            let description = description.join("\n");
            guest.config.insert("description".into(), description);
        }
        if guest.get("rootfs").is_some() != (archive.kind == Kind::Container) {
            return Err(Error::invalid("It holds the other kind of guest."));
        }
        let owner = guest.drives().find_map(|drive| drive.owner());
        guest.place.id = owner.unwrap_or(guest.place.id);
        Ok(guest)
    }
}
