//! Finds OpenTofu and Terraform, and installs them under `target/` where they are missing.

use std::env::{self, consts};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use pveform::commands::install::{platform, write_program};

use crate::{archive, workspace};

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Cli {
    Tofu,
    Terraform,
}

impl Cli {
    /// The one that is at hand, and otherwise OpenTofu.
    pub fn preferred() -> Self {
        let first = |find: fn(Self) -> Option<PathBuf>| {
            [Self::Tofu, Self::Terraform].into_iter().find(|cli| find(*cli).is_some())
        };
        first(Self::on_path).or_else(|| first(Self::installed)).unwrap_or(Self::Tofu)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Tofu => "tofu",
            Self::Terraform => "terraform",
        }
    }

    /// Where the program is, after installing it if need be.
    pub async fn program(self) -> Result<PathBuf> {
        if let Some(program) = self.on_path().or_else(|| self.installed()) {
            return Ok(program);
        }
        let (name, prefix) = (self.name(), self.prefix());
        let [major, minor] = self.oldest();
        eprintln!("PATH has no {name} {major}.{minor} or later, so one is installed in {}", prefix.display());
        match on_path("micromamba") {
            Some(micromamba) => self.install_from_conda_forge(&micromamba, &prefix),
            None => self.install_release(&self.release_url(), &prefix).await,
        }
        .with_context(|| format!("cannot install {name}; put it on PATH yourself"))?;
        self.installed().with_context(|| format!("{name} is not in {}", prefix.display()))
    }

    /// The first release with all that the tests use: ephemeral resources in OpenTofu, and actions in Terraform.
    fn oldest(self) -> [u32; 2] {
        match self {
            Self::Tofu => [1, 11],
            Self::Terraform => [1, 14],
        }
    }

    fn on_path(self) -> Option<PathBuf> {
        let program = on_path(self.name())?;
        let output = Command::new(&program)
            .arg("version")
            .env("CHECKPOINT_DISABLE", "1")
            .env_remove("TF_CLI_CONFIG_FILE")
            .output();
        self.is_recent(&String::from_utf8_lossy(&output.ok()?.stdout)).then_some(program)
    }

    /// `banner` starts like `OpenTofu v1.11.5`.
    fn is_recent(self, banner: &str) -> bool {
        let (_, version) = banner.split_once(" v").unwrap_or_default();
        let numbers = version.split('.').map_while(|it| it.parse::<u32>().ok());
        numbers.ge(self.oldest())
    }

    fn version(self) -> &'static str {
        match self {
            Self::Tofu => "1.11.5",
            Self::Terraform => "1.15.5",
        }
    }

    fn release_url(self) -> String {
        let base = match self {
            Self::Tofu => "https://github.com/opentofu/opentofu/releases/download/v",
            Self::Terraform => "https://releases.hashicorp.com/terraform/",
        };
        format!("{base}{}", self.version())
    }

    fn prefix(self) -> PathBuf {
        let folder = format!("{}-{}", self.name(), self.version());
        workspace::target_dir().join("tools").join(folder)
    }

    fn installed(self) -> Option<PathBuf> {
        let folders = ["bin", "Library/bin"].map(|folder| self.prefix().join(folder));
        find(self.name(), folders)
    }

    fn install_from_conda_forge(self, micromamba: &Path, prefix: &Path) -> Result<()> {
        let package = match self {
            Self::Tofu => "opentofu",
            Self::Terraform => "terraform",
        };
        workspace::run(
            Command::new(micromamba)
                .args(["create", "--yes", "--quiet", "--override-channels"])
                .args(["--channel", "conda-forge", "--prefix"])
                .arg(prefix)
                .arg(format!("{package}={}", self.version())),
        )
    }

    async fn install_release(self, url: &str, prefix: &Path) -> Result<()> {
        let stem = format!("{}_{}", self.name(), self.version());
        let file = format!("{stem}_{}.zip", platform(consts::OS, consts::ARCH));
        let sums = download(&format!("{url}/{stem}_SHA256SUMS")).await?;
        let zip = download(&format!("{url}/{file}")).await?;
        let line = archive::checksum_line(&file, &zip);
        ensure!(
            String::from_utf8_lossy(&sums).lines().any(|it| it == line),
            "{file} does not have the checksum that its release lists"
        );
        let name = format!("{}{}", self.name(), consts::EXE_SUFFIX);
        write_program(&prefix.join("bin").join(&name), &archive::unpack(&zip, &name)?)
    }
}

