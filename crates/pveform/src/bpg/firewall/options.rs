//! The switches and policies of each kind of firewall.

use pve::Params;

use super::{POLICIES, log_level, scope};
use crate::prelude::*;

pub fn cluster() -> Generic {
    let limit = [
        flag("enabled").api("enable").bare().default(true).doc("Whether the limit applies."),
        int("burst").range(0..).default(5).doc("Packets that are logged before the rate applies."),
        string("rate")
            .pattern(r"[1-9]\d*/(second|minute|hour|day)", "a rate such as 5/second")
            .default("1/second")
            .doc("Packets logged in each `second`, `minute`, `hour` or `day`, as in `5/second`."),
    ];
    let fields = [
        flag("enabled").api("enable").default(false).doc("Turns the firewall on for the whole cluster."),
        flag("ebtables").default(false).absent(true).doc("Also filters at the Ethernet layer."),
        input_policy(),
        output_policy(),
        string("forward_policy")
            .api("policy_forward")
            .one_of(["ACCEPT", "DROP"])
            .default("ACCEPT")
            .since(8, 3)
            .doc("What happens to forwarded traffic that no rule matches."),
        block("log_ratelimit", limit).doc("Limits how many packets are logged."),
    ];
    let definition = Definition::sdk("The cluster's firewall options. Destroying it leaves them as they are.", fields)
        .example(
            r#"resource "proxmox_virtual_environment_cluster_firewall" "main" {
  enabled      = true
  input_policy = "ACCEPT"
}"#,
        )
        .import_id("cluster-firewall");
    Generic::new("/cluster/firewall/options", definition)
        .id("cluster-firewall")
        .singleton()
        .kept_on_destroy()
        .hooks(KnownKeys)
}

pub fn node() -> Generic {
    let level = |name| log_level(name).default("nolog");
    let fields = [
        id(),
        string("node_name").required().replace().doc("Name of the node."),
        flag("enabled")
            .api("enable")
            .default(true)
            .doc("Applies the node's rules, while the cluster's firewall is on."),
        log_level_in(),
        log_level_out(),
        level("log_level_forward").since(8, 3).doc("Level at which forwarded traffic is logged."),
        flag("ndp").default(true).doc("Allows IPv6 neighbour discovery."),
        int("nf_conntrack_max").range(32768..).default(262_144).doc("Most connections that are tracked at once."),
        int("nf_conntrack_tcp_timeout_established")
            .range(7875..)
            .default(432_000)
            .doc("Seconds for which an idle TCP connection stays tracked."),
        flag("nftables").default(false).since(8, 2).doc("Filters with nftables instead of iptables."),
        flag("nosmurfs").default(true).doc("Drops packets from broadcast and multicast addresses."),
        level("smurf_log_level").doc("Level at which the packets that `nosmurfs` drops are logged."),
        level("tcp_flags_log_level").doc("Level at which packets with illegal TCP flags are logged."),
    ];
    let definition = Definition::framework("A node's firewall options. Destroying it resets them.", fields)
        .example(
            r#"resource "proxmox_node_firewall" "pve" {
  node_name    = "pve"
  log_level_in = "warning"
}"#,
        )
        .import_id("pve");
    Generic::new("/nodes/{node_name}/firewall/options", definition).singleton().hooks(KnownKeys)
}

/// Leaves out the options that an older Proxmox lacks. The plan has refused any that is not at its default.
struct KnownKeys;

#[async_trait]
impl Hooks for KnownKeys {
    async fn write(&self, cx: &Context, change: &mut Change, mut request: Request<'_>) -> Result<()> {
        let version = cx.client()?.version().await?;
        for field in cx.definition().table.fields().iter().filter(|field| field.api.since > Some(version)) {
            request.params.remove(field.api_key());
            if let Some(unset) = request.params.get("delete") {
                let known: Vec<_> = unset.split(',').filter(|key| *key != field.api_key()).collect();
                request.params.set("delete", known.join(","));
            }
        }
        request.send(cx, change).await.map(drop)
    }
}

pub struct Guest;

impl Handler for Guest {
    fn definition(&self) -> Definition {
        let [node, vm, container] = scope::fields();
        let fields = [
            node.required().doc("Node of the guest."),
            vm,
            container,
            flag("enabled").api("enable").default(false).doc("Filters the NICs that have `firewall` set."),
            flag("dhcp").default(false).absent(true).doc("Allows DHCP."),
            flag("ipfilter")
                .default(false)
                .doc("Lets each NIC send only from the addresses in the IP set `ipfilter-netN`."),
            flag("macfilter").default(true).doc("Lets each NIC send only from its own MAC address."),
            flag("ndp").default(false).absent(true).doc("Allows IPv6 neighbour discovery."),
            flag("radv").default(true).absent(false).doc("Lets the guest send router advertisements."),
            input_policy(),
            output_policy(),
            log_level_in(),
            log_level_out(),
        ];
        Definition::sdk("A guest's firewall options. Destroying it leaves them as they are.", fields)
            .example(
                r#"resource "proxmox_virtual_environment_firewall_options" "web" {
  node_name = "pve"
  vm_id     = 100
  enabled   = true
  dhcp      = true
}"#,
            )
            .import_id("vm/pve/100")
    }

    fn validate(&self, _call: &Call, config: &Value) -> Result<()> {
        exactly_one_of(config, &["vm_id", "container_id"])
    }
}

#[async_trait]
impl Resource for Guest {
    async fn plan(&self, _cx: &Context, plan: &mut Plan) -> Result<()> {
        scope::follow_guest(plan);
        Ok(())
    }

    async fn create(&self, cx: &Context, change: &mut Change) -> Result<()> {
        self.update(cx, change).await?;
        change.state = scope::with_id(change.planned.clone(), "options", "options");
        Ok(())
    }

    async fn read(&self, cx: &Context, state: &Value, _private: &mut Private) -> Result<Option<Value>> {
        let reply = cx.client()?.get_object(scope::path(state, "options"), Params::new()).await?;
        Ok(Some(cx.definition().table.read_api(&serde_json::Value::from(reply).into(), state)))
    }

    async fn update(&self, cx: &Context, change: &mut Change) -> Result<()> {
        let options = cx.definition().table.params(&change.planned)?;
        cx.client()?.put(scope::path(&change.planned, "options"), options).await?;
        change.state = change.planned.clone();
        Ok(())
    }

    async fn delete(&self, _cx: &Context, _state: &Value, _private: &Private) -> Result<()> {
        Ok(())
    }

    async fn import(&self, _cx: &Context, id: &str, _private: &mut Private) -> Result<Value> {
        let keys = scope::parse(id).filter(scope::is_guest);
        let keys = keys.ok_or_else(|| invalid_import_id(id, "vm/NODE/ID or container/NODE/ID"))?;
        Ok(scope::with_id(keys, "options", "options"))
    }
}

fn input_policy() -> Field {
    string("input_policy")
        .api("policy_in")
        .one_of(POLICIES)
        .default("DROP")
        .doc("What happens to incoming traffic that no rule matches.")
}

fn output_policy() -> Field {
    string("output_policy")
        .api("policy_out")
        .one_of(POLICIES)
        .default("ACCEPT")
        .doc("What happens to outgoing traffic that no rule matches.")
}

fn log_level_in() -> Field {
    log_level("log_level_in").default("nolog").doc("Level at which incoming traffic is logged.")
}

fn log_level_out() -> Field {
    log_level("log_level_out").default("nolog").doc("Level at which outgoing traffic is logged.")
}
