//! The provider block: its sources, logins, TLS and logs.

use pve::{Login, Secret};
use pve_sim::ROOT_TOKEN;
use pveform::provider::{Settings, settings};
use tf_plugin::Call;

use crate::harness::*;

const VERSION: &str =
    "data \"proxmox_version\" \"this\" {}\noutput \"release\" { value = data.proxmox_version.this.release }";
const BPG_ENV: [(&str, &str); 3] = [
    ("PROXMOX_VE_ENDPOINT", "https://b:8006/"),
    ("PROXMOX_VE_API_TOKEN", "b@pve!t=s\r\n"),
    ("PROXMOX_VE_INSECURE", "TRUE"),
];
const TELMATE_ENV: [(&str, &str); 3] =
    [("PM_API_URL", "https://t:8006/api2/json"), ("PM_USER", "t@pve"), ("PM_PASS", " p ")];

fn read(block: Json, env: &[(&str, &str)]) -> Result<Settings, String> {
    let lookup = |name: &str| env.iter().find(|(key, _)| *key == name).map(|(_, value)| value.to_string());
    settings(&Call::default(), &block.into(), &lookup).map_err(|error| error.to_string())
}

fn summary(block: Json, env: &[(&str, &str)]) -> String {
    read(block, env).map_or_else(
        |error| error,
        |Settings { client, .. }| {
            let endpoints: Vec<_> = client.endpoints.iter().map(ToString::to_string).collect();
            format!("{} as {}, insecure {}", endpoints.join(" "), client.login.identity(), client.tls.insecure)
        },
    )
}

#[test]
fn one_family_supplies_endpoint_login_and_tls_together() {
    let both = [BPG_ENV, TELMATE_ENV].concat();
    for (block, env, expected) in [
        (json!({}), &BPG_ENV[..], "https://b:8006 as b@pve!t, insecure true"),
        (json!({"pm_parallel": 2}), &BPG_ENV, "https://b:8006 as b@pve!t, insecure true"),
        (json!({}), &TELMATE_ENV, "https://t:8006 as t@pve, insecure false"),
        (json!({}), &both, "Both PROXMOX_VE_ENDPOINT and PM_API_URL are set"),
        (json!({"pm_api_url": "https://w"}), &both, "https://w as t@pve, insecure false"),
        (json!({"pm_api_url": "https://w"}), &BPG_ENV, "No complete Proxmox login"),
        (json!({"insecure": false}), &both, "https://b:8006 as b@pve!t, insecure false"),
        (json!({"endpoints": ["https://x", "https://y"]}), &BPG_ENV, "https://x https://y as b@pve!t"),
        (json!({"api_token": "", "username": "root@pam", "password": "p"}), &BPG_ENV, "https://b:8006 as root@pam"),
        (json!({"endpoint": "https://w", "pm_user": "t@pve"}), &[], "Both endpoint and pm_user are set"),
        (json!({"api_token": "b@pve!t=s"}), &[("PM_VE_ENDPOINT", "https://old")], "https://old as b@pve!t"),
    ] {
        let found = summary(block.clone(), env);
        assert!(found.starts_with(expected), "{block}: {found}");
    }
}

#[test]
fn a_bad_setting_is_named_and_its_secret_is_not() {
    for (block, env, expected) in [
        (json!({"endpoint": "pve:8006"}), &BPG_ENV[..], "Invalid endpoint"),
        (json!({"api_token": "planted"}), &BPG_ENV, "Invalid api_token"),
        (json!({"min_tls": "2"}), &BPG_ENV, "Invalid min_tls"),
        (json!({"fingerprint": "AB:CD"}), &BPG_ENV, "Invalid fingerprint"),
        (json!({"ca_certificate": "planted"}), &BPG_ENV, "Invalid ca_certificate"),
        (json!({"ssh": [{"socks5_password": "planted"}]}), &BPG_ENV, "Invalid ssh.socks5_password"),
        (json!({"random_vm_ids": true, "random_vm_id_end": 200}), &BPG_ENV, "The range of random ids is empty"),
        (json!({"pm_user": "root"}), &TELMATE_ENV, "Invalid pm_user"),
        (json!({"pm_http_headers": "A,planted,B"}), &TELMATE_ENV, "Invalid pm_http_headers"),
        (
            json!({"pm_api_token_id": "t@pve", "pm_api_token_secret": "planted"}),
            &TELMATE_ENV,
            "Invalid pm_api_token_id",
        ),
        (json!({"api_token": "b@pve!t=s"}), &[("PROXMOX_VE_ENDPOINT", "x")], "Invalid PROXMOX_VE_ENDPOINT"),
        (json!({}), &[], "No Proxmox endpoint is set"),
    ] {
        let error = summary(block, env);
        assert!(error.starts_with(expected) && !error.contains("planted"), "{error}");
    }
}

