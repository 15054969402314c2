//! What Proxmox takes only when it makes a container: its source, its privileges and root's credentials.

use pve::Secret;
use pve_guest::{Kind, Origin, Spec, Want};

use crate::bpg::placement::{clone_source, spare};
use crate::bpg::restore;
use crate::guest::Memory;
use crate::guest::fields::{guest_id, key_lines, trimmed, volume_id};
use crate::prelude::*;

pub fn fields() -> Vec<Field> {
    let clone = [
        guest_id("vm_id").required().replace().doc("Id of the template or container to copy."),
        string("node_name").default("").doc("Node to try first for the source, which is found on any."),
        string("datastore_id")
            .default("")
            .replace()
            .doc("Storage for a full clone's volumes, in place of the source's."),
        flag("full").default(true).replace().doc("Copy the volumes. Otherwise the clone is linked to its template."),
        flag("inherit").doc("Keep all that is not written here, addresses and the rest of written blocks included."),
    ];
    let systems = "alpine archlinux centos debian devuan fedora gentoo nixos opensuse ubuntu unmanaged";
    let system =
        [
            volume_id("template_file_id")
                .local()
                .replace_if(|_, planned| !planned.is_zero())
                .doc("The `vztmpl` file or OCI image to unpack. Changing it replaces the container."),
            string("type").api("ostype").default("unmanaged").one_of(systems.split(' ')).doc(
                "Distribution, by which Proxmox sets up the network and host name inside. `unmanaged` skips that.",
            ),
        ];
    vec![
        block("clone", clone).local().doc(
            "Makes the container as a copy. What is not written is inherited, except addresses, and a written block takes its defaults.",
        ),
        restore::field(),
        block("operating_system", system).flat().doc("The system that a container which is no clone starts from."),
        flag("unprivileged").unsent().default(false).replace()
            .doc("Map the container's users to unprivileged ones on the node. A clone is as its source."),
    ]
}

pub fn user_account() -> Field {
    let fields = [
        list(string("keys"))
            .replace()
            .same_if(|prior, new| key_lines(prior) == key_lines(new))
            .doc("Public SSH keys that may log in as root."),
        string("password")
            .sensitive()
            .default("")
            .replace()
            .same_if(same_password)
            .doc("Root's password, of five characters or more. It is kept in the state."),
        string("password_wo")
            .write_only()
            .conflicts_with("password")
            .requires("password_wo_version")
            .doc("Like `password`, but never in a plan or the state."),
        int("password_wo_version")
            .replace()
            .requires("password_wo")
            .doc("Change it to have the container replaced, with the current `password_wo`."),
    ];
    block("user_account", fields)
        .local()
        .doc("Root's credentials. Proxmox takes them only at creation, so a change replaces the container.")
}

/// Older releases of bpg stored a row of asterisks.
fn same_password(prior: &Value, new: &Value) -> bool {
    let masked = !prior.is_zero() && prior.text().chars().all(|letter| letter == '*');
    masked || trimmed(prior.text()) == trimmed(new.text())
}

fn template_file(state: &Value) -> &Value {
    &state["operating_system"][0]["template_file_id"]
}

fn account(state: &Value) -> &Value {
    &state["initialization"][0]["user_account"][0]
}

/// Whether `state` says what the container was made from, as that of an import does not.
fn knows_origin(state: &Value) -> bool {
    !template_file(state).is_zero() || !copied_from(state).is_zero()
}

/// The `clone` or `restore` block, either of which makes the container a copy of another.
pub fn copied_from(state: &Value) -> &Value {
    &state[if state["restore"].is_zero() { "clone" } else { "restore" }]
}

pub fn origin(planned: &Value, config: &Value) -> Result<Origin> {
    if let Some(source) = clone_source(Kind::Container, planned)? {
        return Ok(Origin::Clone(source));
    }
    if let Some(backup) = restore::origin(Kind::Container, planned) {
        return Ok(backup);
    }
    let password = account(config)["password_wo"].non_empty().or(account(planned)["password"].non_empty());
    Ok(Origin::Image {
        file: template_file(planned).text().to_owned(),
        unprivileged: planned["unprivileged"].is_true(),
        password: password.map(Secret::new),
        ssh_keys: Some(key_lines(&account(planned)["keys"]).join("\n")).filter(|keys| !keys.is_empty()),
    })
}

pub fn adjust(plan: &mut Plan, memory: &Memory) -> Result<()> {
    if plan.prior.is_null() {
        return check_new(&plan.config);
    }
    if plan.config["operating_system"].is_zero() {
        plan.planned.set("operating_system", &plan.prior["operating_system"]);
    }
    if template_file(&plan.prior).is_zero() && !memory.made_here {
        spare(plan, "operating_system");
    }

    let (had, wanted) = (account(&plan.prior), account(&plan.config));
    let adopted = had.is_null() && !knows_origin(&plan.prior) && !memory.made_here;
    let leaves_the_state = !had["password"].is_zero()
        && !wanted["password_wo"].is_null()
        && !wanted["keys"].has_unknown()
        && key_lines(&had["keys"]) == key_lines(&wanted["keys"]);
    if adopted || leaves_the_state {
        spare(plan, "initialization");
    }

    let unprivileged = memory.seen.as_ref().is_some_and(|guest| guest.is_set("unprivileged"));
    // An import or a refresh may have put it in the state, and then leaving it out asks for nothing.
    if plan.config["unprivileged"].is_null() && !memory.made_here {
        plan.planned.set("unprivileged", &plan.prior["unprivileged"]);
        spare(plan, "unprivileged");
    }
    if !copied_from(&plan.planned).is_zero() && (unprivileged || plan.planned["unprivileged"] == false) {
        spare(plan, "unprivileged");
    }
    Ok(())
}

fn check_new(config: &Value) -> Result<()> {
    let has_credentials = account(config).entries().any(|(_, value)| !value.is_zero());
    let has_file = !template_file(config).is_zero();
    let (attribute, summary, detail) = match copied_from(config) {
        clone if clone.is_zero() && !has_file && !config["operating_system"].is_unknown() => (
            "operating_system",
            "A new container needs a source",
            "Set operating_system.template_file_id, or add a clone or restore block.",
        ),
        clone if clone[0].is_set() && has_file => (
            "operating_system",
            "A clone or a restored container cannot have a template file",
            "Remove either operating_system.template_file_id or the clone or restore block.",
        ),
        clone if clone[0].is_set() && has_credentials => (
            "initialization",
            "A clone or a restored container cannot be given a password or keys",
            "Proxmox takes them only when it unpacks a template file. Remove user_account, and put them in the original.",
        ),
        _ => return Ok(()),
    };
    Err(Diagnostic::error(summary, detail).at(attribute))
}

pub fn complete(spec: &mut Spec, prior: &Value, planned: &Value) {
    // The engine then refuses a privileged source, before anything is made.
    if prior.is_null() && copied_from(planned)[0].is_set() && planned["unprivileged"].is_true() {
        spec.set("unprivileged", "1");
    }
    // An import also shows what the image or somebody else set, which the configuration never asked to remove.
    let adopted = prior.is_set() && !knows_origin(prior) && knows_origin(planned);
    let stays = |key: &str| match key {
        "hostname" | "ostype" => true,
        "env" | "entrypoint" => adopted,
        _ => false,
    };
    spec.settings.retain(|key, want| *want != Want::Absent || !stays(key));
    spec.volumes.retain(|slot, want| *want != Want::Absent || slot != "rootfs");
    if adopted && spec.pool == Want::Absent {
        spec.pool = Want::Keep;
    }
}
