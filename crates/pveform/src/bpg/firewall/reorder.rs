//! Turns one list of rules into another in small steps.
//!
//! Invariant: no I/O. A rule that both lists hold is never removed, and a new one never takes effect above a rule
//! that should overrule it.

use std::collections::{BTreeSet, HashMap, VecDeque};

use similar::{Algorithm, DiffOp, capture_diff_slices};

use crate::table::Encoded;

/// A rule under the API's keys.
pub type Rule = Encoded;

/// Keys that do not change which rule it is.
const DETAILS: [&str; 3] = ["comment", "enable", "log"];

#[derive(Debug, PartialEq)]
pub enum Step {
    /// Proxmox only inserts at the top.
    Insert(Rule),
    /// Puts a rule before the one that is now at `before`, or last.
    Move {
        from: usize,
        before: usize,
    },
    Edit(usize, Rule),
    Delete(usize),
}

impl Step {
    /// Does to `list` what Proxmox does to its own.
    pub fn apply(self, list: &mut Vec<Rule>) {
        match self {
            Self::Insert(rule) => list.insert(0, rule),
            Self::Move { from, before } => shift(list, from, before),
            Self::Edit(position, rule) => list[position] = rule,
            Self::Delete(position) => drop(list.remove(position)),
        }
    }
}

pub fn steps(live: &[Rule], wanted: &[Rule]) -> Vec<Step> {
    // Each rule as it stands, with its index in `wanted` if it stays.
    let mut list: Vec<_> = partners(live, wanted).into_iter().zip(live.iter().cloned()).collect();
    let settled = already_in_order(&list.iter().filter_map(|(index, _)| *index).collect::<Vec<_>>());
    let position = |list: &[(Option<usize>, Rule)], index| list.iter().position(|(own, _)| *own == Some(index));
    // Among the leading rules that share one verdict, order decides nothing.
    let alike = wanted.iter().take_while(|rule| rule.get("action") == wanted[0].get("action")).count();

    let mut steps = Vec::new();
    for (index, rule) in wanted.iter().enumerate().rev().filter(|(index, _)| !settled.contains(index)) {
        let from = position(&list, index).unwrap_or_else(|| {
            let mut rule = rule.clone();
            if index >= alike {
                rule.insert("enable".into(), vec!["0".into()]);
            }
            steps.push(Step::Insert(rule.clone()));
            list.insert(0, (Some(index), rule));
            0
        });
        let before = position(&list, index + 1).unwrap_or(list.len());
        if before != from + 1 {
            steps.push(Step::Move { from, before });
            shift(&mut list, from, before);
        }
    }
    // Rules take effect from the top down and go from the bottom up, so none is ever without those above it.
    for (position, (index, rule)) in list.iter().enumerate() {
        let edited = index.map(|index| &wanted[index]).filter(|wanted| *wanted != rule);
        steps.extend(edited.map(|wanted| Step::Edit(position, wanted.clone())));
    }
    let obsolete = list.iter().enumerate().rev().filter(|(_, (index, _))| index.is_none());
    steps.extend(obsolete.map(|(position, _)| Step::Delete(position)));
    steps
}

/// For each live rule, the wanted one that it is: an equal one, or else one that differs only in details.
fn partners(live: &[Rule], wanted: &[Rule]) -> Vec<Option<usize>> {
    let mut partners = vec![None; live.len()];
    let mut unmatched: BTreeSet<_> = (0..wanted.len()).collect();
    for ignored in [&[][..], &DETAILS] {
        let essence = |rule: &Rule| -> Rule {
            rule.clone().into_iter().filter(|(key, _)| !ignored.contains(&key.as_str())).collect()
        };
        let mut candidates: HashMap<_, VecDeque<_>> = HashMap::new();
        for index in &unmatched {
            candidates.entry(essence(&wanted[*index])).or_default().push_back(*index);
        }
        for (partner, rule) in partners.iter_mut().zip(live).filter(|(partner, _)| partner.is_none()) {
            *partner = candidates.get_mut(&essence(rule)).and_then(VecDeque::pop_front);
            partner.map(|index| unmatched.remove(&index));
        }
    }
    partners
}

/// As many of `order` as possible that ascend, and so need no move.
fn already_in_order(order: &[usize]) -> BTreeSet<usize> {
    let mut sorted = order.to_vec();
    sorted.sort_unstable();
    let operations = capture_diff_slices(Algorithm::Myers, order, &sorted);
    let common = operations.iter().filter(|operation| matches!(operation, DiffOp::Equal { .. }));
    common.flat_map(|operation| order[operation.old_range()].iter().copied()).collect()
}

fn shift<T>(list: &mut Vec<T>, from: usize, before: usize) {
    let item = list.remove(from);
    list.insert(before - usize::from(before > from), item);
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rule(action: &str, port: u8, comment: u8) -> Rule {
        let values = [
            ("action", action.into()),
            ("dport", port.to_string()),
            ("comment", comment.to_string()),
            ("enable", "1".into()),
        ];
        values.map(|(key, value)| (key.into(), vec![value])).into()
    }

    #[test]
    fn any_list_becomes_any_other_and_shared_rules_are_never_absent() {
        let mut rng = fastrand::Rng::with_seed(44);
        for _ in 0..500 {
            let [mut list, wanted] = [(); 2].map(|()| {
                let length = rng.usize(..9);
                Vec::from_iter((0..length).map(|_| rule(["ACCEPT", "DROP"][rng.usize(..2)], rng.u8(..4), rng.u8(..2))))
            });
            let shared: Vec<_> = list.iter().filter(|rule| wanted.contains(rule)).cloned().collect();
            for step in steps(&list, &wanted) {
                step.apply(&mut list);
                assert!(shared.iter().all(|rule| list.contains(rule)));
            }
            assert_eq!(list, wanted);
        }
    }

    #[test]
    fn a_final_drop_never_acts_without_the_rule_that_admits_us() {
        let (admit, drop_all) = (rule("ACCEPT", 22, 0), rule("DROP", 0, 0));
        for mut list in [vec![], vec![admit.clone()]] {
            for step in steps(&list, &[admit.clone(), drop_all.clone()]) {
                step.apply(&mut list);
                assert_ne!(list.iter().find(|rule| rule["enable"] == ["1"]), Some(&drop_all));
            }
        }
    }
}
