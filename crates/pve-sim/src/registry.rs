//! What each area adds to the API: routes, named formats, corrections to the schema, and loaders.

use std::collections::HashMap;
use std::sync::LazyLock;

use futures_util::future::BoxFuture;
use serde_json::Value;

use crate::call::Call;
use crate::cluster::{Cluster, Snapshot, State};
use crate::error::Result;
use crate::props::Props;

pub static REGISTRY: LazyLock<Registry> = LazyLock::new(|| {
    let mut registry = Registry::default();
    crate::register(&mut registry);
    registry
});

type Handler = Box<dyn Fn(Cluster, Call) -> BoxFuture<'static, Result<Value>> + Send + Sync>;
type PlainHandler = Box<dyn Fn(&mut State, &Call) -> Result<Value> + Send + Sync>;
pub type Loader = fn(&mut State, &Snapshot) -> Result<()>;

pub struct Route {
    /// Spelled as in the schema: `GET /nodes/{node}/status`.
    pub key: String,
    /// The method, then the path's segments.
    segments: Vec<String>,
    pub handler: Handler,
    /// Whether it takes one of the node's workers, where no schema says.
    pub protected: bool,
    pub since_9: bool,
}

impl Route {
    /// Marks a read as taking a worker. Writes always do.
    pub fn protected(&mut self) -> &mut Self {
        self.protected = true;
        self
    }

    /// Marks a route that PVE 8 answers with 501.
    pub fn since_9(&mut self) -> &mut Self {
        self.since_9 = true;
        self
    }

    fn bind(&self, request: &[&str]) -> Option<Vec<(String, String)>> {
        // These two take the rest of the path, slashes included.
        let open_ended = self.key.ends_with("{volume}") || self.key.ends_with("{cidr}");
        let length = self.segments.len();
        let fits = request.len() == length || (open_ended && request.len() > length);
        if !fits || !self.segments.iter().zip(request).all(|(own, given)| own == given || own.starts_with('{')) {
            return None;
        }
        let bound = self.segments.iter().enumerate().filter_map(|(index, segment)| {
            let name = segment.strip_prefix('{')?.strip_suffix('}')?;
            let end = if index + 1 == length { request.len() } else { index + 1 };
            Some((name.to_owned(), request[index..end].join("/")))
        });
        Some(bound.collect())
    }
}

/// A format that the schema only names. A failure's message follows `invalid format - `.
pub enum Format {
    Scalar(fn(&str) -> Result<()>),
    /// A property string: its keys in the schema's notation, and a check of the whole.
    Properties(Value, fn(&Props) -> Result<()>),
}

#[derive(Default)]
pub struct Registry {
    routes: Vec<Route>,
    pub formats: HashMap<&'static str, Format>,
    pub amendments: Vec<(String, &'static str, Value)>,
    pub params_since_9: HashMap<String, Vec<&'static str>>,
    pub loaders: Vec<Loader>,
}

impl Registry {
    /// Adds a route whose handler works on the locked state and never waits.
    pub fn route(
        &mut self,
        key: &str,
        handler: impl Fn(&mut State, &Call) -> Result<Value> + Send + Sync + 'static,
    ) -> &mut Route {
        self.add_plain(key, Box::new(handler))
    }

    /// Adds a route whose handler waits, takes locks or starts a task.
    pub fn route_async<F>(
        &mut self,
        key: &str,
        handler: impl Fn(Cluster, Call) -> F + Send + Sync + 'static,
    ) -> &mut Route
    where
        F: Future<Output = Result<Value>> + Send + 'static,
    {
        self.add(key, Box::new(move |cluster, call| Box::pin(handler(cluster, call))))
    }

    /// Defines a named format; its `-list` and `-opt` forms follow.
    pub fn format(&mut self, name: &'static str, check: fn(&str) -> Result<()>) {
        self.formats.insert(name, Format::Scalar(check));
    }

    pub fn property_format(&mut self, name: &'static str, keys: Value, check: fn(&Props) -> Result<()>) {
        self.formats.insert(name, Format::Properties(keys, check));
    }

    /// Corrects a parameter where Proxmox's source is newer than the schema. `patch` is a JSON merge patch.
    pub fn amend(&mut self, key: &str, parameter: &'static str, patch: Value) {
        self.amendments.push((key.to_owned(), parameter, patch));
    }

    /// Names parameters of a route that PVE 8 refuses as unknown.
    pub fn params_since_9(&mut self, key: &str, parameters: &[&'static str]) {
        self.params_since_9.entry(key.to_owned()).or_default().extend(parameters);
    }

    /// Adds a function that loads this area's paths from a recorded cluster.
    pub fn loader(&mut self, load: Loader) {
        self.loaders.push(load);
    }

    /// The route for a request and the parameters in its path. A literal segment beats a parameter.
    pub fn find(&self, method: &str, path: &str) -> Option<(&Route, Vec<(String, String)>)> {
        let request: Vec<_> = std::iter::once(method).chain(path.split('/')).filter(|part| !part.is_empty()).collect();
        let matches = self.routes.iter().filter_map(|route| Some((route, route.bind(&request)?)));
        matches.min_by_key(|(_, bound)| bound.len())
    }

    fn add_plain(&mut self, key: &str, handler: PlainHandler) -> &mut Route {
        self.add(key, Box::new(move |cluster, call| Box::pin(std::future::ready(handler(&mut cluster.state(), &call)))))
    }

    fn add(&mut self, key: &str, handler: Handler) -> &mut Route {
        let segments = key.split([' ', '/']).filter(|part| !part.is_empty()).map(String::from).collect();
        let index = self.routes.len();
        self.routes.push(Route {
            key: key.into(),
            segments,
            handler,
            protected: !key.starts_with("GET "),
            since_9: false,
        });
        &mut self.routes[index]
    }
}
