//! Tells which `mount_point` block stands for which mount point, since a block does not name its slot.
//!
//! Invariant: a block is never paired by position alone, and a pairing that could go two ways is an error.

use pve::Size;
use pve_guest::{Drive, Observed};

use super::{inner, silence};
use crate::guest::binding::{self, Silence};
use crate::prelude::*;

/// What a block's `volume` asks for.
#[derive(Clone, Copy, PartialEq)]
pub enum Source<'a> {
    /// A volume of the container's own on this storage.
    Storage(&'a str),
    /// This volume, or this path on the node.
    Named(&'a str),
}

impl<'a> Source<'a> {
    pub fn of(mount: &'a Value) -> Self {
        let volume = mount["volume"].text().trim();
        match volume.split_once(':').unwrap_or((volume, "")) {
            _ if volume.starts_with('/') => Self::Named(volume),
            (storage, rest) if rest.is_empty() || rest.parse::<f64>().is_ok() => Self::Storage(storage),
            _ => Self::Named(volume),
        }
    }
}

pub fn parse_size(text: &str) -> Option<Size> {
    Size::parse_in(text, Size::gib(1)).ok()
}

/// The size that a block gives, in `size` or as in `volume = "local-lvm:8"`.
pub fn size(mount: &Value) -> Option<Size> {
    let inline = || parse_size(mount["volume"].text().split_once(':')?.1);
    parse_size(mount["size"].text()).or_else(inline)
}

/// The volume or path that a block in the state stands for.
fn held(mount: &Value) -> &str {
    mount["path_in_datastore"].non_empty().unwrap_or(mount["volume"].text())
}

fn storage(mount: &Value) -> Option<&str> {
    held(mount).split(':').next().filter(|name| !name.starts_with('/'))
}

fn same_path(left: &Value, right: &str) -> bool {
    left["path"].as_str().is_some_and(|path| path.trim().trim_matches('/') == right.trim().trim_matches('/'))
}

/// Whether the item at one index on the left goes with the item at another on the right.
type Rule<'a> = &'a dyn Fn(usize, usize) -> bool;

/// The partner of each item on the left, by the first rule that gives it one candidate with no rival.
fn pair(left: usize, right: usize, rules: &[Rule]) -> Vec<Option<usize>> {
    let mut partners = vec![None; left];
    let mut taken = vec![false; right];
    for fits in rules {
        for item in 0..left {
            let mut candidates = (0..right).filter(|other| !taken[*other] && fits(item, *other));
            if let (None, Some(other), None) = (partners[item], candidates.next(), candidates.next())
                && !(0..left).any(|rival| rival != item && partners[rival].is_none() && fits(rival, other))
            {
                (partners[item], taken[other]) = (Some(other), true);
            }
        }
    }
    partners
}

/// The guest's mount points that the blocks of `shape` stand for, in that order. `everything` adds the others.
pub fn find<'a>(guest: &Observed, shape: &'a [Value], everything: bool) -> Vec<(&'a Value, Drive)> {
    let drives: Vec<Drive> = guest.slots("mp").into_iter().filter_map(|slot| guest.drive(slot)).collect();
    if everything {
        return drives.into_iter().map(|drive| (&Value::Null, drive)).collect();
    }
    let volume = |block: usize, drive: usize| held(&shape[block]) == drives[drive].volume;
    let path =
        |block: usize, drive: usize| same_path(&shape[block], drives[drive].properties.get("mp").unwrap_or_default());
    let slot = |block: usize, drive: usize| shape[block]["slot"] == drives[drive].slot.as_str();
    // The path comes before the volume here, because a migration may hand one volume's name to another.
    let rules: [Rule; 4] = [&|a, b| path(a, b) && slot(a, b), &|a, b| path(a, b) && volume(a, b), &path, &volume];
    let partners = pair(shape.len(), drives.len(), &rules);
    shape.iter().zip(partners).filter_map(|(block, partner)| Some((block, drives[partner?].clone()))).collect()
}

