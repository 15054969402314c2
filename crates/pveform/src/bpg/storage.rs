//! The cluster's storage definitions. Destroying one leaves its data where it is.

use crate::prelude::*;

pub fn types() -> Vec<Registration> {
    let types: [(_, fn() -> Generic); 7] = [
        ("proxmox_storage_cifs", cifs),
        ("proxmox_storage_directory", directory),
        ("proxmox_storage_lvm", lvm),
        ("proxmox_storage_lvmthin", lvm_thin),
        ("proxmox_storage_nfs", nfs),
        ("proxmox_storage_pbs", pbs),
        ("proxmox_storage_zfspool", zfs_pool),
    ];
    types.map(|(name, build)| Registration::resource(name, build).with_long_name()).into()
}

fn directory() -> Generic {
    let fields = [fixed("path").doc("Folder on the nodes."), shared().default(true).absent(false)];
    let example = r#"resource "proxmox_storage_directory" "backups" {
  id      = "backups"
  path    = "/srv/backups"
  content = ["backup"]
  shared  = false
}"#;
    storage("dir", "A storage in a folder on the nodes.", example, fields.into_iter().chain(file_settings()))
}

fn nfs() -> Generic {
    let fields = [
        fixed("server").doc("Name or address of the NFS server."),
        fixed("export").doc("Path that the server exports."),
        string("options").doc("Mount options, such as `vers=4.2`."),
        volume_chain(),
        always_shared(),
    ];
    let example = r#"resource "proxmox_storage_nfs" "nas" {
  id      = "nas"
  server  = "nas.example.com"
  export  = "/export/pve"
  content = ["iso", "backup"]
}"#;
    storage("nfs", "A storage on an NFS export.", example, fields.into_iter().chain(file_settings()))
}

fn cifs() -> Generic {
    let fields = [
        fixed("server").doc("Name or address of the SMB server."),
        fixed("share").doc("Name of the share."),
        string("subdirectory").api("subdir").doc("Folder inside the share to use."),
        string("username").required().doc("Account on the server."),
        password(),
        string("domain").doc("Domain of the account."),
        string("options").doc("Mount options."),
        volume_chain(),
        always_shared(),
    ];
    let example = r#"resource "proxmox_storage_cifs" "nas" {
  id       = "nas"
  server   = "nas.example.com"
  share    = "pve"
  username = "pve"
  password = "change-me"
}"#;
    storage("cifs", "A storage on an SMB share.", example, fields.into_iter().chain(file_settings()))
}

fn lvm() -> Generic {
    let fields = [
        volume_group(),
        flag("wipe_removed_volumes").api("saferemove").default(false).doc("Whether removed volumes are zeroed."),
        shared().default(false),
    ];
    let example = r#"resource "proxmox_storage_lvm" "san" {
  id           = "san"
  volume_group = "pve"
}"#;
    storage("lvm", "A storage in an LVM volume group.", example, fields)
}

fn lvm_thin() -> Generic {
    let fields = [volume_group(), fixed("thin_pool").api("thinpool").doc("Existing thin pool."), never_shared()];
    let example = r#"resource "proxmox_storage_lvmthin" "fast" {
  id           = "fast"
  volume_group = "pve"
  thin_pool    = "data"
}"#;
    storage("lvmthin", "A storage in an LVM thin pool.", example, fields)
}

fn zfs_pool() -> Generic {
    let fields = [
        fixed("zfs_pool").api("pool").doc("Existing ZFS pool or dataset."),
        flag("thin_provision").api("sparse").doc("Whether volumes take space only as they fill."),
        string("blocksize")
            .same_if(|prior, new| {
                let size = |text: &Value| text.text().parse::<pve::Size>().ok();
                size(prior).is_some() && size(prior) == size(new)
            })
            .doc("Block size of new volumes, such as `16k`."),
        never_shared(),
    ];
    let example = r#"resource "proxmox_storage_zfspool" "tank" {
  id       = "tank"
  zfs_pool = "tank/guests"
}"#;
    storage("zfspool", "A storage in a ZFS pool.", example, fields)
}

fn pbs() -> Generic {
    let fields = [
        fixed("server").doc("Name or address of the Proxmox Backup Server."),
        fixed("datastore").doc("Datastore on that server."),
        string("namespace").doc("Namespace inside the datastore."),
        string("username").required().doc("User or API token on the server."),
        password(),
        string("fingerprint")
            .normalize(|text| text.trim().to_lowercase())
            .doc("SHA-256 fingerprint of the server's certificate, if no trusted CA signed it."),
        string("encryption_key")
            .api("encryption-key")
            .sensitive()
            .unreadable()
            .replace()
            .conflicts_with("generate_encryption_key")
            .doc("Key that backups are encrypted with, as JSON."),
        flag("generate_encryption_key").local().replace_if(is_switched).doc("Whether Proxmox makes an encryption key."),
        string("generated_encryption_key")
            .computed()
            .sensitive()
            .local()
            .doc("The key that Proxmox made. Keep a copy: no backup can be restored without it."),
        string("encryption_key_fingerprint").api("encryption-key").computed().doc("Fingerprint of the encryption key."),
        backups(),
        always_shared(),
    ];
    let example = r#"resource "proxmox_storage_pbs" "offsite" {
  id        = "offsite"
  server    = "backup.example.com"
  datastore = "main"
  username  = "pve@pbs"
  password  = "change-me"
}"#;
    storage("pbs", "A storage on a Proxmox Backup Server.", example, fields)
}

