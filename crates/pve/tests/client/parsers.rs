//! Examples, and seeded properties.

use fastrand::Rng;
use pve::{Endpoint, Fingerprint, Lenient, PropertyString, Size, Upid, VmId, VolumeId};
use serde_json::json;

use crate::*;

fn noise(rng: &mut Rng) -> String {
    let pieces = [
        "UPID",
        "vm-",
        "100",
        "9999999999999999999",
        "G",
        "iB",
        "a",
        ".",
        ":",
        ",",
        "=",
        "/",
        "-",
        "!",
        "@",
        "%",
        " ",
        "\n",
        "é",
        "ß",
    ];
    (0..rng.usize(..10)).map(|_| pieces[rng.usize(..pieces.len())]).collect()
}

#[test]
fn f36_an_edit_keeps_order_and_unknown_keys() {
    let mut disk = PropertyString::parse_with_default("lvm:vm-100-disk-0,novel=a=b,size=8G,ssd=on", "file");
    assert_eq!(
        (disk.get("file"), disk.get("novel"), disk.flag("ssd")),
        (Some("lvm:vm-100-disk-0"), Some("a=b"), Some(true))
    );
    disk.set("size", Size::mib(10240)).unwrap();
    disk.set("ssd", "").unwrap();
    disk.set("backup", false).unwrap();
    assert_eq!(disk.to_string(), "lvm:vm-100-disk-0,novel=a=b,size=10G,backup=0");
    assert_eq!(disk, PropertyString::parse("backup=0,size=10G,file=lvm:vm-100-disk-0,novel=a=b"));
}

#[test]
fn a_value_reads_back_or_is_refused_and_never_adds_a_key() {
    let mut rng = Rng::with_seed(1);
    for _ in 0..5000 {
        let (key, value) = (["file", "size"][rng.usize(..2)], noise(&mut rng));
        let mut string = PropertyString::parse_with_default("old,size=1,kept=1", "file");
        let expected = match string.set(key, &value) {
            Ok(()) => Some(value.as_str()).filter(|value| !value.trim().is_empty()),
            Err(_) => Some(if key == "file" { "old" } else { "1" }),
        };
        let read = PropertyString::parse_with_default(&string.to_string(), "file");
        assert_eq!((read.get(key), read.iter().count()), (expected, 2 + expected.iter().count()), "{value:?}");
    }
}

#[test]
fn sizes_are_read_as_people_write_them() {
    for text in ["10G", "10g", " 10 GiB ", "10GB", "10240M", "10737418240", "10.0G"] {
        assert_eq!(text.parse::<Size>().unwrap().to_string(), "10G");
    }
    assert_eq!(Size::parse_in("1.5", Size::gib(1)).unwrap().to_string(), "1536M");
    for text in ["", "G", "-1G", "1e3", "1X", "1,5G", "99999999999T", "inf"] {
        assert!(text.parse::<Size>().is_err(), "{text}");
    }
    let mut rng = Rng::with_seed(2);
    for size in (0..5000).map(|_| Size(rng.u64(..) >> rng.u32(..64) << rng.u32(..64))) {
        assert_eq!(size.to_string().parse::<Size>().unwrap(), size);
    }
}

#[test]
fn ids_are_taken_apart() {
    let task: Upid = "UPID:pve1:0000A1B2:101C3D4E5:68A0B1C2:qmclone:9000:tf@pve!ci:".parse().unwrap();
    assert_eq!(
        (&*task.node, &*task.kind, &*task.subject, &*task.user, task.started),
        ("pve1", "qmclone", "9000", "tf@pve!ci", 0x68A0B1C2)
    );
    for (volume, owner) in [
        ("lvm:vm-100-disk-0", Some(100)),
        ("zfs:base-9000-disk-0/vm-101-disk-0", Some(101)),
        ("dir:9000/base-9000-disk-0.qcow2/102/data.qcow2", Some(102)),
        ("local:iso/vm-100-seed.iso", None),
    ] {
        assert_eq!(volume.parse::<VolumeId>().unwrap().owner().map(VmId::get), owner);
    }
}

#[test]
fn an_endpoint_may_have_the_api_path_or_a_final_slash() {
    for suffix in ["", "/", "/api2/json", "/api2/json/ ", "/#v1:0:18"] {
        assert_eq!(format!("https://PVE:8006{suffix}").parse::<Endpoint>().unwrap().to_string(), "https://pve:8006");
    }
    for text in ["pve:8006", "10.0.0.1", "https://root:planted@pve"] {
        assert!(!text.parse::<Endpoint>().unwrap_err().to_string().contains("planted"));
    }
}

#[test]
fn f37_a_scalar_may_come_in_either_type() {
    assert_eq!([json!(7), json!("7"), json!(7.0)].map(|raw| raw.uint()), [Some(7); 3]);
    assert_eq!([json!(0), json!("0"), json!(""), json!(false)].map(|raw| raw.flag()), [Some(false); 4]);
    assert_eq!([json!([7]), json!("x"), json!(7.5), json!(null)].map(|raw| raw.int()), [None; 4]);
}

#[test]
fn noise_causes_no_panic_and_what_parses_prints_the_same() {
    fn check<T: std::str::FromStr + ToString + PartialEq>(text: &str) {
        if let Ok(parsed) = text.parse::<T>() {
            assert!(parsed.to_string().parse().ok() == Some(parsed), "{text:?}");
        }
    }
    let mut rng = Rng::with_seed(3);
    for _ in 0..5000 {
        let text = noise(&mut rng);
        check::<Size>(&text);
        check::<VmId>(&text);
        check::<VolumeId>(&text);
        check::<Fingerprint>(&text);
        check::<Upid>(&format!("UPID:pve:1:2:3:{text}:"));
        _ = (VolumeId::new("a", &text).owner(), Login::token(&text).map(|login| login.identity()));
    }
}
