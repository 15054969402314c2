//! Activates staged network changes, once for all that arrive together.
//!
//! Proxmox has one staging area for each node and one for SDN, shared by all users, and applying SDN activates them
//! all. Invariant: unasked, we activate only our own edits, and we leave none of them staged.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures_util::future::{join_all, try_join_all};
use pve::{Client, Kind, Lenient, Method, Params, Path, Upid, path};
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep_until};

use crate::prelude::*;

/// The CLI does not say how many changes are coming, but sends those that are ready within this time of each other.
const QUIET: Duration = Duration::from_millis(100);
pub const SDN_LIMIT: Duration = Duration::from_secs(600);

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Target {
    Node(String),
    Sdn,
}

/// The round that is open. Its lock is held for each write and for the activation.
#[derive(Default)]
struct Staging(Mutex<Option<Round>>);

struct Round {
    targets: BTreeSet<Target>,
    limit: Duration,
    last_write: Instant,
    failures: Ticket,
}

/// Filled in when its round has ended.
type Ticket = Arc<OnceLock<BTreeMap<Target, Failure>>>;

#[derive(Clone)]
struct Failure {
    error: Diagnostic,
    is_withdrawn: bool,
}

/// Sends `request`, and returns when it is in force. If it had to be withdrawn, the state is as before.
pub async fn write_and_activate(
    cx: &Context,
    target: Target,
    limit: Duration,
    change: &mut Change,
    request: Request<'_>,
) -> Result<()> {
    if !request.is_needed {
        return request.send(cx, change).await.map(drop);
    }
    let (client, staging) = (cx.client()?, cx.shared::<Staging>()?);
    let mut open = staging.0.lock().await;
    let ours = open.as_ref().map(|round| round.targets.clone()).unwrap_or_default();
    let is_first = !ours.contains(&target);
    if is_first {
        refuse_foreign(&client, &target, &ours).await?;
    }
    if let Err(error) = request.send(cx, change).await {
        // Its reply may have been lost, and a refresh would take what is staged for done.
        if is_first {
            withdraw(&client.uninterruptible(), &target).await;
        }
        return Err(error);
    }
    let ticket = join(&mut open, &target, limit);
    drop(open);
    let Some(failure) = staging.outcome(&client, &ticket, &target).await else {
        return Ok(());
    };
    if failure.is_withdrawn {
        change.state = change.prior.clone();
    }
    Err(failure.error)
}

/// Applies whatever SDN changes are pending, because the user asked for just that.
pub async fn apply_sdn(cx: &Context) -> Result<()> {
    let (client, staging) = (cx.client()?, cx.shared::<Staging>()?);
    loop {
        let open = staging.0.lock().await;
        let Some(ticket) = open.as_ref().map(|round| round.failures.clone()) else {
            return apply_everything(&client.with_timeout(SDN_LIMIT)).await;
        };
        drop(open);
        // Our own staged edits go first, so that each learns how it fared.
        staging.outcome(&client, &ticket, &Target::Sdn).await;
    }
}

fn join(open: &mut Option<Round>, target: &Target, limit: Duration) -> Ticket {
    let last_write = Instant::now();
    let round =
        open.get_or_insert_with(|| Round { targets: BTreeSet::new(), limit, last_write, failures: Ticket::default() });
    round.targets.insert(target.clone());
    round.limit = round.limit.max(limit);
    round.last_write = last_write;
    round.failures.clone()
}

impl Staging {
    /// Waits for the ticket's round to end. Whoever first finds it quiet activates it, Ctrl-C or not.
    async fn outcome(&self, client: &Client, ticket: &Ticket, target: &Target) -> Option<Failure> {
        loop {
            let mut open = self.0.lock().await;
            if let Some(failures) = ticket.get() {
                return failures.get(target).cloned();
            }
            let due = open.as_ref()?.last_write + QUIET;
            if let Some(round) = open.take_if(|_| Instant::now() >= due) {
                let failures = round.activate(&client.uninterruptible()).await;
                round.failures.get_or_init(|| failures);
            }
            drop(open);
            sleep_until(due).await;
        }
    }
}

impl Round {
    async fn activate(&self, client: &Client) -> BTreeMap<Target, Failure> {
        let limited = client.with_timeout(self.limit);
        let together = match self.targets.contains(&Target::Sdn) {
            true => Some(apply_everything(&limited).await),
            false => None,
        };
        let each = self.targets.iter().map(|target| conclude(&limited, target, together.clone()));
        join_all(each).await.into_iter().flatten().collect()
    }
}

/// Reloads a node, unless it was activated `together` with SDN, and cleans up after a failure.
async fn conclude(client: &Client, target: &Target, together: Option<Result<()>>) -> Option<(Target, Failure)> {
    let mut error = match (together, target) {
        (None, Target::Node(node)) => reload(client, node).await.err()?,
        (outcome, _) => outcome?.err()?,
    };
    let is_withdrawn = withdraw(&client.uninterruptible(), target).await;
    error.detail += match is_withdrawn {
        true => "\n\nThe change was withdrawn. Apply again.",
        false => {
            "\n\nThe change is saved, but may not be in force. Mend the cause, then apply the configuration in Proxmox."
        }
    };
    Some((target.clone(), Failure { error, is_withdrawn }))
}

async fn reload(client: &Client, node: &str) -> Result<()> {
    let outcome = activate(client, path!("/nodes/{}/network", node)).await;
    outcome
        .map(drop)
        .map_err(|error| Diagnostic::from(error).context(format!("Could not reload the network of {node}")))
}

