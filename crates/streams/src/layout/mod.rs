//! What an application keeps where: the record by which a later topology is judged.

mod check;
mod shape;

use std::collections::BTreeMap;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

pub(crate) use check::Change;
pub(crate) use shape::Shape;

use crate::data::KeyGroup;
use crate::engine::TopicInfo;
use crate::topology::{Contents, Feed, Graph, NodeId, SourceId};
use crate::{Error, Result};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Layout {
    /// Ends the names of the internal topics. Resuming a savepoint starts a new one.
    pub generation: String,
    pub structure: u64,
    pub stages: BTreeMap<String, StageLayout>,
    pub inputs: BTreeMap<String, InputLayout>,
    pub states: BTreeMap<String, Stored>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct StageLayout {
    pub tasks: i32,
    pub is_stateful: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct InputLayout {
    pub stage: String,
    pub partitions: i32,
    /// How many it had when it was first read. Whatever later ones hold has arrived since.
    pub first_partitions: i32,
    /// The records that are on their way through one are state of a kind.
    pub repartition: Option<Stored>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Stored {
    pub stage: String,
    pub partitions: i32,
    pub is_named: bool,
    pub contents: Contents,
}

impl Layout {
    /// `topics` are the application's own inputs. A repartition that needs no particular width keeps that of `earlier`.
    pub fn plan(
        graph: &Graph,
        topics: &BTreeMap<String, TopicInfo>,
        earlier: Option<&Layout>,
        generation: String,
    ) -> Result<Layout> {
        let widths = resolve_widths(graph, topics, earlier)?;
        let stage_of = |node: NodeId| graph.stages[graph.nodes[node].stage].name.clone();
        let stored = |node: NodeId, contents: &Contents, source: SourceId| Stored {
            stage: stage_of(node),
            partitions: widths[source],
            is_named: graph.nodes[node].is_named,
            contents: contents.clone(),
        };
        let stages = graph.stages.iter().map(|stage| {
            let tasks = stage.sources.iter().map(|source| widths[*source]).max().unwrap_or(0);
            (stage.name.clone(), StageLayout { tasks, is_stateful: stage.is_stateful })
        });
        let inputs = graph.sources.iter().enumerate().map(|(id, source)| {
            let repartition = match &source.feed {
                Feed::Repartition(repartition) => Some(stored(source.node, &repartition.contents, id)),
                Feed::Topic { .. } => None,
            };
            let known = earlier.and_then(|earlier| earlier.inputs.get(graph.source_name(id)));
            let first_partitions = known.map_or(widths[id], |known| known.first_partitions);
            (
                graph.source_name(id).into(),
                InputLayout {
                    stage: stage_of(source.node),
                    partitions: widths[id],
                    first_partitions,
                    repartition,
                },
            )
        });
        let states = graph.states.iter().filter_map(|state| {
            let (contents, source) = state.stored.as_ref()?;
            Some((state.name.clone(), stored(state.node, contents, *source)))
        });
        Ok(Layout {
            generation,
            structure: graph.structure(),
            stages: stages.collect(),
            inputs: inputs.collect(),
            states: states.collect(),
        })
    }

    pub fn changelog(&self, application: &str, stage: &str) -> String {
        format!("{application}-{stage}-changelog{}", self.generation)
    }

    pub fn input_topic(&self, application: &str, input: &str) -> String {
        match self.inputs[input].repartition {
            Some(_) => format!("{application}-{input}{}", self.generation),
            None => input.into(),
        }
    }

    pub fn repartitions(&self) -> impl Iterator<Item = (&String, &Stored)> {
        self.inputs.iter().filter_map(|(name, input)| Some((name, input.repartition.as_ref()?)))
    }
}

/// One task's transactional id. It is the same in every generation, so that each fences the last.
pub(crate) fn transactional_id(application: &str, stage: &str, partition: i32) -> String {
    format!("{application}-{stage}-{partition}")
}

fn resolve_widths(
    graph: &Graph,
    topics: &BTreeMap<String, TopicInfo>,
    earlier: Option<&Layout>,
) -> Result<Vec<i32>> {
    let given = |id: SourceId| match &graph.sources[id].feed {
        Feed::Topic { name, .. } => Some(topics[&**name].partitions),
        Feed::Repartition(repartition) => repartition.partitions,
    };
    let mut widths = Vec::from_iter((0..graph.sources.len()).map(given));
    // A repartition comes after the sources of the stage that writes it.
    for id in 0..widths.len() {
        spread(graph, &mut widths);
        if let (None, Feed::Repartition(repartition)) = (widths[id], &graph.sources[id].feed) {
            let upstream = &graph.stages[graph.nodes[repartition.writer].stage].sources;
            let widest = upstream.iter().filter_map(|source| widths[*source]).max().unwrap_or(1);
            let kept = earlier.and_then(|earlier| earlier.inputs.get(graph.source_name(id)));
            widths[id] = Some(kept.map_or(widest.min(KeyGroup::COUNT), |kept| kept.partitions));
        }
    }
    let widths = Vec::from_iter(widths.into_iter().flatten());
    match graph.aligned.iter().find(|(_, sources)| !sources.iter().map(|source| widths[*source]).all_equal())
    {
        None => Ok(widths),
        Some((node, sources)) => {
            let counts = sources
                .iter()
                .unique()
                .map(|source| format!("{} has {}", graph.source_name(*source), widths[*source]));
            Err(Error::Topology(format!(
                "the inputs of {} need the same number of partitions, but {}; repartition one of them",
                graph.nodes[*node].name,
                counts.format(" and ")
            )))
        }
    }
}

/// Gives each source without a width that of one that it is aligned with.
fn spread(graph: &Graph, widths: &mut [Option<i32>]) {
    let next = |widths: &[Option<i32>]| {
        graph.aligned.iter().find_map(|(_, sources)| {
            Some((
                *sources.iter().find(|source| widths[**source].is_none())?,
                sources.iter().find_map(|source| widths[*source])?,
            ))
        })
    };
    while let Some((source, width)) = next(widths) {
        widths[source] = Some(width);
    }
}
