//! Runs one command line in a real shell.

use std::io;
use std::process::Stdio;

use russh::Channel;
use russh::server::Msg;
use tokio::io::{AsyncBufReadExt, AsyncRead, BufReader};
use tokio::process::Command;

use super::scratch::Scratch;
use super::{Login, shims};

/// Keeps the pipe to the simulator on descriptor 9, for the shims, and collects the command's output in files.
const WRAPPER: &str = r#"exec 9>&1 >"$SIM/stdout" 2>"$SIM/stderr"; umask 022; exec "$SHELL" -c "$1""#;

struct Outcome {
    stdout: Vec<u8>,
    stderr: Vec<u8>,
    status: u32,
}

pub(super) async fn serve(login: Login, line: String, channel: Channel<Msg>) -> Result<(), russh::Error> {
    login.server.shared().commands.push(line.clone());
    let (mut incoming, outgoing) = channel.split();
    let outcome = run(&login, &line, Box::pin(incoming.make_reader())).await.unwrap_or_else(|error| Outcome {
        stdout: Vec::new(),
        stderr: format!("the simulator could not run the command: {error}\n").into(),
        status: 255,
    });
    // Input that nobody reads would otherwise stall the connection.
    drop(incoming);
    outgoing.data(&outcome.stdout[..]).await?;
    outgoing.extended_data(1, &outcome.stderr[..]).await?;
    outgoing.exit_status(outcome.status).await?;
    outgoing.eof().await?;
    outgoing.close().await
}

async fn run(login: &Login, line: &str, mut input: impl AsyncRead + Unpin) -> io::Result<Outcome> {
    let mut scratch = Scratch::new(login)?;
    let tree = &scratch.tree;
    let mut command = Command::new("/bin/sh");
    command
        .args(["-c", WRAPPER, "sh", &scratch.map(line, &scratch.view)])
        .env_clear()
        .env("PATH", format!("{tree}/usr/sbin:{tree}/usr/bin:/usr/bin:/bin"))
        .env("HOME", format!("{tree}{}", login.home()))
        .env("TMPDIR", format!("{tree}/tmp"))
        .env("SHELL", &login.server.shared().login_shell)
        .env("USER", &login.user)
        .env("SIM", scratch.path(""))
        .current_dir(format!("{tree}{}", login.home()))
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .kill_on_drop(true);
    if let Some(owner) = scratch.owner {
        command.uid(owner).gid(owner);
    }
    let mut child = command.spawn()?;
    let (mut stdin, calls) = child.stdin.take().zip(child.stdout.take()).ok_or(io::ErrorKind::BrokenPipe)?;
    let feed = async {
        let _ = tokio::io::copy(&mut input, &mut stdin).await;
        drop(stdin);
        std::future::pending().await
    };
    let answer = async {
        let mut calls = BufReader::new(calls).lines();
        while let Some(call) = calls.next_line().await? {
            shims::answer(login, &mut scratch, &call).await?;
        }
        child.wait().await
    };
    let status = tokio::select! { status = answer => status?, never = feed => never };
    scratch.read_back()?;
    let output = |name: &str| std::fs::read(scratch.path(name)).map(|bytes| scratch.unmap(bytes));
    Ok(Outcome { stdout: output("stdout")?, stderr: output("stderr")?, status: status.code().unwrap_or(255) as u32 })
}
