//! Has a node fetch a file, and sees that task to an end that we know.

use pve::{Client, Kind, Method, Params, Upid};
use tokio::time::Instant;

use super::stored::Stored;
use crate::prelude::*;

pub struct Pull<'a> {
    pub file: &'a Stored,
    /// Below the storage's path.
    pub route: &'static str,
    pub task_kind: &'static str,
    pub params: Params,
}

impl Pull<'_> {
    pub async fn run(&self, cx: &Context, client: &Client) -> pve::Result<()> {
        let task = self.start(client).await?;
        let finished = match client.finish(&task).await {
            // Left alone, the task would go on to make a file that no state knows of.
            Err(error) if matches!(error.kind(), Kind::Cancelled | Kind::TimedOut) => {
                let client = client.uninterruptible();
                client.stop(&task).await?;
                client.finish(&task).await.map_err(|_| error)?
            }
            outcome => outcome?,
        };
        super::report(cx, self.file, finished);
        Ok(())
    }

    async fn start(&self, client: &Client) -> pve::Result<Upid> {
        let sent = Instant::now();
        let started = client.start(Method::POST, self.file.storage_path().sub(self.route), self.params.clone()).await;
        match started {
            Err(lost) if lost.is(Kind::OutcomeUnknown) => {
                let found =
                    client.uninterruptible().find_task(&self.file.node, self.task_kind, self.file.name(), sent).await;
                found.ok().flatten().ok_or(lost)
            }
            started => started?.ok_or_else(|| pve::Error::new(Kind::BadReply, "The download started no task.")),
        }
    }
}
