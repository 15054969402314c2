//! Finds a guest's slots in a state, in whichever of Telmate's syntaxes they are written.
//!
//! A family of slots is a list of blocks (`disk { slot = "scsi0" }`), or a tree with a block for each slot, which may
//! hold one of several variants (`disks { scsi { scsi0 { cdrom {} } } }`).
//!
//! Invariant: only slots that the state names are read, so what others attach is never shown, and never removed.

use std::ops::Range;

use pve_guest::{Observed, Properties, Setting, Spec, Want, keys};

use crate::guest::binding;
use crate::prelude::*;

pub const IGNORE: &str = "ignore";

pub struct Family {
    /// What comes before a slot's number in Proxmox's key. Empty where slots are written out in full.
    pub prefix: &'static str,
    pub list: &'static str,
    pub key: Key,
    /// Empty if there is no tree.
    pub tree: &'static str,
}

/// How a block of the list says which slot it is.
pub enum Key {
    Field(&'static str),
    Position,
    /// There is one slot, and `prefix` is its whole key.
    Only,
}

#[derive(Clone)]
pub struct Entry<'a> {
    pub slot: String,
    /// The name of the block within a tree's slot, or else empty.
    pub variant: &'a str,
    pub table: &'a Table,
    pub item: &'a Value,
}

/// The blocks of a tree for the slots `name0`, `name1` and so on. They share one table.
pub fn slot_blocks(name: &str, numbers: Range<usize>, table: impl Into<Table>, doc: &'static str) -> Vec<Field> {
    let table = table.into();
    numbers.map(|number| block(format!("{name}{number}"), table.clone()).doc(doc)).collect()
}

/// Blocks of which a slot holds one.
pub fn variants(blocks: Vec<(&'static str, Vec<Field>, &'static str)>) -> Vec<Field> {
    let names: Vec<&str> = blocks.iter().map(|(name, ..)| *name).collect();
    let exclusive = |(at, (name, fields, doc))| {
        names[..at].iter().fold(block(name, fields).doc(doc), |field, other| field.conflicts_with(other))
    };
    blocks.into_iter().enumerate().map(exclusive).collect()
}

pub fn inner<'a>(table: &'a Table, name: &str) -> Option<&'a Table> {
    table.field(name)?.shape.table()
}

impl Family {
    pub const fn only(list: &'static str, slot: &'static str) -> Self {
        Self { prefix: slot, list, key: Key::Only, tree: "" }
    }

    pub const fn listed(list: &'static str, prefix: &'static str, key: Key) -> Self {
        Self { prefix, list, key, tree: "" }
    }

    pub const fn or_tree(self, tree: &'static str) -> Self {
        Self { tree, ..self }
    }

    pub fn has(&self, key: &str) -> bool {
        match self.key {
            Key::Only => key == self.prefix,
            _ if self.prefix.is_empty() => keys::is_bus_slot(key),
            _ => keys::family(key) == self.prefix && keys::index(key).is_some(),
        }
    }

