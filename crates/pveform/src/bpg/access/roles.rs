//! Roles: named sets of privileges.

use crate::prelude::*;

pub fn role() -> Generic {
    role_with(None)
}

pub fn listing() -> Listing {
    role_with(Some(flag("special").default(false).doc("Whether the role is built in.")))
        .listing("All roles, as lists in the same order.")
        .id("roles")
        .column("role_ids", "role_id")
        .column("privileges", "privileges")
        .column("special", "special")
}

fn role_with(extra: Option<Field>) -> Generic {
    let fields = [
        string("role_id").api("roleid").required().replace().doc("Name of the role. It cannot start with `PVE`."),
        set(string("privileges")).api("privs").required().absent([""; 0]).doc("Privileges, such as `VM.Audit`."),
    ];
    let definition =
        Definition::sdk("A role, which an ACL gives to users, groups and tokens.", fields.into_iter().chain(extra))
            .example(
                r#"resource "proxmox_virtual_environment_role" "operator" {
  role_id    = "Operator"
  privileges = ["VM.Audit", "VM.PowerMgmt"]
}"#,
            )
            .import_id("Operator");
    Generic::new("/access/roles/{role_id}", definition).listed("/access/roles").updates(Updates::Blank).hooks(Role)
}

struct Role;

impl Hooks for Role {
    /// Read alone, a role is an object whose keys are its privileges.
    fn reshape(&self, reply: Value) -> Value {
        match reply {
            Value::Map(privileges) if !privileges.contains_key("roleid") => {
                Value::empty().with("privs", Value::from_iter(privileges.into_keys()))
            }
            listed => listed,
        }
    }
}
