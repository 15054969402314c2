//! Writes a file on a node. It takes its name only once all of it has arrived.

use std::error::Error as StdError;

use async_recursion::async_recursion as boxed;
use futures_util::{StreamExt, TryStreamExt};
use russh_sftp::client::RawSftpSession;
use russh_sftp::protocol::{FileAttributes, OpenFlags, Packet, StatusCode};
use tokio_util::io::ReaderStream;

use super::Shell;
use super::command::quote;
use crate::{Content, Error, Result};

/// The largest write that every SFTP server takes.
const SFTP_CHUNK: usize = 32 << 10;
const SFTP_WRITES_IN_FLIGHT: usize = 32;
/// Plain SFTP cannot rename over an existing file.
const POSIX_RENAME: &str = "posix-rename@openssh.com";

type Reason = Box<dyn StdError + Send + Sync>;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Transfer {
    /// Through a shell, with `sudo tee` where the account cannot write the folder.
    #[default]
    Stream,
    /// Through SFTP, which needs no shell and cannot use sudo.
    Sftp,
}

struct Target<'a> {
    folder: &'a str,
    path: &'a str,
    /// Beside the file, so that a rename is atomic. Proxmox does not list names with a leading dot.
    partial: String,
    mode: Option<u32>,
    length: u64,
}

impl Shell {
    /// Writes `content` to an absolute path, over any file that is there.
    #[boxed]
    pub async fn write(&self, path: &str, content: &Content, mode: Option<u32>, transfer: Transfer) -> Result<()> {
        let (folder, _) =
            path.rsplit_once('/').ok_or_else(|| Error::invalid(format!("{path:?} is not an absolute path.")))?;
        let partial = format!("{folder}/.pveform-{:016x}", fastrand::u64(..));
        let target = Target { folder, path, partial, mode, length: content.length().await? };
        match transfer {
            Transfer::Stream => Box::pin(self.stream(&target, content)).await,
            Transfer::Sftp => Box::pin(self.sftp(&target, content)).await,
        }
    }

    async fn stream(&self, target: &Target<'_>, content: &Content) -> Result<()> {
        let (folder, path, partial) = (quote(target.folder)?, quote(target.path)?, quote(&target.partial)?);
        let chmod = |program: &str, file: &str| {
            target.mode.map_or(String::new(), |mode| format!(" && {program} {mode:o} {file}"))
        };
        // A connection that breaks looks like the end of the input, hence the count.
        let receive = format!(
            r#"cat > "$part" && {{ test $(wc -c < "$part") -eq {} || {{ echo the file arrived incomplete >&2; false; }}; }}"#,
            target.length
        );
        let direct = format!(r#"part={partial}; {receive}{} && mv -fT "$part" {path}"#, chmod("chmod", r#""$part""#));
        // The usual sudoers rule grants tee and no rename, so the file is staged and then copied locally.
        let by_sudo = format!(
            r#"part=$(mktemp) && {receive} && sudo -n /usr/bin/tee {path} < "$part" > /dev/null{}"#,
            chmod("sudo -n /usr/bin/chmod", &path)
        );
        let body = match self.user() {
            "root" => format!("mkdir -p {folder} || exit; {direct}"),
            _ => format!("if mkdir -p {folder} 2> /dev/null && test -w {folder}; then {direct}; else {by_sudo}; fi"),
        };
        let script = format!(r#"part=; trap 'rm -f "$part"' EXIT; trap 'exit 1' HUP PIPE TERM; {body}"#);
        let files = format!("{}/[a-zA-Z0-9_][a-zA-Z0-9_.-]*", target.folder);
        let mut rights = format!("/usr/bin/tee {files}");
        rights.extend(target.mode.map(|mode| format!(", /usr/bin/chmod {mode:o} {files}")));
        self.run_script(&script, Some(content), &format!("writing {}", target.path), Some(&rights)).await.map(drop)
    }

    async fn sftp(&self, target: &Target<'_>, content: &Content) -> Result<()> {
        let what = format!("writing {} by SFTP", target.path);
        let (_turn, channel) = self.session().await?;
        channel.request_subsystem(true, "sftp").await.map_err(|why| self.failed(&what, why))?;
        let sftp = RawSftpSession::new(channel.into_stream());
        let version = sftp.init().await.map_err(|why| self.failed(&what, why))?;
        let put = async {
            put(&sftp, target, content).await?;
            rename(&sftp, target, version.extensions.contains_key(POSIX_RENAME)).await
        };
        let advice = format!(
            "SFTP cannot use sudo, so {} needs the right to write in {}. upload_mode = \"stream\" can use sudo.",
            self.user(),
            target.folder
        );
        let outcome = self.client.waiter().guard(&what, put).await;
        let outcome = outcome.and_then(|done| done.map_err(|why| self.failed(&what, why).advise(advice)));
        if outcome.is_err() {
            _ = sftp.remove(&target.partial).await;
        }
        outcome
    }
}

async fn put(sftp: &RawSftpSession, target: &Target<'_>, content: &Content) -> Result<(), Reason> {
    // If this fails for any reason but that the folder exists, so does the next step.
    _ = sftp.mkdir(target.folder, FileAttributes::empty()).await;
    let attributes = FileAttributes { permissions: target.mode, ..FileAttributes::empty() };
    let flags = OpenFlags::CREATE | OpenFlags::WRITE | OpenFlags::TRUNCATE;
    let file = sftp.open(&target.partial, flags, attributes.clone()).await?.handle;
    let mut sent = 0;
    let writes = ReaderStream::with_capacity(content.open().await?, SFTP_CHUNK).map(|chunk| {
        let (file, offset) = (file.clone(), sent);
        sent += chunk.as_ref().map_or(0, |chunk| chunk.len() as u64);
        async move { Ok::<_, Reason>(sftp.write(file, offset, chunk?.to_vec()).await.map(drop)?) }
    });
    writes.buffered(SFTP_WRITES_IN_FLIGHT).boxed().try_collect::<()>().await?;
    sftp.close(file).await?;
    if sent != target.length {
        return Err("the source changed while it was being sent".into());
    }
    // The mode given at creation was subject to the umask.
    if target.mode.is_some() {
        sftp.setstat(&target.partial, attributes).await?;
    }
    Ok(())
}

async fn rename(sftp: &RawSftpSession, target: &Target<'_>, atomically: bool) -> Result<(), Reason> {
    if !atomically {
        _ = sftp.remove(target.path).await;
        return Ok(sftp.rename(&target.partial, target.path).await.map(drop)?);
    }
    let field = |text: &str| [&(text.len() as u32).to_be_bytes(), text.as_bytes()].concat();
    match sftp.extended(POSIX_RENAME, [field(&target.partial), field(target.path)].concat()).await? {
        Packet::Status(status) if status.status_code != StatusCode::Ok => Err(status.error_message.into()),
        _ => Ok(()),
    }
}
