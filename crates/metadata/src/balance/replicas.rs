//! Evens out what replicas cost a node: their number, their bytes, and what is written to them.

use super::Reason;
use super::layout::{Item, Layout};
use super::scales::{Offer, Scales};

pub(super) fn even_out(layout: &mut Layout<'_>) {
    layout.replica_scales().level(2 * layout.most_held(), |scales, from, to| {
        let given = offers(layout, from, to);
        if let Some(index) = best_move(layout, scales, &given, from, to) {
            layout.relocate(scales, index, from, to, Reason::Load);
        } else if let Some([out, back]) = scales.best_swap([from, to], &given, &offers(layout, to, from)) {
            layout.relocate(scales, out, from, to, Reason::Load);
            layout.relocate(scales, back, to, from, Reason::Load);
        } else {
            return false;
        }
        true
    });
}

fn offers(layout: &Layout<'_>, from: usize, to: usize) -> Vec<Offer<3>> {
    let movable = layout.nodes[from].held.iter().filter(|&&it| may_move(layout, &layout.items[it], from, to));
    movable.map(|&index| (index, layout.items[index].replica_weight())).collect()
}

fn best_move(
    layout: &Layout<'_>,
    scales: &Scales<3>,
    offers: &[Offer<3>],
    from: usize,
    to: usize,
) -> Option<usize> {
    let helpful = offers.iter().filter_map(|&(index, weight)| {
        let holders = &layout.items[index].from;
        // Sending on a replica that has not been copied yet costs nothing more.
        let is_gratis = !holders.contains(&from) || holders.contains(&to);
        Some((is_gratis, scales.relief(&[from, to], &[weight])?, scatter(index, to), index))
    });
    helpful
        .max_by(|a, b| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)).then(a.2.cmp(&b.2)))
        .map(|(.., index)| index)
}

fn may_move(layout: &Layout<'_>, item: &Item<'_>, from: usize, to: usize) -> bool {
    // One replica stays, so that the partition does not rest on new copies alone.
    let keeps_a_log = item.to.len() == 1
        || item.to.iter().chain([&to]).any(|node| *node != from && item.from.contains(node));
    item.is_free
        && keeps_a_log
        && layout.can_take(item, to)
        && layout.crowd(item, from, to) <= layout.crowd(item, from, from)
        && !layout.has_given_up(item, to)
}

/// Breaks ties so that a node gets some of every topic, and shares partitions with many others.
fn scatter(index: usize, node: usize) -> u64 {
    const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;
    let mixed = ((index as u64) << 20 | node as u64).wrapping_mul(GOLDEN_RATIO);
    (mixed ^ mixed >> 32).wrapping_mul(GOLDEN_RATIO)
}
