//! The provider block's table. Defaults are applied when it is read, as the environment comes first.

use crate::table::{Definition, Field, Flavour, block, blocks, flag, int, list, map, string};

pub fn definition() -> Definition {
    let fields: Vec<_> = [bpg(), telmate(), ours()].concat();
    let description = "Manages Proxmox VE 8 and 9, with the configurations of bpg/proxmox and Telmate/proxmox.";
    Definition { flavour: Flavour::Sdk, ..Definition::framework(description, fields) }.example(
        r#"provider "proxmox" {
  endpoint  = "https://pve.example.com:8006"
  api_token = var.api_token
}"#,
    )
}

fn bpg() -> Vec<Field> {
    let vm_id = |name| int(name).range(100..=999_999_999);
    vec![
        string("endpoint").doc("URL of a node, such as `https://pve.example.com:8006`. Variable: `PROXMOX_VE_ENDPOINT`."),
        string("api_token").sensitive().doc("API token, as `user@realm!name=secret`. It wins over a ticket and a password. Variable: `PROXMOX_VE_API_TOKEN`."),
        string("auth_ticket").sensitive().doc("Ticket from an earlier login. It wins over a password. Variable: `PROXMOX_VE_AUTH_TICKET`."),
        string("csrf_prevention_token").sensitive().doc("CSRF token that came with `auth_ticket`. Variable: `PROXMOX_VE_CSRF_PREVENTION_TOKEN`."),
        string("username").doc("User to log in as, with the realm: `root@pam`. Variable: `PROXMOX_VE_USERNAME`."),
        string("password").sensitive().doc("Password of `username`. Variable: `PROXMOX_VE_PASSWORD`."),
        string("otp")
            .deprecated("Plan and apply each log in, and a code works only once. Use api_token or auth_ticket.")
            .doc("One-time code for a user who has a second factor. Variable: `PROXMOX_VE_OTP`."),
        flag("insecure").doc("Accepts any certificate. `fingerprint` is as easy, and safe. Variable: `PROXMOX_VE_INSECURE`."),
        string("min_tls").doc("Oldest TLS version to accept: `1.3` by default. `1.0` and `1.1` mean `1.2`. Variable: `PROXMOX_VE_MIN_TLS`."),
        string("tmp_dir").doc("Folder that holds a file from a URL until it is uploaded. Variable: `PROXMOX_VE_TMPDIR`."),
        flag("random_vm_ids").doc("Gives a guest with no `vm_id` a random free id instead of the lowest."),
        vm_id("random_vm_id_start").doc("Lowest random id: 10000 by default."),
        vm_id("random_vm_id_end").doc("Highest random id: 99999 by default."),
        block("ssh", ssh()).doc("How to reach nodes by SSH, which snippets, backups, some disk imports and `idmap` need."),
    ]
}

fn ssh() -> Vec<Field> {
    let node = [
        string("name").required().doc("Name of the node."),
        string("address").required().doc("Host name or IP address to connect to."),
        int("port").range(1..=65535).doc("SSH port: 22 by default."),
    ];
    vec![
        string("username").doc("Account on the nodes; by default the API user without the realm. Variable: `PROXMOX_VE_SSH_USERNAME`."),
        string("password").sensitive().doc("Its password; by default the API password. Variable: `PROXMOX_VE_SSH_PASSWORD`."),
        string("private_key").sensitive().doc("Text of a private key that has no passphrase. Variable: `PROXMOX_VE_SSH_PRIVATE_KEY`."),
        flag("agent").doc("Tries the SSH agent's keys first. Variable: `PROXMOX_VE_SSH_AGENT`."),
        string("agent_socket").doc("Path of the agent's socket. Variables: `PROXMOX_VE_SSH_AUTH_SOCK`, then `SSH_AUTH_SOCK`."),
        flag("agent_forwarding").doc("Lets commands on the node use the agent. Variable: `PROXMOX_VE_SSH_AGENT_FORWARDING`."),
        string("node_address_source").one_of(["api", "dns"]).doc("Finds a node's address in its network settings (`api`, the default) or by its name (`dns`)."),
        string("socks5_server").doc("SOCKS5 proxy for SSH, as `host:port`. Variable: `PROXMOX_VE_SSH_SOCKS5_SERVER`."),
        string("socks5_username").doc("User at the SOCKS5 proxy. Variable: `PROXMOX_VE_SSH_SOCKS5_USERNAME`."),
        string("socks5_password").sensitive().doc("Password at the SOCKS5 proxy. Variable: `PROXMOX_VE_SSH_SOCKS5_PASSWORD`."),
        flag("strict_host_keys").doc("Refuses a node that is not in `~/.ssh/known_hosts`, instead of adding it with a warning. Variable: `PROXMOX_VE_SSH_STRICT_HOST_KEYS`."),
        blocks("node", node).doc("Gives a node's address outright."),
    ]
}

