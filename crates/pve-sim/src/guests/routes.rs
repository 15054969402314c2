//! The routes under `/nodes/{node}/qemu` and `/nodes/{node}/lxc`.

use serde_json::Value;

use super::op::Op;
use super::qemu::{self, agent, cloudinit};
use super::{Kind, backup, cloning, destroy, disks, lxc, migration, power, snapshots, status};
use crate::error::Result;
use crate::registry::{Registry, Route};

pub fn register(registry: &mut Registry) {
    for kind in [Kind::Vm, Kind::Container] {
        let mut routes = Routes { registry, kind };
        routes.shared();
        match kind {
            Kind::Vm => routes.vm(),
            Kind::Container => routes.container(),
        }
    }
    registry.route_async("GET /cluster/nextid", |cluster, call| status::next_id(Op::new(cluster, call, Kind::Vm)));
    registry.route_async("POST /nodes/{node}/vzdump", |cluster, call| backup::vzdump(Op::new(cluster, call, Kind::Vm)));
    registry.route("GET /nodes/{node}/vzdump/extractconfig", backup::extract_config).protected();
}

struct Routes<'a> {
    registry: &'a mut Registry,
    kind: Kind,
}

impl Routes<'_> {
    fn shared(&mut self) {
        self.add("GET", "", status::list).protected();
        self.add("DELETE", "/{vmid}", destroy::destroy);
        self.add("GET", "/{vmid}/config", status::config);
        self.add("GET", "/{vmid}/pending", status::pending);
        self.add("GET", "/{vmid}/status/current", status::current).protected();
        self.add("POST", "/{vmid}/status/start", power::start);
        self.add("POST", "/{vmid}/status/stop", power::stop);
        self.add("POST", "/{vmid}/status/shutdown", power::shutdown);
        self.add("POST", "/{vmid}/status/reboot", power::reboot);
        self.add("POST", "/{vmid}/clone", cloning::clone);
        self.add("POST", "/{vmid}/template", cloning::template);
        self.add("PUT", "/{vmid}/resize", disks::resize);
        self.add("GET", "/{vmid}/feature", snapshots::feature).protected();
        self.add("GET", "/{vmid}/snapshot", snapshots::list).protected();
        self.add("POST", "/{vmid}/snapshot", snapshots::create);
        self.add("DELETE", "/{vmid}/snapshot/{snapname}", snapshots::delete);
        self.add("GET", "/{vmid}/snapshot/{snapname}/config", snapshots::read);
        self.add("PUT", "/{vmid}/snapshot/{snapname}/config", snapshots::update);
        self.add("POST", "/{vmid}/snapshot/{snapname}/rollback", snapshots::rollback);
        self.add("POST", "/{vmid}/migrate", migration::migrate);
        self.new_in_9("POST", "", &["ha-managed"]);
    }

    fn vm(&mut self) {
        self.add("POST", "", qemu::create::create);
        self.add("PUT", "/{vmid}/config", qemu::update::put);
        self.add("POST", "/{vmid}/config", qemu::update::post);
        self.add("PUT", "/{vmid}/unlink", qemu::update::unlink);
        self.add("POST", "/{vmid}/move_disk", disks::relocate);
        self.add("POST", "/{vmid}/status/reset", power::reset);
        self.add("POST", "/{vmid}/status/suspend", power::suspend);
        self.add("POST", "/{vmid}/status/resume", power::resume);
        self.add("GET", "/{vmid}/cloudinit", cloudinit::changes);
        self.add("PUT", "/{vmid}/cloudinit", cloudinit::regenerate);
        self.add("GET", "/{vmid}/cloudinit/dump", cloudinit::dump);
        self.add("GET", "/{vmid}/migrate", migration::preconditions).protected();
        for (method, commands) in [("GET", agent::QUERIES), ("POST", agent::ACTIONS)] {
            for command in commands.split(' ') {
                self.add(method, &format!("/{{vmid}}/agent/{command}"), agent::command).protected();
            }
        }
        for (method, path) in [("POST", ""), ("PUT", "/{vmid}/config"), ("POST", "/{vmid}/config")] {
            self.new_in_9(method, path, &["allow-ksm", "intel-tdx"]);
        }
        self.new_in_9("POST", "/{vmid}/migrate", &["with-conntrack-state"]);
    }

    fn container(&mut self) {
        self.add("POST", "", lxc::create::create);
        self.add("PUT", "/{vmid}/config", lxc::update::update);
        self.add("POST", "/{vmid}/move_volume", disks::relocate);
        self.add("GET", "/{vmid}/interfaces", lxc::interfaces).protected();
        self.add("GET", "/{vmid}/migrate", migration::preconditions).protected().since_9();
        for (method, path) in [("POST", ""), ("PUT", "/{vmid}/config")] {
            self.new_in_9(method, path, &["entrypoint", "env"]);
        }
    }

    fn add<F>(&mut self, method: &str, path: &str, handler: fn(Op) -> F) -> &mut Route
    where
        F: Future<Output = Result<Value>> + Send + 'static,
    {
        let (key, kind) = (self.key(method, path), self.kind);
        self.registry.route_async(&key, move |cluster, call| handler(Op::new(cluster, call, kind)))
    }

    fn new_in_9(&mut self, method: &str, path: &str, parameters: &[&'static str]) {
        self.registry.params_since_9(&self.key(method, path), parameters);
    }

    fn key(&self, method: &str, path: &str) -> String {
        format!("{method} /nodes/{{node}}/{}{path}", self.kind.path())
    }
}
