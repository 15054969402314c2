//! Uploaded files, downloads, and the data sources on files and nodes.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use pve::Content;
use pve_sim::Download;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::harness::*;

const FILE: &str = "proxmox_virtual_environment_file.a";
const DOWNLOAD: &str = "proxmox_download_file.a";
const OCI: &str = "proxmox_oci_image.a";
const URL: &str = "https://images.test/a.iso";
const ISO: &str = "local:iso/a.iso";

fn on_local(extra: Json) -> Json {
    merged(&json!({"node_name": "pve", "datastore_id": "local"}), &extra)
}

fn raw(name: &str, data: &str) -> Json {
    on_local(json!({"source_raw": [{"file_name": name, "data": data}]}))
}

fn download(extra: Json) -> Json {
    merged(&on_local(json!({"content_type": "iso", "url": URL})), &extra)
}

fn publish(driver: &Driver, text: &str) {
    driver.sim.set_download(URL, Download::File(text.into()));
}

#[track_caller]
fn assert_holds(driver: &Driver, volume: &str, text: &str) {
    assert_eq!(driver.sim.file("pve", volume).unwrap(), text);
}

async fn sha256(text: &'static str) -> String {
    Content::Bytes(text.into()).sha256().await.unwrap()
}

async fn assert_updates_in_place(driver: &Driver, address: &str, config: &Json) {
    let Planned { action, plan } = driver.plan(address, config).await;
    assert_eq!((action, &plan.planned["id"]), (Action::Update, &plan.prior["id"]));
    driver.apply(address, config).await;
}

/// A web server on loopback for one file, whose text can be changed.
pub async fn web_server(text: &'static str) -> (String, Arc<Mutex<&'static str>>) {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (url, text) =
        (format!("http://{}/a.iso?key=planted", listener.local_addr().unwrap()), Arc::new(Mutex::new(text)));
    let served = text.clone();
    tokio::spawn(async move {
        while let Ok((mut stream, _)) = listener.accept().await {
            let mut request = [0; 4096];
            assert!(stream.read(&mut request).await.unwrap() > 0);
            let text = *served.lock().unwrap();
            let status = if text.is_empty() { "404 Not Found" } else { "200 OK" };
            let body = if request.starts_with(b"HEAD") { "" } else { text };
            let stamp = "ETag: \"v1\"\r\nLast-Modified: Fri, 01 Jan 2027 10:00:00 GMT";
            let reply = format!(
                "HTTP/1.1 {status}\r\nConnection: close\r\n{stamp}\r\nContent-Length: {}\r\n\r\n{body}",
                text.len()
            );
            stream.write_all(reply.as_bytes()).await.unwrap();
        }
    });
    (url, text)
}

#[cfg(unix)]
mod over_ssh {
    use super::*;

    const SNIPPET: &str = "local:snippets/a.yaml";

    async fn driver(user: &str) -> Option<(Driver, pve_sim::SshServer)> {
        let password = format!("{:032x}", fastrand::u128(..));
        let options = Options {
            api_schema: Some(shared("pve/api-schema.json")?),
            password: Some(password.clone()),
            ..Options::default()
        };
        let sim = Sim::new(options);
        let server = sim.listen_ssh(0).await.unwrap();
        let node = json!({"name": "pve", "address": "127.0.0.1", "port": server.port});
        Some((
            Driver::new(sim).with_provider(json!({"ssh": [{"username": user, "password": password, "node": [node]}]})),
            server,
        ))
    }

    #[tokio::test]
    async fn the_files_case_passes_both_ways() {
        switch_case("bpg/files").await;
    }