fn storage(
    kind: &'static str,
    description: &'static str,
    example: &'static str,
    fields: impl IntoIterator<Item = Field>,
) -> Generic {
    let content = ["images", "rootdir", "vztmpl", "iso", "backup", "snippets", "import", "none"];
    let common = [
        fixed("id").api("storage").doc("Name of the storage."),
        set(string("content")).one_of(content).optional_computed().doc("What the storage may hold."),
        set(string("nodes")).optional_computed().doc("Nodes that have the storage. An empty set means all."),
        flag("disable").default(false).doc("Whether the storage is out of use."),
    ];
    let table: Table = common.into_iter().chain(fields).collect();
    let definition = Definition::framework(description, table).example(example).import_id("my-storage");
    Generic::new("/storage/{id}", definition).listed("/storage").constant("type", kind).hooks(Storage)
}

fn file_settings() -> [Field; 4] {
    [
        flag("create_base_path").api("create-base-path").default(true).doc("Whether a missing base folder is created."),
        flag("create_subdirs")
            .api("create-subdirs")
            .default(true)
            .doc("Whether a folder is created for each content type."),
        string("preallocation")
            .one_of(["off", "metadata", "falloc", "full"])
            .doc("How much of a new image is allocated at once."),
        backups(),
    ]
}

fn backups() -> Field {
    let keep = |name, part, doc| {
        int(name).api("prune-backups").part(part).range(0..).zero_means_unset().conflicts_with("keep_all").doc(doc)
    };
    let fields = [
        flag("keep_all")
            .api("prune-backups")
            .part("keep-all")
            .default(false)
            .zero_means_unset()
            .doc("Whether every backup is kept."),
        keep("keep_last", "keep-last", "Number of latest backups to keep."),
        keep("keep_hourly", "keep-hourly", "Number of hours for which the last backup is kept."),
        keep("keep_daily", "keep-daily", "Number of days for which the last backup is kept."),
        keep("keep_weekly", "keep-weekly", "Number of weeks for which the last backup is kept."),
        keep("keep_monthly", "keep-monthly", "Number of months for which the last backup is kept."),
        keep("keep_yearly", "keep-yearly", "Number of years for which the last backup is kept."),
        int("max_protected_backups")
            .api("max-protected-backups")
            .range(-1..)
            .doc("Most protected backups for each guest; -1 for no limit."),
    ];
    single_block("backups", fields)
        .flat()
        .doc("How long backups are kept. Without this block, the storage's own rules stay.")
}

/// A setting that Proxmox takes only at creation.
fn fixed(name: &'static str) -> Field {
    string(name).required().replace()
}

fn password() -> Field {
    string("password").required().sensitive().unreadable().doc("Password of `username`.")
}

fn volume_group() -> Field {
    fixed("volume_group").api("vgname").doc("Existing volume group.")
}

fn volume_chain() -> Field {
    flag("snapshot_as_volume_chain")
        .api("snapshot-as-volume-chain")
        .zero_means_unset()
        .replace_if(is_switched)
        .since(9, 0)
        .doc("Whether snapshots are chains of qcow2 volumes.")
}

fn is_switched(prior: &Value, planned: &Value) -> bool {
    planned.is_unknown() || prior.is_true() != planned.is_true()
}

fn shared() -> Field {
    flag("shared").doc("Whether every node sees the same data in it.")
}

fn always_shared() -> Field {
    shared().computed().absent(true)
}

fn never_shared() -> Field {
    shared().computed().absent(false)
}

struct Storage;

#[async_trait]
impl Hooks for Storage {
    async fn plan(&self, cx: &Context, plan: &mut Plan) -> Result<()> {
        if !plan.replace.is_empty() {
            self.plan_destroy(cx, &plan.prior);
        }
        Ok(())
    }

    fn plan_destroy(&self, cx: &Context, state: &Value) {
        if state["encryption_key_fingerprint"].is_set() {
            cx.warn(
                format!("Removing storage {} deletes its encryption key from the cluster", state["id"]),
                "Its backups cannot be restored without that key. Make sure that you have a copy before you apply.",
            );
        }
    }

    async fn read(&self, generic: &Generic, cx: &Context, prior: &Value) -> Result<Option<Value>> {
        let mut state = generic.read_state(cx, prior).await?;
        // Retention is ours only once a block declares it. An import, which has only the id, shows it too.
        if let Some(state) = state.as_mut().filter(|_| prior["backups"].is_null() && prior["disable"].is_set()) {
            state.take("backups");
        }
        Ok(state)
    }

    async fn write(&self, cx: &Context, change: &mut Change, mut request: Request<'_>) -> Result<()> {
        if request.operation == Operation::Update
            && change.prior["backups"].is_null()
            && change.planned["backups"].is_set()
        {
            take_over_retention(&mut request);
        }
        let generates_key =
            request.operation == Operation::Create && change.planned["generate_encryption_key"].is_true();
        if generates_key {
            request.params.set("encryption-key", "autogen");
        }
        let reply = request.send(cx, change).await?;
        if generates_key {
            let key = &reply["config"]["encryption-key"];
            change.state.set("generated_encryption_key", key);
            if key.is_null() {
                let id = &change.state["id"];
                let detail = format!("Copy it from /etc/pve/priv/storage/{id}.enc on a node, and keep it safe.");
                cx.warn(format!("The encryption key of storage {id} did not arrive"), detail);
            }
        }
        Ok(())
    }
}

/// A new `backups` block unsets the rules that it leaves out, which the state knew nothing of.
fn take_over_retention(request: &mut Request<'_>) {
    let left_out =
        ["prune-backups", "max-protected-backups"].into_iter().filter(|key| request.params.get(key).is_none());
    let unset: Vec<_> = left_out.chain(request.params.get("delete")).collect();
    let unset = unset.join(",");
    if !unset.is_empty() {
        request.params.set("delete", unset);
        request.is_needed = true;
    }
}
