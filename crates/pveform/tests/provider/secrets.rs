//! Plants a secret in every sensitive attribute of every type, and looks for it wherever it must not be.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use tf_plugin::Kind;

use crate::harness::*;

const SECRETS: [&str; 3] = ["Planted7Secret", "Planted8Secret", "Planted9Secret, =\"é\n"];
const MARK: &str = "Planted";

/// Whether `text` shows a secret, in the clear or under any layers of Base64.
fn shows_secret(text: &str) -> bool {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && !"+/".contains(c));
    let decoded = |word: &str| STANDARD.decode(format!("{word}{}", "=".repeat(word.len().wrapping_neg() % 4))).ok();
    let mut inner = words.filter(|word| word.len() > MARK.len()).filter_map(decoded);
    text.contains(MARK) || inner.any(|bytes| shows_secret(&String::from_utf8_lossy(&bytes)))
}

/// Makes each failure repeat all that has been sent.
fn echo_in_failures(driver: &Driver) {
    let sim = driver.sim.clone();
    driver.edit_replies(move |_, reply| {
        let text = reply.to_string();
        if text.contains("simulated") {
            let last = sim
                .requests()
                .into_iter()
                .rfind(|request| request.is_write() && !request.params.is_empty() && request.method != "DELETE");
            let echo = json!(last.map(|request| request.to_string()).unwrap_or_default()).to_string();
            *reply = serde_json::from_str(&text.replace("simulated", echo.trim_matches('"'))).unwrap();
        }
    });
}

/// Creates with one secret and changes to the next, while the `nth` request that carries one meets `fault`.
async fn attempt(example: &Example, leaf: &Leaf, fault: Option<(On, Fault)>) -> Result<Vec<On>, String> {
    let log = tempfile::NamedTempFile::new().unwrap();
    let mut stage = example.stage().await;
    stage.driver = stage.driver.with_provider(json!({"pm_log_enable": true, "pm_log_file": log.path()}));
    let driver = &stage.driver;
    echo_in_failures(driver);
    driver.sim.take_requests();
    fault.into_iter().for_each(|(on, fault)| driver.sim.inject(on, fault));

    let mut shown = Vec::new();
    for (version, secret) in (1..).zip(SECRETS) {
        let outcome = stage.run(&leaf.set_in(&stage.config, &json!(secret), version)).await;
        shown.extend(outcome.err().map(|failure| ("an error", failure.to_string())));
        let instance = driver.instance(&stage.address);
        shown.push(("the private state", format!("{:?}", instance.private)));
        let table = &stage.of.definition().table;
        let public = Leaf::all(table).into_iter().filter(|other| !other.is_secret() || other.field.write_only);
        shown.extend(public.map(|other| ("the state", other.value_in(&instance.state).to_json().to_string())));
    }
    shown.extend(driver.take_warnings().into_iter().map(|warning| ("a warning", warning)));
    shown.push(("the log", std::fs::read_to_string(log.path()).unwrap()));
    if let Some((place, text)) = shown.iter().find(|(_, text)| shows_secret(text)) {
        return Err(format!("it is in {place}: {text}"));
    }
    let requests = (1..).zip(driver.sim.requests());
    Ok(requests.filter(|(_, request)| shows_secret(&request.to_string())).map(|(nth, _)| On::nth(nth)).collect())
}

#[tokio::test(start_paused = true)]
async fn f41_no_secret_of_any_type_is_shown_even_if_proxmox_repeats_it() {
    let mut findings = Findings::default();
    for example in Example::in_process(&[Kind::Resource, Kind::DataSource, Kind::Ephemeral, Kind::Action]) {
        let leaves = Leaf::inputs(&example.of.unwrap().definition().table);
        for leaf in leaves.iter().filter(|leaf| leaf.is_secret()) {
            let trial = async {
                let carriers = attempt(&example, leaf, None).await?;
                eprintln!("{}.{} is sent {} times", example.title, leaf.path, carriers.len());
                for on in carriers {
                    for fault in [Fault::Refused, Fault::TaskFails] {
                        attempt(&example, leaf, Some((on.clone(), fault))).await?;
                    }
                }
                Ok(())
            };
            findings.check(format!("{}.{}", example.title, leaf.path), trial).await;
        }
    }
    findings.assert_none();
}
