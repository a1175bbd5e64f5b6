//! The moves that are due whatever the loads: off nodes that are lost or leaving, and into unused racks.

use std::cmp::Reverse;

use super::layout::{Item, Layout};
use super::scales::Scales;
use super::{NodeState, Reason};

/// Only begins reassignments. One drops a replica no sooner than its successor is in sync.
pub(super) fn evacuate(layout: &mut Layout<'_>) {
    let mut due = Vec::new();
    for (index, item) in layout.items.iter().enumerate() {
        due.extend(
            item.to.iter().filter_map(|&node| Some((index, node, reason_to_leave(layout, item, node)?))),
        );
    }
    // The small ones then fill the gaps.
    due.sort_by_key(|&(index, ..)| Reverse(layout.items[index].load.bytes));
    let mut scales = layout.replica_scales();
    for (index, from, reason) in due {
        let item = &layout.items[index];
        match successor(layout, &scales, item, from, reason) {
            Ok(to) => layout.relocate(&mut scales, index, from, to, reason),
            Err(problem) => {
                let (topic, partition, id) = (item.topic, item.key.1, layout.nodes[from].id);
                layout.note_obstacle(from, || {
                    format!("{topic}-{partition} cannot leave node {id}: {problem}.")
                });
            }
        }
    }
}

fn reason_to_leave(layout: &Layout<'_>, item: &Item<'_>, position: usize) -> Option<Reason> {
    let (node, partition) = (&layout.nodes[position], item.partition);
    let is_stranded = layout.image.is_moving(item.key)
        && partition.adding.contains(&node.id)
        && (node.is_lost || partition.offline.contains(&node.id));
    if is_stranded || node.is_lost && layout.circumstances.is_balancing {
        Some(Reason::Rebuild)
    } else {
        (node.state == NodeState::Leaving).then_some(Reason::Decommission)
    }
}

fn successor(
    layout: &Layout<'_>,
    scales: &Scales<3>,
    item: &Item<'_>,
    from: usize,
    reason: Reason,
) -> Result<usize, &'static str> {
    if !item.partition.has_leader() {
        return Err(
            "it has no leader to copy from; start a node that has its records, or hold an unclean election",
        );
    } else if layout.image.is_reassigned_by_hand(item.key, item.partition) {
        return Err("an operator's reassignment is under way; let it complete, or cancel it");
    }
    let to = best_place(layout, scales, item, from, |_| true)
        .ok_or("no other running node has room for it; add or start one")?;
    // A lost replica is better rebuilt in a rack that has one than not at all.
    let may_lose_rack = reason == Reason::Rebuild || layout.image.broker(layout.nodes[from].id).is_none();
    if !may_lose_rack && layout.crowd(item, from, from) == 0 && layout.crowd(item, from, to) > 0 {
        return Err(
            "it would be in fewer racks; add or start a node in a rack that it does not use otherwise",
        );
    }
    Ok(to)
}

/// In the rack that the partition uses least, a node that has its log, or else the least burdened.
fn best_place(
    layout: &Layout<'_>,
    scales: &Scales<3>,
    item: &Item<'_>,
    from: usize,
    is_allowed: impl Fn(usize) -> bool,
) -> Option<usize> {
    let rank = |node| (layout.crowd(item, from, node), !layout.has_log(item, node));
    let burden = |node| scales.burden(node, item.replica_weight());
    let able = layout.serving().filter(|&node| layout.can_take(item, node) && is_allowed(node));
    able.min_by(|&a, &b| rank(a).cmp(&rank(b)).then(burden(a).total_cmp(&burden(b))))
}

/// Moves one replica of each partition that crowds a rack while another has fewer.
pub(super) fn spread_over_racks(layout: &mut Layout<'_>) {
    // While racks are being introduced, a node without one may be anywhere.
    if layout.serving().any(|node| layout.nodes[node].rack.is_none()) {
        return;
    }
    let mut scales = layout.replica_scales();
    for index in 0..layout.items.len() {
        let item = &layout.items[index];
        let crowd = |node| layout.crowd(item, node, node);
        let burden = |node| scales.burden(node, item.replica_weight());
        let crowded = item.to.iter().copied().filter(|&node| item.is_free && crowd(node) > 0);
        let from = crowded.max_by(|&a, &b| crowd(a).cmp(&crowd(b)).then(burden(a).total_cmp(&burden(b))));
        let Some(from) = from else { continue };
        let is_better = |node| layout.crowd(item, from, node) < crowd(from);
        if let Some(to) = best_place(layout, &scales, item, from, is_better) {
            layout.relocate(&mut scales, index, from, to, Reason::Racks);
        }
    }
}
