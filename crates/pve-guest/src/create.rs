//! Brings a guest into being, with as much of its spec as that one call can carry.
//!
//! Invariant: a guest is ours only if our own task made it, or its description holds our nonce.

use std::ops::RangeInclusive;
use std::time::Duration;

use pve::{Contended, Lenient, Method, Params, Secret, VmId, path};

use crate::guests::ATTEMPTS;
use crate::{
    Archive, Drive, Edit, Guests, Kind, Observed, Place, Problem, Setting, Spec, Step, Want, boxed, disks, plan,
};

/// Two runs that start together race for the same ids, one after another.
const ID_ATTEMPTS: usize = 200;

pub enum Origin {
    /// A VM with nothing but what its spec says.
    Blank,
    /// A container unpacked from a template file.
    Image {
        file: String,
        unprivileged: bool,
        password: Option<Secret>,
        ssh_keys: Option<String>,
    },
    Clone(CloneSource),
    Backup(Archive),
}

/// The guest that a clone copies, which is found on any node.
#[derive(Clone, Debug)]
pub enum Original {
    /// By its id, with the node to look on first.
    At(Place),
    Named(Kind, String),
}

impl Original {
    fn kind(&self) -> Kind {
        let (Self::At(Place { kind, .. }) | Self::Named(kind, _)) = self;
        *kind
    }
}

impl std::fmt::Display for Original {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::At(place) => place.fmt(out),
            Self::Named(kind, name) => write!(out, "the {} {name}", noun(*kind)),
        }
    }
}

#[derive(Clone, Debug)]
pub struct CloneSource {
    pub original: Original,
    /// `None` leaves it to Proxmox: linked for a template, otherwise full.
    pub full: Option<bool>,
    pub storage: Option<String>,
    pub format: Option<String>,
    pub snapshot: Option<String>,
    /// In KiB/s.
    pub bandwidth: Option<u64>,
    /// How often a clone whose task fails is tried.
    pub tries: usize,
}

impl CloneSource {
    pub fn new(place: Place) -> Self {
        Self::of(Original::At(place))
    }

    pub fn of(original: Original) -> Self {
        Self { original, full: None, storage: None, format: None, snapshot: None, bandwidth: None, tries: 1 }
    }
}

/// Why no guest is known to have been made.
#[derive(Debug)]
pub struct Unborn {
    pub problem: Problem,
    /// Where one may yet turn out to be, and the nonce in its description that would prove it ours.
    pub perhaps: Option<(Place, String)>,
}

impl From<Problem> for Box<Unborn> {
    fn from(problem: Problem) -> Self {
        Box::new(Unborn { problem, perhaps: None })
    }
}

/// The request that makes a guest, less its id.
struct Birth {
    kind: Kind,
    /// The node that is asked, and the one on which the guest ends up.
    nodes: [String; 2],
    source: Option<Observed>,
    /// The guest in the backup that is restored.
    archived: Option<Observed>,
    storage: Option<String>,
    params: Params,
    tries: usize,
}

impl Guests {
    /// Makes the guest, and leaves in `spec` what [`Guests::converge`] still has to do to it.
    /// Without an `id` it takes the lowest that is free, or any in `random_ids`.
    #[boxed]
    pub async fn create(
        &self,
        origin: &Origin,
        node: &str,
        id: Option<VmId>,
        random_ids: Option<RangeInclusive<u32>>,
        spec: &mut Spec,
    ) -> Result<Place, Box<Unborn>> {
        id.inspect(|id| self.claim_id(*id));
        for volume in spec.lasting_disks() {
            id.map_or(Ok(()), |id| disks::check_owner(volume, id))?;
            disks::owner_of(volume).inspect(|owner| self.claim_id(*owner));
        }
        self.choose_seed_storage(spec, node).await?;
        let mut birth = match origin {
            Origin::Backup(archive) => self.restore_request(archive, node, spec).await?,
            Origin::Clone(source) => self.clone_request(source, node, spec).await?,
            _ => create_request(origin, node, spec)?,
        };
        // The seed of any VM but a template describes that VM, and goes with it.
        let original = birth.source.as_ref().or(birth.archived.as_ref());
        let from_template = birth.source.iter().any(|source| source.is_set("template"));
        if spec.seed == Want::Keep && !from_template && original.and_then(Observed::seed_drive).is_some() {
            spec.seed = Want::Absent;
        }
        let inherited = original.and_then(|source| source.get("description")).unwrap_or_default();
        if spec.settings.get("description").is_none_or(|want| *want == Want::Keep) {
            spec.set("description", inherited);
        }
        let nonce = format!("Being made by pveform, {:032x}", fastrand::u128(..));
        birth.params.set("description", &nonce);
        birth.params = birth.params.with_some("pool", spec.pool.value());
        let failed =
            |cause: &pve::Error| Problem::failed(format!("Could not create the {} on {node}", noun(birth.kind)), cause);

        for _ in 0..ID_ATTEMPTS {
            let chosen = match id {
                Some(id) => id,
                None => self.next_id(random_ids.as_ref()).await.map_err(|cause| failed(&cause))?,
            };
            let place = Place { kind: birth.kind, id: chosen, node: birth.nodes[1].clone() };
            match self.make(&birth, &place, &nonce).await {
                Ok(()) => {
                    self.record(&Observed { pool: spec.pool.value().cloned(), ..Observed::new(place.clone()) }).await;
                    return Ok(place);
                }
                Err((cause, true)) => {
                    return Err(Box::new(Unborn { problem: failed(&cause), perhaps: Some((place, nonce)) }));
                }
                Err((cause, false))
                    if !cause.is(pve::Kind::AlreadyExists) || self.is_free(chosen).await.unwrap_or(true) =>
                {
                    return Err(failed(&cause).into());
                }
                Err(_) if id.is_some() => {
                    let detail = "Another guest has it. Choose another id, leave the id out, or import that guest.";
                    return Err(Problem::new("vmid", format!("The id {chosen} is taken"), detail).into());
                }
                Err(_) => drop(self.fresh_members().await),
            }
        }
        let detail = format!("Others took each of {ID_ATTEMPTS} free ids first. Set the id, or apply again.");
        Err(Problem::new("vmid", format!("Could not get an id for the {}", noun(birth.kind)), detail).into())
    }

