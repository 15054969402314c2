//! What a VM's own seed holds, and the name that stands for it.
//!
//! The VM's configuration keeps the account and the addresses, as it does for Proxmox's drive, and the seed is rendered
//! from it. An uploaded file cannot be read back, so its name holds a digest of its content.
//!
//! Invariant: no I/O.

use aws_lc_rs::digest::{SHA256, digest};
use percent_encoding::percent_decode_str;
use pve::{Secret, VmId};
use serde_json::{Value, json};
use sha_crypt::{PasswordHasher, ShaCrypt};

use super::Seed;
use crate::{Drive, Observed, Spec, Want, keys};

const PREFIX: &str = "iso/pveform-seed-";

/// Cloud-init data on an ISO of the VM's own, in place of Proxmox's drive. An empty text is generated.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct OwnSeed {
    pub user_data: String,
    pub network_data: String,
    pub vendor_data: String,
    pub meta_data: String,
    pub password: Option<Secret>,
    /// Stands for a password whose change alone must not make a new seed.
    pub password_version: Option<i64>,
    pub slot: Option<String>,
    /// Used if it takes ISOs.
    pub storage: Option<String>,
    /// Filled in by the executor.
    pub outset: Option<Outset>,
}

/// What was true before the first step, and the steps would hide.
#[derive(Clone, Debug, PartialEq)]
pub struct Outset {
    /// The digest of the seed that the guest has read.
    pub(crate) digest: Option<String>,
    pub(crate) name: Option<String>,
    pub(crate) in_boot_order: bool,
    /// The attached seed is on shared storage.
    pub(crate) shared: bool,
    /// The attached seed's file is gone.
    pub(crate) lost: bool,
    /// The guest has been seen stopped since, so it reads whichever seed it ends up with.
    pub(crate) stopped: bool,
}

/// The node's name servers and search domain, for a VM that names none.
#[derive(Default)]
pub(super) struct Resolver {
    pub servers: Vec<String>,
    pub search: String,
}

impl OwnSeed {
    /// Whether `guest` has a seed with these texts and its present settings, whatever the password.
    pub fn is_attached(&self, guest: &Observed) -> bool {
        let attached = guest.seed_drive();
        let digest = attached.as_ref().and_then(Drive::seed_digest);
        digest.is_some_and(|digest| digest.starts_with(&self.content_digest(guest)))
    }

    /// The seed's name on its storage.
    pub(crate) fn file_name(&self, guest: &Observed) -> String {
        format!("{}{}.iso", file_prefix(guest), self.digest(guest))
    }

    pub(crate) fn digest(&self, guest: &Observed) -> String {
        let password = match self.password_version {
            Some(version) => Some(version.to_string()),
            None => self.hashed_password(guest),
        };
        let password = password.filter(|_| self.password.is_some());
        self.content_digest(guest) + &password.map_or_else(String::new, |text| short(&text, 4))
    }

    fn content_digest(&self, guest: &Observed) -> String {
        let texts = self.texts(guest, "", None, &Resolver::default());
        short(&json!([guest.place.id.get(), texts]).to_string(), 8)
    }

    pub(super) fn image(&self, guest: &Observed, node: &Resolver) -> pve::Result<Vec<u8>> {
        let password = self.hashed_password(guest);
        let [meta_data, user_data, vendor_data, network_config] =
            &self.texts(guest, &self.digest(guest), password, node);
        Seed { meta_data, user_data, vendor_data, network_config }.image()
    }

    /// Whether the guest would have a static address and nobody to ask for names.
    pub(super) fn lacks_name_servers(&self, guest: &Observed) -> bool {
        let network = || network(guest, &Resolver::default()).unwrap_or_default();
        self.network_data.is_empty() && guest.get("nameserver").is_none() && network().to_string().contains("static")
    }

    fn texts(&self, guest: &Observed, instance: &str, password: Option<String>, node: &Resolver) -> [String; 4] {
        // Clones share a template's seed, so it names no host and no MAC.
        let is_template = guest.is_set("template");
        let name = guest.get("name").map_or_else(|| format!("VM{}", guest.place.id), str::to_owned);
        let host = name.split('.').next().unwrap_or_default();
        let mut meta = json!({ "instance-id": format!("pveform-{instance}") });
        let mut settings = account(guest, password);
        if !is_template {
            meta["local-hostname"] = name.as_str().into();
        }
        if !is_template && self.user_data.is_empty() {
            settings["hostname"] = host.into();
            settings["manage_etc_hosts"] = true.into();
            settings["fqdn"] = match guest.get("searchdomain").map(keys::words) {
                Some(domains) if host == name && domains.len() == 1 => format!("{host}.{}", domains[0]).into(),
                _ => name.as_str().into(),
            };
        }
        let settings = format!("#cloud-config\n{}", yaml(&settings));
        let network = network(guest, node).filter(|_| !is_template);
        let or = |given: &str, made: &str| if given.is_empty() { made } else { given }.to_owned();
        [
            or(&self.meta_data, &yaml(&meta)),
            or(&self.user_data, &settings),
            // Cloud-init merges the user's data over the vendor's.
            match self.user_data.is_empty() {
                true => self.vendor_data.clone(),
                false => or(&self.vendor_data, &settings),
            },
            or(&self.network_data, &network.as_ref().map(yaml).unwrap_or_default()),
        ]
    }

