//! LDAP and OpenID Connect realms, and the sync of an LDAP realm's users and groups.

use std::collections::BTreeSet;

use pve::{Kind, Method, Params, PropertyString, path};

use crate::prelude::*;

const PATH: &str = "/access/domains/{realm}";

pub fn ldap() -> Generic {
    let fields = [
        string("server1").required().doc("Name or address of the LDAP server."),
        string("server2").doc("Server to fall back on."),
        int("port").range(1..=65535).doc("Port of the servers."),
        string("mode").one_of(["ldap", "ldaps", "ldap+starttls"]).doc("How the connection is secured."),
        flag("secure")
            .default(false)
            .zero_means_unset()
            .deprecated("Set mode = \"ldaps\" instead.")
            .doc("Whether to use LDAPS."),
        flag("verify").default(false).doc("Whether to verify the server's certificate."),
        string("ssl_version")
            .api("sslversion")
            .one_of(["tlsv1", "tlsv1_1", "tlsv1_2", "tlsv1_3"])
            .doc("Version of TLS to use."),
        string("ca_path").api("capath").doc("File or folder on the nodes that holds the CAs to trust."),
        string("cert_path").api("cert").doc("Client certificate, as a file on the nodes."),
        string("cert_key_path").api("certkey").doc("Key of the client certificate, as a file on the nodes."),
        string("base_dn").required().doc("Where in the directory users are looked for."),
        string("bind_dn").doc("Account with which Proxmox searches the directory."),
        string("bind_password").api("password").sensitive().unreadable().doc("Password of `bind_dn`."),
        string("user_attr").default("uid").doc("Attribute that holds a user's login name."),
        flag("case_sensitive").api("case-sensitive").default(true).doc("Whether letter case matters in login names."),
        string("user_classes").doc("Object classes of users, separated by commas."),
        string("filter").doc("LDAP filter that selects the users to sync."),
        string("group_dn").doc("Where in the directory groups are looked for, if not under `base_dn`."),
        string("group_classes").doc("Object classes of groups, separated by commas."),
        string("group_filter").doc("LDAP filter that selects the groups to sync."),
        string("group_name_attr").doc("Attribute that holds a group's name."),
        string("sync_attributes").doc("Which LDAP attribute fills each user field, such as `email=mail`."),
        string("sync_defaults_options")
            .api("sync-defaults-options")
            .same_if(|a, b| sync_options(a) == sync_options(b))
            .doc("Defaults for a sync, such as `scope=users,enable-new=1`."),
        is_default().default(false),
    ];
    let example = r#"resource "proxmox_realm_ldap" "directory" {
  realm   = "directory"
  server1 = "ldap.example.com"
  base_dn = "ou=people,dc=example,dc=com"
  mode    = "ldaps"
  verify  = true
}"#;
    realm("ldap", "A realm whose users log in against an LDAP directory.", example, fields.into())
}

pub fn openid() -> Generic {
    let switch = |name, key, unset: bool, doc| flag(name).api(key).optional_computed().absent(unset).doc(doc);
    let fields = [
        string("issuer_url").api("issuer-url").required().doc("URL of the identity provider."),
        string("client_id").api("client-id").required().doc("Client id of Proxmox at the identity provider."),
        // Proxmox returns the key, but reading it would put a write-only one into the state.
        string("client_key")
            .api("client-key")
            .sensitive()
            .unreadable()
            .doc("Client secret, which is kept in the state."),
        string("client_key_wo")
            .api("client-key")
            .write_only()
            .conflicts_with("client_key")
            .doc("Client secret that never reaches the state. It is sent on create and when its version changes."),
        int("client_key_wo_version")
            .local()
            .requires("client_key_wo")
            .doc("Change this number to send `client_key_wo` again."),
        string("username_claim").api("username-claim").replace().doc("Claim that becomes the user's name."),
        string("scopes").optional_computed().doc("Scopes to ask for, separated by spaces. By default `email profile`."),
        string("prompt").doc("Whether the identity provider asks the user to log in or consent again."),
        string("acr_values").api("acr-values").doc("Authentication context classes to ask for."),
        string("audiences").since(9, 2).doc("Further audiences that an ID token may name."),
        string("groups_claim").api("groups-claim").since(8, 4).doc("Claim that lists the user's groups."),
        // Left out, a switch that lets people in goes off at the next update.
        switch("autocreate", "autocreate", false, "Whether a user is created at first login.").volatile(),
        switch("groups_autocreate", "groups-autocreate", false, "Whether claimed groups are created if missing.")
            .volatile()
            .since(8, 4),
        switch("groups_overwrite", "groups-overwrite", false, "Whether the claimed groups replace the user's others.")
            .volatile()
            .since(8, 4),
        switch("query_userinfo", "query-userinfo", true, "Whether to ask the userinfo endpoint for claims.")
            .since(8, 4),
        is_default().optional_computed().absent(false),
    ];
    let example = r#"resource "proxmox_realm_openid" "sso" {
  realm      = "sso"
  issuer_url = "https://login.example.com"
  client_id  = "proxmox"
}"#;
    realm("openid", "A realm whose users log in through OpenID Connect.", example, fields.into())
}