    /// Makes the guest under one id. An error comes with whether the guest may exist all the same.
    #[boxed]
    async fn make(&self, birth: &Birth, place: &Place, nonce: &str) -> Result<(), (pve::Error, bool)> {
        let limit = if birth.source.is_some() { self.timeouts.clone } else { self.timeouts.create };
        let mut wait = self.client.waiter().with_timeout(limit).start(format!("a turn to make {place}"));
        let (mut in_doubt, mut losses, mut failures) = (false, 0, 0);
        loop {
            let error = match self.send(birth, place.id, limit).await {
                Ok(finished) => {
                    self.note(place, finished);
                    return Ok(());
                }
                Err(error) => error,
            };
            let lost = error.is(pve::Kind::OutcomeUnknown);
            let busy = matches!(error.kind(), pve::Kind::LockTimeout | pve::Kind::GuestLocked);
            let stopped = matches!(error.kind(), pve::Kind::Cancelled | pve::Kind::TimedOut);
            in_doubt |= lost;
            losses += usize::from(lost);
            failures += usize::from(error.is(pve::Kind::TaskFailed));
            let outcome = match () {
                () if in_doubt => self.await_birth(birth, place, nonce, limit).await,
                // A task can fail in its last act, joining the pool, with the guest already made.
                () if stopped || error.is_from_task() => {
                    self.uninterruptible().bears(birth, place, nonce).await.map(|made| made == Some(true))
                }
                () => Ok(false),
            };
            match outcome {
                Ok(true) => return Ok(()),
                Ok(false) => {}
                Err(_) => return Err((error, true)),
            }
            let again =
                busy || (lost && losses < ATTEMPTS) || (error.is(pve::Kind::TaskFailed) && failures < birth.tries);
            if !again || wait.pause_at_least(Duration::from_millis(fastrand::u64(50..250))).await.is_err() {
                return Err((error, lost));
            }
        }
    }

    async fn send(&self, birth: &Birth, id: VmId, limit: Duration) -> pve::Result<pve::Finished> {
        let (path, id_name) = match &birth.source {
            Some(source) => (source.place.path().sub("clone"), "newid"),
            None => (path!("/nodes/{}/{}", birth.nodes[0], birth.kind.api_name()), "vmid"),
        };
        // Only a stopped VM can be cloned by several at once.
        let _source = match birth.source.as_ref().filter(|source| source.running || birth.kind == Kind::Container) {
            Some(source) => Some(self.client.acquire(Contended::Guest(source.place.id)).await?),
            None => None,
        };
        let _storage = self.storage_turn(&birth.nodes[0], birth.storage.as_deref()).await?;
        self.run_stoppable(limit, Method::POST, path, birth.params.clone().with(id_name, id)).await
    }

    async fn await_birth(&self, birth: &Birth, place: &Place, nonce: &str, limit: Duration) -> pve::Result<bool> {
        let waiter = self.client.waiter().with_timeout(limit);
        waiter.until(&format!("{place} to be made"), || self.bears(birth, place, nonce)).await
    }