fn on_path(name: &str) -> Option<PathBuf> {
    find(name, env::split_paths(&env::var_os("PATH")?))
}

fn find(name: &str, folders: impl IntoIterator<Item = PathBuf>) -> Option<PathBuf> {
    let file = format!("{name}{}", consts::EXE_SUFFIX);
    let mut candidates = folders.into_iter().map(|folder| folder.join(&file));
    std::path::absolute(candidates.find(|path| path.is_file())?).ok()
}

async fn download(url: &str) -> Result<Vec<u8>> {
    let client = reqwest::Client::builder().read_timeout(Duration::from_secs(60)).build()?;
    let reply = client.get(url).send().await?.error_for_status()?;
    Ok(reply.bytes().await?.into())
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

    use super::*;

    /// Serves a release whose list holds the checksum of `listed`, and installs from it.
    async fn install(served: Vec<u8>, listed: &[u8], prefix: &Path) -> Result<()> {
        let file = format!("tofu_1.11.5_{}.zip", platform(consts::OS, consts::ARCH));
        let sums = format!(
            "{}\n{}\n",
            archive::checksum_line("tofu_1.11.5_other.zip", &served),
            archive::checksum_line(&file, listed)
        );
        let socket = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
        let url = format!("http://{}/v1", socket.local_addr()?);
        let files = [("tofu_1.11.5_SHA256SUMS".to_owned(), sums.into_bytes()), (file, served)];
        tokio::spawn(async move {
            for (name, body) in files {
                let mut stream = BufReader::new(socket.accept().await.unwrap().0);
                let mut head = String::new();
                while stream.read_line(&mut head).await.unwrap() > 2 {}
                assert!(head.starts_with(&format!("GET /v1/{name} ")), "{head}");
                let head = format!("HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n", body.len());
                let reply = [head.into_bytes(), body].concat();
                stream.write_all(&reply).await.unwrap();
            }
        });
        Cli::Tofu.install_release(&url, prefix).await
    }

    fn release(script: &str) -> Vec<u8> {
        let program =
            archive::Entry { name: format!("tofu{}", consts::EXE_SUFFIX), mode: 0o755, content: script.into() };
        archive::pack(&[program]).unwrap()
    }

    #[test]
    fn an_old_cli_is_passed_over() {
        assert!(Cli::Terraform.is_recent("Terraform v1.14.0\non linux_amd64\n"));
        assert!(Cli::Tofu.is_recent("OpenTofu v2.0.0-rc1\n"));
        assert!(!Cli::Terraform.is_recent("Terraform v1.9.8\non linux_amd64\n"));
        assert!(!Cli::Tofu.is_recent(""));
    }

    #[tokio::test]
    async fn a_release_with_the_listed_checksum_is_installed() {
        let (prefix, zip) = (tempfile::tempdir().unwrap(), release("genuine"));
        install(zip.clone(), &zip, prefix.path()).await.unwrap();
        let program = find("tofu", [prefix.path().join("bin")]).unwrap();
        assert_eq!(workspace::read(&program).unwrap(), "genuine");
    }

    #[tokio::test]
    async fn a_release_with_another_checksum_is_refused() {
        let prefix = tempfile::tempdir().unwrap();
        let outcome = install(release("altered"), &release("genuine"), prefix.path()).await;
        assert!(outcome.unwrap_err().to_string().contains("checksum"));
        assert_eq!(prefix.path().read_dir().unwrap().count(), 0);
    }
}
