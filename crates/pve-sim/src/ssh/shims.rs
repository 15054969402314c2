//! Stand-ins for the node's own programs. Each asks the simulator, which answers with a script for it to run.

use std::io;

use serde_json::json;
use tokio::io::AsyncWriteExt;
use tokio::net::unix::pipe;

use super::Login;
use super::scratch::Scratch;
use crate::error::Result;
use crate::util::{items, text};

pub const PROGRAMS: [&str; 5] = ["/usr/sbin/qm", "/usr/sbin/pct", "/usr/sbin/pvesm", "/usr/bin/sudo", "/usr/bin/id"];

pub const SHIM: &str = r#"#!/bin/sh
call="$SIM/call-$$"
printf '%s\0' "$USER" "${0##*/}" "$@" >"$call.in"
rm -f "$call.done"; mkfifo "$call.done"; exec 8<>"$call.done"
echo "call-$$" >&9
read -r done <&8
. "$call.out"
"#;

pub const NOT_FOUND: &str = "#!/bin/sh\necho \"sh: 1: ${0##*/}: not found\" >&2\nexit 127\n";

pub(super) async fn answer(login: &Login, scratch: &mut Scratch, call: &str) -> io::Result<()> {
    let request = scratch.unmap(std::fs::read(scratch.path(&format!("{call}.in")))?);
    let request = String::from_utf8_lossy(&request);
    let words: Vec<_> = request.split_terminator('\0').collect();
    let print = |output: &str| format!("printf %s {}", quote(output));
    let script = match words[..] {
        [user, "sudo", ref command @ ..] => sudo(login, scratch, user, command),
        [user, "id", ref options @ ..] => print(&id(user, options)),
        ["root", program, ref arguments @ ..] => {
            scratch.read_back()?;
            let output = if program == "pvesm" {
                pvesm(login, arguments).await
            } else {
                let arguments = arguments.iter().map(|word| word.to_string()).collect();
                crate::guests::shim(login.cluster.clone(), login.node.clone(), program.into(), arguments).await
            };
            output.map_or_else(
                |error| refuse(&error.to_string(), 255),
                |output| print(&scratch.map(&output, &scratch.view)),
            )
        }
        _ => refuse(
            "ipcc_send_rec[1] failed: Unknown error -1\nUnable to load access control list: Unknown error -1",
            255,
        ),
    };
    std::fs::write(scratch.path(&format!("{call}.out")), script)?;
    pipe::OpenOptions::new().open_sender(scratch.path(&format!("{call}.done")))?.write_all(b"\n").await
}

fn sudo(login: &Login, scratch: &Scratch, user: &str, words: &[&str]) -> String {
    let command: Vec<_> = words.iter().copied().skip_while(|word| word.starts_with('-')).collect();
    let Some((program, arguments)) = command.split_first() else {
        return refuse("usage: sudo command", 1);
    };
    let shim = PROGRAMS.into_iter().find(|path| path.ends_with(&format!("/{program}")));
    let program = if program.contains('/') {
        program.to_string()
    } else {
        shim.map_or(format!("/usr/bin/{program}"), String::from)
    };
    let allows = |rule: &String| match rule.split_once(' ') {
        None => *rule == program || rule == "ALL",
        Some((allowed, pattern)) => allowed == program && matches_sudoers(pattern, &arguments.join(" ")),
    };
    if user != "root" && !login.server.shared().sudo_rules.iter().flatten().any(allows) {
        return refuse("sudo: a password is required", 1);
    }
    let words = std::iter::once(program.as_str()).chain(arguments.iter().copied());
    let words: Vec<_> = words.map(|word| quote(&scratch.map(word, &scratch.tree))).collect();
    format!("export USER=root; exec {}", words.join(" "))
}

/// In sudoers, `*` matches any text in the arguments, spaces and slashes included.
fn matches_sudoers(pattern: &str, arguments: &str) -> bool {
    crate::pattern::is_match(
        &format!("(?s)^{}$", pattern.replace('.', r"\.").replace('*', ".*").replace('?', ".")),
        arguments,
    )
}

fn id(user: &str, options: &[&str]) -> String {
    let number = if user == "root" { 0 } else { 1000 };
    match options.concat() {
        options if options.contains('n') => format!("{user}\n"),
        options if options.is_empty() => {
            format!("uid={number}({user}) gid={number}({user}) groups={number}({user})\n")
        }
        _ => format!("{number}\n"),
    }
}

async fn pvesm(login: &Login, arguments: &[&str]) -> Result<String> {
    let cluster = &login.cluster;
    let content = |storage: &str| format!("/nodes/{}/storage/{storage}/content", login.node);
    Ok(match *arguments {
        ["apiinfo"] => "APIVER 13\nAPIAGE 4\n".into(),
        ["path", volid] => format!("{}\n", cluster.state().storage.path(volid)?),
        ["alloc", storage, vmid, filename, size] => {
            let params = json!({"vmid": vmid, "filename": filename, "size": size});
            format!(
                "successfully created '{}'\n",
                text(&cluster.call_as_root("POST", &content(storage), &params).await?)
            )
        }
        ["free", volid] => {
            let storage = cluster.state().storage.parse(volid)?.storage;
            cluster.complete_as_root("DELETE", &format!("{}/{volid}", content(&storage)), &json!({})).await?;
            format!("Removed volume '{volid}'\n")
        }
        ["list", storage] => {
            let rows = cluster.call_as_root("GET", &content(storage), &json!({})).await?;
            let line = |row: &serde_json::Value| {
                ["volid", "format", "content", "size", "vmid"].map(|key| text(&row[key])).join(" ") + "\n"
            };
            format!("Volid Format Type Size VMID\n{}", items(&rows).iter().map(line).collect::<String>())
        }
        _ => fail!("ERROR: unknown command 'pvesm {}'", arguments.join(" ")),
    })
}

fn refuse(message: &str, status: u8) -> String {
    format!("printf '%s\\n' {} >&2; exit {status}", quote(message))
}

fn quote(word: &str) -> String {
    format!("'{}'", word.replace('\'', r"'\''"))
}