    /// Whether a guest at `place` bears the nonce, or `None` while one is still being made there.
    #[boxed]
    async fn bears(&self, birth: &Birth, place: &Place, nonce: &str) -> pve::Result<Option<bool>> {
        for node in &birth.nodes {
            match self.read_config(&place.on(node), false).await {
                Ok(guest) if matches!(guest.get("lock"), Some("create" | "clone")) => {
                    return Ok(None);
                }
                Ok(guest) => {
                    let ours = guest.get("description").is_some_and(|text| text.contains(nonce));
                    return Ok((!ours || *node == place.node).then_some(ours));
                }
                Err(error) if error.is(pve::Kind::Missing) => {}
                // An account with rights in a pool sees its guest only once that has joined the pool.
                Err(error) if error.is(pve::Kind::Forbidden) => {
                    return Ok(self.is_free(place.id).await?.then_some(false));
                }
                Err(error) => return Err(error),
            }
        }
        Ok(Some(false))
    }

    /// What a clone on `node` would be like at first, if its source exists by now. It bears the source's id.
    pub async fn preview_clone(&self, wanted: &CloneSource, node: &str) -> pve::Result<Option<Observed>> {
        let Some(place) = self.place_of(&wanted.original, node).await? else {
            return Ok(None);
        };
        Ok(self.refresh(&place).await?.map(|source| likeness(&source, node)))
    }

    async fn place_of(&self, original: &Original, near: &str) -> pve::Result<Option<Place>> {
        match original {
            Original::At(place) => Ok(Some(place.clone())),
            Original::Named(kind, name) => self.named(*kind, name, near).await,
        }
    }

    async fn restore_request(&self, archive: &Archive, node: &str, spec: &Spec) -> Result<Birth, Problem> {
        let unreadable = |cause: pve::Error| {
            let summary = format!("Could not restore a {} from {}", noun(archive.kind), archive.volume);
            Problem::new("restore", summary, cause.to_string())
        };
        let archived = self.read_archive(archive, node).await.map_err(unreadable)?;
        plan(spec, &archived)?;

        let volumes: Vec<Drive> = archived.drives().filter(|drive| !drive.is_cdrom()).collect();
        // A container's volumes would otherwise all go to `local`.
        let home = archived.drive("rootfs").and_then(|root| root.storage().map(str::to_owned));
        let storage = archive.storage.clone().or_else(|| common_destination(spec, &volumes)).or(home);
        let params = match archive.kind {
            Kind::Vm => Params::new().with("archive", &archive.volume),
            Kind::Container => Params::new().with("ostemplate", &archive.volume).with("restore", true),
        };
        Ok(Birth {
            kind: archive.kind,
            nodes: [node.to_owned(), node.to_owned()],
            source: None,
            archived: Some(archived),
            params: params.with("unique", archive.unique).with_some("storage", storage.as_ref()),
            storage,
            tries: 1,
        })
    }

    async fn clone_request(&self, wanted: &CloneSource, node: &str, spec: &Spec) -> Result<Birth, Problem> {
        let original = &wanted.original;
        let kind = original.kind();
        let failed = |cause| Problem::failed(format!("Could not read {original}, the source of the clone"), &cause);
        let source = match self.place_of(original, node).await.map_err(failed)? {
            Some(place) => self.original(&place).await.map_err(failed)?,
            None => None,
        };
        let source = source.ok_or_else(|| {
            let detail = format!(
                "No node has such a {} that this account may see. Correct the source, or make the template first.",
                noun(kind)
            );
            Problem::new("clone", format!("The source of the clone, {original}, does not exist"), detail)
        })?;
        if wanted.snapshot.is_none() {
            // What would be refused of the clone is refused of its source, before anything is made.
            plan(spec, &likeness(&source, node))?;
        }

        let volumes: Vec<Drive> = source.drives().filter(|drive| !drive.is_cdrom()).collect();
        let full = wanted.full.unwrap_or(!source.is_set("template"));
        let mut storage = wanted.storage.clone().or_else(|| common_destination(spec, &volumes)).filter(|_| full);
        let mut lands_on = source.place.node.clone();
        if source.place.node != node {
            let here = self
                .client
                .shared_list(path!("/nodes/{}/storage", source.place.node), Params::new())
                .await
                .map_err(failed)?;
            let usable =
                |name: &str| here.iter().find(|row| row["storage"] == name && row["enabled"].flag() != Some(false));
            let shared = |name: &str| usable(name).is_some_and(|row| row["shared"].flag() == Some(true));
            if source.drives().all(|drive| drive.storage().is_none_or(shared)) && storage.as_deref().is_none_or(shared)
            {
                lands_on = node.to_owned();
            }
            // Otherwise the clone is made beside its source and migrates, taking its volumes where the spec says.
            storage = storage.filter(|name| usable(name).is_some());
        }

        let name_key = if kind == Kind::Vm { "name" } else { "hostname" };
        let name = match spec.settings.get(name_key) {
            Some(Want::Set(Setting::Text(name))) => Some(name),
            _ => None,
        };
        let params = Params::new()
            .with_some(name_key, name)
            .with_some("full", wanted.full)
            .with_some("storage", storage.as_ref())
            .with_some("format", wanted.format.as_ref().filter(|_| full))
            .with_some("snapname", wanted.snapshot.as_ref())
            .with_some("bwlimit", wanted.bandwidth)
            .with_some("target", Some(node).filter(|_| lands_on != source.place.node));
        let storage = storage.or_else(|| volumes.iter().find_map(Drive::storage).map(str::to_owned));
        Ok(Birth {
            kind,
            nodes: [source.place.node.clone(), lands_on],
            source: Some(source),
            archived: None,
            storage,
            params,
            tries: wanted.tries,
        })
    }
}

