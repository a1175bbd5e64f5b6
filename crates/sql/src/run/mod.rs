//! Plans as `kasen-streams` topologies. A record's key is a value, and its value a row, or none if it is null.

mod aggregate;
mod codecs;
mod flow;
mod join;
mod log;
mod pull;
mod read;
mod transient;

use std::sync::Arc;

pub use aggregate::aggregate_of;
pub use codecs::{KeyCodec, ValueCodec};
use flow::Flow;
use kasen_streams::{Builder, Topic, Topology};
pub use log::{LOG_STREAM, LOG_TOPIC, configure, log_statement};
use parking_lot::Mutex;
pub use pull::{Answerer, Materialized, State};
pub use read::{TimeReader, record_time};
pub use transient::{Emitted, Transient};

use crate::format::Registry;
use crate::plan::{Operator, Plan, Sink, Step};
use crate::settings::Settings;
use crate::{Reason, Result};

pub struct Compiled {
    pub topology: Topology,
    /// Of a query that makes a table.
    pub table: Option<Materialized>,
}

/// The partition and offset of the record in hand.
type Position = Arc<Mutex<(i32, i64)>>;

struct Compiler<'a> {
    builder: &'a Builder,
    registry: &'a Arc<dyn Registry>,
    settings: &'a Settings,
    /// Where all partitions are run as one, this says which a record is from.
    position: Option<Position>,
    /// How many operators with state there are so far. Their state is known by their names.
    named: usize,
}

pub fn compile(plan: &Plan, registry: &Arc<dyn Registry>, settings: &Settings) -> Result<Compiled> {
    let builder = Builder::new();
    let flow =
        Compiler { builder: &builder, registry, settings, position: None, named: 0 }.step(&plan.root)?;
    let table = flow.materialized();
    if let Some(Sink { topic, schemas, time }) = &plan.sink {
        let mut records = flow.into_records();
        if let Some(clock) = time {
            let time_of = read::timekeeper(clock, settings)?;
            records =
                records.retime(move |key, row, time| row.as_ref().map_or(Ok(time), |row| time_of(key, row)));
        }
        let (key, value) = (
            KeyCodec::writing(topic, schemas[0], registry)?,
            ValueCodec::writing(&topic.value, schemas[1], registry)?,
        );
        records.to(&Topic::new(&topic.name, key, value));
    }
    Ok(Compiled { topology: finish(builder)?, table })
}

fn finish(builder: Builder) -> Result<Topology> {
    builder.build().map_err(|error| Reason::Limit.because(error))
}

impl<'a> Compiler<'a> {
    fn step(&mut self, step: &Step) -> Result<Flow<'a>> {
        let mut inputs =
            step.inputs.iter().map(|input| self.step(input)).collect::<Result<Vec<_>>>()?.into_iter();
        let mut input = || inputs.next().expect("the operator has that input");
        self.named += usize::from(step.has_state());
        let name = |kind: &str| format!("{kind}-{}", self.named);
        match &step.operator {
            Operator::Read(read) => self.read(read),
            Operator::Filter(condition) => input().filter(condition),
            Operator::Project(columns) => input().project(columns),
            Operator::Explode(calls) => input().explode(calls),
            Operator::Rekey { key, of_null } => input().rekey(key, of_null),
            Operator::Store { is_filtered } => Ok(input().store(*is_filtered, &name("rows"))),
            Operator::Join(kind, method) => join::join(
                [input(), input()],
                [0, 1].map(|side| step.inputs[side].width()),
                *kind,
                method,
                &name("joined"),
            ),
            Operator::Aggregate { key, calls, window } => {
                aggregate::aggregate(input(), key.as_deref(), calls, *window, &name("groups"))
            }
        }
    }
}