#[test]
fn every_variable_reaches_its_setting() {
    let bpg = [
        ("ENDPOINT", "https://a"),
        ("ENDPOINTS", "https://b, https://c"),
        ("MIN_TLS", "1.2"),
        ("TMPDIR", "/t"),
        ("AUTH_TICKET", "PVE:x@pve:0::s"),
        ("CSRF_PREVENTION_TOKEN", "c"),
        ("SSH_USERNAME", "ops"),
        ("SSH_PASSWORD", "p"),
        ("SSH_PRIVATE_KEY", "k"),
        ("SSH_AGENT", "1"),
        ("SSH_AGENT_FORWARDING", "true"),
        ("SSH_AUTH_SOCK", "/s"),
        ("SSH_STRICT_HOST_KEYS", "1"),
        ("SSH_SOCKS5_SERVER", "h:1"),
        ("SSH_SOCKS5_USERNAME", "u"),
        ("SSH_SOCKS5_PASSWORD", "q"),
    ]
    .map(|(name, value)| (format!("PROXMOX_VE_{name}"), value));
    let env: Vec<_> = bpg.iter().map(|(name, value)| (name.as_str(), *value)).collect();
    let block = json!({"random_vm_ids": true, "ssh": [{"node_address_source": "dns", "node": [{"name": "n", "address": "[::1]"}]}]});
    let Settings { client, tmp_dir, random_vm_ids, .. } = read(block, &env).unwrap();
    let (ssh, secret) = (client.ssh, |text| Some(Secret::new(text)));
    assert_eq!(
        (client.endpoints.len(), client.tls.min_version, &*client.login.identity()),
        (3, pve::MinTls::V1_2, "x@pve")
    );
    assert_eq!((tmp_dir, random_vm_ids), ("/t".into(), Some(10_000..=99_999)));
    assert_eq!(
        (&*ssh.user, ssh.password, ssh.private_key, ssh.agent_socket),
        ("ops", secret("p"), secret("k"), Some("/s".into()))
    );
    assert!(ssh.agent && ssh.agent_forwarding && ssh.strict_host_keys && ssh.addresses_from_dns);
    assert_eq!(
        (&ssh.nodes["n"], ssh.socks5.unwrap().login),
        (&("::1".into(), 22), Some(("u".into(), Secret::new("q"))))
    );

    let more = [
        ("PM_OTP", "1"),
        ("PM_TLS_INSECURE", "true"),
        ("PM_TIMEOUT", "7"),
        ("PM_PROXY", "http://x"),
        ("PM_HTTP_HEADERS", "A, b"),
    ];
    let Settings { client, timeout, parallel, .. } =
        read(json!({"pm_parallel": 3, "headers": {"C": "d"}}), &[&TELMATE_ENV[..], &more].concat()).unwrap();
    assert_eq!(client.login, Login::Password { user: "t@pve".into(), password: Secret::new(" p "), otp: secret("1") });
    assert_eq!(client.headers, [("C".into(), Secret::new("d")), ("A".into(), Secret::new("b"))]);
    assert_eq!(
        (client.tls.insecure, client.proxy, timeout.unwrap().as_secs(), parallel),
        (true, secret("http://x"), 7, Some(3))
    );
}

#[tokio::test(start_paused = true)]
async fn telmates_log_file_gets_requests_or_only_failures() {
    let folder = tempfile::tempdir().unwrap();
    for (level, lines) in [("debug", 2), ("WARN", 1)] {
        let file = folder.path().join(level);
        let driver = Driver::new(sim!())
            .with_provider(json!({"pm_log_enable": true, "pm_log_file": file, "pm_log_levels": {"_default": level}}));
        driver.sim.inject(On::nth(1), Fault::Unreachable);
        driver.data("proxmox_version", &json!({})).await.unwrap();
        assert_eq!(std::fs::read_to_string(file).unwrap().matches("GET /version").count(), lines);
    }
}

