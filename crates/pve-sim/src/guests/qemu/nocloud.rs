//! What cloud-init in a guest finds on a CD-ROM labelled `cidata`.

use std::collections::BTreeMap;

use ipnet::IpNet;

use crate::guests::config::Settings;
use crate::guests::op::Op;
use crate::guests::text::Props;

const SECTOR: usize = 2048;

/// A seed's files, by name.
#[derive(Clone, Debug, Default)]
pub struct NoCloud(pub BTreeMap<String, String>);

impl NoCloud {
    pub fn find(op: &Op, settings: &Settings) -> Option<Self> {
        settings.disks().iter().find_map(|(_, disk)| {
            let state = op.state();
            let file = state.storage.find(&op.node, &disk.volume)?;
            Self::read(file.blob.as_ref()?.bytes.as_ref()?).filter(|_| disk.is_cdrom())
        })
    }

    /// Reads the root of the Joliet tree, by the offsets in ECMA-119.
    fn read(image: &[u8]) -> Option<Self> {
        let number =
            |bytes: &[u8], at: usize| Some(u32::from_le_bytes(bytes.get(at..at + 4)?.try_into().ok()?) as usize);
        let extent = |record: &[u8]| {
            let start = number(record, 2)?.checked_mul(SECTOR)?;
            image.get(start..)?.get(..number(record, 10)?)
        };
        let mut descriptors = image.chunks_exact(SECTOR).skip(16);
        let label = descriptors.next()?[40..72].trim_ascii_end();
        let joliet = descriptors.find(|sector| sector.starts_with(b"\x02CD001"))?;
        let (mut records, mut files) = (extent(&joliet[156..])?, BTreeMap::new());
        while let Some(&length @ 34..) = records.first() {
            let (record, rest) = records.split_at_checked(length.into())?;
            if record[25] & 2 == 0 {
                let units = record[33..].get(..record[32].into())?.chunks_exact(2);
                let name = units.map(|unit| char::from(unit[1]));
                let name = name.take_while(|letter| *letter != ';').collect();
                files.insert(name, String::from_utf8_lossy(extent(record)?).into());
            }
            records = rest;
        }
        let complete = files.contains_key("meta-data") && files.contains_key("user-data");
        (label.eq_ignore_ascii_case(b"cidata") && complete).then_some(Self(files))
    }

    pub fn instance_id(&self) -> String {
        let mut words = self.words("meta-data");
        words.find(|word| word.trim_end_matches(':') == "instance-id");
        let id = words.find(|word| *word != ":");
        id.unwrap_or("nocloud").to_owned()
    }

    /// A NIC's addresses in the form of `ipconfigN`, if the seed configures the network.
    ///
    /// No YAML is parsed: a NIC's part runs from its MAC to the next, and without MACs all is the first NIC's.
    pub fn addresses(&self, mac: &str, is_first: bool) -> Option<Props> {
        self.0.get("network-config")?;
        let is_mac = |word: &str| word.len() == 17 && word.split(':').all(|part| part.len() == 2);
        let mut ours = is_first && !self.words("network-config").any(is_mac);
        let mut found = Props::parse("", "");
        for word in self.words("network-config") {
            if is_mac(word) {
                ours = word.eq_ignore_ascii_case(mac);
            }
            match (word.trim_end_matches(':'), word.parse::<IpNet>()) {
                _ if !ours => {}
                (_, Ok(net)) if net.addr() != net.network() => {
                    found.set(if net.addr().is_ipv4() { "ip" } else { "ip6" }, net);
                }
                ("dhcp" | "dhcp4", _) if found.get("ip").is_none() => found.set("ip", "dhcp"),
                ("dhcp6" | "ipv6_slaac", _) => found.set("ip6", "auto"),
                _ => {}
            }
        }
        Some(found)
    }

    fn words(&self, file: &str) -> impl Iterator<Item = &str> {
        let text = self.0.get(file).map_or("", String::as_str);
        text.split(|letter: char| letter.is_whitespace() || "\"',[]{}".contains(letter)).filter(|word| !word.is_empty())
    }
}
