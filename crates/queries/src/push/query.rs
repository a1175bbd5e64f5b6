//! A push query, or a pull query of a stream.

use kasen_client::{ConsumerRecord, Record};
use kasen_sql::catalog::SourceKind;
use kasen_sql::plan::{Operator, Selection};
use kasen_sql::run::{LOG_TOPIC, Transient};
use kasen_sql::settings::Settings;
use kasen_sql::{Result, refuse};
use kasen_streams::RawRecord;

use super::Outlet;
use super::feed::{Feed, Input, Order};
use crate::api::{Ending, Renderer};
use crate::cluster::Session;
use crate::unavailable;

pub struct Job {
    pub session: Session,
    pub id: String,
    pub selection: Selection,
    pub settings: Settings,
    pub limit: Option<u64>,
    /// Whether it stops where its stream ends now.
    pub has_end: bool,
    pub renderer: Renderer,
}

impl Job {
    pub async fn run(mut self, outlet: &mut Outlet) {
        let ending = match self.emit(outlet).await {
            Ok(ending) => Some(ending),
            Err(error) => outlet.refuse(error).map(Ending::Failed),
        };
        ending.into_iter().for_each(|ending| self.renderer.end(&ending, &mut outlet.buffer));
    }

    fn inputs(&self) -> Result<(Vec<Input>, Order)> {
        let steps = self.selection.root.steps();
        let is_combined =
            steps.iter().any(|step| matches!(step.operator, Operator::Join(..) | Operator::Aggregate { .. }));
        // A table's present rows are shown first, unless the session has asked for only what is new.
        let skips_rows = !is_combined && self.settings.given().contains_key("auto.offset.reset");
        let input = |read: &kasen_sql::plan::Read| {
            let is_table = read.kind == SourceKind::Table;
            let from_beginning = self.has_end || !self.settings.starts_at_end() || (is_table && !skips_rows);
            let time_reader = Transient::time_reader(read, &self.session.schemas(), &self.settings)?
                .filter(|_| is_combined);
            Ok(Input { topic: read.topic.name.clone(), from_beginning, is_table, time_reader })
        };
        let inputs = self.selection.root.reads().into_iter().map(input).collect::<Result<_>>()?;
        Ok((inputs, if is_combined { Order::Time } else { Order::Any }))
    }

    async fn emit(&mut self, outlet: &mut Outlet) -> Result<Ending> {
        let ((inputs, order), budget) = (self.inputs()?, self.session.node.limits.query_memory_bytes);
        let mut query =
            Transient::new(&self.id, &self.selection, &self.session.schemas(), &self.settings, budget)?;
        let (mut feed, mut left) = (
            Feed::open(self.session.clone(), inputs, order, self.has_end).await?,
            self.limit.unwrap_or(u64::MAX),
        );
        self.renderer.begin(&self.id, &mut outlet.buffer);
        outlet.start();
        while left > 0 && !feed.is_done() && !outlet.is_closed() {
            let Some(ConsumerRecord { partition, offset, timestamp, key, value, headers, .. }) = feed.next()
            else {
                outlet.flush().await;
                feed.fetch().await?;
                continue;
            };
            let position = (partition.partition, offset.0);
            for emitted in query.process(
                &partition.topic,
                position,
                RawRecord { key, value, time: timestamp.0, headers },
            )? {
                left -= u64::from(
                    left > 0 && self.renderer.row(&emitted.row, emitted.is_tombstone, &mut outlet.buffer)?,
                );
                if outlet.is_full() {
                    outlet.flush().await;
                }
            }
            self.log(query.take_log(), position).await;
            if query.memory_bytes() > budget {
                refuse!(
                    Limit,
                    "the query's state has outgrown sql.query.memory.bytes, which is {budget}; make it a \
                     persistent query, which has the disk"
                );
            }
        }
        Ok(if left == 0 { Ending::LimitReached } else { Ending::Completed })
    }

    /// The log is a help, and no reason for the query to fail.
    async fn log(&self, records: Vec<RawRecord>, (partition, offset): (i32, i64)) {
        for record in records {
            let Ok(mut entry) =
                serde_json::from_slice::<serde_json::Value>(&record.value.unwrap_or_default())
            else {
                continue;
            };
            (entry["partition"], entry["offset"]) = (partition.into(), offset.into());
            let send = async move |node: std::sync::Arc<crate::Node>| {
                node.producer
                    .send(Record::new(LOG_TOPIC).value(&entry.to_string()))
                    .await
                    .map(drop)
                    .map_err(unavailable)
            };
            let _ = self.session.node.run(send).await;
        }
    }
}
