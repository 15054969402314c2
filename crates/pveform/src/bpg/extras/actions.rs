//! Terraform's actions on a guest. They leave nothing in the state.

use std::time::Duration;

use pve_guest::{Backup, Guests, Kind, Observed, Timeouts};

use super::{failed, guest_id, require, snapshot};
use crate::guest::fields::{description, duration, duration_field, trimmed};
use crate::guest::{guests, pass_on_warnings};
use crate::prelude::*;

pub fn types() -> Vec<Registration> {
    vec![
        Registration::action("proxmox_start", || Deed::Start),
        Registration::action("proxmox_stop", || Deed::Stop),
        Registration::action("proxmox_reboot", || Deed::Reboot),
        Registration::action("proxmox_snapshot", || Deed::Snapshot),
        Registration::action("proxmox_backup", || Deed::Backup),
        Registration::action("proxmox_exec", || Deed::Exec),
    ]
}

#[derive(Clone, Copy, PartialEq)]
enum Deed {
    Start,
    Stop,
    Reboot,
    Snapshot,
    Backup,
    Exec,
}

macro_rules! example {
    ($name:literal, $label:literal, $body:literal) => {
        concat!("action \"", $name, "\" \"", $label, "\" {\n  config {\n", $body, "\n  }\n}")
    };
}

impl Handler for Deed {
    fn definition(&self) -> Definition {
        let timeout = |default, doc| duration_field("timeout").default(default).doc(doc);
        let shutdown = || {
            vec![
                timeout("5m", "Time that the guest gets to shut down."),
                flag("force").default(false).doc("Pull the plug on a guest that has not shut down in time, or after a minute on a VM whose agent does not answer."),
            ]
        };
        let (summary, example, fields) = match self {
            Self::Start => (
                "Starts a VM or container, unless it runs.",
                example!("proxmox_start", "web", "    vm_id = 100"),
                vec![timeout("30m", "Time that starting may take.")],
            ),
            Self::Stop => (
                "Shuts a VM or container down, unless it is stopped.",
                example!("proxmox_stop", "web", "    vm_id = 100\n    force = true"),
                shutdown(),
            ),
            Self::Reboot => (
                "Shuts a running VM or container down and starts it again, which applies its pending changes.",
                example!("proxmox_reboot", "web", "    vm_id = 100"),
                shutdown(),
            ),
            Self::Snapshot => {
                let name = snapshot::name().doc("Name of the snapshot. By default `terraform_` and the time in UTC.");
                (
                    "Takes a snapshot of a VM or container, which then stays until you delete it.",
                    example!("proxmox_snapshot", "web", "    vm_id = 100"),
                    [name].into_iter().chain(snapshot::settings()).collect(),
                )
            }
            Self::Backup => (
                "Backs a VM or container up. No older backup is pruned.",
                example!("proxmox_backup", "web", "    vm_id        = 100\n    datastore_id = \"local\""),
                vec![
                    string("datastore_id").required().normalize(trimmed).doc("Storage for the backup."),
                    string("mode").default("snapshot").one_of(["snapshot", "stop", "suspend"]).doc("How a running guest is made consistent. `snapshot` keeps it running."),
                    description().named("notes").length(0..=512).doc("Notes on the backup, in which Proxmox fills in `{{guestname}}`, `{{vmid}}`, `{{node}}` and `{{cluster}}`."),
                    flag("protected").default(false).doc("Keep the backup from being pruned or deleted."),
                    timeout("24h", "Time after which the backup is stopped."),
                ],
            ),
            Self::Exec => (
                "Runs a program in a VM through its guest agent, and fails unless that exits with 0.",
                example!("proxmox_exec", "web", "    vm_id   = 100\n    command = [\"systemctl\", \"reload\", \"nginx\"]"),
                vec![
                    list(string("command")).required().doc("The program and its arguments. No shell reads them."),
                    string("input").length(0..=65536).doc("Text for the program's standard input."),
                    timeout("5m", "Time to wait for the agent and the program, which is not killed afterwards."),
                ],
            ),
        };
        let fields: Table = [guest_id()].into_iter().chain(fields).collect();
        Definition::framework(summary, fields).example(example)
    }

    fn validate(&self, _call: &Call, config: &Value) -> Result<()> {
        if config["command"].is_set() && config["command"].items().is_empty() {
            let detail = "Name a program, as in [\"sh\", \"-c\", \"...\"].";
            return Err(Diagnostic::error("The command is empty", detail).at("command"));
        }
        Ok(())
    }
}