    /// The attribute in which `state` has these slots.
    pub fn attribute(&self, state: &Value) -> &'static str {
        if state[self.tree].is_zero() { self.list } else { self.tree }
    }

    pub fn entries<'a>(&self, table: &'a Table, state: &'a Value) -> Vec<Entry<'a>> {
        let listed = state[self.list].items().iter().enumerate();
        let mut entries: Vec<Entry> =
            listed.filter_map(|(index, item)| self.listed_entry(table, index, item)).collect();
        self.collect(table, self.tree, &state[self.tree], &mut entries);
        entries
    }

    /// Rewrites each entry with `change`, which drops one by giving nothing. In a tree, `variant` first says which
    /// block the slot is to hold.
    pub fn edit(
        &self,
        table: &Table,
        state: &mut Value,
        variant: &dyn Fn(&Entry) -> Option<&'static str>,
        change: &dyn Fn(&Entry) -> Option<Value>,
    ) {
        if let Value::List(items) = &state[self.list] {
            let edited = |(index, item)| {
                self.listed_entry(table, index, item).map_or_else(|| Some(item.clone()), |entry| change(&entry))
            };
            let items: Vec<Option<Value>> = items.iter().enumerate().map(edited).collect();
            // Closing a gap would move the later blocks to other slots.
            let gap = matches!(self.key, Key::Position).then(Value::empty);
            let count = items.iter().rposition(Option::is_some).map_or(0, |last| last + 1);
            state.set(
                self.list,
                items.into_iter().take(count).filter_map(|item| item.or(gap.clone())).collect::<Value>(),
            );
        }
        self.edit_tree(table, self.tree, state, variant, change);
    }

    /// Gives the list a block for each slot that `guest` uses, as an import starts.
    pub fn name_all(&self, table: &Table, guest: &Observed, state: &mut Value) {
        let mut slots: Vec<&String> = guest.config.keys().filter(|key| self.has(key)).collect();
        slots.sort_by_key(|slot| keys::index(slot));
        let by_name = |key| {
            inner(table, self.list)
                .and_then(|table| table.field(key))
                .is_some_and(|field| matches!(field.shape, Shape::String))
        };
        let items: Value = match self.key {
            Key::Field(key) if by_name(key) => slots.iter().map(|slot| Value::empty().with(key, *slot)).collect(),
            Key::Field(key) => slots.iter().map(|slot| Value::empty().with(key, keys::index(slot))).collect(),
            // Proxmox has at most 256 slots of a family, so a larger number in a reply must not size a list.
            Key::Position => vec![
                Value::empty();
                slots.last().and_then(|slot| keys::index(slot)).map_or(0, |last| last.min(255) + 1)
            ]
            .into(),
            Key::Only => slots.iter().map(|_| Value::empty()).collect(),
        };
        state.set(self.list, items);
    }

    /// Adds to `shape` the slots that only `planned` has.
    pub fn widen(&self, table: &Table, shape: &mut Value, planned: &Value) {
        let known: Vec<String> = self.entries(table, shape).into_iter().map(|entry| entry.slot).collect();
        let added = self.entries(table, planned).into_iter().filter(|entry| !known.contains(&entry.slot));
        if planned[self.tree].is_zero() {
            let items: Value = shape[self.list].items().iter().chain(added.map(|entry| entry.item)).collect();
            shape.set(self.list, items);
        } else {
            graft(shape, self.tree, &planned[self.tree]);
        }
    }

    /// Wants each slot to be the property string that its table describes, after `finish` has seen it.
    pub fn lower(
        &self,
        table: &Table,
        state: &Value,
        spec: &mut Spec,
        finish: fn(&Entry, &mut Properties),
    ) -> Result<()> {
        for entry in self.entries(table, state) {
            let mut properties = binding::properties(entry.table, entry.item)?;
            finish(&entry, &mut properties);
            spec.settings.insert(entry.slot, Want::Set(Setting::Properties(properties)));
        }
        Ok(())
    }

    /// The reverse of [`Self::lower`].
    pub fn lift(
        &self,
        table: &Table,
        guest: &Observed,
        state: &mut Value,
        variant: fn(&Observed, &str) -> Option<&'static str>,
        finish: fn(&Entry, &Observed, &mut Value),
    ) {
        let read = |entry: &Entry| {
            let mut item = binding::read_properties(entry.table, &guest.properties(&entry.slot), entry.item);
            finish(entry, guest, &mut item);
            guest.get(&entry.slot).map(|_| item)
        };
        self.edit(table, state, &|entry| variant(guest, &entry.slot), &read);
    }

    fn listed_entry<'a>(&self, table: &'a Table, index: usize, item: &'a Value) -> Option<Entry<'a>> {
        let slot = match self.key {
            Key::Only => self.prefix.to_owned(),
            Key::Position => format!("{}{index}", self.prefix),
            Key::Field(key) => self.slot(&item[key].to_string())?,
        };
        Some(Entry { slot, variant: "", table: inner(table, self.list)?, item })
    }

    fn slot(&self, written: &str) -> Option<String> {
        let number = keys::index(written)?;
        Some(if self.prefix.is_empty() { written.to_owned() } else { format!("{}{number}", self.prefix) })
    }

    fn tree_entry<'a>(&self, name: &str, table: &'a Table, node: &'a Value) -> Option<Entry<'a>> {
        let whole = Entry { slot: self.slot(name)?, variant: "", table, item: node };
        if node[IGNORE].is_true() {
            return Some(Entry { variant: IGNORE, ..whole });
        }
        if table.fields().iter().any(|field| field.presence == Presence::Required) {
            return Some(whole);
        }
        let (variant, blocks) = node.entries().find(|(_, blocks)| blocks[0].is_set())?;
        Some(Entry { variant, table: inner(table, variant)?, item: &blocks[0], ..whole })
    }

    fn collect<'a>(&self, outer: &'a Table, name: &str, blocks: &'a Value, entries: &mut Vec<Entry<'a>>) {
        let Some(table) = inner(outer, name).filter(|_| blocks[0].is_set()) else {
            return;
        };
        if keys::index(name).is_some() {
            return entries.extend(self.tree_entry(name, table, &blocks[0]));
        }
        for (name, blocks) in blocks[0].entries() {
            self.collect(table, name, blocks, entries);
        }
    }

    fn edit_tree(
        &self,
        outer: &Table,
        name: &str,
        owner: &mut Value,
        variant: &dyn Fn(&Entry) -> Option<&'static str>,
        change: &dyn Fn(&Entry) -> Option<Value>,
    ) {
        let (Some(table), [node]) = (inner(outer, name), owner.items_mut(name)) else {
            return;
        };
        if keys::index(name).is_none() {
            let names: Vec<String> = node.entries().map(|(name, _)| name.to_owned()).collect();
            return names.iter().for_each(|name| self.edit_tree(table, name, node, variant, change));
        }
        let Some(entry) = self.tree_entry(name, table, node).filter(|entry| entry.variant != IGNORE) else {
            return;
        };
        let edited = if entry.variant.is_empty() {
            change(&entry)
        } else {
            let variant = variant(&entry).unwrap_or(entry.variant);
            let item = if variant == entry.variant { entry.item } else { &Value::Null };
            let changed = inner(table, variant)
                .and_then(|table| change(&Entry { slot: entry.slot.clone(), variant, table, item }));
            changed.map(|item| node.clone().with(entry.variant, Value::Null).with(variant, [item]))
        };
        owner.set(name, edited.map(|node| [node]));
    }
}

/// Copies the slots of the tree `blocks` that `owner` lacks under `name`.
pub fn graft(owner: &mut Value, name: &str, blocks: &Value) {
    match owner.items_mut(name) {
        [] => owner.set(name, blocks),
        [node] if keys::index(name).is_none() => {
            blocks[0].entries().for_each(|(name, blocks)| graft(node, name, blocks))
        }
        _ => {}
    }
}
