//! Runs the real CLI on the built provider, in a scratch folder with a scratch home.

use std::path::{Path, PathBuf};
use std::process::Stdio;

use tempfile::TempDir;
use tokio::process::{Child, Command};

use super::{Json, Sim, read_json};

const TERRAFORM_BLOCK: &str = r#"terraform {
  required_providers {
    proxmox = { source = "local/pveform/proxmox" }
  }
}
"#;

pub struct Cli {
    pub sim: Sim,
    pub listener: pve_sim::Listener,
    /// Added to each command's environment.
    pub env: Vec<(String, String)>,
    scratch: TempDir,
}

#[derive(Debug)]
pub struct Output {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Cli {
    /// Serves `sim` on loopback, and writes a provider block that logs in with root's token.
    pub async fn new(sim: Sim) -> Self {
        let listener = sim.listen(0).await.unwrap();
        let cli = Self { sim, listener, env: Vec::new(), scratch: TempDir::new().unwrap() };
        for folder in [cli.dir(), cli.home(), cli.scratch.path().join("plugin")] {
            std::fs::create_dir(folder).unwrap();
        }
        let plugin = cli.scratch.path().join("plugin");
        let name = format!("terraform-provider-proxmox{}", std::env::consts::EXE_SUFFIX);
        #[cfg(unix)]
        std::os::unix::fs::symlink(env!("CARGO_BIN_EXE_pveform"), plugin.join(name)).unwrap();
        #[cfg(not(unix))]
        std::fs::copy(env!("CARGO_BIN_EXE_pveform"), plugin.join(name)).unwrap();
        let overrides = format!(
            "provider_installation {{\n  dev_overrides {{\n    \"local/pveform/proxmox\" = {plugin:?}\n  }}\n}}\n"
        );
        std::fs::write(cli.home().join("cli.tfrc"), overrides).unwrap();
        cli.provider(&format!("api_token = {:?}", pve_sim::ROOT_TOKEN));
        cli
    }

    /// Rewrites the provider block as the endpoint, `insecure` and these further lines.
    pub fn provider(&self, lines: &str) {
        self.provider_block(&format!("endpoint = {:?}\ninsecure = true\n{lines}", self.listener.url()));
    }

    /// Rewrites the whole body of the provider block.
    pub fn provider_block(&self, body: &str) {
        self.write("provider.tf", &format!("{TERRAFORM_BLOCK}\nprovider \"proxmox\" {{\n{body}\n}}\n"));
    }

    pub fn dir(&self) -> PathBuf {
        self.scratch.path().join("work")
    }

    pub fn home(&self) -> PathBuf {
        self.scratch.path().join("home")
    }

    pub fn write(&self, file: &str, text: &str) {
        std::fs::write(self.dir().join(file), text).unwrap();
    }

    /// Actions, identity and `query` are Terraform's alone.
    pub fn is_terraform(&self) -> bool {
        program().file_stem().is_some_and(|name| name == "terraform")
    }

    /// Makes `hcl` the configuration, applies it, and demands an empty second plan.
    pub async fn apply(&self, hcl: &str) -> Output {
        let output = self.try_apply(hcl).await.success();
        self.assert_no_changes().await;
        output
    }

    pub async fn try_apply(&self, hcl: &str) -> Output {
        self.write("main.tf", hcl);
        self.run(&["apply", "-auto-approve"]).await
    }

    /// The code is 0 for an empty plan, 2 for changes and 1 for an error.
    pub async fn plan(&self, hcl: &str) -> Output {
        self.write("main.tf", hcl);
        self.run(&["plan", "-detailed-exitcode"]).await
    }

    pub async fn assert_no_changes(&self) {
        self.run(&["plan", "-detailed-exitcode"]).await.success();
    }

    pub async fn import(&self, address: &str, id: &str) -> Output {
        self.run(&["import", address, id]).await
    }

    pub async fn destroy(&self) -> Output {
        self.run(&["destroy", "-auto-approve"]).await.success()
    }

    /// The whole state file.
    pub fn state(&self) -> Json {
        read_json(&self.dir().join("terraform.tfstate"))
    }

    pub fn output(&self, name: &str) -> Json {
        self.state()["outputs"][name]["value"].take()
    }