#[tokio::test]
async fn an_untrusted_certificate_shows_the_line_that_makes_it_trusted() {
    let mut cli = Cli::new(sim!()).await;
    let (url, (id, secret)) = (cli.listener.url(), ROOT_TOKEN.split_once('=').unwrap());
    let bpg = format!("endpoint = {url:?}\napi_token = {ROOT_TOKEN:?}");
    let telmate = format!("pm_api_url = {url:?}\npm_api_token_id = {id:?}\npm_api_token_secret = {secret:?}");
    cli.provider_block(&bpg);
    let refusal = cli.plan(VERSION).await.text();
    assert_eq!(refusal.matches("Error:").count(), 1, "{refusal}");
    let line = refusal.lines().find(|line| line.contains("fingerprint = ")).expect(&refusal);
    let authority = format!("ca_certificate = {:?}", cli.listener.certificate_pem);
    for block in [format!("{bpg}\n{line}"), format!("{telmate}\n{authority}")] {
        cli.provider_block(&block);
        cli.plan(VERSION).await.assert_says("release = \"9.");
    }
    cli.write("ca.pem", &cli.listener.certificate_pem);
    for (block, variable, value) in
        [(bpg, "PROXMOX_VE_CA_CERTIFICATE", "ca.pem"), (telmate, "PM_FINGERPRINT", line.split('"').nth(1).unwrap())]
    {
        cli.provider_block(&block);
        cli.env = vec![(variable.into(), value.into())];
        cli.plan(VERSION).await.assert_says("release = \"9.");
    }
}

#[tokio::test]
async fn a_dead_endpoint_is_one_error_unless_another_is_listed() {
    let cli = Cli::new(sim!()).await;
    let closed = tokio::net::TcpSocket::new_v4().unwrap();
    closed.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let address = closed.local_addr().unwrap();
    let block = format!("endpoint = \"https://{address}\"\ninsecure = true\napi_token = {ROOT_TOKEN:?}");
    cli.provider_block(&block);
    let output = cli.plan(VERSION).await;
    output.assert_says(&format!("cannot connect to {address}"));
    output.assert_says("Check that the node is up");
    assert_eq!(output.text().matches("Error:").count(), 1);

    cli.provider_block(&format!("{block}\nendpoints = [{:?}]\nheaders = {{ X-Gate = \"open\" }}", cli.listener.url()));
    cli.plan(VERSION).await.assert_says("release = \"9.");
}

#[tokio::test]
async fn a_provider_block_that_is_unknown_at_plan_time_is_no_error() {
    let cli = Cli::new(sim!()).await;
    cli.provider("api_token = terraform_data.token.output");
    let file = "node_name = \"pve\"\ndatastore_id = \"local\"\nsource_raw {\nfile_name = \"a.iso\"\ndata = \"a\"\n}";
    cli.apply(&format!(
        "resource \"terraform_data\" \"token\" {{ input = {ROOT_TOKEN:?} }}\nresource \"proxmox_virtual_environment_file\" \"a\" {{\n{file}\n}}"
    ))
    .await;
    assert_eq!(cli.sim.file("pve", "local:iso/a.iso").unwrap(), "a");
}

#[cfg(unix)]
#[tokio::test]
async fn f41_no_secret_reaches_a_log_or_a_diagnostic() {
    let password = format!("planted{:032x}", fastrand::u128(..));
    let mut cli = Cli::new(sim!(password: Some(password.clone()))).await;
    let port = cli.sim.listen_ssh(0).await.unwrap().port;
    cli.env.push(("TF_LOG".into(), "trace".into()));
    let ssh = format!(
        "ssh {{\nprivate_key = \"planted-key\"\nnode {{\nname = \"pve\"\naddress = \"127.0.0.1\"\nport = {port}\n}}\n}}"
    );
    let rest = format!("headers = {{ X-Gate = \"planted-header\" }}\npm_log_enable = true\n{ssh}");
    let snippet = "resource \"proxmox_virtual_environment_file\" \"a\" {\nnode_name = \"pve\"\ndatastore_id = \"local\"\n\
                   source_raw {\nfile_name = \"a.yaml\"\ndata = sensitive(\"planted-data\")\n}\n}";
    for (login, outcome) in [
        (format!("username = \"root@pam\"\npassword = {password:?}"), "Accepted a new SSH host key"),
        (
            "api_token = \"root@pam!sim=planted-token\"".into(),
            "Proxmox refused the API token root@pam!sim. Check its secret",
        ),
    ] {
        cli.provider(&format!("{login}\n{rest}"));
        let output = cli.try_apply(snippet).await;
        output.assert_says(outcome);
        let file_log = std::fs::read_to_string(cli.dir().join("terraform-plugin-proxmox.log")).unwrap();
        assert!(cli.log().contains("GET /nodes/pve/storage/local/content") && file_log.contains("POST /access/ticket"));
        for text in [output.text(), cli.log(), file_log] {
            assert_eq!(text.lines().find(|line| line.contains("planted") || line.contains("PVE:root")), None);
        }
    }
}
