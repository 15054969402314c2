//! The request behind each step.

use pve::ssh::Command;
use pve::{Lenient, Method, Params, VolumeId, path};

use crate::power::Halt;
use crate::{Drive, Edit, Guests, Kind, Observed, Power, Spec, Step, boxed, keys};

impl Guests {
    /// Takes one step, and notes in `guest` those of its effects that the configuration does not show.
    #[boxed]
    pub(crate) async fn take(&self, step: &Step, guest: &mut Observed, spec: &Spec) -> pve::Result<()> {
        let place = guest.place.clone();
        let is_vm = place.kind == Kind::Vm;
        // With the digest, a write that is repeated or overtaken is refused instead of applied twice.
        let guarded = Params::new().with_some("digest", guest.get("digest"));
        let client = self.client.with_timeout(self.timeouts.update);
        let finished = match step {
            Step::Start => return self.start(guest).await,
            Step::Stop if spec.power == Some(Power::Stopped) && !spec.template => {
                return self.halt(guest, Halt::Forced).await;
            }
            Step::Stop => return self.halt(guest, Halt::Graceful).await,
            Step::Migrate { node, storages } => return self.migrate(guest, node, storages).await,
            Step::Configure(edit) => return self.configure(guest, edit, spec, guarded).await,
            Step::Import { slot, drive, image } => {
                return self.import(guest, slot, drive, image, guarded).await;
            }
            Step::InsertSeed { slot, volume } => {
                return self.insert_seed(guest, spec, slot, volume, guarded).await;
            }
            Step::MapIds(lines) => return self.map_ids(guest, lines).await,
            Step::MakeTemplate => return self.make_template(guest).await,
            Step::JoinPool(pool) => {
                client
                    .put("/pools", Params::new().with("poolid", pool).with("vms", place.id).with("allow-move", true))
                    .await?;
                guest.pool = Some(pool.clone());
                return Ok(());
            }
            Step::LeavePool(pool) => {
                client
                    .put("/pools", Params::new().with("poolid", pool).with("vms", place.id).with("delete", true))
                    .await?;
                guest.pool = None;
                return Ok(());
            }
            Step::Grow { slot, size } => {
                client
                    .run_to_end(Method::PUT, place.path().sub("resize"), guarded.with("disk", slot).with("size", size))
                    .await?
            }
            Step::Move { slot, storage, format } => {
                let (call, slot_name) = if is_vm { ("move_disk", "disk") } else { ("move_volume", "volume") };
                let params = guarded.with(slot_name, slot).with("storage", storage).with("delete", true);
                let _turn = self.storage_turn(&place.node, Some(storage)).await?;
                let params = params.with_some("format", format.as_ref().filter(|_| is_vm));
                self.run_stoppable(self.timeouts.update, Method::POST, place.path().sub(call), params).await?
            }
        };
        self.note(&place, finished);
        Ok(())
    }

    async fn configure(&self, guest: &Observed, edit: &Edit, spec: &Spec, mut params: Params) -> pve::Result<()> {
        let place = &guest.place;
        let mut removed = Vec::new();
        for (key, value) in edit.iter() {
            match (value, spec.password.value()) {
                (None, _) => removed.push(key),
                (Some(_), Some(password)) if key == "cipassword" => params.set(key, password),
                (Some(value), _) => params.set(key, value),
            }
        }
        let params = params.with_some("delete", Some(removed.join(",")).filter(|list| !list.is_empty()));
        // PUT answers at once, but gives up after 30 s: too soon for allocating a volume or unplugging a device.
        let slow = |(key, value): (&str, Option<&str>)| {
            let volume = |text: &str| Drive::parse(place.kind, key, text).volume;
            (keys::is_volume_slot(key) && value.map(volume) != guest.get(key).map(volume))
                || (guest.running && matches!(keys::family(key), "net" | "usb" | "memory" | "vcpus"))
        };
        let method = if place.kind == Kind::Vm && edit.iter().any(slow) { Method::POST } else { Method::PUT };
        let finished = self.run_stoppable(self.timeouts.update, method, place.path().sub("config"), params).await?;
        self.note(place, finished);

        // A start rebuilds the image too, but a reboot from inside the guest would find the old one.
        if guest.running && guest.cloud_init_drive().is_some() && edit.iter().any(|(key, _)| keys::is_cloud_init(key)) {
            self.client.put(place.path().sub("cloudinit"), Params::new()).await?;
        }
        Ok(())
    }

    /// `import-from` takes such an image only by its path, which only root may name: over the API or with `qm`.
    async fn import(&self, guest: &Observed, slot: &str, drive: &str, image: &str, params: Params) -> pve::Result<()> {
        let place = &guest.place;
        let volume: VolumeId = image.parse()?;
        let details = path!("/nodes/{}/storage/{}/content/{}", place.node, volume.storage, volume);
        let file = self.client.get(details, Params::new()).await?["path"].text().unwrap_or_default();
        if !file.starts_with('/') {
            return Err(pve::Error::new(pve::Kind::BadReply, format!("Proxmox gives no path for {image}.")));
        }
        let mut drive = keys::parse(place.kind, slot, drive);
        drive.set("import-from", file)?;
        if self.client.is_root() {
            let finished = self
                .run_stoppable(self.timeouts.update, Method::POST, place.path().sub("config"), params.with(slot, drive))
                .await?;
            self.note(place, finished);
            return Ok(());
        }
        let command = Command::root("/usr/sbin/qm").arg("set").arg(place.id).arg(format!("--{slot}")).arg(drive);
        self.client.with_timeout(self.timeouts.update).ssh(&place.node).await?.run(&command).await.map(drop)
    }

    /// The API cannot write raw lines. Only the file's first section is edited: the others are snapshots.
    async fn map_ids(&self, guest: &Observed, lines: &[String]) -> pve::Result<()> {
        if let Some(line) =
            lines.iter().find(|line| !line.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == ' '))
        {
            return Err(pve::Error::invalid(format!("{line:?} is not an id mapping.")));
        }
        let added: String = lines.iter().map(|line| format!(r"\nlxc.idmap: {line}")).collect();
        let script = ["-i", "-e", r"1,/^\[/{/^lxc\.idmap:/d}", "-e", &format!("0,/^arch:.*/s//&{added}/")];
        let command = Command::root("/usr/bin/sed").args(script).arg(format!("/etc/pve/lxc/{}.conf", guest.place.id));
        self.client.with_timeout(self.timeouts.update).ssh(&guest.place.node).await?.run(&command).await.map(drop)
    }

    async fn make_template(&self, guest: &Observed) -> pve::Result<()> {
        let place = &guest.place;
        let client = self.client.with_timeout(self.timeouts.update);
        self.note(place, client.run_to_end(Method::POST, place.path().sub("template"), Params::new()).await?);
        if place.kind == Kind::Vm {
            return Ok(());
        }
        // For a container the call starts a task without naming it.
        self.await_tasks(place).await?;
        if self.read_config(place, false).await?.is_set("template") {
            return Ok(());
        }
        let failure = pve::Error::new(pve::Kind::TaskFailed, "The conversion ended without making it a template.");
        Err(failure.advise(format!("The log of the task vztemplate on {} has the cause.", place.node)))
    }
}
