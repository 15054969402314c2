//! Table entries that Telmate's guests share.

use pve::Size;
use pve_guest::{Drive, Extent, keys};

use crate::guest::fields::{self, key_lines, spaced, trimmed};
use crate::prelude::*;

pub fn description() -> Field {
    fields::description().default("Managed by Terraform.").absent("").doc("Notes about the guest, in Markdown.")
}

pub fn tags() -> Field {
    string("tags")
        .normalize(|tags| keys::words(tags.trim()).join(";"))
        .pattern(r"(\w[\w+.-]*;?)*", "tags of letters, digits and the marks _ + . -, separated by semicolons")
        .same_if(|prior, new| keys::words(&prior.text().to_lowercase()) == keys::words(&new.text().to_lowercase()))
        .doc("Tags, separated by semicolons or commas.")
}

/// A number that 0 leaves unset.
pub fn optional_number(name: &'static str) -> Field {
    int(name).zero_means_unset()
}

pub fn storage() -> Field {
    string("storage").unsent().normalize(trimmed).without_commas()
}

pub fn size() -> Field {
    string("size")
        .unsent()
        .normalize(|text| parse_size(text).map_or_else(|_| trimmed(text), |size| size.to_string()))
        .check(|size| {
            size.non_empty().map_or(Ok(()), |text| {
                parse_size(text).map(drop).map_err(|_| "It must be a size, such as 512M, 10G or 2T.".to_owned())
            })
        })
        .doc("Size, such as `10G`. A bare number is GiB. It can only grow.")
}

fn parse_size(text: &str) -> pve::Result<Size> {
    Size::parse_in(text, Size::gib(1))
}

pub fn extent(item: &Value) -> Option<Extent> {
    parse_size(item["size"].text()).ok().filter(|size| size.bytes() > 0).map(Extent::Exactly)
}

pub fn shown_size(drive: &Drive) -> Value {
    drive.size.map(|size| size.to_string()).into()
}

pub fn name_servers() -> Field {
    string("nameserver").normalize(spaced).doc("Name servers, separated by spaces. By default the node's.")
}

pub fn search_domain() -> Field {
    string("searchdomain").normalize(spaced).doc("Search domain. By default the node's.")
}

pub fn public_keys(name: &'static str) -> Field {
    string(name).same_if(|prior, new| key_lines(prior) == key_lines(new))
}

/// A property string whose parts may come in any order.
pub fn property_text(name: impl Into<std::borrow::Cow<'static, str>>) -> Field {
    string(name)
        .normalize(|text| text.split(',').map(str::trim).filter(|part| !part.is_empty()).collect::<Vec<_>>().join(","))
        .same_if(|prior, new| keys::words(prior.text()) == keys::words(new.text()))
}

/// Proxmox lets `order=` be left out.
pub fn startup_text() -> Field {
    fn parts(text: &Value) -> Vec<&str> {
        let mut parts: Vec<&str> =
            keys::words(text.text()).into_iter().map(|part| part.trim_start_matches("order=")).collect();
        parts.sort_unstable();
        parts
    }
    property_text("startup")
        .pattern(r"((order=|up=|down=)?-?\d+(,|$))*", "like order=1,up=30,down=60")
        .same_if(|prior, new| parts(prior) == parts(new))
}

pub fn startup_shutdown() -> Field {
    let rename = |field: &Field| match &*field.name {
        "up_delay" => field.clone().named("startup_delay"),
        "down_delay" => field.clone().named("shutdown_timeout"),
        _ => field.clone(),
    };
    let startup = fields::startup();
    let parts: Table = startup.shape.table().into_iter().flat_map(Table::fields).map(rename).collect();
    block("startup_shutdown", parts).api("startup").always_sent().implied().doc(startup.doc)
}

pub fn mac(name: &'static str) -> Field {
    fields::mac_address(name)
        .optional_computed()
        .convert(Value::clone, |mac| mac.text().to_lowercase().into())
        .doc("MAC address. By default Proxmox chooses one.")
}
