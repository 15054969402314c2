//! The care that ZFS and Ceph pools share, since Proxmox destroys either with whatever is in it.
//!
//! Invariant: a pool that holds data is destroyed only if the state already says `force_destroy`.

use pve::Params;

use super::warn_of_unapplied;
use crate::prelude::*;

/// More than an empty pool's own records take up.
const EMPTY_BYTES: f64 = (64 << 20) as f64;

#[async_trait]
pub(super) trait DataPool: Send + Sync {
    /// Settings that Proxmox takes only at creation.
    const FIXED: &[&str];

    async fn read(&self, generic: &Generic, cx: &Context, prior: &Value) -> Result<Option<Value>>;

    /// What the pool holds, in words, unless it is empty or gone.
    async fn contents(&self, cx: &Context, state: &Value) -> Result<Option<String>>;

    /// Checks or adjusts a create, once the pool's name is known to be free.
    async fn prepare(&self, _cx: &Context, _planned: &Value, _params: &mut Params) -> Result<()> {
        Ok(())
    }

    /// An update or a delete.
    async fn change(&self, cx: &Context, change: &mut Change, request: Request<'_>) -> Result<()>;
}

pub(super) fn force_destroy() -> Field {
    flag("force_destroy")
        .default(false)
        .local()
        .doc("Lets the pool be destroyed or replaced while it holds data. Apply it first, in a run of its own.")
}

pub(super) fn bytes_in_words(bytes: &Value) -> Option<String> {
    let bytes = bytes.to_string().parse::<f64>().ok().filter(|bytes| *bytes > EMPTY_BYTES)?;
    Some(format!("{:.0} MiB of data", bytes / f64::from(1 << 20)))
}

pub(super) struct Guarded<P>(pub P);

impl<P: DataPool> Guarded<P> {
    async fn refuse_loss(&self, cx: &Context, state: &Value) -> Result<()> {
        if state["force_destroy"].is_true() {
            return Ok(());
        }
        let Some(contents) = self.0.contents(cx, state).await? else {
            return Ok(());
        };
        Err(Diagnostic::error(
            format!("The pool {} is not empty", state["name"]),
            format!(
                "Destroying or replacing it would lose {contents}. Move or delete that first; freed space can take a \
                 while to show. To lose it, apply force_destroy = true with no other change, and try again. To keep \
                 the pool and stop managing it, use a removed block."
            ),
        ))
    }
}

fn announce_loss(cx: &Context, state: &Value) {
    let detail = if state["force_destroy"].is_true() {
        "force_destroy is set, so everything in it will be lost."
    } else {
        "This will be refused if it still holds data by then."
    };
    cx.warn(format!("The pool {} will be destroyed", state["name"]), detail);
}

#[async_trait]
impl<P: DataPool> Hooks for Guarded<P> {
    async fn plan(&self, cx: &Context, plan: &mut Plan) -> Result<()> {
        warn_of_unapplied(cx, plan, P::FIXED);
        if !plan.replace.is_empty() {
            if cx.is_configured() {
                self.refuse_loss(cx, &plan.prior).await?;
            }
            announce_loss(cx, &plan.prior);
        } else if plan.prior.is_set() && plan.planned["node_name"] != plan.prior["node_name"] {
            plan.planned.set("id", Value::Unknown);
        }
        Ok(())
    }

    /// Only a warning, since the same run may remove the guests first.
    fn plan_destroy(&self, cx: &Context, state: &Value) {
        announce_loss(cx, state);
    }

    async fn read(&self, generic: &Generic, cx: &Context, prior: &Value) -> Result<Option<Value>> {
        self.0.read(generic, cx, prior).await
    }

    async fn write(&self, cx: &Context, change: &mut Change, mut request: Request<'_>) -> Result<()> {
        if request.operation == Operation::Delete {
            self.refuse_loss(cx, &change.prior).await?;
        }
        if request.operation != Operation::Create {
            return self.0.change(cx, change, request).await;
        }
        // Ceph would report success, and give our settings to the pool that is there.
        let (generic, wanted) = (request.generic, change.planned.clone().without_unknowns());
        if let Some(other) = self.0.read(generic, cx, &wanted).await? {
            let advice = format!("Import it with the id \"{}\", or choose another name.", other["id"]);
            return Err(Diagnostic::error(format!("The pool {} already exists", wanted["name"]), advice).at("name"));
        }
        self.0.prepare(cx, &wanted, &mut request.params).await?;
        let outcome = request.send(cx, change).await;
        // The task can fail after it has made the pool.
        if outcome.is_err()
            && let Ok(Some(made)) = self.0.read(generic, cx, &wanted).await
        {
            change.state = made;
        }
        outcome.map(drop)
    }
}
