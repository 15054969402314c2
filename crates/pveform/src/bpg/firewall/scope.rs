//! Whose firewall an object is in: the cluster's, a node's or a guest's.

use pve::Path;

use crate::prelude::*;

/// The attribute that names each kind of guest, its word in an import id, and its word in the API.
const GUESTS: [(&str, &str, &str); 2] = [("vm_id", "vm", "qemu"), ("container_id", "container", "lxc")];

/// The attributes that select a firewall, with `node_name` first.
pub fn fields() -> [Field; 3] {
    let guest = |name| int(name).range(100..=999_999_999).requires("node_name").replace().local();
    [
        string("node_name")
            .replace()
            .local()
            .doc("Node of the firewall or of its guest. Leave it out for the cluster's."),
        guest("vm_id").conflicts_with("container_id").doc("VM whose firewall this is."),
        guest("container_id").doc("Container whose firewall this is."),
    ]
}

pub fn is_guest(object: &Value) -> bool {
    GUESTS.iter().any(|(field, ..)| !object[*field].is_zero())
}

/// The path of `part`, such as `rules`, in the firewall that `object` selects.
pub fn path(object: &Value, part: &'static str) -> Path {
    segments(object).iter().fold(Path::from(""), |path, segment| path.join(segment)).sub("firewall").sub(part)
}

/// Adds bpg's id for the rules or options of a firewall: the CRC-32 of their path.
pub fn with_id(object: Value, prefix: &str, part: &str) -> Value {
    let path = format!("{}/firewall/{part}", segments(&object).join("/"));
    object.with("id", format!("{prefix}-{}", crc32fast::hash(path.as_bytes())))
}

/// A guest's firewall is kept by its id, so it follows the guest to another node.
pub fn follow_guest(plan: &mut Plan) {
    if is_guest(&plan.planned) {
        plan.replace.retain(|path| path.to_string() != "node_name");
    }
}

pub fn import_id(object: &Value) -> String {
    match (object["node_name"].non_empty(), GUESTS.iter().find(|(field, ..)| !object[*field].is_zero())) {
        (None, _) => "cluster".into(),
        (Some(node), None) => format!("node/{node}"),
        (Some(node), Some((field, word, _))) => format!("{word}/{node}/{}", object[*field]),
    }
}

/// The selecting attributes in what [`import_id`] gives.
pub fn parse(id: &str) -> Option<Value> {
    let on = |node: &str| (!node.is_empty()).then(|| Value::empty().with("node_name", node));
    match id.split('/').collect::<Vec<_>>()[..] {
        ["cluster"] => Some(Value::empty()),
        ["node", node] => on(node),
        [kind, node, vmid] => {
            let (field, ..) = GUESTS.iter().find(|(_, word, _)| *word == kind)?;
            Some(on(node)?.with(*field, i64::from(vmid.parse::<u32>().ok()?)))
        }
        _ => None,
    }
}

fn segments(object: &Value) -> Vec<String> {
    let Some(node) = object["node_name"].non_empty() else {
        return vec!["cluster".into()];
    };
    let guest = GUESTS.iter().find(|(field, ..)| !object[*field].is_zero());
    let guest = guest.map(|(field, _, kind)| [(*kind).into(), object[*field].to_string()]);
    ["nodes".into(), node.into()].into_iter().chain(guest.into_iter().flatten()).collect()
}
