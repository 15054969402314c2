//! An ordered list of rules. Proxmox knows a rule only by its position, so each is checked before it is touched.

use std::sync::LazyLock;

use pve::{Client, Contended, Lenient, Method, Params, Path, Permit};

use super::reorder::{Rule, Step, steps};
use super::{POLICIES, comment, log_level, lower_case, scope, trimmed};
use crate::prelude::*;

/// What a rule that includes a security group cannot have.
const NOT_FOR_GROUPS: [&str; 9] = ["type", "action", "source", "dest", "proto", "sport", "dport", "macro", "log"];

static RULE: LazyLock<Table> = LazyLock::new(|| {
    let text = |name| string(name).default("").normalize(trimmed);
    let list = |name| text(name).normalize(|list| list.split(',').map(str::trim).collect::<Vec<_>>().join(","));
    Table::from([
        int("pos").computed().doc("Position in the list, from 0."),
        text("security_group")
            .normalize(lower_case)
            .unsent()
            .doc("Group whose rules go here, in place of `type` and `action`."),
        text("type").one_of(["in", "out", "forward"]).doc("Direction of the traffic."),
        text("action").one_of(POLICIES).doc("What happens to traffic that matches."),
        flag("enabled").api("enable").default(true).absent(false).doc("Whether the rule is in force."),
        text("iface").doc("Interface that the rule is limited to: `netN` for a guest."),
        text("macro")
            .same_if(|a, b| a.text().eq_ignore_ascii_case(b.text()))
            .doc("One of Proxmox's named services, such as `SSH`."),
        text("proto").doc("Protocol, by name or number."),
        list("source")
            .doc("Source: addresses or networks separated by commas, a range, an alias, or `+` and an IP set."),
        list("dest").doc("Destination, in the form of `source`."),
        list("sport").doc("Source ports: numbers, service names or ranges such as `80:85`, separated by commas."),
        list("dport").doc("Destination ports, in the form of `sport`."),
        log_level("log").default("").doc("Level at which matches are logged."),
        comment(),
    ])
});

pub struct Rules;

impl Handler for Rules {
    fn definition(&self) -> Definition {
        Definition::sdk(
            "All the rules of one firewall: the cluster's, a node's or a guest's.",
            scope::fields().into_iter().chain([field()]),
        )
        .example(
            r#"resource "proxmox_virtual_environment_firewall_rules" "cluster" {
  rule {
    type   = "in"
    action = "ACCEPT"
    macro  = "SSH"
    source = "192.0.2.0/24"
  }
}"#,
        )
        .import_id("cluster")
    }

    fn validate(&self, call: &Call, config: &Value) -> Result<()> {
        validate(call, config)
    }
}

#[async_trait]
impl Resource for Rules {
    async fn plan(&self, _cx: &Context, plan: &mut Plan) -> Result<()> {
        scope::follow_guest(plan);
        number(&mut plan.planned);
        Ok(())
    }

    async fn create(&self, cx: &Context, change: &mut Change) -> Result<()> {
        let (list, wanted) = (List::open(cx, &scope::path(&change.planned, "rules")).await?, encode(&change.planned)?);
        if !list.rules.is_empty() && list.rules != wanted {
            let id = scope::import_id(&change.planned);
            let advice = format!(
                "This resource manages the whole list. Import it with the id {id:?}, or remove its rules first."
            );
            return Err(Diagnostic::error(format!("Existing rules detected in the firewall of {id}"), advice));
        }
        change.state = scope::with_id(change.planned.clone(), "rule", "rules");
        list.rewrite(wanted).await
    }

    async fn read(&self, cx: &Context, state: &Value, _private: &mut Private) -> Result<Option<Value>> {
        Ok(Some(state.clone().with("rule", read(cx, &scope::path(state, "rules"), state).await?)))
    }

    async fn update(&self, cx: &Context, change: &mut Change) -> Result<()> {
        let list = List::open(cx, &scope::path(&change.planned, "rules")).await?;
        list.rewrite(encode(&change.planned)?).await
    }

    /// A rule that was added since the plan was made stays.
    async fn delete(&self, cx: &Context, state: &Value, _private: &Private) -> Result<()> {
        let (list, ours) = (List::open(cx, &scope::path(state, "rules")).await?, encode(state)?);
        let others = list.rules.iter().filter(|rule| !ours.contains(rule)).cloned().collect();
        list.rewrite(others).await
    }

    async fn import(&self, _cx: &Context, id: &str, _private: &mut Private) -> Result<Value> {
        let forms = "cluster, node/NODE, vm/NODE/ID or container/NODE/ID";
        let keys = scope::parse(id).ok_or_else(|| invalid_import_id(id, forms))?;
        Ok(scope::with_id(keys, "rule", "rules"))
    }
}

pub fn field() -> Field {
    blocks("rule", RULE.clone()).local().doc("A rule. The first that matches decides.")
}

