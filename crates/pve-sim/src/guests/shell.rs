//! The part of `qm` and `pct` that provisioning scripts use.

use serde_json::{Map, Value};

use super::Kind;
use super::op::Op;
use super::store::{Data, NewVolume};
use crate::call::Call;
use crate::cluster::Cluster;
use crate::error::Result;
use crate::timing::typical;

/// Runs `qm` or `pct` on a node, and gives what it prints.
pub async fn shim(cluster: Cluster, node: String, program: String, arguments: Vec<String>) -> Result<String> {
    let (mut words, mut options) = (Vec::new(), Map::new());
    let mut arguments = arguments.iter();
    while let Some(argument) = arguments.next() {
        match argument.strip_prefix('-').map(|name| name.trim_start_matches('-')) {
            None => words.push(argument.as_str()),
            Some(name) => {
                let next = || (name, arguments.next().map_or("1", String::as_str));
                let (name, value) = name.split_once('=').unwrap_or_else(next);
                options.insert(name.into(), value.into());
            }
        }
    }
    let kind = if program == "pct" { Kind::Container } else { Kind::Vm };
    let guest = |id: &str| -> Result<Op> {
        let Ok(id) = id.parse() else {
            fail!("400 Parameter verification failed.\nvmid: type check ('integer') failed - got '{id}'");
        };
        let op = Op::new(cluster.clone(), Call::default(), kind);
        Ok(op.as_root().for_guest(id).on_node(&node))
    };
    let (method, id, leaf) = match words[..] {
        ["disk", "import", id, source, storage] | ["importdisk", id, source, storage] if kind == Kind::Vm => {
            let format = options.get("format").and_then(Value::as_str);
            return import_disk(&guest(id)?, source, storage, format).await;
        }
        ["config", id] => return Ok(guest(id)?.config()?.merged().print()),
        ["status", id] => {
            let running = guest(id)?.with_guest(|guest| guest.run.is_some())?;
            return Ok(format!("status: {}\n", if running { "running" } else { "stopped" }));
        }
        ["unlock", id] => {
            guest(id)?.edit(|config| config.current.take("lock"))?;
            return Ok(String::new());
        }
        ["set", id] => ("PUT", id, "/config".to_owned()),
        ["template", id] => ("POST", id, "/template".to_owned()),
        ["destroy", id] => ("DELETE", id, String::new()),
        [action @ ("start" | "stop" | "shutdown" | "reboot"), id] => ("POST", id, format!("/status/{action}")),
        _ => fail!("ERROR: unknown command '{program} {}'", words.join(" ")),
    };
    let path = format!("/nodes/{node}/{}/{id}{leaf}", kind.path());
    cluster.complete_as_root(method, &path, &options.into()).await?;
    Ok(String::new())
}

async fn import_disk(op: &Op, source: &str, storage: &str, format: Option<&str>) -> Result<String> {
    op.unlocked_config()?;
    let Ok(image) = op.import_source(source) else {
        fail!("{source}: non-existent or non-regular file");
    };
    let store = op.store(storage)?;
    if !store.holds("images") {
        fail!("storage {storage} does not support vm images");
    }
    op.spend(typical::COPY_DISK).await?;
    let request = NewVolume {
        storage,
        format: format.filter(|format| store.supports(format)),
        size: image.size,
        suffix: None,
        data: Data::CopyOf(image.data),
    };
    let volume = op.allocate(request).await?;
    let _lock = op.lock().await?;
    let key = op.with_guest(|guest| guest.config.current.add_unused(&volume))?;
    Ok(format!("importing disk '{source}' to VM {} ...\n{key}: successfully imported disk '{volume}'\n", op.id))
}