fn realm(kind: &'static str, description: &'static str, example: &'static str, fields: Vec<Field>) -> Generic {
    let common = [id(), name().doc("Name of the realm."), string("comment").doc("Text shown in the login dialog.")];
    let table: Table = common.into_iter().chain(fields).collect();
    let definition = Definition::framework(description, table).example(example).import_id("my-realm");
    Generic::new(PATH, definition).constant("type", kind)
}

fn name() -> Field {
    string("realm")
        .required()
        .replace()
        .pattern(r"[A-Za-z][A-Za-z0-9._-]{1,31}", "2 to 32 letters, digits, `.`, `_` or `-`, the first a letter")
}

fn is_default() -> Field {
    flag("default").zero_means_unset().doc("Whether the login dialog starts on this realm. Only one realm can have it.")
}

/// Proxmox sorts the options, and rewrites the old `full` and `purge` as what they remove.
fn sync_options(text: &Value) -> BTreeSet<String> {
    let options = PropertyString::parse(text.text());
    let meaning = |(key, value): (&str, &str)| match (key, pve::parse_flag(value)) {
        ("remove-vanished", _) => value.split(';').filter(|what| *what != "none").map(String::from).collect(),
        ("full" | "purge", Some(false)) => Vec::new(),
        ("full", _) => vec!["entry".into(), "properties".into()],
        ("purge", _) => vec!["acl".into()],
        (_, Some(flag)) => vec![format!("{key}={flag}")],
        (_, None) => vec![format!("{key}={value}")],
    };
    options.iter().flat_map(meaning).collect()
}

pub struct RealmSync;

impl Handler for RealmSync {
    fn definition(&self) -> Definition {
        let old = "Use remove_vanished instead.";
        Definition::framework(
            "Syncs an LDAP realm's users and groups when it is created or changed. Destroying it does nothing.",
            [
                id(),
                name().unsent().doc("Realm to sync."),
                string("scope").one_of(["users", "groups", "both"]).doc("What to sync."),
                flag("enable_new").api("enable-new").doc("Whether new users may log in at once."),
                string("remove_vanished")
                    .api("remove-vanished")
                    .pattern(
                        "none|(acl|properties|entry)(;(acl|properties|entry))*",
                        "`none`, or some of `acl`, `properties` and `entry` joined by `;`",
                    )
                    .doc("What to remove for users and groups that have left the directory."),
                flag("dry_run").api("dry-run").doc("Whether only to try the sync, and write nothing."),
                flag("full").deprecated(old).doc("Whether to remove what has left the directory."),
                flag("purge").deprecated(old).doc("Whether to remove the ACLs of what has left the directory."),
            ],
        )
        .example(
            r#"resource "proxmox_realm_sync" "directory" {
  realm = "directory"
  scope = "both"
}"#,
        )
        .import_id("directory")
    }
}

#[async_trait]
impl Resource for RealmSync {
    async fn create(&self, cx: &Context, change: &mut Change) -> Result<()> {
        let (client, realm) = (cx.client()?, &change.planned["realm"]);
        let params = cx.definition().table.params(&change.planned)?;
        for warning in client.run(Method::POST, path!("/access/domains/{}/sync", realm), params).await?.warnings {
            cx.warn(format!("The sync of realm {realm} warned"), warning);
        }
        for list in ["/access/users", "/access/groups", "/access/acl"] {
            client.forget_list(list);
        }
        change.state = change.planned.clone().with("id", realm);
        Ok(())
    }

    async fn read(&self, cx: &Context, state: &Value, _: &mut Private) -> Result<Option<Value>> {
        match cx.client()?.get(path!("/access/domains/{}", state["realm"]), Params::new()).await {
            Err(error) if error.is(Kind::Missing) => Ok(None),
            realm => Ok(Some(realm.map(|_| state.clone())?)),
        }
    }

    async fn update(&self, cx: &Context, change: &mut Change) -> Result<()> {
        self.create(cx, change).await
    }

    async fn delete(&self, _: &Context, _: &Value, _: &Private) -> Result<()> {
        Ok(())
    }

    async fn import(&self, _: &Context, id: &str, _: &mut Private) -> Result<Value> {
        Ok(Value::empty().with("id", id).with("realm", id))
    }
}