pub fn validate(call: &Call, config: &Value) -> Result<()> {
    for (index, rule) in config["rule"].items().iter().enumerate().filter(|(_, rule)| rule.is_set()) {
        let place = tf_plugin::Path::from("rule").index(index);
        if rule["security_group"].is_zero() && (rule["type"].is_zero() || rule["action"].is_zero()) {
            let advice = "Give it either security_group, or both type and action.";
            return Err(Diagnostic::error(format!("{place} is incomplete"), advice).at(place));
        }
        let unused = NOT_FOR_GROUPS.iter().find(|name| rule[**name].non_empty().is_some());
        if let (Some(group), Some(name)) = (rule["security_group"].non_empty(), unused) {
            call.warn(
                format!("{place}.{name} has no effect"),
                format!("The rules of {group} apply as they are. Remove {name}."),
            );
        }
    }
    Ok(())
}

pub fn number(planned: &mut Value) {
    for (position, rule) in (0i64..).zip(planned.items_mut("rule")).filter(|(_, rule)| rule.is_set()) {
        rule.set("pos", position);
    }
}

/// The `rule` blocks for the list at `path`.
pub async fn read(cx: &Context, path: &Path, prior: &Value) -> Result<Value> {
    let rows = cx.client()?.get_list(path, Params::new()).await?;
    let block = |(index, row): (usize, _)| {
        let (rule, written) = (decode(row), &prior["rule"][index]);
        if rule["security_group"].is_zero() || rule["security_group"] != written["security_group"] {
            return rule;
        }
        // Proxmox drops these, which is no change.
        NOT_FOR_GROUPS.iter().fold(rule, |rule, name| rule.with(*name, &written[*name]))
    };
    Ok(rows.iter().enumerate().map(block).collect())
}

/// The `rule` blocks of `object`.
pub fn encode(object: &Value) -> Result<Vec<Rule>> {
    object["rule"].items().iter().map(encode_one).collect()
}

fn encode_one(block: &Value) -> Result<Rule> {
    let block = RULE.canonical(block.clone());
    let mut rule = RULE.to_api(&block, &Value::Null)?;
    // Proxmox takes a macro in any case, and returns its own spelling.
    rule.entry("macro".into()).and_modify(|name| *name = vec![name.concat().to_lowercase()]);
    if let Some(group) = block["security_group"].non_empty() {
        rule.retain(|key, _| !NOT_FOR_GROUPS.contains(&key.as_str()));
        rule.extend([("type".into(), vec!["group".into()]), ("action".into(), vec![group.into()])]);
    }
    Ok(rule)
}

fn decode(row: &serde_json::Value) -> Value {
    let mut row = Value::from(row);
    if row["type"] == "group" {
        let group = row.take("action");
        row = row.with("security_group", group).with("type", Value::Null);
    }
    RULE.read_api(&row, &Value::Null)
}

/// A list as it is in Proxmox, which no other resource of this run is writing to.
pub struct List {
    client: Client,
    path: Path,
    rules: Vec<Rule>,
    _turn: Permit,
}

impl List {
    pub async fn open(cx: &Context, path: &Path) -> Result<Self> {
        let client = cx.client()?;
        let turn = client.acquire(Contended::Named(path.to_string(), 1)).await?;
        let rows = client.get_list(path, Params::new()).await?;
        let rules = rows.iter().map(|row| encode_one(&decode(row))).collect::<Result<_>>()?;
        Ok(Self { client, path: path.clone(), rules, _turn: turn })
    }

    pub async fn rewrite(mut self, wanted: Vec<Rule>) -> Result<()> {
        for step in steps(&self.rules, &wanted) {
            match &step {
                Step::Insert(rule) => self.insert(rule).await?,
                Step::Move { from, before } => {
                    self.touch(Method::PUT, *from, Params::new().with("moveto", before.to_string())).await?
                }
                Step::Edit(position, rule) => {
                    let unset: Vec<_> =
                        self.rules[*position].keys().filter(|key| !rule.contains_key(*key)).cloned().collect();
                    let changes = params(rule).with_some("delete", (!unset.is_empty()).then(|| unset.join(",")));
                    self.touch(Method::PUT, *position, changes).await?
                }
                Step::Delete(position) => self.touch(Method::DELETE, *position, Params::new()).await?,
            }
            step.apply(&mut self.rules);
        }
        Ok(())
    }

    async fn insert(&self, rule: &Rule) -> Result<()> {
        let settings =
            rule.iter().filter(|(key, _)| *key != "enable").map(|(key, value)| format!("{key}={}", value.concat()));
        let summary = format!("Could not add the rule {}", settings.collect::<Vec<_>>().join(" "));
        let outcome = self.client.post(&self.path, params(rule)).await;
        outcome.map(drop).map_err(|error| Diagnostic::from(error).context(summary).at("rule"))
    }

    /// Writes to the rule at `position`, under a digest that proves it to be the one we mean.
    async fn touch(&self, method: Method, position: usize, params: Params) -> Result<()> {
        let path = self.path.join(position);
        let row = self.client.get(&path, Params::new()).await?;
        if encode_one(&decode(&row))? != self.rules[position] {
            let detail = format!(
                "Rule {position} is not the one that was there a moment ago, so it was left alone. Apply again."
            );
            return Err(Diagnostic::error(format!("Somebody else is editing {}", self.path), detail));
        }
        self.client.request(method, path, params.with_some("digest", row["digest"].text())).await?;
        Ok(())
    }
}