/// Activating twice does no harm, so it is repeated once if its reply is lost, as a reload can cause.
async fn activate(client: &Client, path: Path) -> pve::Result<Option<Upid>> {
    let task = match client.start(Method::PUT, &path, Params::new()).await {
        Err(error) if error.is(Kind::OutcomeUnknown) => client.start(Method::PUT, &path, Params::new()).await?,
        outcome => outcome?,
    };
    if let Some(task) = &task {
        client.finish(task).await?;
    }
    Ok(task)
}

async fn apply_everything(client: &Client) -> Result<()> {
    let outcome = activate(client, "/cluster/sdn".into()).await;
    client.forget_list("/cluster/sdn/zones");
    let task = outcome.map_err(|error| Diagnostic::from(error).context("Could not apply the SDN configuration"))?;
    let (nodes, since) = (online_nodes(client).await?, task.map(|task| task.started));
    try_join_all(nodes.iter().map(|node| confirm_reload(client, node, since))).await.map(drop)
}

/// Applying SDN ends well even if a node's reload failed, so the node's own task is looked up.
async fn confirm_reload(client: &Client, node: &str, since: Option<i64>) -> Result<()> {
    let filter = Params::new().with("typefilter", "srvreload").with("source", "all").with_some("since", since);
    let tasks = client.get_list(path!("/nodes/{}/tasks", node), filter).await?;
    let newest = tasks.iter().find(|task| task["id"] == "networking");
    let doubtful =
        newest.filter(|task| task["status"] != "OK").and_then(|task| task["upid"].text()?.parse::<Upid>().ok());
    let Some(task) = doubtful else { return Ok(()) };
    let summary = format!("SDN was applied, but {node} could not reload its network");
    client.finish(&task).await.map(drop).map_err(|error| Diagnostic::from(error).context(summary))
}

async fn refuse_foreign(client: &Client, target: &Target, ours: &BTreeSet<Target>) -> Result<()> {
    let mut affected = vec![target.clone()];
    if *target == Target::Sdn {
        affected.extend(online_nodes(client).await?.into_iter().map(Target::Node).filter(|node| !ours.contains(node)));
    }
    let found = try_join_all(affected.iter().map(|target| staged(client, target))).await?;
    let Some((target, edits)) = affected.iter().zip(found).find(|(_, edits)| !edits.is_empty()) else {
        return Ok(());
    };
    let summary = match target {
        Target::Node(node) => format!("The network of {node} has staged changes that are not ours"),
        Target::Sdn => "SDN has pending changes that are not ours".into(),
    };
    let detail = format!(
        "Our change would activate them too, so nothing was written. Apply or revert them in Proxmox first.\n\n{edits}"
    );
    Err(Diagnostic::error(summary, detail))
}

/// Discards what is staged, which was nothing before our round. Returns whether there was something, and it is gone.
async fn withdraw(client: &Client, target: &Target) -> bool {
    if !staged(client, target).await.is_ok_and(|edits| !edits.is_empty()) {
        return false;
    }
    match target {
        Target::Node(node) => client.delete(path!("/nodes/{}/network", node), Params::new()).await.is_ok(),
        // Proxmox VE 8 has no such call.
        Target::Sdn => client.post("/cluster/sdn/rollback", Params::new()).await.is_ok(),
    }
}

/// A description of what is staged; empty if nothing is.
async fn staged(client: &Client, target: &Target) -> Result<String> {
    if let Target::Node(node) = target {
        let reply = client.get_envelope(path!("/nodes/{}/network", node), Params::new()).await?;
        return Ok(reply["changes"].text().unwrap_or_default());
    }
    let pending = |(key, path)| pending_view(client, key, path);
    let lists = [
        ("zone", "zones"),
        ("vnet", "vnets"),
        ("controller", "controllers"),
        ("id", "fabrics/fabric"),
        ("node_id", "fabrics/node"),
    ];
    let mut objects =
        try_join_all(lists.map(|(key, list)| pending((key, Path::from("/cluster/sdn").sub(list))))).await?.concat();
    let vnets = objects.iter().filter(|(key, _)| *key == "vnet");
    let subnets =
        vnets.map(|(_, vnet)| pending(("subnet", path!("/cluster/sdn/vnets/{}/subnets", vnet["vnet"].text()))));
    let subnets = try_join_all(subnets.collect::<Vec<_>>()).await?;
    objects.extend(subnets.concat());
    let edited = objects.iter().filter(|(_, object)| object["state"].is_set());
    Ok(edited
        .map(|(key, object)| format!("{key} {}: {}\n", object[*key].or(&object["pending"][*key]), object["state"]))
        .collect())
}

/// The objects in an SDN list, each with the `key` that holds its name. Proxmox VE 8 lacks some lists.
async fn pending_view(client: &Client, key: &'static str, path: Path) -> Result<Vec<(&'static str, Value)>> {
    match client.get_list(path, Params::new().with("pending", true)).await {
        Err(error) if error.is(Kind::Unsupported) || error.is(Kind::Missing) => Ok(Vec::new()),
        rows => Ok(rows?.iter().map(|row| (key, Value::from(row))).collect()),
    }
}

async fn online_nodes(client: &Client) -> Result<Vec<String>> {
    let nodes = client.shared_list("/nodes", Params::new()).await?;
    Ok(nodes.iter().filter(|node| node["status"] == "online").filter_map(|node| node["node"].text()).collect())
}
