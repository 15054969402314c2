//! The accounts and DNS plugins with which nodes order certificates.

use base64::prelude::*;

use super::warn_of_unapplied;
use crate::bpg::cluster::entry_name;
use crate::prelude::*;

const ACCOUNT: &str = "/cluster/acme/account/{name}";
const PLUGIN: &str = "/cluster/acme/plugins/{plugin}";
const LETS_ENCRYPT: &str = "https://acme-v02.api.letsencrypt.org/directory";

pub fn account() -> Generic {
    let binding = |name, key, other| string(name).api(key).sensitive().unreadable().replace().requires(other);
    let definition = Definition::framework(
        "An account with an ACME authority. It needs the password of `root@pam`. Destroying it deactivates the account for good.",
        [
            entry_name("name").optional().default("default").doc("Name of the account in Proxmox."),
            string("contact")
                .required()
                .normalize(|addresses| addresses.split([',', ';', ' ', '\r', '\n']).filter(|address| !address.is_empty()).collect::<Vec<_>>().join(","))
                .doc("Mail addresses for the authority's notices, separated by commas."),
            string("directory")
                .absent(LETS_ENCRYPT)
                .same_if(|prior, new| prior.as_str().unwrap_or(LETS_ENCRYPT) == new.as_str().unwrap_or(LETS_ENCRYPT))
                .replace()
                .pattern("https?://.*", "a URL")
                .doc("URL of the authority's directory. By default Let's Encrypt."),
            string("tos").api("tos_url").unreadable().create_only().doc("URL of the authority's terms of service, which setting it accepts."),
            binding("eab_kid", "eab-kid", "eab_hmac_key").doc("Key id for external account binding."),
            binding("eab_hmac_key", "eab-hmac-key", "eab_kid").doc("HMAC key for external account binding."),
            string("location").computed().doc("URL of the account."),
            string("created_at").computed().absent("").doc("When the account was registered."),
        ],
    )
    .example(
        r#"resource "proxmox_acme_account" "default" {
  contact   = "admins@example.com"
  directory = "https://acme.example.com/directory"
}"#,
    )
    .import_id("default");
    Generic::new(ACCOUNT, definition).hooks(Account)
}

pub fn account_lookup() -> Lookup {
    let details = [
        list(string("contact")).doc("Contacts, as `mailto:` URLs."),
        string("created_at").api("createdAt").absent("").doc("When the account was registered."),
        string("status").doc("`valid`, `deactivated` or `revoked`."),
    ];
    let name = string("name").doc("Name of the account in Proxmox. By default `default`.");
    let fields = [
        name.clone(),
        nested("account", details).doc("What the authority holds."),
        string("directory").doc("URL of the authority's directory."),
        string("location").doc("URL of the account."),
        string("tos").absent("").doc("URL of the terms of service that were accepted."),
    ];
    Generic::new(ACCOUNT, Definition::framework("", fields))
        .hooks(NamedOrDefault)
        .lookup("One ACME account. It needs the password of `root@pam`.")
        .with(name)
}

pub fn account_listing() -> Listing {
    account().listing("The names of all ACME accounts.").set_column("accounts", "name")
}

pub fn dns_plugin() -> Generic {
    let definition = Definition::framework(
        "Credentials for a DNS service, with which ACME challenges are answered.",
        [
            entry_name("plugin").api("id").doc("Name of the plugin."),
            string("api").required().doc("DNS service, by its name in acme.sh, such as `cf`."),
            variables("data")
                .doc("The service's settings, such as `CF_Token`. They are shown in plans, unless marked `sensitive`."),
            flag("disable").zero_means_unset().doc("Switches the plugin off."),
            int("validation_delay")
                .api("validation-delay")
                .default(30)
                .range(0..=172_800)
                .doc("Seconds that DNS gets before the authority looks."),
            string("digest")
                .optional_computed()
                .volatile()
                .unsent()
                .doc("Checksum of all plugins' settings. If it is set, an update fails once they have changed."),
        ],
    )
    .example(
        r#"resource "proxmox_acme_dns_plugin" "cloudflare" {
  plugin = "cloudflare"
  api    = "cf"
  data   = { CF_Token = sensitive("api-token") }
}"#,
    )
    .import_id("cloudflare")
    .with_write_only("data");
    Generic::new(PLUGIN, definition).constant("type", "dns").hooks(DnsPlugin)
}

