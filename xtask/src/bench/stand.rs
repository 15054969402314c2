//! One provider's own cluster and project, brought to where a scenario starts.

use std::fs;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use pve_sim::{Options, Timing};
use serde_json::{Value, json};

use super::scenarios::{Action, Address, Agent, Objects, Scenario, Workload};
use super::{Sample, floor};
use crate::lab::{Cluster, Dialect, Finished, Login, Project};
use crate::workspace::read_json;

const FIRST_ID: u32 = 1000;
const POOLS: u32 = 30;
/// The CLI copies its whole state after each resource, so many guests are made in parts and their states joined.
const BATCH: u32 = 50;
const PREPARATION_CAP: Duration = Duration::from_secs(15 * 60);

#[derive(Clone, Copy)]
pub struct Setting<'a> {
    pub scenario: &'a Scenario,
    pub workload: Workload,
    pub dialect: Dialect,
    pub cli: &'a Path,
    /// Values for `hcl/variables.tf`, each as `NAME=VALUE`.
    pub overrides: &'a [String],
}

pub struct Stand<'a> {
    setting: Setting<'a>,
    provider: &'a Path,
    seed: u64,
    cluster: Cluster,
    project: Project,
    variables: Value,
    /// The state before the timed command.
    state: Option<String>,
}

