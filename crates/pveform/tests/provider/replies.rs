//! Garbles each reply that each type gets. Nothing may panic, and nothing that exists may pass for deleted.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};

use tf_plugin::Kind;

use crate::harness::*;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Mutation {
    /// A number for a numeral and the reverse, as Perl does of itself.
    Retyped,
    Null,
    /// An array for an object, and an object for anything else.
    Reshaped,
    Missing,
    Huge,
    Negative,
    NonAscii,
}

use Mutation::*;

const MUTATIONS: [Mutation; 7] = [Retyped, Null, Reshaped, Missing, Huge, Negative, NonAscii];

#[derive(Clone, Copy, Debug)]
enum Garbling {
    /// Every value at this depth below `data`.
    Level(usize, Mutation),
    /// The `n`th key of each row of a list is missing.
    Without(usize),
    /// One scalar in four, each in a way of its own.
    Scattered { seed: u64 },
}

impl Mutation {
    fn of(self, value: &Json) -> Option<Json> {
        let numbers = |with: &str| regex_numbers().replace_all(value.as_str().unwrap_or("0"), with).into_owned();
        Some(match (self, value) {
            (Retyped, Json::String(text)) => text.parse::<u32>().map_or(value.clone(), Json::from),
            (Retyped, Json::Number(number)) => number.to_string().into(),
            (Retyped, _) => value.clone(),
            (Null, _) => Json::Null,
            (Reshaped, Json::Object(_)) => json!([value]),
            (Reshaped, _) => json!({"0": value}),
            (Missing, _) => return None,
            (Huge, Json::String(_)) => numbers("18446744073709551615").into(),
            (Huge, _) => u64::MAX.into(),
            (Negative, Json::String(_)) => numbers("-1").into(),
            (Negative, _) => i64::MIN.into(),
            (NonAscii, Json::String(text)) => text.replace(|c: char| c.is_ascii_alphanumeric(), "日").into(),
            (NonAscii, _) => "é日".into(),
        })
    }
}

fn regex_numbers() -> &'static regex::Regex {
    static NUMBERS: std::sync::LazyLock<regex::Regex> =
        std::sync::LazyLock::new(|| regex::Regex::new("[0-9]+").unwrap());
    &NUMBERS
}

impl Garbling {
    /// Those that change `reply`, each in another way.
    fn all_for(reply: &Json) -> Vec<Self> {
        let levels = (0..4).flat_map(|depth| MUTATIONS.map(|mutation| Self::Level(depth, mutation)));
        let mut results = BTreeSet::from([reply.to_string()]);
        let keys = reply[0].as_object().map_or(0, |row| row.len().min(10));
        let all = levels.chain((0..keys).map(Self::Without)).chain((0..4).map(|seed| Self::Scattered { seed }));
        all.filter(|garbling| results.insert(garbling.apply(reply).to_string())).collect()
    }

    fn apply(self, reply: &Json) -> Json {
        let mut random = fastrand::Rng::with_seed(match self {
            Self::Scattered { seed } => seed,
            _ => 0,
        });
        self.walk(reply, 0, &mut random).unwrap_or_default()
    }

    fn walk(self, value: &Json, depth: usize, random: &mut fastrand::Rng) -> Option<Json> {
        let mut inner = |item| self.walk(item, depth + 1, random);
        match (self, value) {
            (Self::Level(level, mutation), _) if level == depth => mutation.of(value),
            (Self::Without(n), Json::Object(row)) => {
                let kept = row.iter().enumerate().filter(|(index, _)| *index != n);
                Some(kept.map(|(_, (key, item))| (key, item.clone())).collect())
            }
            (_, Json::Array(items)) => Some(items.iter().filter_map(inner).collect()),
            (_, Json::Object(entries)) => {
                Some(entries.iter().filter_map(|(key, item)| Some((key, inner(item)?))).collect())
            }
            (Self::Scattered { .. }, _) if random.u8(..4) == 0 => random.choice(MUTATIONS)?.of(value),
            _ => Some(value.clone()),
        }
    }

    /// Whether Proxmox would answer like this if the object were gone: with other names, or with fewer entries.
    fn may_mean_absence(self, reply: &Json) -> bool {
        match self {
            Self::Scattered { .. } => true,
            Self::Level(0, _) | Self::Without(_) => false,
            Self::Level(1, Missing) => true,
            Self::Level(2, Missing) => reply.is_object(),
            Self::Level(depth, mutation) => depth > 2 || matches!(mutation, Huge | Negative | NonAscii) && depth > 1,
        }
    }
}

/// Each request, such as `GET /version`, with its reply's `data`.
type Exchanges = Vec<(String, Json)>;

async fn record(driver: &Driver, work: impl Future<Output = Result<Value, Failure>>) -> Exchanges {
    let exchanges = Arc::new(Mutex::new(Vec::new()));
    let log = exchanges.clone();
    driver.edit_replies(move |request, reply| log.lock().unwrap().push((request.to_owned(), reply["data"].clone())));
    _ = work.await;
    std::mem::take(&mut exchanges.lock().unwrap())
}

/// Changes the `data` of the `index`th reply from now, and of its first repeat, so that a plan and its apply agree.
fn replace(driver: &Driver, index: usize, change: impl Fn(&Json) -> Json + Send + 'static) {
    let (mut count, mut first) = (0.., None);
    driver.edit_replies(move |request, reply| {
        if count.next() == Some(index) {
            first = Some(request.to_owned());
        } else if first.take_if(|first| first == request).is_none() {
            return;
        }
        reply["data"] = change(&reply["data"]);
    });
}

