//! The metrics and findings of this node's tasks.

use kasen_http::{Finding, Severity, SubjectKind};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

use crate::Service;
use crate::task::State;

type Labels = [(&'static str, String); 2];

#[derive(Default)]
pub struct Meters {
    pub records: Counter,
    pub rejected: Counter,
    pub failures: Counter,
    pub retained_log_bytes: parking_lot::Mutex<Option<u64>>,
}

impl Service {
    pub fn findings(&self) -> Vec<Finding> {
        let Some(Ok(node)) = self.running.get() else { return Vec::new() };
        let failing = node.tasks.all().into_iter().filter_map(|slot| {
            let (State::Failed(error), (connector, task)) = (slot.state(), &slot.id) else { return None };
            Some(Finding {
                severity: Severity::Critical,
                kind: "connector_failing".to_owned(),
                subject: SubjectKind::Connector.named(connector),
                title: format!("Task {task} of connector {connector} is failing"),
                evidence: vec![error],
                remedy:
                    "It is tried again by itself. Mend what it cannot reach or use, or change its settings."
                        .to_owned(),
            })
        });
        failing.collect()
    }

    pub fn add_metrics(&self, registry: &mut Registry) {
        let Some(Ok(node)) = self.running.get() else { return };
        let [running, retained] = std::array::from_fn(|_| Family::<Labels, Gauge>::default());
        let [records, rejected, failures] = std::array::from_fn(|_| Family::<Labels, Counter>::default());
        for slot in node.tasks.all() {
            let (labels, meters) =
                ([("connector", slot.id.0.to_string()), ("task", slot.id.1.to_string())], &slot.meters);
            running.get_or_create(&labels).set((slot.state() == State::Running).into());
            meters
                .retained_log_bytes
                .lock()
                .map(|bytes| retained.get_or_create(&labels).set(bytes.cast_signed()));
            for (family, counter) in
                [(&records, &meters.records), (&rejected, &meters.rejected), (&failures, &meters.failures)]
            {
                family.get_or_create(&labels).inc_by(counter.get());
            }
        }
        let registry = registry.sub_registry_with_prefix("kasen_connector");
        registry.register("task_running", "1 while a task runs, and 0 while it fails", running);
        registry.register("records", "Records that a task has committed", records);
        registry.register("rejected_records", "Records that a task has passed over as bad", rejected);
        registry.register("task_failures", "Times that a task has failed", failures);
        registry.register(
            "retained_log_bytes",
            "Bytes of its log that a database keeps for a task",
            retained,
        );
    }
}
