//! Queries beside plain loops that say what they mean.

use std::collections::BTreeMap;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::check;

const SOURCES: &str = "CREATE STREAM l (k INT KEY, a INT) WITH (KAFKA_TOPIC = 'l', VALUE_FORMAT = 'JSON');
                       CREATE STREAM r (k INT KEY, a INT) WITH (KAFKA_TOPIC = 'r', VALUE_FORMAT = 'JSON');";

/// Whether it is on the left, its key, its value and its time.
type Event = (bool, i32, i32, i64);

fn events() -> impl Strategy<Value = Vec<Event>> {
    prop::collection::vec((any::<bool>(), 0..3, 0..4, 0..60i64), 0..30)
}

fn inputs(events: &[Event]) -> Vec<String> {
    events
        .iter()
        .map(|(is_left, k, a, time)| {
            format!(r#"{} {k} {{"a":{a}}} @{time}"#, if *is_left { "l" } else { "r" })
        })
        .collect()
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 100, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_filtered_join_gives_each_pair_once(events in events()) {
        let mut pairs = Vec::new();
        for (index, new) in events.iter().enumerate() {
            let mut others = Vec::from_iter(events[..index].iter().filter(|old| old.0 != new.0));
            others.sort_by_key(|old| old.3);
            for (left, right) in others.into_iter().map(|old| if new.0 { (new, old) } else { (old, new) }) {
                if left.2 == right.1 && (-5..=10).contains(&(right.3 - left.3)) && left.1 > 0 && right.2 != left.1 {
                    pairs.push(format!(r#"O {} {{"X":{},"Y":{}}} @{}"#, right.1, left.1, right.2, left.3.max(right.3)));
                }
            }
        }
        let query = "CREATE STREAM o AS SELECT r.k, l.k AS x, r.a AS y FROM l JOIN r WITHIN (5 MILLISECONDS, 10 MILLISECONDS)
                     ON l.a = r.k WHERE l.k > 0 AND r.a <> l.k;";
        check(&[SOURCES, query], &inputs(&events), &pairs);
    }

    #[test]
    fn a_window_takes_records_until_its_grace_has_passed(events in events()) {
        let (mut sums, mut now, mut updates) = (BTreeMap::new(), 0, Vec::new());
        for (_, k, a, time) in events.iter().filter(|it| it.0) {
            let start = time / 10 * 10;
            now = now.max(*time);
            if start + 10 + 15 > now {
                let sum = sums.entry((a, start)).or_insert(0);
                *sum += k;
                updates.push(format!(r#"O {a} {{"S":{sum},"E":{0}}} {start}..{0}"#, start + 10));
            }
        }
        let query = "CREATE TABLE o AS SELECT a, SUM(k) AS s, WINDOWEND AS e FROM l
                     WINDOW TUMBLING (SIZE 10 MILLISECONDS, GRACE PERIOD 15 MILLISECONDS) GROUP BY a;";
        check(&[SOURCES, query], &inputs(&events), &updates);
    }
}
