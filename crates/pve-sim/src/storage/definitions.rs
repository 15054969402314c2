//! `/storage`: which storages exist.

use serde_json::{Value, json};

use super::{Storage, Storages};
use crate::call::Call;
use crate::cluster::{Snapshot, State};
use crate::error::{Error, Result};
use crate::pattern::is_match;
use crate::registry::Registry;
use crate::schema::{check_format, ensure};
use crate::sections::{self, Rules, Section};
use crate::util::{check_digest, items, sha1, split_list, text};

const NUMERIC: &str = "create-base-path create-subdirs disable fuse krbd max-protected-backups mkdir nocow nowritecache port \
    saferemove saferemove-stepsize shared skip-cert-verification snapshot-as-volume-chain sparse tagged_only";
const ANY_CONTENT: &str = "images rootdir iso vztmpl backup snippets import";

pub fn register(registry: &mut Registry) {
    registry.route("GET /storage", list);
    registry.route("GET /storage/{storage}", |state, call| {
        Ok(state.storage.describe(state.storage.get(call.require("storage")?)?))
    });
    registry.route("POST /storage", create);
    registry.route("PUT /storage/{storage}", |state, call| {
        update(state, call).map_err(|e| e.prefixed("update storage failed: "))
    });
    registry.route("DELETE /storage/{storage}", |state, call| {
        delete(state, call).map_err(|e| e.prefixed("delete storage failed: "))
    });
    for route in ["POST /storage", "PUT /storage/{storage}"] {
        registry.params_since_9(route, &["snapshot-as-volume-chain", "saferemove-stepsize", "zfs-base-path"]);
    }
    registry.format("pve-storage-path", |path| {
        ensure(is_match("^/[^;()]+", path), || "value does not look like a valid absolute path".into())
    });
    registry.format("pve-storage-server", |server| {
        check_format("address", server, "")
            .map_err(|_| Error::new("value does not look like a valid server name or IP address"))
    });
    registry.format("pve-storage-options", |options| {
        ensure(!options.is_empty() && !options.contains(char::is_whitespace), || format!("invalid options '{options}'"))
    });
    registry.format("pve-storage-portal-dns", |portal| {
        ensure(is_match(r"^([a-zA-Z0-9.-]+|\[[a-fA-F0-9:.]+\])(:\d+)?$|^[a-fA-F0-9:]+$", portal), || {
            "value does not look like a valid portal address".into()
        })
    });
    registry.format("pve-dir-override", |entry| {
        let (content, path) = entry.split_once('=').unwrap_or_default();
        ensure(!path.is_empty() && !path.contains(".."), || format!("invalid override '{entry}'"))?;
        check_format("pve-storage-content", content, "")
    });
    registry.format("pve-storage-vgname", |name| {
        ensure(is_match(r"^[a-zA-Z0-9][\w.-]*[a-zA-Z0-9]$", name), || {
            format!("lvm name '{name}' contains illegal characters")
        })
    });
    let count = json!({"type": "integer", "minimum": 0, "optional": 1});
    let keys = json!({
        "keep-all": {"type": "boolean", "optional": 1}, "keep-last": count, "keep-hourly": count, "keep-daily": count,
        "keep-weekly": count, "keep-monthly": count, "keep-yearly": count,
    });
    registry.property_format("prune-backups", keys, |keep| {
        let conflict = keep.get("keep-all").is_some_and(|all| all == "1")
            && keep.values().filter(|count| *count != "0").count() > 1;
        ensure(!conflict, || "keep-all cannot be set together with other options.".into())
    });
    registry.loader(load);
}