    #[tokio::test]
    async fn f03_an_edited_snippet_keeps_its_id() {
        let Some((driver, server)) = driver("root").await else {
            return;
        };
        for (mode, bits) in [("stream", 0o750), ("sftp", 0o600)] {
            let config =
                |data| merged(&raw("a.yaml", data), &json!({"upload_mode": mode, "file_mode": format!("{bits:o}")}));
            assert_eq!(driver.plan(FILE, &config("one")).await.plan.planned["id"], SNIPPET);
            driver.apply(FILE, &config("one")).await;
            assert_updates_in_place(&driver, FILE, &config("")).await;
            assert_updates_in_place(&driver, FILE, &config("two")).await;
            assert!(driver.take_warnings().iter().any(|warning| warning.contains("replace_triggered_by")));
            assert_holds(&driver, SNIPPET, "two");
            assert_eq!(driver.sim.volume("pve", SNIPPET).unwrap().blob.unwrap().mode, Some(bits));
            driver.destroy(FILE).await.unwrap();
            assert_eq!((driver.sim.file("pve", SNIPPET), server.stray_files()), (None, vec![]));
        }
    }

    #[tokio::test]
    async fn a_file_that_is_not_ours_is_kept_unless_identical_or_overwriting_is_written() {
        let Some((driver, _server)) = driver("root").await else {
            return;
        };
        for (volume, name) in [(SNIPPET, "a.yaml"), (ISO, "a.iso")] {
            driver.sim.put_file("pve", volume, "mine").unwrap();
            for other in ["ours", "longer"] {
                driver.try_apply(FILE, &raw(name, other)).await.unwrap_err().assert_says("overwrite = true");
                assert_holds(&driver, volume, "mine");
            }
            driver.apply(FILE, &raw(name, "mine")).await;
            driver.forget(FILE);
            driver.apply(FILE, &merged(&raw(name, "ours"), &json!({"overwrite": true}))).await;
            assert_holds(&driver, volume, "ours");
            driver.forget(FILE);
        }
    }

    #[tokio::test]
    async fn a_hostile_name_arrives_as_written_or_is_refused() {
        let Some((driver, server)) = driver("root").await else {
            return;
        };
        for name in ["$(echo x) `y`;'q\" a,b=%41é!\\.yaml", "-rf *.yaml"] {
            driver.apply(FILE, &raw(name, "text")).await;
            assert_holds(&driver, &format!("local:snippets/{name}"), "text");
            driver.destroy(FILE).await.unwrap();
        }
        for name in ["../a.yaml", "a\nb.yaml", " a.yaml", "a\".iso", "é.iso"] {
            driver
                .try_plan(FILE, &raw(name, "text"))
                .await
                .unwrap_err()
                .assert_says(&format!("Invalid file name {name:?}"));
        }
        assert_eq!(server.stray_files(), [""; 0]);
    }

    #[tokio::test]
    async fn f43_a_refusal_names_the_right_and_leaves_no_file() {
        let Some((driver, server)) = driver("ops").await else {
            return;
        };
        let executable = merged(&raw("a.yaml", "one"), &json!({"file_mode": "0755"}));
        driver.try_apply(FILE, &executable).await.unwrap_err().assert_says("/usr/bin/chmod 755 /var/lib/vz/snippets/");
        assert_eq!(driver.sim.file("pve", SNIPPET), None);

        let elsewhere = merged(&raw("a.yaml", "one"), &json!({"datastore_id": "shared"}));
        server.set_sudo_rules(&["/usr/bin/tee /mnt/pve/shared/snippets/*"]);
        driver.apply(FILE, &elsewhere).await;
        assert_holds(&driver, "shared:snippets/a.yaml", "one");
        let unfit = merged(&elsewhere, &json!({"datastore_id": "other"}));
        driver.try_apply(FILE, &unfit).await.unwrap_err().assert_says("pvesm set other --content");
    }

    #[tokio::test]
    async fn a_backup_goes_to_the_dump_folder() {
        let Some((driver, _server)) = driver("root").await else {
            return;
        };
        let name = "vzdump-qemu-100-2027_01_01-00_00_00.vma";
        driver.apply(FILE, &merged(&raw(name, "dump"), &json!({"content_type": "backup"}))).await;
        assert_holds(&driver, &format!("local:backup/{name}"), "dump");
    }
}

