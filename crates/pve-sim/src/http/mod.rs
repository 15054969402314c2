//! What pveproxy does with one HTTP request, apart from the connection that carries it.

mod listen;
mod multipart;
mod reply;
mod request;

use std::time::Duration;

use bytes::Bytes;
use futures_util::stream::BoxStream;
use http::Response;
use http::request::Parts;
use serde_json::Value;

use crate::call::Call;
use crate::cluster::Cluster;
use crate::error::Error;
use crate::faults::{Fault, LoggedRequest, ReplyLost};
use crate::timing::pause;
use crate::util::text;
pub use listen::Listener;
use reply::Reply;

pub type Body = BoxStream<'static, Result<Bytes, ReplyLost>>;

/// Every 401 is held back for this long.
const LOGIN_PENALTY: Duration = Duration::from_secs(3);

pub async fn answer(cluster: &Cluster, head: Parts, body: Body) -> Result<Response<Bytes>, ReplyLost> {
    let latency = cluster.with(|state| state.traffic.latency);
    pause(latency / 2).await;
    let mut call = request::outline(&head);
    let refusal = request::complete(cluster, &head, body, &mut call).await.err();
    let (number, fault) = cluster.with(|state| state.traffic.arrive(log_entry(&call, state.clock.elapsed())));
    let reply = match refusal {
        Some(refusal) => refusal,
        None => perform(cluster, call, fault).await?,
    };
    if reply.status == 401 {
        pause(LOGIN_PENALTY).await;
    }
    if let Some(logged) = cluster.state().traffic.logged(number) {
        logged.status = Some(reply.status);
    }
    let mut response = reply.encode(&head.headers);
    let date = http_date(cluster.with(|state| state.now()));
    response.headers_mut().extend(date.map(|date| (http::header::DATE, date)));
    pause(latency / 2).await;
    Ok(response)
}

fn http_date(seconds: u64) -> Option<http::HeaderValue> {
    let time = jiff::Timestamp::from_second(seconds.try_into().ok()?).ok()?;
    let printer = jiff::fmt::rfc2822::DateTimePrinter::new();
    printer.timestamp_to_rfc9110_string(&time).ok()?.try_into().ok()
}

async fn perform(cluster: &Cluster, mut call: Call, fault: Option<Fault>) -> Result<Reply, ReplyLost> {
    match fault.clone() {
        Some(Fault::Refused) => return Ok(Error::new("simulated failure").into()),
        Some(Fault::Error(status, message)) => {
            return Ok(Error::with_status(status, message).into());
        }
        Some(Fault::Unreachable) => return Ok(Reply::bare(595, "Connection refused")),
        Some(Fault::Raw(status, body)) => return Ok(Reply::raw(status, body)),
        Some(Fault::RequestLost) => return Err(ReplyLost),
        Some(Fault::Slow(delay)) => pause(delay).await,
        Some(Fault::TaskFails) => call.task_fails = true,
        Some(Fault::ReplyLost | Fault::TimedOut) | None => {}
    }
    let extras = Call { extras: call.extras.clone(), ..Call::default() };
    let result = cluster.dispatch(call).await;
    match fault {
        Some(Fault::ReplyLost) => Err(ReplyLost),
        Some(Fault::TimedOut) => Ok(Reply::bare(596, "Connection timed out")),
        _ => Ok(result.map_or_else(Reply::from, |data| Reply::data(data, extras.take_extras()))),
    }
}

fn log_entry(call: &Call, at: Duration) -> LoggedRequest {
    let joined = |value: &Value| match value {
        Value::Array(values) => values.iter().map(text).collect::<Vec<_>>().join("\n"),
        value => text(value),
    };
    LoggedRequest {
        method: call.method.clone(),
        path: call.path.clone(),
        params: call.params.iter().map(|(name, value)| (name.clone(), joined(value))).collect(),
        user: call.user.clone(),
        status: None,
        at,
    }
}