/// A type's options, the content that it can hold, and the content that it holds by default.
fn plugin(kind: &str) -> Result<(Rules, &'static str, &'static str)> {
    macro_rules! options {
        (files $own:literal) => {
            options!(concat!(
                "format? mkdir? create-base-path? create-subdirs? prune-backups? max-protected-backups? ",
                $own
            ))
        };
        ($own:expr) => {
            Rules(concat!("nodes? disable? content? ", $own))
        };
    }
    let guests = "images rootdir";
    Ok(match kind {
        "dir" => (
            options!(files "path! content-dirs? shared? is_mountpoint? bwlimit? preallocation? snapshot-as-volume-chain?!"),
            ANY_CONTENT,
            guests,
        ),
        "btrfs" => (options!(files "path! shared? is_mountpoint? nocow? preallocation?"), ANY_CONTENT, guests),
        "nfs" => (
            options!(files "path! server! export! content-dirs? options? bwlimit? preallocation? snapshot-as-volume-chain?!"),
            ANY_CONTENT,
            "images",
        ),
        "cifs" => (
            options!(files "path! server! share! subdir? content-dirs? username? password? domain? smbversion? options? \
                bwlimit? preallocation? snapshot-as-volume-chain?!"),
            ANY_CONTENT,
            "images",
        ),
        "cephfs" => (
            options!(files "path! content-dirs? monhost? subdir? options? username? fuse? bwlimit? keyring? fs-name?"),
            "iso vztmpl backup snippets import",
            "backup",
        ),
        "lvm" => (
            options!(
                "vgname! base?! shared? saferemove? saferemove-stepsize? saferemove_throughput? tagged_only? bwlimit? \
                snapshot-as-volume-chain?"
            ),
            guests,
            "images",
        ),
        "lvmthin" => (options!("vgname! thinpool! bwlimit?"), guests, guests),
        "zfspool" => (options!("pool! blocksize? sparse? mountpoint? bwlimit?"), guests, guests),
        "zfs" => (
            options!(
                "portal! target! pool! blocksize! iscsiprovider! nowritecache? sparse? comstar_hg? comstar_tg? lio_tpg? \
                zfs-base-path? bwlimit?"
            ),
            "images",
            "images",
        ),
        "rbd" => (options!("monhost? pool? data-pool? namespace? username? krbd? keyring? bwlimit?"), guests, "images"),
        "iscsi" | "iscsidirect" => (options!("portal! target! bwlimit?"), "images", "images"),
        "pbs" => (
            options!(
                "server! datastore! namespace? port? username? password? encryption-key? master-pubkey? fingerprint? \
                prune-backups? max-protected-backups?"
            ),
            "backup",
            "backup",
        ),
        "esxi" => (options!("server username password? shared? skip-cert-verification? port?"), "import", "import"),
        _ => fail!("unknown section type '{kind}'"),
    })
}

impl Storages {
    fn digest(&self) -> String {
        sha1(
            &self
                .definitions
                .values()
                .map(|storage| format!("{} {:?}\n", storage.id, storage.options))
                .collect::<String>(),
        )
    }

    fn describe(&self, storage: &Storage) -> Value {
        let mut row = sections::to_json(&storage.options, NUMERIC);
        row["storage"] = storage.id.as_str().into();
        row["type"] = storage.kind.as_str().into();
        row["digest"] = self.digest().into();
        if storage.is_shared() {
            row["shared"] = 1.into();
        }
        row
    }
}

fn list(state: &mut State, call: &Call) -> Result<Value> {
    let all = state.storage.definitions.values().filter(|storage| state.may_see_storage(call, storage));
    let wanted = all.filter(|storage| call.get("type").is_none_or(|kind| kind == storage.kind));
    Ok(wanted.map(|storage| state.storage.describe(storage)).collect())
}

impl State {
    pub(super) fn may_see_storage(&self, call: &Call, storage: &Storage) -> bool {
        self.access.may_any(
            &call.user,
            &format!("/storage/{}", storage.id),
            &["Datastore.Audit", "Datastore.AllocateSpace"],
        )
    }
}

fn create(state: &mut State, call: &Call) -> Result<Value> {
    let (id, kind) = (call.require("storage")?, call.require("type")?);
    let mut options = call.scalars_except(&["storage", "type"]);
    let implied = match kind {
        "nfs" | "cifs" | "cephfs" => Some(("path", format!("/mnt/pve/{id}"))),
        "zfspool" => call.get("pool").map(|pool| ("mountpoint", format!("/{pool}"))),
        _ => None,
    };
    if let Some((name, value)) = implied {
        options.entry(name.into()).or_insert(value);
    }
    plugin(kind)?.0.check_new(&options)?;
    let mut storage = Storage { id: id.into(), kind: kind.into(), options };
    let reply = settle(&mut storage, call, &mut state.rng)?;
    ensure(state.storage.get(id).is_err(), || format!("create storage failed: storage ID '{id}' already defined"))?;
    state.storage.definitions.insert(id.into(), storage);
    Ok(reply)
}

