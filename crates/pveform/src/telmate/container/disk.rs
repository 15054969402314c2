//! `proxmox_lxc_disk`: one mount point of a container that is described elsewhere.

use pve::Contended;
use pve_guest::{Guests, Kind, Observed, Place, Problem, Restart, Spec, Want, keys};

use super::super::slots::Entry;
use super::super::{guest, timeouts};
use super::mounts;
use crate::guest::guests;
use crate::prelude::*;

const EXAMPLE: &str = r#"resource "proxmox_lxc" "files" {
  target_node  = "pve"
  ostemplate   = "local:vztmpl/tiny.tar.gz"
  unprivileged = true

  rootfs {
    storage = "local-lvm"
    size    = "8G"
  }
}

resource "proxmox_lxc_disk" "documents" {
  container = proxmox_lxc.files.id
  slot      = 0
  storage   = "local-lvm"
  size      = "32G"
  mp        = "/srv/documents"
}
"#;

pub struct LxcDisk;

impl Handler for LxcDisk {
    fn definition(&self) -> Definition {
        // Telmate has this one as a string.
        let mut noexec = mounts::option("noexec", "noexec");
        noexec.shape = Shape::String;
        let noexec = noexec
            .normalize(|on| {
                match on.trim().to_lowercase().as_str() {
                    "true" | "1" => "true",
                    "false" | "0" | "" => "",
                    _ => on,
                }
                .to_owned()
            })
            .pattern("(true)?", "true or false");
        let options: Table = ["noatime", "nodev", "nosuid"]
            .into_iter()
            .map(|name| mounts::option(name, name))
            .chain([noexec.same_if(|prior, new| [prior, new].iter().all(|on| matches!(on.text(), "" | "false" | "0")))])
            .collect();
        let own = [
            string("container")
                .local()
                .required()
                .check(|id| {
                    container(id).map(drop).map_err(|_| "It must be a container's id, such as pve/lxc/100.".to_owned())
                })
                .replace_if(|prior, new| {
                    container(prior).ok().map(|place| place.id) != container(new).ok().map(|place| place.id)
                })
                .doc("`id` of the container. It may migrate, but another container gets a new volume."),
            block("mountoptions", options).unsent().implied().doc("Options for mounting it."),
            timeouts::field(),
        ];
        let about = "A mount point of a container. Destroying it leaves the volume to the container, as unused.";
        Definition::sdk(about, own.into_iter().chain(mounts::sized(true)).chain(mounts::classic_fields()))
            .example(EXAMPLE)
            .import_id("pve/lxc/100/mp0")
    }
}

#[async_trait]
impl Resource for LxcDisk {
    async fn plan(&self, cx: &Context, plan: &mut Plan) -> Result<()> {
        if plan.prior.is_null() || plan.planned == plan.prior || !plan.replace.is_empty() {
            return Ok(());
        }
        if ["storage", "volume", "container"].iter().any(|name| plan.planned[*name] != plan.prior[*name]) {
            plan.planned.set("id", Value::Unknown);
            if plan.config["volume"].is_zero() && plan.planned["slot"] == plan.prior["slot"] {
                plan.planned.set("volume", Value::Unknown);
            }
        }
        if plan.config.has_unknown() || !cx.is_configured() {
            return Ok(());
        }
        let [prior, planned] = [&plan.prior, &plan.planned].map(|state| cx.definition().table.canonical(state.clone()));
        let Some(guest) = engine(cx, &prior)?.refresh(&container(&planned["container"])?).await? else {
            return Ok(());
        };
        let steps = pve_guest::plan(&spec(cx, &prior, &planned, &plan.config)?, &guest).map_err(refusal)?;
        if !steps.restart_for.is_empty() {
            cx.warn(
                format!("{} will be restarted", guest.place),
                format!("Proxmox can make this change to {} only while the container is stopped.", slot(&planned)),
            );
        }
        Ok(())
    }

    async fn create(&self, cx: &Context, change: &mut Change) -> Result<()> {
        self.update(cx, change).await
    }

    async fn read(&self, cx: &Context, state: &Value, _private: &mut Private) -> Result<Option<Value>> {
        let place = container(&state["container"])?;
        let guests = engine(cx, state)?;
        match guests.refresh(&place).await {
            Err(error) if error.status() == Some(595) && state["volume"].is_set() => {
                cx.warn(format!("{} of {place} was not refreshed", slot(state)), error.to_string());
                Ok(Some(state.clone()))
            }
            found => Ok(found?.and_then(|guest| lift(cx, &guest, state))),
        }
    }

