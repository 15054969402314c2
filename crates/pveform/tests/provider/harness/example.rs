//! The manual's examples, with what each takes for granted, as the starting point of the tests that cover every type.

use std::sync::LazyLock;

use hcl_edit::expr::{Expression, ObjectKey};
use hcl_edit::structure::{Block, Body};
use hcl_edit::template::Element;
use pveform::plugin::{Registration, registration, registrations};
use pveform::table::{Shape, Table};
use tf_plugin::Kind;

use super::{Driver, Failure, Json, Options, Release, Sim, UNKNOWN, Value, json, shared};

/// The resource whose example makes what another example refers to by name.
/// A data source that is not listed needs the resource of its own name, if there is one.
const NEEDS: &[(&str, &str)] = &[
    ("proxmox_acl", "proxmox_virtual_environment_group"),
    ("proxmox_acme_certificate", "proxmox_acme_account"),
    ("proxmox_ha_groups", "proxmox_hagroup"),
    ("proxmox_pool_membership", "proxmox_virtual_environment_pool"),
    ("proxmox_realm_sync", "proxmox_realm_ldap"),
    ("proxmox_user_token", "proxmox_virtual_environment_user"),
];

/// Types in which the provider itself reads a URL or a local file. In process they are left to their own tests.
const FETCHING: [&str; 2] = ["proxmox_storage_iso", "proxmox_virtual_environment_file"];

/// The files that examples read with `file()`.
pub static FILES: LazyLock<[(&str, String); 2]> = LazyLock::new(|| {
    let identity = rcgen::generate_simple_self_signed(["pve.example.com".into()]).unwrap();
    [("pve.crt", identity.cert.pem()), ("pve.key", identity.signing_key.serialize_pem())]
});

#[derive(Clone)]
pub struct Example {
    pub title: String,
    pub body: Body,
    /// The type that it is the example of, unless it comes from a guide.
    pub of: Option<&'static Registration>,
    /// What has to be applied first.
    pub needs: Option<Box<Example>>,
}

/// A cluster that holds all that an example's own type needs, and that type's configuration.
pub struct Stage {
    pub driver: Driver,
    pub of: &'static Registration,
    pub address: String,
    pub config: Json,
}

impl Example {
    pub fn new(title: String, hcl: &str) -> Self {
        let body = hcl.parse().unwrap_or_else(|error| panic!("{title}: {error}"));
        Self { title, body, of: None, needs: None }
    }

    pub fn of(of: &'static Registration) -> Self {
        let listed = NEEDS.iter().find(|(name, _)| *name == of.name).map(|(_, needed)| *needed);
        let namesake = (of.kind == Kind::DataSource).then_some(of.name);
        let needs = namesake.into_iter().chain(listed).find_map(|name| registration(Kind::Resource, name));
        Self {
            of: Some(of),
            needs: needs.map(|needed| Self::of(needed).into()),
            ..Self::new(format!("{} {}", keyword(of.kind), of.name), of.definition().example)
        }
    }

    /// The examples of these kinds of type that run without a socket.
    pub fn in_process(kinds: &[Kind]) -> Vec<Self> {
        let wanted = |of: &&Registration| kinds.contains(&of.kind) && !FETCHING.contains(&of.name);
        let all = registrations().iter().filter(wanted).map(Self::of);
        all.filter(|_| shared("pve/api-schema.json").is_some()).collect()
    }

    /// What it needs, and then itself.
    pub fn chain(&self) -> Vec<&Self> {
        let mut chain = self.needs.as_ref().map_or(Vec::new(), |needed| needed.chain());
        chain.push(self);
        chain
    }

    /// Proxmox VE 9 has replaced HA groups.
    pub fn release(&self) -> Release {
        let has_groups = |example: &&Self| example.title.replace('_', "").contains("hagroup");
        if self.chain().iter().any(has_groups) { Release::V8 } else { Release::V9 }
    }

    /// Two nodes, with the guests that `examples` name by id: VM 100, container 200 and the template 9000.
    pub async fn cluster(examples: &[&Self], password: Option<String>) -> Sim {
        let api_schema = shared("pve/api-schema.json");
        let sim =
            Sim::new(Options { nodes: 2, pve: examples[0].release(), api_schema, password, ..Options::default() });
        let chains = examples.iter().flat_map(|example| example.chain());
        let text: String = chains.map(|example| example.body.to_string()).collect();
        let names = |id: &str| text.split(|c: char| !c.is_alphanumeric() && c != '.').any(|word| word == id);
        if names("100") {
            let vm = json!({"vmid": 100, "name": "web", "tags": "web", "agent": "1", "scsi0": "mirrored:1",  "net0": "virtio,bridge=vmbr0"});
            // Only ZFS can be replicated.
            let storage = json!({"storage": "mirrored", "type": "zfspool", "pool": "mirrored"});
            sim.call("POST", "/storage", storage).await.unwrap();
            sim.call("POST", "/nodes/pve/qemu", vm).await.unwrap();
            if text.contains("action \"") && !text.contains("proxmox_start") {
                sim.call("POST", "/nodes/pve/qemu/100/status/start", Json::Null).await.unwrap();
            }
        }
        if text.contains("\"vm:100\"") {
            sim.call("POST", "/cluster/ha/resources", json!({"sid": "vm:100"})).await.unwrap();
        }
        if names("200") {
            let container =
                json!({"vmid": 200, "ostemplate": "local:vztmpl/tiny.tar.gz", "rootfs": "local-lvm:1", "tags": "web"});
            sim.call("POST", "/nodes/pve/lxc", container).await.unwrap();
        }
        if names("9000") {
            crate::vm::template(&sim).await;
        }
        sim.refresh_resources();
        sim
    }

