use pve::{Kind::*, Params, path};
use pve_sim::{Fault, On};
use serde_json::json;

use crate::*;

async fn error_for(fault: Fault) -> Error {
    let sim = sim();
    sim.inject(On::request("*", "*").always(), fault);
    client(&sim).get("/version", Params::new()).await.unwrap_err()
}

#[tokio::test(start_paused = true)]
async fn each_message_has_its_kind() {
    let messages = [
        (500, "Configuration file 'nodes/pve/qemu-server/100.conf' does not exist", Missing),
        (500, "unable to find configuration file for VM 100 on node 'pve'", Missing),
        (500, "no such user ('x@pve')", Missing),
        (500, "mapping 'nosuch' not found", Missing),
        (500, "no rule at position 3", Missing),
        (500, "volume_size_info on 'local:iso/d.iso' failed - no format", Missing),
        (500, "unable to open file '/x' - No such file or directory", Other),
        (500, "update storage failed: no such option 'nosuch'", BadParameter),
        (500, "create sdn zone object failed: 400 Parameter verification failed.", BadParameter),
        (500, "unable to parse directory volume name 'iso/a.txt'", BadParameter),
        (500, "volume 'local:snippets/a' has size zero", EmptyVolume),
        (500, "unable to create VM 100 - VM 100 already exists on node 'pve'", AlreadyExists),
        (500, "create storage failed: storage ID 'extra' already defined", AlreadyExists),
        (500, "close (rename) atomic file '/etc/pve/x' failed: File exists", AlreadyExists),
        (500, "refusing to override existing file 'a.tar'", AlreadyExists),
        (500, "hostname lookup 'x' failed - failed to get address info", UnknownNode),
        (500, "no such cluster node 'x'", UnknownNode),
        (500, "can't lock file '/var/lock/qemu-server/lock-100.conf' - got timeout", LockTimeout),
        (500, "cfs-lock 'file-user_cfg' error: got lock request timeout", LockTimeout),
        (500, "'storage-nfs'-locked command timed out - aborting", OutcomeUnknown),
        (500, "VM is locked (backup)", GuestLocked),
        (500, "CT is locked (backup)", GuestLocked),
        (500, "detected modified configuration - file changed by other user? Try again.", StaleDigest),
        (500, "checksum mismatch (file change by other user?)", StaleDigest),
        (500, "checksum mismatch: got 'a' != expect 'b'", ChecksumMismatch),
        (500, "VM 100 is not running", NotRunning),
        (500, "CT 100 already running", AlreadyRunning),
        (500, "QEMU guest agent is not running", AgentSilent),
        (500, "VM 100 qmp command 'guest-ping' failed - got timeout", AgentSilent),
        (500, "No QEMU guest agent configured", AgentNotConfigured),
        (500, "cluster not ready - no quorum?", NoQuorum),
        (500, "got no worker upid - start worker failed", Unreachable),
        (500, "only root can set 'args' config", RootOnly),
        (500, "missing privileges to access local:snippets/a", Forbidden),
        (403, "Permission check failed (user != root@pam)", RootOnly),
        (403, "Permission check failed (changing the hookscript is only allowed for root@pam)", RootOnly),
        (403, "Permission check failed (pool 'x' does not exist)", Forbidden),
        (403, "Permission check failed (URI '/access/password' not available with API token", Forbidden),
        (401, "Authentication failed!", Unauthenticated),
        (501, "Method 'GET /x' not implemented", Unsupported),
        (595, "No route to host", Unreachable),
        (596, "Connection timed out", OutcomeUnknown),
        (599, "Too many redirections", OutcomeUnknown),
    ];
    for (status, message, kind) in messages {
        assert_eq!(error_for(Fault::Error(status, message.into())).await.kind(), kind, "{message}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_refusal_names_the_path_and_the_privilege() {
    let error = error_for(Fault::Error(403, "Permission check failed (/vms/100, VM.A|VM.B)".into())).await;
    assert_eq!(error.denied(), Some(("/vms/100", "VM.A|VM.B")));
    assert_says(&error, &["a role with VM.A or VM.B on /vms/100"]);
}

#[tokio::test(start_paused = true)]
async fn a_bad_parameter_is_named_and_a_secret_in_it_is_hidden() {
    let sim = sim();
    let body = json!({"data": null, "errors": {"cipassword": "failed - got 'hunter2-planted'"}});
    sim.inject(On::nth(1), Fault::Raw(400, body.to_string().into()));
    let params = Params::new().with("cipassword", "hunter2-planted");
    assert_eq!(format!("{params:?}"), r#"["cipassword"]"#);
    let error = client(&sim).post("/pools", params).await.unwrap_err();
    assert_eq!(error.kind(), BadParameter);
    assert_says(&error, &["cipassword: failed - got '(hidden)'"]);
}

#[tokio::test(start_paused = true)]
async fn what_is_not_the_api_never_reads_as_missing() {
    for (status, body, kind, phrase) in [
        (404, "no such page", BadReply, "endpoint is the Proxmox API"),
        (200, "<html>Sign in</html>", BadReply, "web page"),
        (403, "<html>does not exist</html>", BadReply, "web page"),
        (502, "<html>Bad Gateway</html>", OutcomeUnknown, "web page"),
        (200, "[1]", BadReply, "not the Proxmox API's JSON"),
        (200, r#"{"data":{"ver"#, OutcomeUnknown, "cut short"),
    ] {
        let error = error_for(Fault::Raw(status, body.into())).await;
        assert_eq!(error.kind(), kind, "{body}");
        assert_says(&error, &[phrase]);
    }
    let error = client(&sim()).get_list("/version", Params::new()).await.unwrap_err();
    assert_says(&error, &["/version is not a list"]);
}

#[tokio::test(start_paused = true)]
async fn a_name_cannot_address_its_parent() {
    let sim = sim();
    for name in ["", ".", "..", "/", "a/b"] {
        assert_eq!(client(&sim).delete(path!("/pools/{}", name), Params::new()).await.unwrap_err().kind(), Invalid);
    }
    assert!(sim.requests().is_empty());
}

#[tokio::test(start_paused = true)]
async fn text_arrives_as_written() {
    let (sim, text) = (sim(), "a&b=c;d+e %41?#\"é\n");
    _ = client(&sim).put(path!("/pools/{}", text), Params::new().with("comment", text)).await;
    let request = &sim.requests()[0];
    assert_eq!((&request.path, &*request.params["comment"]), (&format!("/pools/{text}"), text));
}