    async fn update(&self, cx: &Context, change: &mut Change) -> Result<()> {
        let place = container(&change.planned["container"])?;
        let (guests, _turn) = (engine(cx, &change.planned)?, cx.client()?.acquire(Contended::Guest(place.id)).await?);
        let missing = || {
            Diagnostic::error(format!("{place} does not exist"), "Correct container, or make the container first.")
                .at("container")
        };
        let mut guest = guests.find(&place).await?.ok_or_else(missing)?;
        let (slot, wanted) = (slot(&change.planned), &change.planned["volume"]);
        if let Some(drive) = guest
            .drive(&slot)
            .filter(|drive| change.prior["slot"] != change.planned["slot"] && *wanted != drive.volume.as_str())
        {
            let detail = format!(
                "It holds {}. Use a free slot, or import it with the id \"{}/{slot}\".",
                drive.volume,
                guest::id(&guest.place)
            );
            return Err(Diagnostic::error(format!("{slot} of {place} is taken"), detail).at("slot"));
        }
        let outcome =
            converge(cx, &guests, &mut guest, spec(cx, &change.prior, &change.planned, &change.config)?).await;
        if let Some(state) = lift(cx, &guest, &change.planned) {
            change.state = state;
        }
        outcome
    }

    async fn delete(&self, cx: &Context, state: &Value, _private: &Private) -> Result<()> {
        let place = container(&state["container"])?;
        let (guests, _turn) = (engine(cx, state)?, cx.client()?.acquire(Contended::Guest(place.id)).await?);
        match guests.find(&place).await? {
            Some(mut guest) => converge(cx, &guests, &mut guest, spec(cx, state, &Value::Null, &Value::Null)?).await,
            None => Ok(()),
        }
    }

    async fn import(&self, _cx: &Context, id: &str, _private: &mut Private) -> Result<Value> {
        let parts = id.rsplit_once('/').and_then(|(guest, slot)| {
            Some((guest::place(Kind::Container, guest).ok()?, keys::index(slot).filter(|_| slot.starts_with("mp"))?))
        });
        let (place, slot) = parts.ok_or_else(|| {
            Diagnostic::error(
                format!("{id:?} is not an import id"),
                "Write the container's id and the slot, as in pve/lxc/100/mp0.",
            )
        })?;
        Ok(Value::empty().with("container", guest::id(&place)).with("slot", slot))
    }
}

fn container(id: &Value) -> Result<Place> {
    guest::place(Kind::Container, id.text())
}

fn slot(state: &Value) -> String {
    format!("mp{}", state["slot"])
}

fn engine(cx: &Context, state: &Value) -> Result<Guests> {
    guests(cx, guest::limits(cx, state))
}

fn entry<'a>(cx: &Context, state: &'a Value) -> Entry<'a> {
    Entry { slot: slot(state), variant: "", table: &cx.definition().table, item: state }
}

/// Either state may be null.
fn spec(cx: &Context, prior: &Value, planned: &Value, config: &Value) -> Result<Spec> {
    let lower = |state: &Value| -> Result<Spec> {
        let volume = state.is_set().then(|| mounts::volume(&entry(cx, state))).transpose()?;
        Ok(Spec {
            volumes: volume.map(|volume| (slot(state), Want::Set(volume))).into_iter().collect(),
            ..Spec::default()
        })
    };
    let mut spec = lower(planned)?.since(&lower(prior)?);
    mounts::stop_replicating(&mut spec, &slot(planned), config);
    spec.restart = Restart::Allowed { except_for: spec.volumes.keys().cloned().collect() };
    Ok(spec)
}

async fn converge(cx: &Context, guests: &Guests, guest: &mut Observed, spec: Spec) -> Result<()> {
    let outcome = guests.converge(guest, spec).await;
    guests.take_warnings().into_iter().for_each(|warning| cx.warn(warning.summary, warning.detail));
    outcome.map_err(refusal)
}

fn lift(cx: &Context, guest: &Observed, shape: &Value) -> Option<Value> {
    let drive = guest.drive(&slot(shape))?;
    Some(mounts::read(&entry(cx, shape), &drive).with("id", drive.volume))
}

fn refusal(problem: Problem) -> Diagnostic {
    Diagnostic::error(problem.summary, problem.detail)
}