#[tokio::test(start_paused = true)]
async fn f42_a_snippet_without_ssh_fails_at_once_and_says_why() {
    let failure = Driver::new(sim!()).try_apply(FILE, &raw("a.yaml", "a")).await.unwrap_err();
    failure.assert_says("needs SSH to the node pve");
}

#[tokio::test(start_paused = true)]
async fn raw_data_is_padded_renamed_moved_and_imported() {
    let driver = Driver::new(sim!(nodes: 2));
    let padded = |size| merged(&raw("a.iso", "é"), &json!({"source_raw": [{"resize": size}]}));
    driver.try_plan(FILE, &padded(1)).await.unwrap_err().assert_says("does not fit");
    driver.apply(FILE, &padded(4)).await;
    assert_holds(&driver, ISO, "é  ");

    driver.forget(FILE);
    driver.import(FILE, "pve/local:iso/a.iso").await.unwrap();
    driver.sim.take_requests();
    assert_updates_in_place(&driver, FILE, &padded(4)).await;
    assert!(!take_writes(&driver.sim).iter().any(|write| write.ends_with("/upload")));

    for (config, id) in [
        (raw("b.iso", "b"), "local:iso/b.iso"),
        (merged(&raw("b.iso", "b"), &json!({"node_name": "pve2"})), "local:iso/b.iso"),
    ] {
        let Planned { action, plan } = driver.plan(FILE, &config).await;
        assert_eq!((action, plan.planned["id"].text()), (Action::Replace, id));
        driver.apply(FILE, &config).await;
    }
    assert_eq!([ISO, "local:iso/b.iso"].map(|volume| driver.sim.file("pve", volume)), [None, None]);
    assert_eq!(driver.sim.file("pve2", "local:iso/b.iso").unwrap(), "b");
}

#[tokio::test]
async fn a_local_file_is_uploaded_again_only_when_its_content_changes() {
    let (driver, folder) = (Driver::new(sim!()), tempfile::tempdir().unwrap());
    let path = folder.path().join("a.iso");
    let config = |extra| merged(&on_local(json!({"source_file": [{"path": path}]})), &json!({"source_file": [extra]}));
    driver.try_apply(FILE, &config(json!({}))).await.unwrap_err().assert_says("Cannot read");
    std::fs::write(&path, "one").unwrap();
    let state = driver.apply(FILE, &config(json!({}))).await;
    assert!(state["file_size"] == 3 && state["file_tag"].text().ends_with("-3") && state["content_type"] == "iso");

    std::fs::File::options().write(true).open(&path).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
    driver.assert_no_changes(FILE, &config(json!({}))).await;
    std::fs::write(&path, "two").unwrap();
    assert_updates_in_place(&driver, FILE, &config(json!({}))).await;
    assert_holds(&driver, ISO, "two");

    driver.sim.put_file("pve", ISO, "bad").unwrap();
    driver
        .try_apply(FILE, &config(json!({"checksum": sha256("one").await})))
        .await
        .unwrap_err()
        .assert_says("another checksum");
    assert_holds(&driver, ISO, "bad");
    assert_updates_in_place(&driver, FILE, &config(json!({"changed": true}))).await;
    assert_holds(&driver, ISO, "two");
    let pinned = config(json!({"checksum": sha256("two").await.to_uppercase(), "file_name": "b.iso"}));
    driver.apply(FILE, &pinned).await;
    assert_holds(&driver, "local:iso/b.iso", "two");

    driver.apply(FILE, &config(json!({}))).await;
    std::fs::remove_file(&path).unwrap();
    driver.assert_no_changes(FILE, &config(json!({}))).await;
}

