//! Values that are known only after apply: the plan made then must agree with the one shown.

use super::*;
use crate::container::{CT, container};

/// Plans with `late` unknown, and again with it known, as the CLI does just before it applies.
async fn assert_settles(driver: &Driver, address: &str, config: impl Fn(Json) -> Json, late: Json) {
    let shown = driver.plan(address, &config(json!(UNKNOWN))).await;
    let last = driver.plan(address, &config(late)).await;
    assert_eq!(shown.action, Action::Update);
    assert!(
        keeps_known(&shown.plan.planned, &last.plan.planned),
        "inconsistent final plan:\n{}\n{}",
        shown.plan.planned,
        last.plan.planned
    );
}

#[tokio::test(start_paused = true)]
async fn a_list_may_turn_out_to_be_the_old_one_in_another_order() {
    let driver = Driver::new(sim!());
    let config = |tags: Json, disks: Json, keys: Json| {
        vm(json!({"tags": tags, "disk": disks, "initialization": [{"user_account": [{"keys": keys}]}]}))
    };
    let other_key = KEY.replace("a@", "b@");
    let (tags, keys) = (json!(["a", "b"]), json!([KEY, other_key]));
    let disks = json!([disk("scsi0", 1), disk("scsi1", 2)]);
    let with_tag = |tag| config(json!(["b", tag]), disks.clone(), keys.clone());
    let with_keys = |file| config(tags.clone(), disks.clone(), json!([file]));
    let with_size = |size| {
        let disks = json!([{"interface": "scsi1", "size": size}, disk("scsi0", 1)]);
        config(tags.clone(), disks, keys.clone())
    };
    let first = config(tags.clone(), disks.clone(), keys.clone());
    driver.apply(VM, &first).await;
    assert_settles(&driver, VM, with_tag, json!("a")).await;
    assert_settles(&driver, VM, with_keys, json!(format!("{KEY}\n{other_key}"))).await;
    assert_settles(&driver, VM, with_size, json!(2)).await;
}

#[tokio::test(start_paused = true)]
async fn a_new_block_may_or_may_not_turn_out_to_hold_its_defaults() {
    let driver = Driver::new(sim!());
    driver.apply(CT, &container(json!({}))).await;
    for nesting in [true, false] {
        let config = |nesting| container(json!({"features": [{"nesting": nesting}]}));
        assert_settles(&driver, CT, config, json!(nesting)).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_mount_point_may_turn_out_to_be_unchanged() {
    let driver = Driver::new(sim!());
    let mount = |path: &str| json!({"volume": "local-lvm", "size": "1G", "path": path});
    let config = |mounts: Json| container(json!({"mount_point": mounts}));
    let first = config(json!([mount("/a"), mount("/b")]));
    driver.apply(CT, &first).await;
    let with_volume = |volume| config(json!([{"volume": volume, "path": "/a"}, mount("/b")]));
    assert_settles(&driver, CT, with_volume, json!("local-lvm")).await;
    let with_backup = |backup: Json| {
        let changed = merged(&mount("/b"), &json!({"backup": backup}));
        config(json!([changed, mount("/a")]))
    };
    assert_settles(&driver, CT, with_backup, json!(false)).await;
}

#[tokio::test(start_paused = true)]
async fn a_guest_may_turn_out_to_become_a_template() {
    let driver = Driver::new(sim!());
    driver.apply(VM, &vm(json!({}))).await;
    let config = |template| vm(json!({"template": template}));
    assert_settles(&driver, VM, config, json!(true)).await;
}

#[tokio::test(start_paused = true)]
async fn an_unknown_value_hides_no_warning_about_a_volume() {
    let driver = Driver::new(sim!());
    let both = vm(json!({"disk": [disk("scsi0", 1), disk("scsi1", 2)]}));
    driver.apply(VM, &both).await;
    let one = vm(json!({"disk": [disk("scsi0", 1)], "cpu": [{"cores": UNKNOWN}]}));
    driver.plan(VM, &one).await;
    assert_warned(&driver, &["volume detached", "disk (scsi1)"]);
    driver.plan(VM, &vm(json!({"disk": UNKNOWN}))).await;
    assert!(!driver.take_warnings().concat().contains("detached"));
}

#[tokio::test]
async fn the_cli_accepts_lists_that_are_planned_as_unknown() {
    let cli = Cli::new(sim!()).await;
    let config = |round: u32, first: &str, second: &str| {
        format!(
            r#"resource "terraform_data" "late" {{
  input            = {{ size = 1, tag = "a" }}
  triggers_replace = {round}
}}
resource "{TYPE}" "subject" {{
  node_name = "pve"
  tags      = ["{first}", terraform_data.late.output.tag, "{second}"]
  dynamic "disk" {{
    for_each = ["{first}", "{second}"]
    content {{
      interface = disk.value
      size      = terraform_data.late.output.size
    }}
  }}
}}"#
        )
    };
    cli.try_apply(&config(1, "scsi0", "scsi1")).await.success();
    cli.sim.take_requests();
    cli.try_apply(&config(2, "scsi1", "scsi0")).await.success();
    assert_eq!(take_writes(&cli.sim), [""; 0]);
}
