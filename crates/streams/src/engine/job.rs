//! A topology together with its settings and its topics.

use std::sync::Arc;

use kasen_client::{Offset, TopicPartition, Uuid};
use parking_lot::RwLock;

use super::{Input, contained};
use crate::state::State;
use crate::topology::{Graph, Stage, StageId};
use crate::{Config, Error, OnError, RecordError, Result};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct TopicInfo {
    pub name: Arc<str>,
    pub id: Uuid,
    pub partitions: i32,
}

impl TopicInfo {
    pub fn partition(&self, number: i32) -> TopicPartition {
        TopicPartition::new(self.name.clone(), number)
    }
}

pub(crate) struct Job {
    pub graph: Arc<Graph>,
    pub config: Arc<Config>,
    /// For each source.
    pub inputs: Vec<TopicInfo>,
    /// For each sink, and then for dead letters if there are to be any.
    pub outputs: Vec<TopicInfo>,
    /// Each is set before any task runs.
    pub globals: Vec<RwLock<Option<Arc<State>>>>,
}

impl Job {
    pub fn new(
        graph: Arc<Graph>,
        config: Arc<Config>,
        inputs: Vec<TopicInfo>,
        outputs: Vec<TopicInfo>,
    ) -> Job {
        Job {
            globals: graph.globals.iter().map(|_| RwLock::default()).collect(),
            graph,
            config,
            inputs,
            outputs,
        }
    }

    /// Every instance meets the same bad records of a global table, so none of them writes a dead letter.
    pub fn load_global(&self, index: usize, state: &State, partition: i32, input: &Input) -> Result<()> {
        let global = &self.graph.globals[index];
        let cause = match contained(|| (global.admit)(input)) {
            Ok(key) => {
                state.lanes[0].write().restore(&key, input.value());
                return Ok(());
            }
            Err(fault) => fault.into_boxed().to_string(),
        };
        let (partition, offset) =
            (TopicPartition::new(global.topic.clone(), partition), Some(Offset(input.offset)));
        let error =
            RecordError { operator: "a global table".into(), partition, offset, cause, is_warning: false };
        if self.config.on_error == OnError::Stop {
            return Err(Error::Record(Box::new(error)));
        }
        tracing::warn!(%error, "a record is passed over");
        Ok(())
    }

    pub fn task_count(&self, stage: StageId) -> i32 {
        self.graph.stages[stage]
            .sources
            .iter()
            .map(|source| self.inputs[*source].partitions)
            .max()
            .unwrap_or(0)
    }
}

/// Which task an engine is.
pub(crate) struct Site {
    pub job: Arc<Job>,
    pub stage: StageId,
    pub partition: i32,
    /// For each of the topology's sources.
    pub partitions: Vec<TopicPartition>,
}

impl Site {
    pub fn new(job: Arc<Job>, stage: StageId, partition: i32) -> Site {
        Site {
            partitions: job.inputs.iter().map(|input| input.partition(partition)).collect(),
            job,
            stage,
            partition,
        }
    }

    pub fn stage(&self) -> &Stage {
        &self.job.graph.stages[self.stage]
    }

    /// The stage's sources that have this partition.
    pub fn sources(&self) -> impl Iterator<Item = usize> {
        self.stage()
            .sources
            .iter()
            .copied()
            .filter(|source| self.partition < self.job.inputs[*source].partitions)
    }
}