pub fn plugin_lookup() -> Lookup {
    any_plugin().lookup("One ACME plugin.").for_example("plugin", "standalone")
}

pub fn plugin_listing() -> Listing {
    any_plugin().listing("All ACME plugins.").rows("plugins", "The plugins, in the order of their names.")
}

fn any_plugin() -> Generic {
    let own = [string("plugin").doc("Name of the plugin."), string("type").doc("`dns` or `standalone`.")];
    let shared = dns_plugin().showing("api data validation_delay digest").definition.table;
    Generic::new(
        PLUGIN,
        Definition::framework("", Table::from_iter(own.into_iter().chain(shared.fields().iter().cloned()))),
    )
}

/// Lines of `name=value`, which are sent in Base64 and come back as text.
fn variables(name: &'static str) -> Field {
    fn to_api(variables: &Value) -> Value {
        let lines =
            variables.entries().filter(|(_, value)| value.is_set()).map(|(name, value)| format!("{name}={value}"));
        BASE64_STANDARD.encode(lines.collect::<Vec<_>>().join("\n")).into()
    }
    fn from_api(text: &Value) -> Value {
        Value::object(
            text.text().lines().filter_map(|line| line.split_once('=')).map(|(name, value)| (name, value.into())),
        )
    }
    let is_one_line = |value: &Value| {
        if value.text().contains(['\r', '\n']) { Err("It must be a single line.".into()) } else { Ok(()) }
    };
    map(string(name).normalize(|value| value.trim_end_matches(['\r', '\n']).into()).check(is_one_line))
        .keys(r"[^\s=]+", "a name without spaces or `=`")
        .api("data")
        .convert(to_api, from_api)
}

struct Account;

#[async_trait]
impl Hooks for Account {
    async fn plan(&self, cx: &Context, plan: &mut Plan) -> Result<()> {
        warn_of_unapplied(cx, plan, &["tos"]);
        Ok(())
    }

    async fn read(&self, generic: &Generic, cx: &Context, prior: &Value) -> Result<Option<Value>> {
        Ok(generic.fetch(cx, prior).await?.map(|reply| {
            let addresses: Vec<_> =
                reply["account"]["contact"].strings().map(|url| url.trim_start_matches("mailto:")).collect();
            // Some authorities, Let's Encrypt among them, keep no contacts.
            let contact = if addresses.is_empty() { prior["contact"].clone() } else { addresses.join(",").into() };
            let is_import = prior["contact"].is_null();
            let prior = if is_import { &prior.clone().with("tos", &reply["tos"]) } else { prior };
            generic.state_from(
                &reply.clone().with("contact", contact).with("created_at", &reply["account"]["createdAt"]),
                prior,
            )
        }))
    }
}

struct NamedOrDefault;

#[async_trait]
impl Hooks for NamedOrDefault {
    async fn read(&self, generic: &Generic, cx: &Context, config: &Value) -> Result<Option<Value>> {
        let keys = Value::empty().with("name", config["name"].non_empty().unwrap_or("default"));
        Ok(generic.read_state(cx, &keys).await?.map(|found| found.with("name", &config["name"])))
    }
}

struct DnsPlugin;

#[async_trait]
impl Hooks for DnsPlugin {
    /// Proxmox returns the credentials, which must stay out of the state if they came from `data_wo`.
    async fn read(&self, generic: &Generic, cx: &Context, prior: &Value) -> Result<Option<Value>> {
        let is_hidden = prior["api"].is_set() && prior["data"].is_null();
        let found = generic.read_state(cx, prior).await?;
        Ok(found.map(|state| if is_hidden { state.with("data", Value::Null) } else { state }))
    }

    async fn write(&self, cx: &Context, change: &mut Change, mut request: Request<'_>) -> Result<()> {
        if request.operation == Operation::Update {
            request.params.extend(change.config["digest"].non_empty().map(|digest| ("digest", digest)));
        }
        request.send(cx, change).await.map(drop)
    }
}
