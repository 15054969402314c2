//! Takes an authenticated call through Proxmox's stages: route, privileges, node, worker, parameters, handler.

use std::time::Duration;

use serde_json::Value;

use crate::call::{Call, ROOT};
use crate::cluster::{Cluster, Release};
use crate::error::{Error, Result};
use crate::registry::{REGISTRY, Route};
use crate::schema::UNKNOWN;
use crate::timing::typical;

/// How long one daemon waits for the next before it answers 596.
const HOP_TIMEOUT: Duration = Duration::from_secs(30);

impl Cluster {
    /// Answers a call as the API does.
    pub async fn dispatch(&self, mut call: Call) -> Result<Value> {
        let route = self.admit(&mut call)?;
        let declared = self.schema.as_ref().and_then(|schema| schema.route(&route.key));
        let protected = declared.map_or(route.protected, |declared| declared["protected"] == 1);
        // An upload is handled where it was received.
        let workers = self.reach(if call.upload.is_some() { crate::nodes::ENTRY } else { call.node() })?;
        let cluster = self.clone();
        // Spawned, because a handler carries on when its caller gives up.
        let handling = tokio::spawn(async move {
            let _worker = if protected { workers.acquire().await.ok() } else { None };
            cluster.work(if protected { typical::WORKER_REQUEST } else { typical::PROXY_REQUEST }).await;
            cluster.run(route, call).await
        });
        match tokio::time::timeout(HOP_TIMEOUT, handling).await {
            Ok(Ok(result)) => result,
            Ok(Err(panic)) => fail!("the simulator failed: {panic}"),
            Err(_) => Err(Error::with_status(596, "Connection timed out")),
        }
    }

    /// Calls a handler as `root@pam`, as a command on a node does: no worker, and no time limit.
    pub async fn call_as_root(&self, method: &str, path: &str, params: &Value) -> Result<Value> {
        let mut call = Call::new(ROOT, method, path, params);
        let route = self.admit(&mut call)?;
        self.with(|state| state.node(call.node()).map(drop))?;
        self.run(route, call).await
    }

    /// `call_as_root`, and then the wait for the task that it started, if any.
    pub async fn complete_as_root(&self, method: &str, path: &str, params: &Value) -> Result<Value> {
        let data = self.call_as_root(method, path, params).await?;
        if let Some(upid) = data.as_str().filter(|text| text.starts_with("UPID:")) {
            self.await_task(upid).await?;
        }
        Ok(data)
    }

    /// Finds the route, adds the path's parameters to the call, and checks the declared privileges.
    pub fn admit(&self, call: &mut Call) -> Result<&'static Route> {
        let state = self.state();
        let found = REGISTRY.find(&call.method, &call.path);
        let Some((route, bound)) = found.filter(|(route, _)| !route.since_9 || state.pve >= Release::V9) else {
            return Err(Error::with_status(501, format!("Method '{} {}' not implemented", call.method, call.path)));
        };
        for (name, value) in bound {
            if call.get(&name).is_some_and(|repeated| repeated != value) {
                return Err(Error::param(
                    name,
                    "duplicate parameter (already defined in URI) with conflicting values!",
                ));
            }
            call.params.insert(name, value.into());
        }
        if let Some(declared) = self.schema.as_ref().and_then(|schema| schema.route(&route.key)) {
            state.access.check_declared(declared, call)?;
        }
        Ok(route)
    }

    fn reach(&self, name: &str) -> Result<std::sync::Arc<tokio::sync::Semaphore>> {
        match self.state().node(name) {
            Ok(node) if node.online => Ok(node.workers.clone()),
            Ok(_) => Err(Error::with_status(595, "No route to host")),
            Err(_) => fail!(
                "hostname lookup '{name}' failed - failed to get address info for: {name}: Name or service not known"
            ),
        }
    }

    async fn run(&self, route: &Route, mut call: Call) -> Result<Value> {
        if self.state().pve == Release::V8 {
            let newer = REGISTRY.params_since_9.get(&route.key).into_iter().flatten();
            if let Some(name) = newer.into_iter().find(|name| call.has(name)) {
                return Err(Error::param(*name, UNKNOWN));
            }
        }
        if let Some(schema) = &self.schema {
            schema.validate(&route.key, &mut call.params)?;
        }
        (route.handler)(self.clone(), call).await
    }
}