fn telmate() -> Vec<Field> {
    vec![
        string("pm_api_url").doc("URL of a node, such as `https://pve.example.com:8006/api2/json`. Variable: `PM_API_URL`."),
        string("pm_api_token_id").doc("Name of an API token, as `user@realm!name`. It wins over a password. Variable: `PM_API_TOKEN_ID`."),
        string("pm_api_token_secret").sensitive().doc("Secret of that token. Variable: `PM_API_TOKEN_SECRET`."),
        string("pm_user").doc("User to log in as, with the realm: `root@pam`. Variable: `PM_USER`."),
        string("pm_password").sensitive().doc("Password of `pm_user`. Variable: `PM_PASS`."),
        string("pm_otp").doc("One-time code for a user who has a second factor. Variable: `PM_OTP`."),
        flag("pm_tls_insecure").doc("Accepts any certificate. `fingerprint` is as easy, and safe. Variable: `PM_TLS_INSECURE`."),
        string("pm_http_headers").doc("Headers for every request, as `Name,value,Name,value`. Variable: `PM_HTTP_HEADERS`."),
        string("pm_proxy_server").doc("Proxy for the API, as an `http://`, `https://`, `socks5://` or `socks5h://` URL. Variable: `PM_PROXY`."),
        int("pm_timeout").range(1..).doc("Seconds that an operation of a Telmate resource may take where its `timeouts` block is silent. Variable: `PM_TIMEOUT`."),
        int("pm_parallel").range(1..).doc("How many Telmate guests may be changed at once. Without it, only contention for a node or storage limits them."),
        flag("pm_debug").doc("Writes a line for each request to the CLI's log, as `TF_LOG` alone also does. Variable: `PM_DEBUG`."),
        flag("pm_log_enable").doc("Appends a line for each request to `pm_log_file`. No value or header is logged."),
        string("pm_log_file").doc("File for `pm_log_enable`: `terraform-plugin-proxmox.log` by default."),
        map(string("pm_log_levels")).doc("With `_root` or else `_default` at `warn` or above, `pm_log_file` gets failed requests only."),
        flag("pm_minimum_permission_check").doc("Has no effect: a refused request names the privilege that it lacks."),
        list(string("pm_minimum_permission_list")).doc("Has no effect, like `pm_minimum_permission_check`."),
        flag("pm_dangerously_ignore_unknown_attributes").doc("Has no effect: settings that the provider does not know are always kept."),
    ]
}

fn ours() -> Vec<Field> {
    vec![
        list(string("endpoints")).doc("URLs of more nodes of the same cluster, tried in order when one cannot be reached. Variables: `PROXMOX_VE_ENDPOINTS` or `PM_ENDPOINTS`, separated by commas."),
        string("fingerprint").doc("SHA-256 fingerprint of the certificate to trust, or several separated by commas. Variables: `PROXMOX_VE_FINGERPRINT` or `PM_FINGERPRINT`."),
        string("ca_certificate").doc("Authority to trust instead of the system's, as PEM text or the path of a PEM file. Variables: `PROXMOX_VE_CA_CERTIFICATE` or `PM_CA_CERTIFICATE`."),
        map(string("headers")).sensitive().doc("Headers for every request, such as those of a proxy that authenticates."),
        flag("sdn_auto_apply").doc("Applies SDN changes as they are made, and waits until they are in force, so that no `proxmox_sdn_applier` is needed."),
    ]
}
