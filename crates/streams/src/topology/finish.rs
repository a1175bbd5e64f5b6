//! Naming the operators, and cutting them into stages.

use std::collections::BTreeMap;

use itertools::Itertools;
use twox_hash::XxHash32;

use super::{Feed, Graph, Naming, NodeId, Stage};
use crate::state::Prefix;
use crate::{Error, Result};

impl Graph {
    pub fn finish(mut self) -> Result<Graph> {
        self.name_nodes();
        self.cut_stages();
        self.check_names();
        if self.sources.is_empty() {
            self.mistakes.push("the topology reads no topic; start it with Builder::stream or table".into());
        }
        if self.mistakes.is_empty() { Ok(self) } else { Err(Error::Topology(self.mistakes.join("; "))) }
    }

    fn name_nodes(&mut self) {
        let mut counts = BTreeMap::<_, u32>::new();
        for node in self.nodes.iter_mut().filter(|node| !matches!(node.naming, Naming::After(..))) {
            // Named ones count too, so that naming one does not rename the rest.
            let number = counts.entry(node.kind).and_modify(|count| *count += 1).or_insert(1);
            (node.name, node.is_named) = match &node.naming {
                Naming::Given(name) => (name.clone(), true),
                _ => (format!("{}-{number}", node.kind), false),
            };
        }
        for id in 0..self.nodes.len() {
            (self.nodes[id].name, self.nodes[id].is_named) = self.derived_name(id);
        }
        for state in &mut self.states {
            state.name = format!("{}{}", self.nodes[state.node].name, state.ending);
            state.prefix = prefix_of(&state.name);
        }
    }

    fn derived_name(&self, id: NodeId) -> (String, bool) {
        let node = &self.nodes[id];
        let Naming::After(owner, ending) = node.naming else { return (node.name.clone(), node.is_named) };
        let (name, is_named) = self.derived_name(owner);
        (format!("{name}-{ending}"), is_named)
    }

    /// A stage is all that is joined by plain calls.
    fn cut_stages(&mut self) {
        let mut roots = Vec::from_iter(0..self.nodes.len());
        for (id, node) in self.nodes.iter().enumerate() {
            for parent in &node.parents {
                let (kept, gone) = (roots[id], roots[*parent]);
                roots.iter_mut().filter(|root| **root == gone).for_each(|root| *root = kept);
            }
        }
        let root_of = |source: &usize| roots[self.sources[*source].node];
        let firsts =
            (0..self.sources.len()).unique_by(root_of).sorted_by_key(|source| self.source_name(*source));
        let (order, mut stages): (Vec<_>, Vec<_>) = firsts
            .map(|source| {
                (
                    root_of(&source),
                    Stage { name: self.source_name(source).into(), lanes: 1, ..Stage::default() },
                )
            })
            .unzip();
        for (node, root) in self.nodes.iter_mut().zip(&roots) {
            node.stage = order.iter().position(|first| first == root).expect("every operator has a source");
            stages[node.stage].lanes = stages[node.stage].lanes.max(node.threads);
        }
        for (id, source) in self.sources.iter().enumerate() {
            stages[self.nodes[source.node].stage].sources.push(id);
        }
        for (id, clock) in self.clocks.iter().enumerate() {
            stages[self.nodes[clock.node].stage].clocks.push(id);
        }
        for (id, timer) in self.timers.iter().enumerate() {
            let clock = &mut self.clocks[timer.clock];
            clock.timers.push(id);
            stages[self.nodes[clock.node].stage].timers.push(id);
        }
        for state in self.states.iter().filter(|state| state.stored.is_some()) {
            stages[self.nodes[state.node].stage].is_stateful = true;
        }
        self.stages = stages;
    }

    fn check_names(&mut self) {
        let mut mistakes = Vec::new();
        for name in self.nodes.iter().map(|node| &node.name).duplicates() {
            mistakes.push(format!("two operators are named {name}; rename one"));
        }
        for state in self.states.iter().duplicates_by(|state| state.prefix) {
            mistakes.push(format!("the state {} cannot be told from another; rename it", state.name));
        }
        for id in (0..self.sources.len()).duplicates_by(|id| self.source_name(*id)) {
            let name = self.source_name(id);
            mistakes.push(match self.sources[id].feed {
                Feed::Topic { .. } => {
                    format!("topic {name} is read twice; read it once, and use that stream again")
                }
                Feed::Repartition(_) => {
                    format!("the repartition {name} has the name of another input; rename it")
                }
            });
        }
        self.mistakes.extend(mistakes);
    }
}

/// It follows from the name alone, so state keeps its keys wherever a later topology puts it.
pub(crate) fn prefix_of(state_name: &str) -> Prefix {
    (XxHash32::oneshot(0, state_name.as_bytes()) | 1 << 31).to_be_bytes()
}
