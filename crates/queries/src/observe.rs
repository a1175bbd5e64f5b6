//! The metrics and findings of this node's persistent queries.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use kasen_http::{Finding, Severity, SubjectKind};
use kasen_streams::OperatorMetrics;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;
use tokio::time::Instant;

use crate::Service;
use crate::supervisor::State;

/// Of one thread's time. A query whose operators take less is waiting for something else.
const LEAST_LOAD: f64 = 0.25;

/// By query, oldest first: its operators' figures over the last window.
pub type Samples = BTreeMap<String, VecDeque<(Instant, Vec<OperatorMetrics>)>>;

impl Service {
    pub fn add_metrics(&self, registry: &mut Registry) {
        let Some(Ok(node)) = self.running.get() else { return };
        let running = Family::<[(&str, String); 1], Gauge>::default();
        let [records, failed] = std::array::from_fn(|_| Family::<[(&str, String); 2], Counter>::default());
        let busy = Family::<[(&str, String); 2], Counter<f64>>::default();
        let state_bytes = Family::<[(&str, String); 2], Gauge>::default();
        for (id, state) in node.instances.all() {
            running.get_or_create(&[("query", id.clone())]).set(matches!(state, State::Running(_)).into());
            let State::Running(instance) = state else { continue };
            for operator in instance.application.metrics().operators {
                let labels = [("query", id.clone()), ("operator", operator.name)];
                records.get_or_create(&labels).inc_by(operator.records);
                failed.get_or_create(&labels).inc_by(operator.failed + operator.late);
                busy.get_or_create(&labels).inc_by(operator.busy.as_secs_f64());
                state_bytes.get_or_create(&labels).set(operator.state_bytes.cast_signed());
            }
        }
        let registry = registry.sub_registry_with_prefix("kasen_query");
        registry.register(
            "running",
            "1 while the query runs on this node, and 0 while it starts or fails",
            running,
        );
        registry.register("records", "Records that the operator was given", records);
        registry.register("dropped_records", "Records that it failed on, or that came too late", failed);
        registry.register("busy_seconds", "Time spent in it", busy);
        registry.register("state_bytes", "The size of its state", state_bytes);
    }

    /// Call it at intervals. A finding that comes with a group counts only while that is far behind.
    pub fn findings(&self, window: Duration) -> Vec<(Finding, Option<String>)> {
        let Some(Ok(node)) = self.running.get() else { return Vec::new() };
        let (mut samples, mut found) = (self.samples.lock(), Vec::new());
        let (mut earlier, book) = (std::mem::take(&mut *samples), node.ledger.known());
        for (id, state) in node.instances.all() {
            match state {
                State::Starting => {}
                State::Failed(_) => found.push((failure(&id), None)),
                State::Running(instance) => {
                    let mut own = earlier.remove(&id).unwrap_or_default();
                    own.push_back((Instant::now(), instance.application.metrics().operators));
                    while own.get(1).is_some_and(|(at, _)| at.elapsed() >= window) {
                        own.pop_front();
                    }
                    let group = book
                        .as_ref()
                        .and_then(|book| book.catalog.queries.get(&id))
                        .map(|it| it.application.clone());
                    let ((began, before), (_, after)) = (&own[0], &own[own.len() - 1]);
                    if began.elapsed() >= window && group.is_some() {
                        found.extend(
                            bottleneck(&id, before, after, began.elapsed()).map(|finding| (finding, group)),
                        );
                    }
                    samples.insert(id, own);
                }
            }
        }
        found
    }
}

/// Its error may quote a record, which those who see findings need not be allowed to read.
fn failure(query: &str) -> Finding {
    Finding {
        severity: Severity::Critical,
        kind: "query_failing".to_owned(),
        subject: SubjectKind::Query.named(query),
        title: format!("Query {query} is failing"),
        evidence: vec![format!("It has stopped with an error, which `EXPLAIN {query};` and its page show")],
        remedy: "It is tried again by itself, and loses nothing. Mend the cause, or end it with TERMINATE."
            .to_owned(),
    }
}

fn bottleneck(
    query: &str,
    before: &[OperatorMetrics],
    after: &[OperatorMetrics],
    span: Duration,
) -> Option<Finding> {
    let spent = before.iter().zip(after).map(|(before, after)| {
        (after.busy.saturating_sub(before.busy), after.records.saturating_sub(before.records), &after.name)
    });
    let (total, (busy, records, name)) =
        (spent.clone().map(|(busy, ..)| busy).sum::<Duration>(), spent.max()?);
    let load = total.div_duration_f64(span);
    (load >= LEAST_LOAD).then(|| Finding {
        severity: Severity::Warning,
        kind: "backpressure".to_owned(),
        subject: SubjectKind::Query.named(query),
        title: format!("Query {query} is held back by its operator {name}"),
        evidence: vec![
            format!("{name} takes {:.0}% of the query's time, and {:.0} µs for each record", 100.0 * busy.div_duration_f64(total), busy.as_secs_f64() * 1e6 / records.max(1) as f64),
            format!("The query keeps {load:.1} threads busy on this node, and its input is far ahead of it"),
        ],
        remedy: "EXPLAIN shows what the operator does. Filter before it or make it cheaper, or give the query more threads \
                 (num.stream.threads), partitions or nodes."
            .to_owned(),
    })
}
