//! Who is throttled, and how much memory requests hold.

use std::cmp::Reverse;

use kasen_acl::quota::{Entity, Key};
use kasen_net::Budget;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::registry::Registry;

use super::{Enforcement, throttle_time_ms};
use crate::metrics::{Gauges, Labels};

/// Names are the callers' choice, so their number and length are limited.
const MAX_DEBTORS: usize = 100;
const MAX_LABEL_BYTES: usize = 255;

impl Enforcement {
    pub fn register_metrics(&self, registry: &mut Registry) {
        let mut counters = |name, help, label, samples: Vec<(&'static str, u64)>| {
            let family = Family::<[(&'static str, &'static str); 1], Counter>::default();
            for (value, count) in samples {
                family.get_or_create(&[(label, value)]).inc_by(count);
            }
            registry.register(name, help, family);
        };
        let throttles = || Key::ALL.iter().map(|key| key.name()).zip(&self.throttles);
        let counts = throttles().map(|(name, of)| (name, of.count.get())).collect();
        counters("kasen_throttles", "Requests and connections that a quota has slowed", "quota", counts);
        let times = throttles().map(|(name, of)| (name, of.milliseconds.get())).collect();
        counters("kasen_throttle_milliseconds", "The waits that they were given", "quota", times);

        let budgets = || self.memory.iter().flat_map(|of| [("clients", &of.clients), ("nodes", &of.nodes)]);
        let recalls = budgets().map(|(name, budget)| (name, budget.recalls())).collect();
        counters("kasen_request_memory_recalls", "Requests that had to give way", "budget", recalls);

        let mut gauges =
            |name, help, samples| registry.register_collector(Box::new(Gauges { name, help, samples }));
        let per_budget = |value: fn(&Budget) -> usize| {
            budgets().map(|(name, budget)| (vec![("budget", name.into())], value(budget) as i64)).collect()
        };
        gauges(
            "kasen_request_memory_bytes",
            "Memory held for large requests.",
            per_budget(Budget::lent_bytes),
        );
        gauges("kasen_request_memory_waiters", "Connections that wait for it.", per_budget(Budget::waiting));

        let meters = self.meters.waits();
        gauges("kasen_quota_buckets", "Rates being counted.", vec![(Labels::new(), meters.len() as i64)]);
        let mut debtors: Vec<_> = meters.iter().map(|(name, wait)| (name, *wait)).collect();
        debtors.sort_by_key(|(_, wait)| Reverse(*wait));
        let debtors = debtors.into_iter().take_while(|(_, wait)| !wait.is_zero());
        let samples = debtors
            .filter_map(|((key, owner), wait)| Some((labels(*key, owner)?, throttle_time_ms(wait).into())));
        gauges(
            "kasen_quota_debt_milliseconds",
            "How long those who are furthest over a quota need to get back within it.",
            samples.take(MAX_DEBTORS).collect(),
        );
    }
}

fn labels(key: Key, owner: &Entity) -> Option<Labels> {
    let mut labels: Labels = vec![("quota", key.name().into())];
    for (kind, name) in owner.parts() {
        let name = name.unwrap_or_else(|| "<others>".to_owned());
        if name.len() > MAX_LABEL_BYTES {
            return None;
        }
        labels.push((if kind == "client-id" { "client_id" } else { kind }, name.into()));
    }
    Some(labels)
}