    /// Others may be able to read the storage. The salt is fixed for a VM, so that its seed is too.
    fn hashed_password(&self, guest: &Observed) -> Option<String> {
        let password = self.password.as_ref()?.expose();
        let is_hash = ["$1$", "$5$", "$6$", "$2a$", "$2b$", "$2y$", "$y$"]
            .iter()
            .any(|scheme| password.starts_with(scheme) && password[scheme.len()..].contains('$'));
        if is_hash {
            return Some(password.to_owned());
        }
        let salt = short(&file_prefix(guest), 6);
        ShaCrypt::default()
            .hash_password_with_salt(password.as_bytes(), salt.as_bytes())
            .ok()
            .map(|hash| hash.to_string())
    }
}

fn account(guest: &Observed, password: Option<String>) -> Value {
    let mut settings = json!({ "package_upgrade": guest.get("ciupgrade") != Some("0") });
    match guest.get("ciuser") {
        Some("root") => {
            settings["user"] = "root".into();
            settings["disable_root"] = false.into();
        }
        Some(user) => settings["user"] = user.into(),
        None => {}
    }
    if let Some(password) = password {
        settings["password"] = password.into();
        settings["chpasswd"] = json!({ "expire": false });
    }
    if let Some(keys) = guest.get("sshkeys") {
        let keys = percent_decode_str(keys).decode_utf8_lossy();
        let lines = keys.lines().map(str::trim).filter(|key| !key.is_empty());
        settings["ssh_authorized_keys"] = lines.collect();
    }
    settings
}

/// Version 1 of cloud-init's format. Without any, cloud-init asks DHCP on the first NIC.
fn network(guest: &Observed, node: &Resolver) -> Option<Value> {
    let nics = guest.slots("net");
    let card = |slot: &str, subnets: Vec<Value>| {
        json!({
            "type": "physical",
            "name": slot.replace("net", "eth"),
            "mac_address": guest.properties(slot).get("macaddr").map(str::to_lowercase),
            "subnets": subnets,
        })
    };
    let mut entries = Vec::new();
    for slot in &nics {
        let wanted = guest.properties(&slot.replace("net", "ipconfig"));
        let families = [("ip", "gw", "dhcp4", "static"), ("ip6", "gw6", "dhcp6", "static6")];
        let subnets = families.map(|(address, gateway, dhcp, fixed)| {
            Some(match (wanted.get(address)?, wanted.get(gateway)) {
                ("manual", _) => return None,
                ("dhcp", _) => json!({ "type": dhcp }),
                ("auto", _) => json!({ "type": "ipv6_slaac" }),
                (address, None) => json!({ "type": fixed, "address": address }),
                (address, Some(gateway)) => {
                    json!({ "type": fixed, "address": address, "gateway": gateway })
                }
            })
        });
        let subnets: Vec<Value> = subnets.into_iter().flatten().collect();
        entries.extend((!subnets.is_empty()).then(|| card(slot, subnets)));
    }
    let listed = |key, fallback: &str| -> Vec<String> {
        let list = guest.get(key).unwrap_or(fallback);
        list.split_whitespace().map(str::to_owned).collect()
    };
    let servers = listed("nameserver", &node.servers.join(" "));
    let search = listed("searchdomain", &node.search);
    if !(servers.is_empty() && search.is_empty()) {
        if entries.is_empty() {
            entries.push(card(nics.first()?, vec![json!({ "type": "dhcp4" })]));
        }
        entries.push(json!({ "type": "nameserver", "address": servers, "search": search }));
    }
    (!entries.is_empty()).then(|| json!({ "version": 1, "config": entries }))
}

/// JSON is YAML in which every string is quoted, but YAML 1.1 also breaks lines at some characters beyond ASCII.
fn yaml(document: &Value) -> String {
    let escape = |letter: char| match letter {
        ..='~' => letter.to_string(),
        _ => format!("\\U{:08x}", u32::from(letter)),
    };
    format!("{document:#}\n").chars().map(escape).collect()
}

fn short(text: &str, bytes: usize) -> String {
    hex::encode(&digest(&SHA256, text.as_bytes()).as_ref()[..bytes])
}

/// How the names of a VM's seeds begin. Its uuid tells them from those of another cluster on the same storage.
pub(super) fn file_prefix(guest: &Observed) -> String {
    let uuid = short(&guest.uuid().unwrap_or_default(), 4);
    format!("{PREFIX}{}-{uuid}-", guest.place.id)
}

impl Drive {
    /// The VM that this seed was made for, or `None` if the drive holds no seed.
    pub fn seed_owner(&self) -> Option<VmId> {
        let rest = self.name().strip_prefix(PREFIX)?;
        rest.split('-').next()?.parse().ok()
    }

    pub(crate) fn seed_digest(&self) -> Option<&str> {
        self.seed_owner()?;
        self.name().strip_suffix(".iso")?.rsplit('-').next()
    }
}

impl Spec {
    /// Notes that the guest is stopped, so that starting it is not followed by a restart for the seed's sake.
    pub(crate) fn note_stop(&mut self) {
        if let Want::Set(OwnSeed { outset: Some(outset), .. }) = &mut self.seed {
            outset.stopped = true;
        }
    }
}

impl Observed {
    /// The guest as it will be once `spec` has made a template of it, if it does.
    pub(crate) fn as_seeded(&self, spec: &Spec) -> Self {
        let mut guest = self.clone();
        if spec.template {
            guest.config.insert("template".to_owned(), "1".to_owned());
        }
        guest
    }

    pub fn seed_drive(&self) -> Option<Drive> {
        self.drives().find(|drive| drive.seed_owner().is_some())
    }
}