    /// The attributes of the first instance of `type.name`, or null.
    pub fn attributes(&self, address: &str) -> Json {
        let state = self.state();
        let is_it = |resource: &&Json| {
            address.split_once('.').is_some_and(|(kind, name)| resource["type"] == kind && resource["name"] == name)
        };
        let resource = state["resources"].as_array().into_iter().flatten().find(is_it);
        resource.map_or(Json::Null, |resource| resource["instances"][0]["attributes"].clone())
    }

    pub async fn run(&self, args: &[&str]) -> Output {
        self.finish(self.spawn(args)).await
    }

    /// Applies `hcl`, and presses Ctrl-C, which reaches the CLI and the provider, once `moment` has come.
    #[cfg(unix)]
    pub async fn interrupt_apply(&self, hcl: &str, moment: impl Future<Output = ()>) -> Output {
        self.write("main.tf", hcl);
        let child = self.spawn(&["apply", "-auto-approve"]);
        let group = format!("-{}", child.id().unwrap());
        let finish = self.finish(child);
        tokio::pin!(finish);
        tokio::select! {
            output = &mut finish => panic!("the apply ended before it could be interrupted:\n{}", output.text()),
            () = moment => {}
        }
        let kill = Command::new("sh").args(["-c", "kill -s INT -- \"$0\"", &group]).status();
        assert!(kill.await.unwrap().success());
        finish.await
    }

    /// The log of the last command, at the level `warn` unless `env` sets `TF_LOG`.
    pub fn log(&self) -> String {
        std::fs::read_to_string(self.home().join("log")).unwrap_or_default()
    }

    fn spawn(&self, args: &[&str]) -> Child {
        std::fs::write(self.home().join("log"), "").unwrap();
        let mut command = Command::new(program());
        command.args(args).current_dir(self.dir()).env_clear();
        command.envs(std::env::vars_os().filter(|(name, _)| name == "PATH" || name == "SYSTEMROOT"));
        command.env("HOME", self.home()).env("TF_CLI_CONFIG_FILE", self.home().join("cli.tfrc"));
        command.env("TF_LOG", "warn").env("TF_LOG_PATH", self.home().join("log"));
        command.envs([("CHECKPOINT_DISABLE", "1"), ("TF_INPUT", "0"), ("TF_CLI_ARGS", "-no-color")]);
        command.envs(self.env.iter().cloned());
        #[cfg(unix)]
        command.process_group(0);
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true).spawn().unwrap()
    }

    async fn finish(&self, child: Child) -> Output {
        let output = Output::of(child).await;
        let log = self.log();
        let tolerated = |line: &str| line.contains("produced an unexpected new value") && line.contains("tolerating");
        assert!(!log.lines().any(tolerated), "the CLI tolerated an inconsistent apply:\n{log}");
        output
    }
}

impl Output {
    #[track_caller]
    pub fn success(self) -> Self {
        assert!(self.code == Some(0), "the CLI exited with {:?}:\n{}", self.code, self.text());
        self
    }

    pub fn text(&self) -> String {
        format!("{}{}", self.stdout, self.stderr)
    }

    /// Whether the output holds `text`, however the CLI wrapped its lines.
    pub fn says(&self, text: &str) -> bool {
        let unwrapped = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
        unwrapped(&self.text()).contains(&unwrapped(text))
    }

    #[track_caller]
    pub fn assert_says(&self, text: &str) {
        assert!(self.says(text), "{text:?} is not in:\n{}", self.text());
    }
}

fn program() -> PathBuf {
    // `cargo xtask test` learns here which tests to run again under the other CLI.
    if let Some(roll) = std::env::var_os("PVEFORM_TEST_CLI_ROLL") {
        let line = format!("{}\n", std::thread::current().name().unwrap());
        let mut roll = std::fs::File::options().append(true).open(roll).unwrap();
        std::io::Write::write_all(&mut roll, line.as_bytes()).unwrap();
    }
    let on_path = |name: &str| {
        let file = Path::new(name).with_extension(std::env::consts::EXE_EXTENSION);
        std::env::split_paths(&std::env::var_os("PATH")?).map(|folder| folder.join(&file)).find(|path| path.is_file())
    };
    let chosen = std::env::var_os("PVEFORM_TEST_CLI").map(PathBuf::from);
    chosen
        .or_else(|| on_path("tofu"))
        .or_else(|| on_path("terraform"))
        .expect("put tofu or terraform on PATH, or set PVEFORM_TEST_CLI")
}
