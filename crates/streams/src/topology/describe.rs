//! A topology as text and as a diagram.

use std::fmt::{self, Write};

use itertools::Itertools;
use twox_hash::XxHash3_64;

use super::{Feed, Graph, Node, NodeId, StageId, Topology};

impl Graph {
    /// A stage's operators, each after its parents.
    pub fn nodes_of(&self, stage: StageId) -> Vec<NodeId> {
        fn visit(graph: &Graph, id: NodeId, order: &mut Vec<NodeId>) {
            if !order.contains(&id) {
                graph.nodes[id].parents.iter().for_each(|parent| visit(graph, *parent, order));
                order.push(id);
            }
        }
        let mut order = Vec::new();
        self.nodes.iter().positions(|node| node.stage == stage).for_each(|id| visit(self, id, &mut order));
        order
    }

    /// Changes if operators are added, removed or reordered, which renumbers those without a name.
    pub fn structure(&self) -> u64 {
        let described =
            self.nodes.iter().map(|node| format!("{} {} {:?}", node.kind, node.detail, node.parents));
        XxHash3_64::oneshot(described.collect::<String>().as_bytes())
    }

    fn label(&self, id: NodeId) -> String {
        let Node { name, kind, detail, .. } = &self.nodes[id];
        let has_state = self.states.iter().any(|state| state.node == id && state.stored.is_some());
        let notes = [detail.as_str(), if has_state { "stateful" } else { "" }];
        format!("{name}: {}", [*kind].into_iter().chain(notes).filter(|note| !note.is_empty()).join(", "))
    }

    fn writer_of(&self, reader: NodeId) -> Option<NodeId> {
        match &self.sources.iter().find(|source| source.node == reader)?.feed {
            Feed::Repartition(repartition) => Some(repartition.writer),
            Feed::Topic { .. } => None,
        }
    }
}

impl fmt::Display for Topology {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let graph = &self.0;
        for (id, stage) in graph.stages.iter().enumerate() {
            match stage.lanes {
                1 => writeln!(f, "stage {}", stage.name)?,
                lanes => writeln!(f, "stage {}, on {lanes} threads for each partition", stage.name)?,
            }
            for node in graph.nodes_of(id) {
                let parents = graph.nodes[node].parents.iter().copied().chain(graph.writer_of(node));
                let parents = parents.map(|parent| &graph.nodes[parent].name).join(", ");
                writeln!(
                    f,
                    "  {}{}{parents}",
                    graph.label(node),
                    if parents.is_empty() { "" } else { " <- " }
                )?;
            }
        }
        graph.globals.iter().try_for_each(|global| writeln!(f, "global table {}", global.topic))
    }
}

impl Topology {
    /// A flowchart in Mermaid's language, with a box around each stage and a dotted line for each repartition.
    pub fn to_mermaid(&self) -> String {
        let mut text = String::new();
        self.write_mermaid(&mut text).expect("a string takes any text");
        text
    }

    /// Labels need no escaping: names are checked, and the rest is our own.
    fn write_mermaid(&self, out: &mut String) -> fmt::Result {
        let graph = &self.0;
        writeln!(out, "flowchart TD")?;
        for (id, stage) in graph.stages.iter().enumerate() {
            writeln!(out, "  subgraph s{id} [\"stage {}\"]", stage.name)?;
            for node in graph.nodes_of(id) {
                writeln!(out, "    n{node}[\"{}\"]", graph.label(node))?;
            }
            writeln!(out, "  end")?;
        }
        for (id, node) in graph.nodes.iter().enumerate() {
            node.parents.iter().try_for_each(|parent| writeln!(out, "  n{parent} --> n{id}"))?;
            graph.writer_of(id).iter().try_for_each(|writer| writeln!(out, "  n{writer} -.-> n{id}"))?;
        }
        for (id, global) in graph.globals.iter().enumerate() {
            writeln!(out, "  g{id}[(\"global table {}\")]", global.topic)?;
        }
        Ok(())
    }
}
