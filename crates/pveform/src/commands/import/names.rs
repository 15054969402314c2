//! Names resources after their guests.

use std::collections::{HashMap, HashSet};

use tf_plugin::Found;

/// A valid name for each guest, and no two alike. Guests that share a name all get their id added to it.
pub fn unique<'a>(guests: impl Iterator<Item = &'a Found>) -> Vec<String> {
    let wishes: Vec<_> = guests.map(|guest| (identifier(&guest.display_name), &guest.state["id"])).collect();
    let mut bearers: HashMap<&str, usize> = HashMap::new();
    for (name, _) in &wishes {
        *bearers.entry(name).or_default() += 1;
    }
    let mut taken: HashSet<String> = bearers.keys().map(|name| name.to_string()).collect();
    let settle = |(wish, id): &(String, _)| {
        let mut name = wish.clone();
        while bearers[wish.as_str()] > 1 && !taken.insert(name.clone()) {
            name = format!("{name}_{id}");
        }
        name
    };
    wishes.iter().map(settle).collect()
}

fn identifier(name: &str) -> String {
    let name = (name.to_ascii_lowercase()).replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    if name.starts_with(|c: char| c.is_ascii_alphabetic()) { name } else { format!("guest_{name}") }
}