impl<'a> Stand<'a> {
    /// The stand in `slot` if the scenario changes nothing, and otherwise a new one.
    pub async fn ready<'slot>(
        slot: &'slot mut Option<Self>,
        setting: Setting<'a>,
        provider: &'a Path,
        seed: u64,
    ) -> Result<&'slot Self> {
        let reusable = matches!(setting.workload.action, Action::Plan | Action::Validate);
        let stand = match slot.take().filter(|_| reusable) {
            Some(stand) => stand,
            None => Self::prepare(setting, provider, seed).await.context("while preparing")?,
        };
        Ok(slot.insert(stand))
    }

    pub async fn time(&self, cap: Duration) -> Result<Sample> {
        let sim = &self.cluster.sim;
        self.reset(self.provider)?;
        sim.take_requests();
        let finished = self.run_timed_command(cap).await?;
        let sample = Sample::of(finished, sim.take_requests().len())?;
        if !sample.capped {
            self.check_addresses()?;
        }
        Ok(sample)
    }

    /// The CLI's time on the same state with a provider that answers at once, plus Proxmox's.
    pub async fn floor(&self, cap: Duration) -> Result<Sample> {
        self.reset(&std::env::current_exe()?)?;
        let mut sample = Sample::of(self.run_timed_command(cap).await?, 0)?;
        sample.seconds += floor::critical_path(self.setting, self.seed).as_secs_f64();
        Ok(sample)
    }

    async fn prepare(setting: Setting<'a>, provider: &'a Path, seed: u64) -> Result<Self> {
        let Setting { scenario, workload, .. } = setting;
        let cluster = Cluster::start(Options { nodes: scenario.nodes, seed, ..Options::default() }).await?;
        let project = Project::new(setting.cli)?;
        let hcl = workload.hcl(setting.dialect).unwrap_or_default();
        project.write("main.tf", hcl)?;
        project.write("variables.tf", include_str!("hcl/variables.tf"))?;
        let mut stand = Self {
            variables: json!({
                "size": scenario.size,
                "first_id": FIRST_ID,
                "nodes": cluster.nodes,
                "pools": POOLS,
                "agent": workload.objects != Objects::Clones(Agent::Off),
                "dhcp": workload.objects == Objects::Containers(Address::Leased),
            }),
            setting,
            provider,
            seed,
            cluster,
            project,
            state: None,
        };
        for (name, value) in setting.overrides.iter().filter_map(|it| it.split_once('=')) {
            stand.variables[name] = value.into();
        }
        stand.furnish().await?;
        if !matches!(workload.action, Action::Create | Action::Validate) {
            stand.create_untimed().await?;
        }
        if workload.objects == Objects::Clones(Agent::Silent) {
            stand.silence_agents().await?;
        }
        if stand.state.is_some() {
            stand.await_fresh_list().await?;
        }
        match workload.action {
            Action::Edit => stand.variables["description"] = "Edited".into(),
            Action::Restart => stand.variables["cores"] = 2.into(),
            _ => {}
        }
        stand.configure(&stand.variables, "")?;
        stand.cluster.sim.set_timing(Timing::Realistic);
        stand.cluster.sim.set_latency(scenario.latency);
        Ok(stand)
    }

    /// Makes what the configuration takes for granted.
    async fn furnish(&self) -> Result<()> {
        let post = |path: &str, params| json!({"method": "POST", "path": path, "params": params});
        let template = |(node, index): (&String, u32)| {
            let vmid = 100 + index;
            let settings = json!({
                "vmid": vmid, "name": format!("template-{node}"), "memory": 1024, "ostype": "l26",
                "scsihw": "virtio-scsi-single", "scsi0": "local-lvm:4", "ide2": "local-lvm:cloudinit",
                "net0": "virtio,bridge=vmbr0", "boot": "order=scsi0",
            });
            [
                post(&format!("/nodes/{node}/qemu"), settings),
                post(&format!("/nodes/{node}/qemu/{vmid}/template"), json!({})),
            ]
        };
        let calls = match self.setting.workload.objects {
            Objects::Clones(_) => self.cluster.nodes.iter().zip(0..).flat_map(template).collect(),
            Objects::PooledVms => {
                (0..POOLS).map(|index| post("/pools", json!({"poolid": format!("pool{index}")}))).collect()
            }
            Objects::Small => json!([post("/cluster/sdn/zones", json!({"zone": "bench", "type": "simple"}))]),
            Objects::Image => {
                let image = fs::File::create(self.project.dir().join("bench.iso"))?;
                return Ok(image.set_len(u64::from(self.setting.scenario.size) << 20)?);
            }
            Objects::Containers(_) => return Ok(()),
        };
        Ok(self.cluster.sim.call_each(&calls).await?)
    }

    /// Has the provider create the objects itself, as fast as it can, so that the state is its own.
    async fn create_untimed(&mut self) -> Result<()> {
        let size = self.setting.scenario.size;
        let batch = match self.setting.workload.objects {
            Objects::Small => size,
            _ => BATCH,
        };
        let unthrottled = match self.setting.dialect {
            Dialect::Bpg => String::new(),
            Dialect::Telmate => format!("pm_parallel = {BATCH}\n"),
        };
        let parallelism = format!("-parallelism={BATCH}");
        let mut joined = Value::Null;
        for done in (0..size).step_by(batch as usize) {
            let mut variables = self.variables.clone();
            variables["size"] = batch.min(size - done).into();
            variables["first_id"] = (FIRST_ID + done).into();
            self.configure(&variables, &unthrottled)?;
            self.reset(self.provider)?;
            let apply = ["apply", "-auto-approve", &parallelism];
            self.project.run(&apply, PREPARATION_CAP).await?.success()?;
            join(&mut joined, read_json(&self.project.state_file())?);
        }
        self.state = Some(joined.to_string());
        Ok(())
    }

    /// Boots each VM again under a name that keeps its agent from answering.
    async fn silence_agents(&mut self) -> Result<()> {
        let (sim, nodes) = (&self.cluster.sim, &self.cluster.nodes);
        for id in (FIRST_ID..).take(self.setting.scenario.size as usize) {
            let vm = format!("/nodes/{}/qemu/{id}", nodes[id as usize % nodes.len()]);
            let calls = json!([
                {"method": "PUT", "path": format!("{vm}/config"), "params": {"name": format!("noagent-{id}")}},
                {"method": "POST", "path": format!("{vm}/status/stop")},
                {"method": "POST", "path": format!("{vm}/status/start")},
            ]);
            sim.call_each(&calls).await?;
        }
        self.variables["name"] = "noagent".into();
        self.state = (self.state.take()).map(|state| state.replace("\"guest-", "\"noagent-"));
        Ok(())
    }

    /// Telmate would otherwise destroy a running VM without stopping it.
    async fn await_fresh_list(&self) -> Result<()> {
        let status = match self.setting.workload.objects {
            Objects::Clones(_) | Objects::Containers(_) => "running",
            Objects::PooledVms => "stopped",
            Objects::Small | Objects::Image => return Ok(()),
        };
        let is_fresh = |guest: &Value| guest["vmid"].as_u64() < Some(FIRST_ID.into()) || guest["status"] == status;
        self.cluster.await_list(is_fresh).await
    }

    fn configure(&self, variables: &Value, more_settings: &str) -> Result<()> {
        let settings = self.cluster.settings(self.setting.dialect, Login::Token);
        self.project.connect(&(settings + more_settings))?;
        self.project.write("terraform.tfvars.json", &variables.to_string())
    }

    fn reset(&self, provider: &Path) -> Result<()> {
        let file = self.project.state_file();
        match &self.state {
            Some(state) => fs::write(file, state)?,
            None if file.exists() => fs::remove_file(file)?,
            None => {}
        }
        self.project.use_provider(provider)
    }

    async fn run_timed_command(&self, cap: Duration) -> Result<Finished> {
        let parallelism = format!("-parallelism={}", self.setting.scenario.parallelism);
        let arguments: &[&str] = match self.setting.workload.action {
            Action::Validate => &["validate"],
            Action::Plan => &["plan", "-detailed-exitcode", &parallelism],
            Action::Create | Action::Edit | Action::Restart => &["apply", "-auto-approve", &parallelism],
            Action::Destroy => &["destroy", "-auto-approve", &parallelism],
        };
        self.project.run(arguments, cap).await
    }

    /// A provider that returns before the guests have their leases has not done the job that is timed.
    fn check_addresses(&self) -> Result<()> {
        let Workload { objects, action } = self.setting.workload;
        let takes_lease = matches!(objects, Objects::Clones(Agent::Answers) | Objects::Containers(Address::Leased));
        if takes_lease && action == Action::Create {
            let state = read_json(&self.project.state_file())?;
            let guests = state["resources"][0]["instances"].as_array();
            let has_lease = |guest: &&Value| guest["attributes"].to_string().contains("\"198.1");
            let found = guests.into_iter().flatten().filter(has_lease).count();
            ensure!(found == self.setting.scenario.size as usize, "only {found} guests have an address");
        }
        Ok(())
    }
}

/// Appends the instances of a state's one resource to those so far.
fn join(joined: &mut Value, mut part: Value) {
    let instances = "/resources/0/instances";
    let Some(Value::Array(so_far)) = joined.pointer_mut(instances) else {
        *joined = part;
        return;
    };
    if let Some(Value::Array(more)) = part.pointer_mut(instances) {
        for mut instance in more.drain(..) {
            instance["index_key"] = so_far.len().into();
            so_far.push(instance);
        }
    }
}