#[async_trait]
impl Action for Deed {
    async fn invoke(&self, cx: &Context, config: &Value) -> Result<()> {
        let limit = duration(config["timeout"].text()).unwrap_or(Timeouts::default().update);
        let timeouts = match self {
            Self::Stop | Self::Reboot => {
                Timeouts { shutdown: limit, unanswered_shutdown: limit, ..Timeouts::default() }
            }
            _ => Timeouts::all(limit),
        };
        let guests = guests(cx, timeouts)?;
        let mut job = Job { guest: require(&guests, config).await?, guests: &guests, cx, config };
        let outcome = match self {
            Self::Start => job.start().await,
            Self::Stop => job.stop().await,
            Self::Reboot => job.reboot().await,
            Self::Snapshot => job.snapshot().await,
            Self::Backup => job.back_up().await,
            Self::Exec => job.exec(limit).await,
        };
        pass_on_warnings(cx, &guests);
        outcome
    }
}

struct Job<'a> {
    cx: &'a Context,
    config: &'a Value,
    guests: &'a Guests,
    guest: Observed,
}

impl Job<'_> {
    async fn start(&mut self) -> Result<()> {
        if !self.guest.running {
            self.say("is starting");
            let started = self.guests.switch_on(&mut self.guest).await;
            started.map_err(self.could_not("start"))?;
        }
        self.say("is running");
        Ok(())
    }

    async fn stop(&mut self) -> Result<()> {
        if self.guest.running {
            self.say("is shutting down");
            let force = self.config["force"].is_true();
            let stopped = self.guests.switch_off(&mut self.guest, force).await;
            stopped.map_err(self.could_not("shut down"))?;
        }
        self.say("is stopped");
        Ok(())
    }

    async fn reboot(&mut self) -> Result<()> {
        if !self.guest.running {
            self.say("is stopped, and stays so");
            return Ok(());
        }
        self.stop().await?;
        // An interrupt must not leave it off.
        let started = self.guests.uninterruptible().switch_on(&mut self.guest).await;
        started.map_err(self.could_not("start again"))?;
        self.say("is running");
        Ok(())
    }

    async fn snapshot(&mut self) -> Result<()> {
        let mut wanted = snapshot::wanted(self.config);
        if wanted.name.is_empty() {
            let now = jiff::Timestamp::now();
            wanted.name = now.strftime("terraform_%Y%m%d_%H%M%S").to_string();
        }
        self.say(&format!("is getting the snapshot {}", wanted.name));
        let taken = self.guests.take_snapshot(&mut self.guest, &wanted).await;
        taken.map_err(self.could_not("get a snapshot"))?;
        self.say(&format!("has the snapshot {}", wanted.name));
        Ok(())
    }

    async fn back_up(&mut self) -> Result<()> {
        let backup = Backup {
            storage: self.config["datastore_id"].text(),
            mode: self.config["mode"].text(),
            notes: self.config["notes"].non_empty(),
            protected: self.config["protected"].is_true(),
        };
        self.say(&format!("is being backed up to {}", backup.storage));
        let archive = self.guests.back_up(&mut self.guest, &backup).await;
        let archive = archive.map_err(self.could_not("be backed up"))?;
        let archive = archive.as_deref().unwrap_or(backup.storage);
        self.say(&format!("is backed up to {archive}"));
        Ok(())
    }

    async fn exec(&mut self, limit: Duration) -> Result<()> {
        let command: Vec<&str> = self.config["command"].strings().collect();
        // Its arguments may hold secrets.
        let program = command.first().copied().unwrap_or_default();
        let refuse = self.could_not(&format!("run {program}"));
        if self.guest.place.kind == Kind::Container {
            return Err(refuse(pve::Error::invalid(
                "Proxmox's API runs commands only in VMs, through their guest agent.",
            )));
        }
        self.say(&format!("runs {program}"));
        let input = self.config["input"].non_empty();
        let exit = self.guests.run_command(&self.guest, &command, input, limit);
        let exit = exit.await.map_err(refuse)?;
        for output in [&exit.stdout, &exit.stderr] {
            if !output.trim().is_empty() {
                self.cx.progress(output.trim_end());
            }
        }
        let ending = match exit.code {
            Some(0) => {
                self.say(&format!("has run {program}"));
                return Ok(());
            }
            Some(code) => format!("It exited with {code}."),
            None => "A signal ended it.".to_owned(),
        };
        Err(Diagnostic::error(
            format!("{program} failed in {}", self.guest.place),
            format!("{ending}\n\n{}", exit.stderr).trim_end(),
        ))
    }

    fn say(&self, news: &str) {
        self.cx.progress(format!("{} {news}", self.guest.place));
    }

    fn could_not(&self, deed: &str) -> impl FnOnce(pve::Error) -> Diagnostic + use<> {
        failed(format!("{} could not {deed}", self.guest.place))
    }
}
