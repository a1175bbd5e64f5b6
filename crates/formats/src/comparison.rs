//! What the comparisons of two schemas have in common: findings, cycles, and a limit on the work.

use std::collections::{HashMap, HashSet};
use std::fmt::Display;

use crate::error::shortened;

/// One comparison names no more.
const MAX_FINDINGS: usize = 50;
const MAX_STEPS: usize = 2_000_000;
/// References lead deeper than the text of a schema does.
const MAX_DEPTH: usize = 300;

/// The places of a reader's and a writer's node.
pub type Pair = (usize, usize);

#[derive(Default)]
pub struct Comparison {
    findings: Vec<String>,
    /// Counts those that were too many to keep as well.
    faults: usize,
    path: Vec<String>,
    /// A pair that is being compared is taken to fit, and so a cycle ends.
    verdicts: HashMap<Pair, bool>,
    /// The pairs that fit, in order. Later ones may rest on an earlier one that turns out not to.
    trail: Vec<Pair>,
    /// The pairs that were compared while findings were kept.
    reported: HashSet<Pair>,
    is_probing: bool,
    depth: usize,
    steps: usize,
}

impl Comparison {
    pub fn finish(mut self) -> Vec<String> {
        if self.steps > MAX_STEPS {
            self.findings = vec!["TOO_COMPLEX at /: the schemas are too intricate to compare".to_owned()];
        }
        self.findings
    }
}

pub trait Compare: Sized {
    fn comparison(&mut self) -> &mut Comparison;

    fn object(&mut self, rule: &str, reason: impl Display) {
        let Comparison { findings, faults, path, .. } = self.comparison();
        *faults += 1;
        if findings.len() < MAX_FINDINGS {
            findings.push(format!("{rule} at /{}: {reason}", path.join("/")));
        }
    }

    fn at(&mut self, step: &str, compare: impl FnOnce(&mut Self)) {
        self.comparison().path.push(shortened(step));
        compare(self);
        self.comparison().path.pop();
    }

    /// Whether the comparison finds nothing. What it does find is not kept.
    fn fits(&mut self, compare: impl FnOnce(&mut Self)) -> bool {
        let (findings, faults) = (self.comparison().findings.len(), self.comparison().faults);
        let was_probing = std::mem::replace(&mut self.comparison().is_probing, true);
        compare(self);
        let comparison = self.comparison();
        comparison.is_probing = was_probing;
        comparison.findings.truncate(findings);
        std::mem::replace(&mut comparison.faults, faults) == faults
    }

    /// Leaves out a pair that is known to fit, or whose faults have been named.
    fn once(&mut self, pair: Pair, compare: impl FnOnce(&mut Self)) {
        let comparison = self.comparison();
        comparison.steps += if comparison.depth < MAX_DEPTH { 1 } else { MAX_STEPS };
        match comparison.verdicts.get(&pair) {
            _ if comparison.steps > MAX_STEPS => return,
            Some(true) => return,
            Some(false) if comparison.is_probing || comparison.reported.contains(&pair) => {
                return comparison.faults += 1;
            }
            _ => {}
        }
        let (faults, trail) = (comparison.faults, comparison.trail.len());
        comparison.verdicts.insert(pair, true);
        comparison.trail.push(pair);
        comparison.reported.extend((!comparison.is_probing).then_some(pair));
        comparison.depth += 1;
        compare(self);
        let comparison = self.comparison();
        comparison.depth -= 1;
        if comparison.faults > faults {
            comparison.trail.drain(trail..).for_each(|pair| _ = comparison.verdicts.remove(&pair));
            comparison.verdicts.insert(pair, false);
        }
    }
}