fn update(state: &mut State, call: &Call) -> Result<Value> {
    check_digest(&state.storage.digest(), call.get("digest"))?;
    let mut storage = state.storage.get(call.require("storage")?)?.clone();
    let values = call.scalars_except(&["storage", "digest", "delete"]);
    plugin(&storage.kind)?.0.update(&mut storage.options, values, &call.list("delete"))?;
    let reply = settle(&mut storage, call, &mut state.rng)?;
    state.storage.definitions.insert(storage.id.clone(), storage);
    Ok(reply)
}

/// Brings options into the form in which they read back, and gives the reply to the write.
fn settle(storage: &mut Storage, call: &Call, rng: &mut fastrand::Rng) -> Result<Value> {
    let (_, possible, default) = plugin(&storage.kind)?;
    let asked = split_list(storage.get("content").filter(|content| !content.is_empty()).unwrap_or(default));
    ensure(asked.len() == 1 || !asked.contains(&"none"), || {
        "unable to combine 'none' with other content types".into()
    })?;
    // Proxmox lists content in a random order, so this one is neither sorted nor as written.
    let content: Vec<_> = possible.split(' ').rev().chain(["none"]).filter(|content| asked.contains(content)).collect();
    let is_local = storage.id == "local";
    let options = &mut storage.options;
    options.insert("content".into(), content.join(","));
    options.retain(|name, value| match name.as_str() {
        "password" | "keyring" => false,
        "disable" => value != "0",
        "nodes" => !value.is_empty() && !is_local,
        _ => true,
    });
    rewrite(options, "path", crate::access::normalize_path);
    rewrite(options, "nodes", |nodes| {
        let sorted: std::collections::BTreeSet<_> = split_list(nodes).into_iter().collect();
        sorted.into_iter().rev().collect::<Vec<_>>().join(",")
    });
    rewrite(options, "master-pubkey", |_| "1".into());
    let mut reply = json!({"storage": storage.id, "type": storage.kind});
    if storage.kind == "pbs" {
        reply["config"] = json!({});
    }
    if let Some(given) = call.get("encryption-key") {
        let key = if given == "autogen" { generate_key(rng) } else { serde_json::from_str(given).unwrap_or_default() };
        ensure(key.get("data").is_some(), || {
            "Value does not seems like a valid, JSON formatted encryption key!".into()
        })?;
        options.insert("encryption-key".into(), key["fingerprint"].as_str().unwrap_or("1").into());
        reply["config"]["encryption-key"] = if given == "autogen" { key.to_string() } else { given.into() }.into();
    }
    Ok(reply)
}

fn rewrite(options: &mut Section, name: &str, change: impl Fn(&str) -> String) {
    if let Some(value) = options.get_mut(name) {
        *value = change(value);
    }
}

fn generate_key(rng: &mut fastrand::Rng) -> Value {
    use base64::Engine;
    let bytes: [u8; 32] = std::array::from_fn(|_| rng.u8(..));
    let time = "2026-01-01T00:00:00+00:00";
    json!({
        "kdf": null, "created": time, "modified": time, "data": base64::engine::general_purpose::STANDARD.encode(bytes),
        "fingerprint": bytes.map(|byte| format!("{:02x}", !byte)).join(":"),
    })
}

fn delete(state: &mut State, call: &Call) -> Result<Value> {
    let id = call.require("storage")?;
    state.storage.get(id)?;
    let builds_on_it = |other: &Storage| other.get("base").is_some_and(|base| base.starts_with(&format!("{id}:")));
    ensure(!state.storage.definitions.values().any(builds_on_it), || {
        "can't remove storage - storage is used as base of another storage".into()
    })?;
    // Proxmox puts `local` back whenever it reads the file.
    if id != "local" {
        state.storage.definitions.remove(id);
    }
    state.access.remove_path(&format!("/storage/{id}"));
    state.access.pools.values_mut().for_each(|pool| pool.storages.retain(|member| member != id));
    Ok(Value::Null)
}

fn load(state: &mut State, snapshot: &Snapshot) -> Result<()> {
    if let Some(rows) = snapshot.get("/storage") {
        let define = |row: &Value| {
            let options = sections::from_json(row, &["storage", "type", "digest"]);
            (text(&row["storage"]), Storage { id: text(&row["storage"]), kind: text(&row["type"]), options })
        };
        state.storage.definitions = items(rows).iter().map(define).collect();
    }
    Ok(())
}
