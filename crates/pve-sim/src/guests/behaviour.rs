//! What runs inside a guest, as far as it can be seen from outside. Tests choose it.

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::Value;

/// Names a guest, which need not exist yet. An id takes precedence over a name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Who {
    Id(u32),
    Name(String),
}

impl From<u32> for Who {
    fn from(id: u32) -> Self {
        Self::Id(id)
    }
}

impl From<&str> for Who {
    fn from(name: &str) -> Self {
        Self::Name(name.to_owned())
    }
}

/// How a guest acts. The default is a healthy one. Durations count from each boot.
#[derive(Clone, Debug, Default)]
pub struct Behaviour {
    /// No agent answers. This may be switched while the guest runs.
    pub agent_dead: bool,
    /// The agent answers a ping, and then lets every command time out.
    pub agent_hangs: bool,
    /// Until then the guest ignores ACPI and has no agent. The default follows the timing.
    pub boot_time: Option<Duration>,
    /// The disk and network counters move for this long, and the agent starts only afterwards.
    pub busy_for: Duration,
    pub ignores_shutdown: bool,
    /// From the agent's first answer to an IPv4 lease. The default follows the timing.
    pub lease_delay: Option<Duration>,
    /// Each boot is given another lease.
    pub new_lease_each_boot: bool,
    pub no_ipv4: bool,
    /// Each NIC has a global IPv6 address as soon as it is up, without being asked to.
    pub slaac: bool,
    /// NICs, by the number in `netN`, that have no address until this time.
    pub late_nics: BTreeMap<u32, Duration>,
    /// A Docker bridge with an address and a veth without one are listed ahead of the NICs.
    pub docker: bool,
    /// Addresses sit on interfaces whose MACs the configuration does not know.
    pub foreign_macs: bool,
    /// Fixed `data` by agent command, such as `network-get-interfaces`, or for a container's
    /// `interfaces`.
    pub pinned: BTreeMap<String, Value>,
    /// The guest does not let go of a disk or NIC that is being unplugged.
    pub unplug_fails: bool,
    /// Every start fails, with this line in the task's log.
    pub start_fails: Option<String>,
    pub cloud_init: CloudInit,
    /// What `agent/exec` yields for a command line that contains the key.
    pub commands: BTreeMap<String, Execution>,
}

impl Behaviour {
    /// What a guest of this name does unless a test says otherwise.
    pub(super) fn by_name(name: &str) -> Self {
        let silent = name.contains("noagent");
        Self { agent_dead: silent, ignores_shutdown: silent, ..Self::default() }
    }
}

/// What `cloud-init status` finds.
#[derive(Clone, Debug, Default)]
pub struct CloudInit {
    pub finishes_after: Duration,
    pub outcome: CloudInitOutcome,
}

#[derive(Clone, Debug, Default)]
pub enum CloudInitOutcome {
    #[default]
    Done,
    /// Finished with a recoverable error: exit code 2.
    Degraded(String),
    /// Exit code 1.
    Failed(String),
    Disabled,
    NotInstalled,
}

/// The result of a command run through the agent.
#[derive(Clone, Debug, Default)]
pub struct Execution {
    pub takes: Duration,
    pub exit_code: i32,
    pub stdout: String,
    pub stderr: String,
}