#[tokio::test]
async fn a_url_is_fetched_through_tmp_dir_and_watched() {
    let (folder, (url, text)) = (tempfile::tempdir().unwrap(), web_server("one").await);
    let driver = Driver::new(sim!()).with_provider(json!({"tmp_dir": folder.path()}));
    let config = on_local(json!({"source_file": [{"path": url}]}));
    let state = driver.apply(FILE, &config).await;
    assert!(state["file_tag"] == "v1" && state["file_modification_date"] == "2027-01-01T10:00:00Z");
    *text.lock().unwrap() = "longer";
    assert_updates_in_place(&driver, FILE, &config).await;
    assert_holds(&driver, ISO, "longer");

    *text.lock().unwrap() = "";
    driver.assert_no_changes(FILE, &config).await;
    let warning = driver.take_warnings().concat();
    assert!(warning.contains("404") && !warning.contains("planted"), "{warning}");
    driver.destroy(FILE).await.unwrap();
    driver.try_apply(FILE, &config).await.unwrap_err().assert_says("404");
    assert_eq!((folder.path().read_dir().unwrap().count(), driver.sim.file("pve", ISO)), (0, None));
}

#[tokio::test]
async fn a_sources_certificate_is_checked_unless_insecure() {
    let driver = Driver::new(sim!());
    let server = driver.sim.listen(0).await.unwrap();
    let source = |insecure| json!({"path": format!("{}/api2/json/access/domains", server.url()), "file_name": "a.iso", "insecure": insecure, "min_tls": "1.2"});
    driver
        .try_apply(FILE, &on_local(json!({"source_file": [source(false)]})))
        .await
        .unwrap_err()
        .assert_says("is not trusted");
    driver.apply(FILE, &on_local(json!({"source_file": [source(true)], "overwrite": false}))).await;
}