    /// Applies, in process, all but the block that this is the example of.
    pub async fn stage(&self) -> Stage {
        let sim = Self::cluster(&[self], None).await;
        // A ticket has all of root's rights, and no password that would let SSH dial a simulated node.
        let root = json!({"username": "root@pam", "password": "pveform"});
        let login = sim.call("POST", "/access/ticket", root).await.unwrap();
        let driver = Driver::new(sim).with_provider(json!({
            "api_token": null, "auth_ticket": login["ticket"], "csrf_prevention_token": login["CSRFPreventionToken"],
        }));
        let of = self.of.unwrap();
        for example in self.chain() {
            for block in example.body.blocks() {
                let [name, label] = &block.labels[..] else {
                    continue;
                };
                let address = format!("{}.{}", name.as_str(), label.as_str());
                let config = |of: &Registration| configuration(block, of, &driver);
                if std::ptr::eq(example, self) && is_block_of(block, of) {
                    return Stage { config: config(of), driver, of, address };
                }
                if block.has_ident("resource") {
                    let config = config(registration(Kind::Resource, name).unwrap());
                    driver.try_apply(&address, &config).await.unwrap();
                }
            }
        }
        panic!("the example of {} does not use it", self.title)
    }
}

impl Stage {
    /// Applies, reads, opens or invokes `config`, as the kind of type has it.
    pub async fn run(&self, config: &Json) -> Result<Value, Failure> {
        let (driver, name) = (&self.driver, self.of.name);
        match self.of.kind {
            Kind::Resource => driver.try_apply(&self.address, config).await,
            Kind::DataSource => driver.data(name, config).await,
            Kind::Ephemeral => Ok(driver.open(name, config).await?.state),
            Kind::Action => Ok(driver.invoke(name, config).await?.into()),
            _ => Ok(driver.list(name, config).await.map(|_| Value::Null)?),
        }
    }
}

pub fn is_block_of(block: &Block, of: &Registration) -> bool {
    block.has_ident(keyword(of.kind)) && block.labels.first().is_some_and(|name| name.as_str() == of.name)
}

fn keyword(kind: Kind) -> &'static str {
    match kind {
        Kind::Resource => "resource",
        Kind::DataSource => "data",
        Kind::Ephemeral => "ephemeral",
        Kind::Action => "action",
        _ => "list",
    }
}

fn configuration(block: &Block, of: &Registration, driver: &Driver) -> Json {
    let definition = of.definition();
    let wrapped = block.body.get_blocks("config").next().filter(|_| matches!(of.kind, Kind::Action | Kind::List));
    let config = evaluate_body(&wrapped.unwrap_or(block).body, &definition.table, driver);
    definition.table.schema(definition.flavour).conform(config.into()).to_json()
}

/// `body` as the driver takes it. A reference is looked up in the driver's states.
pub fn evaluate_body(body: &Body, table: &Table, driver: &Driver) -> Json {
    let attributes = body.attributes().map(|attribute| (attribute.key.as_str(), evaluate(&attribute.value, driver)));
    let mut object: Json = attributes.collect();
    for block in body.blocks() {
        let Some(field) = table.field(&block.ident) else {
            continue;
        };
        let inner = evaluate_body(&block.body, field.shape.table().unwrap(), driver);
        match (&field.shape, &mut object[&*field.name]) {
            (Shape::Object(_), slot) => *slot = inner,
            (_, Json::Array(blocks)) => blocks.push(inner),
            (_, slot) => *slot = json!([inner]),
        }
    }
    object
}

fn evaluate(expression: &Expression, driver: &Driver) -> Json {
    let text = |expression: &Expression| Value::from(evaluate(expression, driver)).to_string();
    let piece = |element: &Element| match element {
        Element::Literal(literal) => literal.value().clone(),
        Element::Interpolation(inner) => text(&inner.expr),
        Element::Directive(_) => String::new(),
    };
    match expression {
        Expression::Null(_) => Json::Null,
        Expression::Bool(flag) => json!(flag.value()),
        Expression::Number(number) => Value::Number(number.as_f64().unwrap()).to_json(),
        Expression::String(string) => json!(string.value()),
        Expression::StringTemplate(template) => template.iter().map(piece).collect::<String>().into(),
        Expression::HeredocTemplate(heredoc) => heredoc.template.iter().map(piece).collect::<String>().into(),
        Expression::Array(items) => items.iter().map(|item| evaluate(item, driver)).collect(),
        Expression::Object(entries) => {
            let name = |key: &ObjectKey| match key {
                ObjectKey::Ident(name) => name.as_str().to_owned(),
                ObjectKey::Expression(name) => text(name),
            };
            entries.iter().map(|(key, item)| (name(key), evaluate(item.expr(), driver))).collect()
        }
        Expression::FuncCall(call) => {
            let argument = call.args.iter().next().map_or(Json::Null, |first| evaluate(first, driver));
            let file = FILES.iter().find(|(name, _)| argument == *name);
            match (call.name.name.as_str(), file) {
                ("file", Some((_, content))) => json!(content),
                ("yamlencode" | "jsonencode", _) => argument.to_string().into(),
                _ => argument,
            }
        }
        other => {
            let reference = other.to_string();
            let (address, attribute) = reference.trim().rsplit_once('.').unwrap_or_default();
            driver.state(address)[attribute].or(&UNKNOWN.into()).to_json()
        }
    }
}
