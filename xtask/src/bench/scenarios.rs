//! What is timed.

use std::time::Duration;

use pve_sim::typical::*;

use super::commands::Command;
use crate::lab::Dialect;

/// How many resources either CLI works on at once, unless told otherwise.
const DEFAULT_PARALLELISM: u32 = 10;

#[derive(Clone, Copy)]
pub struct Scenario {
    pub name: &'static str,
    /// `#` stands for the size.
    pub title: &'static str,
    pub size: u32,
    pub nodes: usize,
    pub latency: Duration,
    pub parallelism: u32,
    pub against_peers: bool,
    pub job: Job,
}

#[derive(Clone, Copy)]
pub enum Job {
    Cli(Workload),
    /// One of pveform's own commands.
    Command(Command),
}

#[derive(Clone, Copy)]
pub struct Workload {
    pub objects: Objects,
    pub action: Action,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Objects {
    /// Running linked clones, each with a grown disk and cloud-init with DHCP.
    Clones(Agent),
    /// Stopped VMs, spread over pools.
    PooledVms,
    Containers(Address),
    /// Users, ACL entries, firewall rules and VNets, in equal parts.
    Small,
    /// One ISO image, whose size is in MiB.
    Image,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Agent {
    Off,
    Answers,
    /// Enabled, but it never answers.
    Silent,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Address {
    Static,
    Leased,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Action {
    Validate,
    Create,
    Plan,
    /// Change each description.
    Edit,
    /// Add a core to each, which needs a restart.
    Restart,
    Destroy,
}

const CLONES: Objects = Objects::Clones(Agent::Answers);

#[rustfmt::skip]
pub const SCENARIOS: &[Scenario] = {
    use {Action::*, Objects::*};
    &[
        cli("clone-no-agent", "Clone #, no agent", 1, Clones(Agent::Off), Create),
        cli("clone-one", "Clone #, to its address", 1, CLONES, Create),
        cli("clone-many", "Clone #, to their addresses", 20, CLONES, Create),
        cli("containers", "Create # containers", 20, Containers(Address::Static), Create),
        cli("containers-dhcp", "Create # containers, to their leases", 20, Containers(Address::Leased), Create),
        cli("edit", "Edit # descriptions", 10, CLONES, Edit),
        cli("restart", "Update and restart #", 20, CLONES, Restart),
        cli("destroy-one", "Destroy #", 1, CLONES, Destroy),
        cli("destroy-many", "Destroy #", 20, CLONES, Destroy),
        cli("plan-running", "Plan # running VMs", 10, CLONES, Plan),
        cli("plan-pools", "Plan # stopped VMs in pools", 200, PooledVms, Plan),
        cli("plan-containers", "Plan # containers", 200, Containers(Address::Static), Plan),
        cli("plan-far", "Plan # stopped VMs in pools", 200, PooledVms, Plan).latency(30),
        cli("plan-silent", "Plan # VMs with silent agents", 20, Clones(Agent::Silent), Plan),
        cli("objects-apply", "Apply # small objects", 200, Small, Create),
        cli("objects-plan", "Plan # small objects", 200, Small, Plan),
        cli("upload", "Upload # MiB", 2048, Image, Create),
        cli("validate", "Validate", 1, CLONES, Validate),
        cli("scale-guests", "Plan # stopped VMs in pools", 2000, PooledVms, Plan).alone(),
        cli("scale-nodes", "Plan # stopped VMs in pools", 200, PooledVms, Plan).nodes(10).alone(),
        scenario("command-migrate", "`pveform migrate` on # files", 1000, Job::Command(Command::Migrate)),
        scenario("command-import", "`pveform import` of # guests", 500, Job::Command(Command::Import)),
        scenario("command-doctor", "`pveform doctor`", 1, Job::Command(Command::Doctor)).nodes(10),
    ]
};

pub fn help() -> String {
    let line = |it: &Scenario| format!("\n  {:<17}{}", it.name, it.describe());
    format!("Scenarios:{}", SCENARIOS.iter().map(line).collect::<String>())
}

const fn cli(name: &'static str, title: &'static str, size: u32, objects: Objects, action: Action) -> Scenario {
    scenario(name, title, size, Job::Cli(Workload { objects, action }))
}

const fn scenario(name: &'static str, title: &'static str, size: u32, job: Job) -> Scenario {
    Scenario {
        name,
        title,
        size,
        nodes: 1,
        latency: Duration::ZERO,
        parallelism: DEFAULT_PARALLELISM,
        against_peers: true,
        job,
    }
}

impl Scenario {
    pub fn describe(&self) -> String {
        let mut title = self.title.replace('#', &self.size.to_string());
        if self.nodes > 1 {
            title += &format!(", {} nodes", self.nodes);
        }
        if !self.latency.is_zero() {
            title += &format!(", {} ms away", self.latency.as_millis());
        }
        if self.parallelism != DEFAULT_PARALLELISM {
            title += &format!(", {} at a time", self.parallelism);
        }
        title
    }

    const fn latency(self, milliseconds: u64) -> Self {
        let latency = Duration::from_millis(milliseconds);
        Self { latency, ..self }
    }

    const fn nodes(self, nodes: usize) -> Self {
        Self { nodes, ..self }
    }

    const fn alone(self) -> Self {
        Self { against_peers: false, ..self }
    }
}

impl Workload {
    /// `None` where the dialect has no such resources, or does not wait for a lease.
    pub fn hcl(self, dialect: Dialect) -> Option<&'static str> {
        Some(match (dialect, self.objects) {
            (Dialect::Bpg, Objects::Clones(_)) => include_str!("hcl/bpg-clones.tf"),
            (Dialect::Bpg, Objects::PooledVms) => include_str!("hcl/bpg-pooled.tf"),
            (Dialect::Bpg, Objects::Containers(_)) => include_str!("hcl/bpg-containers.tf"),
            (Dialect::Bpg, Objects::Small) => include_str!("hcl/bpg-small.tf"),
            (Dialect::Bpg, Objects::Image) => include_str!("hcl/bpg-image.tf"),
            (Dialect::Telmate, Objects::Clones(_)) => include_str!("hcl/telmate-clones.tf"),
            (Dialect::Telmate, Objects::PooledVms) => include_str!("hcl/telmate-pooled.tf"),
            (Dialect::Telmate, Objects::Containers(Address::Static)) => include_str!("hcl/telmate-containers.tf"),
            (Dialect::Telmate, Objects::Containers(Address::Leased) | Objects::Small | Objects::Image) => return None,
        })
    }

    /// The work that no provider can spare Proxmox for one object, in order. Each piece needs a round trip, bar
    /// [`AGENT_BOOT`]. Small objects are reckoned as a whole.
    pub fn least_work(self, dialect: Dialect) -> &'static [Duration] {
        use {Action::*, Objects::*};
        let shows_addresses = dialect == Dialect::Bpg;
        match (self.action, self.objects) {
            (Validate, _) | (_, Small) => &[],
            (Create, Clones(Agent::Answers)) => &[LINKED_CLONE, RESIZE, WORKER_REQUEST, START, AGENT_BOOT, DHCP_LEASE],
            (Create, Clones(_)) => &[LINKED_CLONE, RESIZE, WORKER_REQUEST, START],
            (Create, PooledVms) => &[CREATE_VM],
            // The request that creates a container can start it too, and another asks for its address.
            (Create, Containers(Address::Leased)) => {
                &[WORKER_REQUEST, CREATE_CONTAINER, START, DHCP_LEASE, WORKER_REQUEST]
            }
            (Create, Containers(_)) if shows_addresses => &[WORKER_REQUEST, CREATE_CONTAINER, START, WORKER_REQUEST],
            (Create, Containers(_)) => &[WORKER_REQUEST, CREATE_CONTAINER, START],
            (Create, Image) => &[SMALL_TASK],
            (Plan, Clones(Agent::Answers)) => &[PROXY_REQUEST, WORKER_REQUEST],
            (Plan, Containers(_)) if shows_addresses => &[PROXY_REQUEST, WORKER_REQUEST],
            (Plan, _) => &[PROXY_REQUEST],
            (Edit, _) => &[PROXY_REQUEST, WORKER_REQUEST],
            (Restart, _) => &[WORKER_REQUEST, SHUTDOWN, START, AGENT_BOOT, DHCP_LEASE],
            (Destroy, _) => &[PROXY_REQUEST, STOP, DESTROY],
        }
    }
}
