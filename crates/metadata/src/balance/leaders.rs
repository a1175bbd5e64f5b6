//! Evens out how many partitions each node leads and what it sends for them. This copies nothing.

use std::collections::BTreeMap;

use super::Reason;
use super::layout::{Item, Layout};
use super::scales::{Offer, Scales};

/// For partitions led, and bytes sent a second.
const FLOORS: [f64; 2] = [1.0, (1 << 20) as f64];

fn weight(item: &Item<'_>) -> [f64; 2] {
    [1.0, item.sent_per_second() as f64]
}

pub(super) fn even_out(layout: &mut Layout<'_>) {
    let mut scales = layout.scales(FLOORS, |item, leads| if leads { weight(item) } else { [0.0; 2] });
    scales.level(2 * layout.most_held(), |scales, from, to| {
        let found = [direct, by_a_third, swap].into_iter().find_map(|way| way(layout, scales, from, to));
        let Some(handovers) = found else { return false };
        for (index, heir) in handovers {
            let item = &mut layout.items[index];
            scales.shift(weight(item), item.to[0], heir);
            let place = item.to.iter().position(|&node| node == heir).expect("the heir has a replica");
            item.to[..=place].rotate_right(1);
            layout.note_step(index, Reason::Leaders);
        }
        true
    });
}

/// Winding up a move elects the preferred leader, so one that changes no replica is enough.
pub(super) fn restore(layout: &mut Layout<'_>) {
    for index in 0..layout.items.len() {
        let item = &layout.items[index];
        if item.is_free && layout.changes_leader(item) {
            layout.note_step(index, Reason::Leaders);
        }
    }
}

/// Each partition with its next leader.
type Handovers = Vec<(usize, usize)>;

/// The partitions that `heir` follows and may lead.
fn inheritable<'a>(layout: &'a Layout<'_>, heir: usize) -> impl Iterator<Item = (usize, &'a Item<'a>)> {
    let held = layout.nodes[heir].held.iter().map(|&index| (index, &layout.items[index]));
    held.filter(move |(_, item)| may_inherit(layout, item, heir))
}

fn may_inherit(layout: &Layout<'_>, item: &Item<'_>, heir: usize) -> bool {
    item.is_free && item.to[0] != heir && !layout.has_given_up(item, heir)
}

fn offers(layout: &Layout<'_>, from: usize, to: usize) -> Vec<Offer<2>> {
    let shared = inheritable(layout, to).filter(|(_, item)| item.to[0] == from);
    shared.map(|(index, item)| (index, weight(item))).collect()
}

fn direct(layout: &Layout<'_>, scales: &Scales<2>, from: usize, to: usize) -> Option<Handovers> {
    let relief = |(index, weight)| Some((scales.relief(&[from, to], &[weight])?, index));
    let helpful = offers(layout, from, to).into_iter().filter_map(relief);
    helpful.max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, index)| vec![(index, to)])
}

fn swap(layout: &Layout<'_>, scales: &Scales<2>, from: usize, to: usize) -> Option<Handovers> {
    let [out, back] = scales.best_swap([from, to], &offers(layout, from, to), &offers(layout, to, from))?;
    Some(vec![(out, to), (back, from)])
}

/// For two nodes that share no suitable partition: a third takes one from the first, and gives one up.
fn by_a_third(layout: &Layout<'_>, scales: &Scales<2>, from: usize, to: usize) -> Option<Handovers> {
    let led = layout.nodes[from].held.iter().map(|&index| (index, &layout.items[index]));
    let mut offers = BTreeMap::new();
    for (index, item) in led.filter(|(_, item)| item.to[0] == from) {
        offers.extend(item.to.iter().filter(|&&it| may_inherit(layout, item, it)).map(|&it| (it, index)));
    }
    let helpful = inheritable(layout, to).filter_map(|(second, item)| {
        let (third, first) = (item.to[0], *offers.get(&item.to[0])?);
        let relief = scales.relief(&[from, third, to], &[weight(&layout.items[first]), weight(item)])?;
        Some((relief, [(first, third), (second, to)]))
    });
    helpful.max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, handovers)| handovers.into())
}
