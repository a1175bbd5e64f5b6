//! How uneven the nodes are in several kinds of load at once, and the search for steps that lessen it.
//!
//! A node's *strain* is the square of how far it lies outside the tolerance, summed over the kinds. Inside
//! the tolerance nothing pulls, so loads that merely waver move nothing.

use std::collections::BTreeSet;

/// A step must help even if its load were this much greater, so near ties are left alone.
const MARGIN: f64 = 1.25;
/// Less is rounding.
const LEAST_RELIEF: f64 = 1e-9;
/// The replicas and pairs of nodes that one search looks at. The next plan goes on from there.
const MAX_EFFORT: usize = 15_000_000;
/// How many of each node's partitions are tried for a swap.
const SWAP_SAMPLE: usize = 24;

/// A partition's position, and what it weighs.
pub(super) type Offer<const N: usize> = (usize, [f64; N]);

/// The first kind of load is a count.
pub(super) struct Scales<const N: usize> {
    /// Each node's distance from the mean, in `units`.
    deviations: Vec<[f64; N]>,
    units: [f64; N],
    /// The nodes that are compared.
    members: Vec<usize>,
    tolerance: f64,
}

impl<const N: usize> Scales<N> {
    /// A kind is measured against its mean, or its floor if that is more: a trickle is not worth a move.
    pub fn new(loads: &[[f64; N]], members: Vec<usize>, floors: [f64; N], tolerance: f64) -> Scales<N> {
        let total = |kind: usize| members.iter().map(|&node| loads[node][kind]).sum::<f64>();
        let means: [f64; N] = std::array::from_fn(|kind| total(kind) / members.len().max(1) as f64);
        let units: [f64; N] = std::array::from_fn(|kind| means[kind].max(floors[kind]));
        let deviation =
            |load: &[f64; N]| std::array::from_fn(|kind| (load[kind] - means[kind]) / units[kind]);
        Scales { deviations: loads.iter().map(deviation).collect(), units, members, tolerance }
    }

    pub fn shift(&mut self, weight: [f64; N], from: usize, to: usize) {
        for (kind, weight) in weight.into_iter().enumerate() {
            self.deviations[from][kind] -= weight / self.units[kind];
            self.deviations[to][kind] += weight / self.units[kind];
        }
    }

    /// How much this node already has of what `weight` would bring it.
    pub fn burden(&self, node: usize, weight: [f64; N]) -> f64 {
        (0..N).map(|kind| self.deviations[node][kind] * weight[kind] / self.units[kind]).sum()
    }

    /// By how much the strain falls if each node of `path` hands the next a weight. `None` if it does not.
    pub fn relief(&self, path: &[usize], weights: &[[f64; N]]) -> Option<f64> {
        self.relief_with_margin(path, weights, MARGIN)
    }

    fn relief_with_margin(&self, path: &[usize], weights: &[[f64; N]], margin: f64) -> Option<f64> {
        let strain = |deviation: f64| (deviation.abs() - self.tolerance).max(0.0).powi(2);
        let mut relief = 0.0;
        for (place, &node) in path.iter().enumerate() {
            let gained = place.checked_sub(1).map_or([0.0; N], |before| weights[before]);
            let lost = weights.get(place).copied().unwrap_or([0.0; N]);
            for (kind, deviation) in self.deviations[node].into_iter().enumerate() {
                let change = (gained[kind] - lost[kind]) / self.units[kind];
                relief += strain(deviation) - strain(deviation + change * margin);
            }
        }
        (relief > LEAST_RELIEF).then_some(relief)
    }

    /// For when any single step would upset the counts: what the first node should give, and get in return.
    pub fn best_swap(&self, nodes: [usize; 2], given: &[Offer<N>], taken: &[Offer<N>]) -> Option<[usize; 2]> {
        let sample = |all: &[Offer<N>]| {
            Vec::from_iter(all.iter().copied().step_by(all.len().div_ceil(SWAP_SAMPLE).max(1)))
        };
        let (given, taken) = (sample(given), sample(taken));
        let pairs = given.iter().flat_map(|given| taken.iter().map(move |taken| (given, taken)));
        let helpful = pairs.filter_map(|(&(first, out), &(second, back))| {
            let relief = |of_out: f64, of_back: f64| {
                let net = |kind| if kind == 0 { 0.0 } else { out[kind] * of_out - back[kind] * of_back };
                self.relief_with_margin(&nodes, &[std::array::from_fn(net)], 1.0)
            };
            // Two that are nearly alike are not worth it, and would soon be swapped back.
            Some((relief(MARGIN, 1.0)?.min(relief(1.0, MARGIN)?), [first, second]))
        });
        helpful.max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, swap)| swap)
    }

    /// Offers `step` each giver and taker, the furthest apart first, until it can do nothing for any.
    /// A step looks at about `effort` replicas, and returns whether it shifted something.
    pub fn level(&mut self, effort: usize, mut step: impl FnMut(&mut Scales<N>, usize, usize) -> bool) {
        // Nodes that were left at the edge would be pushed over it by the least wavering.
        if self.search(effort, &mut step) {
            self.tolerance /= 2.0;
            self.search(effort, &mut step);
        }
    }

    /// Returns whether any step was taken.
    fn search(&mut self, effort: usize, step: &mut impl FnMut(&mut Scales<N>, usize, usize) -> bool) -> bool {
        let mut has_shifted = false;
        let (mut fruitless, mut may_bear_fruit, mut spent) = (BTreeSet::new(), false, 0);
        while spent < MAX_EFFORT {
            spent += self.members.len().pow(2);
            let has_stepped = self.uneven_pairs().into_iter().any(|(from, to)| {
                if spent >= MAX_EFFORT || fruitless.contains(&(from, to)) {
                    return false;
                }
                spent += effort + effort.min(SWAP_SAMPLE).pow(2);
                step(self, from, to) || !fruitless.insert((from, to))
            });
            if has_stepped {
                (has_shifted, may_bear_fruit) = (true, !fruitless.is_empty());
            } else if std::mem::take(&mut may_bear_fruit) {
                fruitless.clear();
            } else {
                break;
            }
        }
        has_shifted
    }

    /// Two nodes that are close to each other are left alone even if both are far from the mean, as those of
    /// a small rack must be.
    fn uneven_pairs(&self) -> Vec<(usize, usize)> {
        let gap = |from: usize, to: usize| {
            let kinds = self.deviations[from].into_iter().zip(self.deviations[to]);
            let strained = kinds.filter(|&(high, low)| high > self.tolerance || low < -self.tolerance);
            strained.map(|(high, low)| high - low).fold(0.0, f64::max)
        };
        let all = self.members.iter().flat_map(|&from| self.members.iter().map(move |&to| (from, to)));
        let mut pairs = Vec::from_iter(
            all.map(|(from, to)| (gap(from, to), from, to)).filter(|&(gap, ..)| gap > self.tolerance),
        );
        pairs.sort_by(|a, b| b.0.total_cmp(&a.0));
        pairs.into_iter().map(|(_, from, to)| (from, to)).collect()
    }
}
