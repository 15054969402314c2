//! bpg's recorded configurations and states.

use crate::harness::*;

macro_rules! cases {
    ($($name:ident),*) => {$(
        #[tokio::test]
        async fn $name() {
            switch_case(&format!("bpg/{}", stringify!($name).replace('_', "-"))).await;
        }
    )*};
}

cases!(
    vm_clone_grow,
    vm_clone_reboot,
    vm_dynamic_nulls,
    vm_every_block,
    vm_file_id_snippet,
    vm_import_from,
    vm_linked_clone,
    vm_many_devices,
    vm_minimal,
    vm_passthrough,
    vm_talos,
    vm_template_full_clone
);