#[tokio::test(start_paused = true)]
async fn a_lost_reply_leaves_the_file_in_state() {
    for (address, config) in [(FILE, raw("a.iso", "one")), (DOWNLOAD, download(json!({})))] {
        let driver = Driver::new(sim!(timing: Timing::Realistic));
        driver.sim.inject(On::request("POST", "*"), Fault::ReplyLost);
        driver.apply(address, &config).await;
        assert_eq!(take_writes(&driver.sim).len(), 1);
        driver.sim.inject(On::request("DELETE", "*"), Fault::TaskFails);
        driver.destroy(address).await.unwrap_err().assert_says("simulated task failure");
        driver.destroy(address).await.unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn f04_a_changed_image_is_downloaded_again_under_its_id() {
    let (driver, config) = (Driver::new(sim!()), download(json!({})));
    publish(&driver, "one");
    assert_eq!(driver.apply(DOWNLOAD, &config).await["id"], ISO);
    publish(&driver, "newer");
    assert_updates_in_place(&driver, DOWNLOAD, &config).await;
    driver.sim.put_file("pve", ISO, "damaged").unwrap();
    assert_updates_in_place(&driver, DOWNLOAD, &config).await;
    assert_holds(&driver, ISO, "newer");

    driver.sim.set_download(URL, Download::Status(404));
    driver.assert_no_changes(DOWNLOAD, &config).await;
    let fixed = download(json!({"overwrite": false}));
    driver.apply(DOWNLOAD, &fixed).await;
    publish(&driver, "the newest");
    driver.sim.put_file("pve", ISO, "damaged").unwrap();
    driver.assert_no_changes(DOWNLOAD, &fixed).await;

    let Planned { action, plan } =
        driver.plan(DOWNLOAD, &download(json!({"url": "https://images.test/2/a.iso", "file_name": "a.iso"}))).await;
    assert_eq!((action, &plan.planned["id"]), (Action::Replace, &Value::Unknown));
    let lists = driver.sim.requests().into_iter().filter(|request| request.is("GET", "*/content"));
    assert!(lists.into_iter().all(|list| list.params["content"] == "iso"), "F27: a storage was listed whole");
}

#[tokio::test(start_paused = true)]
async fn a_checksum_pins_a_download_and_adopts_the_same_file() {
    let driver = Driver::new(sim!());
    let pinned = download(json!({"checksum": sha256("one").await, "checksum_algorithm": "sha256"}));
    publish(&driver, "other");
    driver.try_apply(DOWNLOAD, &pinned).await.unwrap_err().assert_says("checksum mismatch");
    driver.sim.put_file("pve", ISO, "mine").unwrap();
    for config in [&pinned, &download(json!({}))] {
        driver.try_apply(DOWNLOAD, config).await.unwrap_err().assert_says("overwrite_unmanaged = true");
        assert_holds(&driver, ISO, "mine");
    }
    driver.apply(DOWNLOAD, &download(json!({"overwrite_unmanaged": true}))).await;
    assert_holds(&driver, ISO, "other");

    driver.forget(DOWNLOAD);
    driver.sim.put_file("pve", ISO, "one").unwrap();
    driver.apply(DOWNLOAD, &pinned).await;
    driver.forget(DOWNLOAD);
    driver.import(DOWNLOAD, "pve/local:iso/a.iso").await.unwrap();
    driver.sim.take_requests();
    assert_updates_in_place(&driver, DOWNLOAD, &pinned).await;
    assert_eq!(take_writes(&driver.sim), [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn a_download_is_decompressed_unverified_or_refused_for_its_extension() {
    let driver = Driver::new(sim!());
    let config =
        download(json!({"url": "https://images.test/a.img.gz", "decompression_algorithm": "gz", "verify": false}));
    assert_eq!(driver.apply(DOWNLOAD, &config).await["file_name"], "a.img");
    let sent = driver.sim.requests().into_iter().find(|request| request.is_write()).unwrap().params;
    assert_eq!((&*sent["compression"], &*sent["verify-certificates"]), ("gz", "0"));
    let image = download(json!({"url": "https://images.test/a.img", "content_type": "import"}));
    driver.try_apply(DOWNLOAD, &image).await.unwrap_err().assert_says(".qcow2");
}

#[tokio::test(start_paused = true)]
async fn an_interrupted_download_is_stopped_and_an_overdue_one_that_finished_is_kept() {
    let driver = Driver::new(sim!(timing: Timing::Realistic));
    let config = download(json!({"upload_timeout": 1}));
    let interrupt = async {
        while !driver.sim.requests().iter().any(|request| request.is("GET", "*/status")) {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
        driver.interrupt();
    };
    tokio::join!(driver.try_apply(DOWNLOAD, &config), interrupt).0.unwrap_err().assert_says("Interrupted");
    driver.sim.settle().await;
    assert!(driver.sim.volume("pve", ISO).is_none());

    driver.sim.inject(On::request("GET", "*/status"), Fault::Slow(Duration::from_secs(5)));
    driver.apply(DOWNLOAD, &config).await;
    assert_eq!(
        take_writes(&driver.sim).iter().filter(|write| write.starts_with("DELETE /nodes/pve/tasks/")).count(),
        2
    );
}

#[tokio::test(start_paused = true)]
async fn a_reply_of_the_wrong_type_never_drops_a_file_from_state() {
    for (address, config) in [(FILE, raw("a.iso", "one")), (DOWNLOAD, download(json!({})))] {
        for data in [json!(null), json!("x"), json!(-1.5), json!({"size": []}), json!([7, {"volid": 1}])] {
            let driver = Driver::new(sim!());
            driver.apply(address, &config).await;
            driver
                .sim
                .inject(On::request("GET", "*").always(), Fault::Raw(200, json!({"data": data}).to_string().into()));
            driver.refresh(address).await.unwrap_err().assert_says("The reply from /nodes/pve/storage/local/content");
        }
    }
}

#[tokio::test]
async fn telmates_iso_is_fetched_verified_and_imported() {
    const ADDRESS: &str = "proxmox_storage_iso.a";
    let (driver, (url, _)) = (Driver::new(sim!()), web_server("one").await);
    let config = json!({"pve_node": "pve", "storage": "local", "filename": "a.iso", "url": url, "checksum": sha256("one").await});
    let wrong = merged(&config, &json!({"checksum": "0".repeat(32), "checksum_algorithm": "md5"}));
    driver.try_apply(ADDRESS, &wrong).await.unwrap_err().assert_says("checksum mismatch");
    assert_eq!(driver.sim.file("pve", ISO), None);
    assert_eq!(driver.apply(ADDRESS, &config).await["id"], ISO);
    assert_holds(&driver, ISO, "one");

    driver.forget(ADDRESS);
    driver.import(ADDRESS, "pve/local:iso/a.iso").await.unwrap();
    assert_updates_in_place(&driver, ADDRESS, &config).await;
    driver.destroy(ADDRESS).await.unwrap();
    driver.sim.put_file("pve", ISO, "mine").unwrap();
    driver.try_apply(ADDRESS, &config).await.unwrap_err().assert_says("already exists");
}

#[tokio::test(start_paused = true)]
async fn f16_a_file_on_a_dead_node_is_never_taken_for_deleted() {
    let (driver, config) = (Driver::new(sim!(nodes: 2)), download(json!({"node_name": "pve2"})));
    driver.apply(DOWNLOAD, &config).await;
    driver.sim.set_node_down("pve2", true).unwrap();
    driver.refresh(DOWNLOAD).await.unwrap_err().assert_says("node is up");
    let nodes = driver.data("proxmox_virtual_environment_nodes", &json!({})).await.unwrap();
    assert_eq!((nodes["names"].to_json(), nodes["online"].to_json()), (json!(["pve", "pve2"]), json!([true, false])));

    driver.sim.set_node_down("pve2", false).unwrap();
    driver.sim.call("DELETE", &format!("/nodes/pve2/storage/local/content/{ISO}"), Json::Null).await.unwrap();
    let Planned { action, plan } = driver.plan(DOWNLOAD, &config).await;
    assert_eq!((action, plan.planned["id"].text()), (Action::Create, ISO));
}

#[tokio::test(start_paused = true)]
async fn an_oci_image_is_pulled_named_and_repaired() {
    let (driver, config) = (Driver::new(sim!()), on_local(json!({"reference": "docker.io/library/nginx:1.27"})));
    assert_eq!(driver.apply(OCI, &config).await["id"], "local:vztmpl/nginx_1.27.tar");
    driver.sim.put_file("pve", "local:vztmpl/nginx_1.27.tar", "damaged").unwrap();
    assert_updates_in_place(&driver, OCI, &config).await;

    driver.sim.put_file("pve", "local:vztmpl/web.tar", "mine").unwrap();
    let named = merged(&config, &json!({"file_name": "web.tar"}));
    driver.try_apply(OCI, &named).await.unwrap_err().assert_says("already exists");
    assert!(driver.apply(OCI, &merged(&named, &json!({"overwrite_unmanaged": true}))).await["size"] != 4);
    Driver::new(sim!(pve: Release::V8)).try_apply(OCI, &config).await.unwrap_err().assert_says("needs Proxmox VE 9");
}

#[tokio::test(start_paused = true)]
async fn the_data_sources_fill_in_every_output() {
    let driver = Driver::new(sim!());
    let data = async |name, config| driver.data(name, &config).await.unwrap();
    let file = on_local(json!({"content_type": "iso", "file_name": "tiny.iso"}));
    let expected = merged(&file, &json!({"id": "local:iso/tiny.iso", "file_format": "iso", "file_size": 368_640}));
    assert_eq!(merged(&json!({}), &data("proxmox_file", file.clone()).await.to_json()), expected);
    driver
        .data("proxmox_file", &merged(&file, &json!({"file_name": "b.iso"})))
        .await
        .unwrap_err()
        .assert_says("no file local:iso/b.iso");
    let files = data("proxmox_files", on_local(json!({"file_name_regex": r"\.gz$"}))).await;
    assert_eq!(
        files["files"].items().iter().map(|file| file["id"].text()).collect::<Vec<_>>(),
        ["local:vztmpl/tiny.tar.gz"]
    );

    let stores =
        data("proxmox_datastores", json!({"node_name": "pve", "filters": {"content_types": ["images"]}})).await;
    assert_eq!(
        stores["datastores"].items().iter().map(|store| store["id"].text()).collect::<Vec<_>>(),
        ["local-lvm", "other", "shared"]
    );
    for (object, outputs) in [
        (stores["datastores"][0].clone(), 11),
        (data("proxmox_version", json!({})).await, 4),
        (data("proxmox_virtual_environment_node", json!({"node_name": "pve"})).await, 11),
        (data("proxmox_virtual_environment_nodes", json!({})).await, 10),
    ] {
        assert_eq!(object.entries().filter(|(_, value)| value.is_set()).count(), outputs, "{object}");
    }
}

fn every_field(name: &'static str, base: Json) -> EveryField {
    EveryField::new(name, base)
        .import_id(|state| format!("{}/{}", state["node_name"], state["id"]))
        .sample("node_name", "pve2", "pve")
        .sample("datastore_id", "shared", "local")
}

#[tokio::test(start_paused = true)]
async fn every_field_of_a_download_and_an_image() {
    let driver = Driver::new(sim!(nodes: 2));
    let [first, second] = ["1", "2"].map(|digit| digit.repeat(64));
    let pinned = json!({"checksum": first, "checksum_algorithm": "sha256"});
    every_field("proxmox_download_file", download(json!({})))
        .sample("url", "https://images.test/b.iso", URL)
        .sample("file_name", "b.iso", "c.iso")
        .sample("checksum", first, second)
        .along_with("checksum", pinned.clone())
        .along_with("checksum_algorithm", pinned)
        .tested_elsewhere(["content_type"])
        .run(&driver)
        .await;
    every_field("proxmox_oci_image", on_local(json!({"reference": "images.test/web:1"})))
        .sample("reference", "images.test/web:2", "images.test/web:3")
        .sample("file_name", "b.tar", "c.tar")
        .run(&driver)
        .await;
}

#[tokio::test(start_paused = true)]
async fn every_field_of_an_upload() {
    let folder = tempfile::tempdir().unwrap();
    let [first, second] = ["b.iso", "c.iso"].map(|name| {
        let path = folder.path().join(name);
        std::fs::write(&path, name).unwrap();
        path.display().to_string()
    });
    let local = json!({"source_raw": null, "source_file": [{"path": first, "file_name": "d.iso"}]});
    every_field("proxmox_virtual_environment_file", raw("a.iso", "x"))
        .along_with("source_file", local)
        .sample("source_file.path", first, second)
        .tested_elsewhere(["source_raw.file_name", "source_file.file_name"])
        .tested_elsewhere(["content_type", "file_mode", "source_file.checksum"])
        .run(&Driver::new(sim!(nodes: 2)))
        .await;
}

#[tokio::test(start_paused = true)]
async fn timeout_upload_ends_the_wait_for_a_silent_source() {
    let silent = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/a.iso", silent.local_addr().unwrap());
    for seconds in [3, 7] {
        let (driver, started) = (Driver::new(sim!()), tokio::time::Instant::now());
        let config = on_local(json!({"source_file": [{"path": url}], "timeout_upload": seconds}));
        driver.try_apply(FILE, &config).await.unwrap_err();
        assert_eq!(started.elapsed().as_secs(), seconds);
        assert_eq!(take_writes(&driver.sim), [""; 0]);
    }
}

#[tokio::test]
async fn every_field_of_telmates_iso() {
    let (url, _) = web_server("one").await;
    let base = json!({"pve_node": "pve", "storage": "local", "filename": "a.iso", "url": url});
    EveryField::new("proxmox_storage_iso", base)
        .without_import()
        .sample("pve_node", "pve2", "pve")
        .sample("storage", "shared", "local")
        .sample("filename", "b.iso", "c.img")
        .sample("url", format!("{url}1"), format!("{url}2"))
        .tested_elsewhere(["checksum", "checksum_algorithm", "timeouts"])
        .run(&Driver::new(sim!(nodes: 2)))
        .await;
}