/// Plans each block against the mount point that it stands for, in place of the one at its position.
pub fn adjust(definition: &Definition, plan: &mut Plan) -> Result<()> {
    if plan.config["mount_point"].is_unknown() {
        return Ok(());
    }
    let (config, prior) = (plan.config["mount_point"].items(), plan.prior["mount_point"].items());
    let one = Definition { table: inner(&definition.table, "mount_point").clone(), ..definition.clone() };
    let silence = silence(&plan.planned);
    let mut planned = Vec::new();
    let partners = partners(config, prior)?;
    let reordered = (0..partners.len()).any(|index| partners[index].is_some_and(|was| was != index));
    for (block, partner) in config.iter().zip(partners) {
        let was = partner.map_or(&Value::Null, |index| &prior[index]);
        let is_new = was.is_null() && matches!(Source::of(block), Source::Storage(_));
        if is_new && size(block).is_none() && !block.has_unknown() && silence == Silence::Default {
            let summary = format!("The new mount point {} has no size", block["path"]);
            return Err(Diagnostic::error(summary, "Set size, as in \"10G\".").at("mount_point"));
        }
        let mut mount = plan_block(&one, block, was, !prior.is_empty());
        if silence == Silence::Untouched {
            binding::leave_untouched(&one.table, block, was, &mut mount);
        }
        planned.push(mount);
    }
    if planned.len() == prior.len() && prior.iter().all(|was| planned.contains(was)) {
        plan.planned.set("mount_point", &plan.prior["mount_point"]);
        return Ok(());
    }
    if prior.iter().any(|was| was["slot"].is_null()) {
        let detail = "The state does not say which slots the mount points have. Plan once without -refresh=false.";
        return Err(Diagnostic::error("mount_point cannot change before a refresh", detail).at("mount_point"));
    }
    // Once all is known the blocks may mean what the state has, and then be planned in its order.
    if reordered && planned.len() == prior.len() && plan.config["mount_point"].has_unknown() {
        plan.planned.set("mount_point", Value::Unknown);
    } else {
        plan.planned.set("mount_point", planned);
    }
    Ok(())
}

fn partners(config: &[Value], prior: &[Value]) -> Result<Vec<Option<usize>>> {
    let volume = |block: usize, was: usize| match Source::of(&config[block]) {
        Source::Named(name) => name == held(&prior[was]) || prior[was]["volume"] == name,
        Source::Storage(_) => false,
    };
    // A directory of the node cannot be moved to a storage.
    let path = |block: usize, was: usize| {
        let copies = matches!(Source::of(&config[block]), Source::Storage(name) if !name.is_empty());
        same_path(&config[block], prior[was]["path"].text()) && (!copies || storage(&prior[was]).is_some())
    };
    let alike = |block: usize, was: usize| {
        config[block]["path"].is_set() && storage(&prior[was]).map(Source::Storage) == Some(Source::of(&config[block]))
    };
    let renamed = |block: usize, was: usize| {
        alike(block, was) && size(&config[block]).is_none_or(|wanted| size(&prior[was]) == Some(wanted))
    };
    let rules: [Rule; 5] = [&|a, b| volume(a, b) && path(a, b), &volume, &path, &|a, b| path(a, b) && a == b, &renamed];
    let partners = pair(config.len(), prior.len(), &rules);

    let leaving: Vec<usize> = (0..prior.len()).filter(|was| !partners.contains(&Some(*was))).collect();
    for block in (0..config.len()).filter(|block| partners[*block].is_none() && !config[*block].has_unknown()) {
        let candidates: Vec<String> = leaving
            .iter()
            .filter(|was| volume(block, **was) || path(block, **was) || alike(block, **was))
            .map(|was| format!("{} (at {})", held(&prior[*was]), prior[*was]["path"]))
            .collect();
        if !candidates.is_empty() {
            return Err(Diagnostic::error(
                format!("It is unclear which volume belongs at {}", config[block]["path"]),
                format!(
                    "It could be {}, or a new one. To keep a volume, set the block's volume to its id. \
                     For a new one, remove the old block in one apply and add this one in the next.",
                    candidates.join(", ")
                ),
            )
            .at("mount_point"));
        }
    }
    Ok(partners)
}

fn plan_block(definition: &Definition, config: &Value, prior: &Value, others_exist: bool) -> Value {
    let mut plan = Plan { config: config.clone(), prior: prior.clone(), ..Plan::default() };
    definition.plan(&mut plan);
    let mut block = plan.planned;
    if prior.is_null() {
        // Once its path is known it may turn out to be one of the others, and take that one's spelling.
        if config["path"].is_unknown() && others_exist {
            block = block.with("volume", Value::Unknown).with("size", Value::Unknown);
        }
        return block;
    }
    let stays = match Source::of(config) {
        Source::Storage(name) => storage(prior) == Some(name),
        Source::Named(name) => name == held(prior) || prior["volume"] == name,
    };
    if config["volume"].is_unknown() && config["size"].is_zero() {
        block.set("size", Value::Unknown);
    }
    if !stays {
        return block.with("path_in_datastore", Value::Unknown);
    }
    if !config["size"].is_unknown() && size(config).is_none_or(|wanted| size(prior) == Some(wanted)) {
        block.set("size", &prior["size"]);
    } else if config["size"].is_zero() {
        block.set("size", size(config).map(|size| size.to_string()));
    }
    block.with("volume", &prior["volume"])
}

/// The prior state's mount points, and those that the plan adds.
pub fn widen(prior: &Value, planned: &Value) -> Value {
    let added = planned["mount_point"].items().iter().filter(|mount| mount["slot"].is_unknown());
    let all: Value = prior["mount_point"].items().iter().chain(added).collect();
    prior.clone().with("mount_point", all)
}