/// A request without the names and ids in its path.
fn route(request: &str) -> String {
    const FOLLOWED_BY_A_NAME: &str = "nodes qemu lxc tasks storage content users token groups roles domains pools zones vnets subnets \
        network aliases ipset rules resources backup pci usb dir server snapshot";
    let segments: Vec<_> = request.split('/').collect();
    let kept = segments
        .windows(2)
        .map(|pair| if FOLLOWED_BY_A_NAME.split(' ').any(|word| word == pair[0]) { "*" } else { pair[1] });
    kept.fold(segments[0].to_owned(), |route, segment| route + "/" + segment)
}

/// What Proxmox itself answered to reads, by route. A reply is kept if it has a key that no earlier one has.
fn recorded() -> BTreeMap<String, Vec<Json>> {
    let (mut replies, mut seen) = (BTreeMap::<_, Vec<_>>::new(), BTreeSet::new());
    let folder = shared("pve/recordings").into_iter().flat_map(|folder| std::fs::read_dir(folder).unwrap());
    let files: BTreeSet<_> = folder.map(|entry| entry.unwrap().path()).collect();
    for file in files.iter().filter(|file| file.extension().is_some_and(|kind| kind == "jsonl")) {
        for line in std::fs::read_to_string(file).unwrap().lines() {
            let line: Json = serde_json::from_str(line).unwrap();
            if line["method"] != "GET" || line["status"] != 200 {
                continue;
            }
            let (route, data) = (route(&format!("GET {}", line["path"].as_str().unwrap())), &line["body"]["data"]);
            let objects =
                data.as_array().map_or(std::slice::from_ref(data), Vec::as_slice).iter().filter_map(Json::as_object);
            let keys = objects
                .flat_map(|object| object.keys().map(String::as_str).chain(object.get("key").and_then(Json::as_str)));
            let before = seen.len();
            seen.extend(keys.map(|key| (route.clone(), key.trim_end_matches(|c: char| c.is_ascii_digit()).to_owned())));
            if seen.len() > before {
                replies.entry(route).or_default().push(data.clone());
            }
        }
    }
    replies
}

async fn garble_reads(kind: Kind) {
    let (mut findings, recorded) = (Findings::default(), recorded());
    for example in Example::in_process(&[kind]) {
        let stage = example.stage().await;
        let (driver, address) = (&stage.driver, &stage.address);
        let first = stage.run(&stage.config).await;
        let id = first.as_ref().map_or(String::new(), |state| state["id"].to_string());
        findings.check(example.title.clone(), async { first.map(drop).map_err(|failure| failure.to_string()) }).await;
        let id = [id.as_str()].into_iter().chain(stage.of.definition().import_id);
        let saved = driver.instance(address);
        let mut import_id = None;
        for id in id.filter(|_| kind == Kind::Resource) {
            if driver.import(address, id).await.is_ok() {
                import_id = Some(id);
            }
        }
        for import_id in [None].into_iter().chain(import_id.map(Some)) {
            let read = async || match import_id {
                _ if kind != Kind::Resource => stage.run(&stage.config).await,
                Some(id) => driver.import(address, id).await,
                None => {
                    driver.save(address, saved.clone());
                    Ok(driver.try_plan(address, &stage.config).await?.plan.prior)
                }
            };
            for (index, (request, reply)) in record(driver, read()).await.into_iter().enumerate() {
                let title = format!("{}, {} {request}", example.title, import_id.map_or("reading", |_| "importing"));
                for garbling in Garbling::all_for(&reply) {
                    replace(driver, index, move |reply| garbling.apply(reply));
                    let trial = async {
                        match read().await {
                            Ok(Value::Null) if !garbling.may_mean_absence(&reply) => {
                                Err("it passed for deleted".into())
                            }
                            _ => Ok(()),
                        }
                    };
                    findings.check(format!("{title}, {garbling:?}"), trial).await;
                }
                for (seed, reply) in (0..).zip(recorded.get(&route(&request)).into_iter().flatten()) {
                    for reply in [reply.clone(), Garbling::Scattered { seed }.apply(reply)] {
                        let title = format!("{title}, {reply}");
                        replace(driver, index, move |_| reply.clone());
                        findings.check(title, async { read().await.map(drop).or(Ok(())) }).await;
                    }
                }
            }
        }
    }
    findings.assert_none();
}

#[tokio::test(start_paused = true)]
async fn garbled_replies_to_a_refresh_or_an_import() {
    garble_reads(Kind::Resource).await;
}

#[tokio::test(start_paused = true)]
async fn garbled_replies_to_a_data_source() {
    garble_reads(Kind::DataSource).await;
}

#[tokio::test(start_paused = true)]
async fn garbled_replies_to_a_create_or_a_destroy() {
    let (mut findings, mut seen) = (Findings::default(), BTreeSet::new());
    for example in Example::in_process(&[Kind::Resource, Kind::Ephemeral, Kind::Action]) {
        let live = async |stage: &Stage| {
            let state = stage.run(&stage.config).await?;
            if stage.of.kind == Kind::Resource {
                stage.driver.destroy(&stage.address).await?;
            }
            Ok(state)
        };
        let stage = example.stage().await;
        for (index, (request, reply)) in record(&stage.driver, live(&stage)).await.into_iter().enumerate() {
            // The client alone reads these, and always in the same way.
            let is_common = request.contains("/tasks") || request.ends_with("/version") || reply.is_null();
            let reader = (!is_common).then_some(stage.of.name);
            if !seen.insert((reader, (!reply.is_null()).then(|| route(&request)))) {
                continue;
            }
            for garbling in Garbling::all_for(&reply) {
                let trial = async {
                    let stage = example.stage().await;
                    replace(&stage.driver, index, move |reply| garbling.apply(reply));
                    live(&stage).await.map(drop).or(Ok(()))
                };
                findings.check(format!("{}, {request}, {garbling:?}", example.title), trial).await;
            }
        }
    }
    findings.assert_none();
}
