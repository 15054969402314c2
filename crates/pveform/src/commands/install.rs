//! Copies this program to where both CLIs look for providers when they have no configuration.

use std::env::{self, consts};
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

/// The provider's source address.
pub const ADDRESS: &str = "local/pveform/proxmox";
/// What the CLIs expect a provider's program and archives to be called, before the version.
pub const PLUGIN: &str = "terraform-provider-proxmox";
pub const VERSION: &str = env!("CARGO_PKG_VERSION");

#[derive(clap::Args)]
pub struct Args {
    /// A folder of plugins, such as a filesystem mirror [default: the one in your home that both CLIs search].
    #[arg(long, value_name = "FOLDER")]
    dir: Option<PathBuf>,
}

pub fn run(Args { dir }: Args) -> Result<()> {
    let program = env::current_exe().and_then(fs::read).context("cannot read this program's own file")?;
    let (plugins, configs) = match dir {
        Some(dir) => (dir, Vec::new()),
        None => user_places()?,
    };
    let mut notes = install(&plugins, &program)?;
    notes.extend(configs.iter().find_map(|it| hidden_by(it, &plugins)));
    // Cargo reads the workspace's setting for a build in a checkout, but not for `cargo install --git`.
    if option_env!("AWS_LC_SYS_NO_JITTER_ENTROPY").is_none() {
        notes.push(
            "This build takes 20 ms longer to start than it need. To shed that, build it with \
             AWS_LC_SYS_NO_JITTER_ENTROPY=1 in the environment."
                .into(),
        );
    }
    Ok(writeln!(std::io::stdout(), "{}", notes.join("\n\n"))?)
}

/// The CLIs' name for what Rust calls this system and processor, such as `darwin_arm64`.
pub fn platform(os: &str, arch: &str) -> String {
    let os = if os == "macos" { "darwin" } else { os };
    let arch = match arch {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        "x86" | "i686" => "386",
        other => other,
    };
    format!("{os}_{arch}")
}

/// Writes an executable by renaming, so that it is never seen half written and a running copy is undisturbed.
pub fn write_program(path: &Path, content: &[u8]) -> Result<()> {
    let write = || -> std::io::Result<()> {
        let folder = path.parent().unwrap_or(path);
        fs::create_dir_all(folder)?;
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.write_all(content)?;
        #[cfg(unix)]
        file.as_file().set_permissions(std::os::unix::fs::PermissionsExt::from_mode(0o755))?;
        file.persist(path)?;
        Ok(())
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

/// The user's folder of plugins, and the files that may configure a CLI.
fn user_places() -> Result<(PathBuf, Vec<PathBuf>)> {
    let (variable, folder, configs) = if cfg!(windows) {
        ("APPDATA", "terraform.d", ["terraform.rc", "tofu.rc"])
    } else {
        ("HOME", ".terraform.d", [".terraformrc", ".tofurc"])
    };
    let path_in = |name| Some(PathBuf::from(env::var_os(name).filter(|it| !it.is_empty())?));
    let home =
        path_in(variable).with_context(|| format!("{variable} is not set. Set it, or name a folder with --dir"))?;
    let configs = match path_in("TF_CLI_CONFIG_FILE") {
        Some(file) => vec![file],
        None => configs.map(|name| home.join(name)).into(),
    };
    Ok((home.join(folder).join("plugins"), configs))
}

/// Gives the paragraphs to show.
fn install(plugins: &Path, program: &[u8]) -> Result<Vec<String>> {
    let versions = plugins.join(ADDRESS);
    let path = versions
        .join(VERSION)
        .join(platform(consts::OS, consts::ARCH))
        .join(format!("{PLUGIN}_v{VERSION}{}", consts::EXE_SUFFIX));
    let previous = fs::read(&path).ok();
    if previous.as_deref() == Some(program) {
        let note = format!("This build is already installed as {}", path.display());
        return Ok(vec![note]);
    }
    let had_any = versions.read_dir().is_ok_and(|mut it| it.next().is_some());
    write_program(&path, program)?;
    let next = match previous {
        Some(_) => format!(
            "It replaces another build of the same version, whose checksum your projects' lock files still hold.\n\
             In each project, delete the block for \"{ADDRESS}\" from .terraform.lock.hcl, and run init."
        ),
        None if had_any => {
            "A project's lock file keeps it on the version that it has. To move it on, run init -upgrade.".into()
        }
        None => format!(
            "Name it in each module, and run tofu init or terraform init:\n\n  \
             terraform {{\n    required_providers {{\n      proxmox = {{ source = \"{ADDRESS}\" }}\n    }}\n  }}"
        ),
    };
    let done = format!("Installed pveform {VERSION} as {}", path.display());
    Ok(vec![done, next])
}

/// A `provider_installation` block turns the CLIs' search of the user's folder off.
fn hidden_by(config: &Path, plugins: &Path) -> Option<String> {
    let text = fs::read_to_string(config).ok()?;
    let is_explicit = |line: &str| line.trim_start().starts_with("provider_installation");
    (text.lines().any(is_explicit) && !text.contains(ADDRESS)).then(|| {
        format!(
            "{} has a provider_installation block, so init looks only where that says. Add this to it, and exclude\n\
             the address from its direct block:\n\n  \
             filesystem_mirror {{\n    path    = {plugins:?}\n    include = [\"{ADDRESS}\"]\n  }}",
            config.display()
        )
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_installation_says_what_the_lock_file_needs() {
        let plugins = tempfile::tempdir().unwrap();
        let says = |program: &[u8]| install(plugins.path(), program).unwrap().join(" ");
        assert!(says(b"one").contains("required_providers"));
        assert!(says(b"one").contains("already installed"));
        assert!(says(b"two").contains("delete the block"));

        let versions = plugins.path().join(ADDRESS);
        fs::rename(versions.join(VERSION), versions.join("0.0.1")).unwrap();
        assert!(says(b"three").contains("init -upgrade"));
    }

    #[test]
    fn a_configuration_that_hides_the_folder_is_pointed_out() {
        let config = tempfile::NamedTempFile::new().unwrap();
        let hides = |text: &str| {
            fs::write(&config, text).unwrap();
            hidden_by(config.path(), Path::new("/plugins")).is_some()
        };
        assert!(hides("provider_installation {\n  direct {}\n}\n"));
        assert!(!hides("# provider_installation {}\ndisable_checkpoint = true\n"));
        assert!(!hides(&format!("provider_installation {{\n  filesystem_mirror {{ include = [{ADDRESS:?}] }}\n}}\n")));
    }
}