impl Spec {
    /// Splits off the write that replaces a new container's nonce, if nothing else has to be written before it starts.
    /// Only a hook script would notice that the description comes later.
    pub fn postpone_description(&mut self, guest: &Observed) -> Option<Spec> {
        let mut rest = self.clone();
        let description = rest.settings.remove_entry("description")?;
        let is_plain_container = guest.place.kind == Kind::Container && guest.get("hookscript").is_none();
        if !is_plain_container || plan(&rest, guest).ok()?.steps != [Step::Start] {
            return None;
        }
        *self = rest;
        Some(Spec { settings: [description].into(), ..Spec::default() })
    }
}

fn likeness(source: &Observed, node: &str) -> Observed {
    Observed { place: source.place.on(node), running: false, pending: Default::default(), ..source.clone() }
}

fn create_request(origin: &Origin, node: &str, spec: &mut Spec) -> Result<Birth, Problem> {
    let (kind, mut params) = match origin {
        Origin::Image { file, unprivileged, password, ssh_keys } => {
            let params = Params::new().with("ostemplate", file).with("unprivileged", *unprivileged);
            (
                Kind::Container,
                params.with_some("password", password.as_ref()).with_some("ssh-public-keys", ssh_keys.as_ref()),
            )
        }
        _ => (Kind::Vm, Params::new()),
    };
    let id = VmId::new(100).map_err(|cause| Problem::failed("Could not plan a new guest", &cause))?;
    let blank = Observed::new(Place { kind, id, node: node.to_owned() });
    spec.place_mounts(&blank);
    let steps = plan(spec, &blank)?.steps;
    for step in &steps {
        let Step::Configure(edit) = step else {
            continue;
        };
        // This call would store the password as it is, where an update stores its hash.
        let writes =
            edit.iter().filter_map(|(key, value)| Some((key, value.filter(|value| *value != Edit::PASSWORD)?)));
        for (key, value) in writes.filter(|(key, _)| *key != "description") {
            params.set(key, value);
            // An OCI image overwrites these, so the update that follows has to look at them again.
            if !matches!(key, "env" | "entrypoint" | "cmode") {
                spec.settle(key, value);
            }
        }
    }
    for (name, value) in &spec.at_creation {
        params.set(name, value);
    }
    // A VM gets its uuid only if `smbios1` is not sent at all.
    if let Some(smbios) = params.get("smbios1").filter(|smbios| !smbios.contains("uuid=")) {
        params.set("smbios1", format!("{smbios},uuid={}", random_uuid()));
    }
    let storage = spec.volumes.values().find_map(|want| want.value()?.storage.clone());
    Ok(Birth {
        kind,
        nodes: [node.to_owned(), node.to_owned()],
        source: None,
        archived: None,
        storage,
        params,
        tries: 1,
    })
}

/// The storage that every volume is wanted on, so that a full clone can copy each just once.
fn common_destination(spec: &Spec, volumes: &[Drive]) -> Option<String> {
    let mut destinations = volumes.iter().map(|drive| spec.storage_for(drive));
    let first = destinations.next()??;
    destinations.all(|other| other == Some(first)).then(|| first.to_owned())
}

fn random_uuid() -> String {
    let hex = format!("{:032x}", fastrand::u128(..));
    format!("{}-{}-4{}-a{}-{}", &hex[..8], &hex[8..12], &hex[13..16], &hex[17..20], &hex[20..])
}

fn noun(kind: Kind) -> &'static str {
    match kind {
        Kind::Vm => "VM",
        Kind::Container => "container",
    }
}
