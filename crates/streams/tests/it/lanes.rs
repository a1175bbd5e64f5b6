use std::collections::BTreeMap;

use kasen_streams::{JoinWindow, Sessions, Stream, Windowed, Windows};
use proptest::prelude::*;

use super::*;

/// Each key's results, for each operator.
fn results(threads: usize, records: &[(bool, u8, i64)]) -> BTreeMap<String, Vec<(Option<String>, i64)>> {
    let out = Topic::new("out", Text, Text);
    let (mut driver, ()) = driver(|builder| {
        let (left, right) =
            (builder.stream(&numbers("left")).threads(threads), builder.stream(&numbers("right")));
        let show = |name: &'static str, results: Stream<'_, Windowed<String>, u64>| {
            results
                .map(move |it, count| (format!("{name} {}", it.key), format!("{:?} {count}", it.window)))
                .to(&out);
        };
        show("hopping", left.window(Windows::hopping(ms(10), ms(4)).grace(ms(3))).count().final_results());
        show("sliding", left.window(Windows::sliding(ms(10)).grace(ms(3))).count().final_results());
        show("session", left.sessions(Sessions::with_gap(ms(4)).grace(ms(3))).count().final_results());
        left.outer_join(&right, JoinWindow::between(ms(3), ms(8)).grace(ms(5)), |a, b| {
            format!("{a:?} {b:?}")
        })
        .to(&out);
    });
    let mut now = 50;
    for (number, (is_left, key, step)) in (0..).zip(records) {
        now += step.max(&0);
        send(
            &mut driver,
            if *is_left { "left" } else { "right" },
            &[(&format!("k{key}"), number, now + step.min(&0))],
        );
    }
    let mut results = BTreeMap::<_, Vec<_>>::new();
    driver.read(&out).into_iter().for_each(|it| results.entry(it.key).or_default().push((it.value, it.time)));
    results
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 32, rng_seed: prop::test_runner::RngSeed::Fixed(9), ..Default::default() })]

    #[test]
    fn a_key_has_the_same_results_on_any_number_of_threads(
        threads in 2..6usize,
        records in prop::collection::vec((any::<bool>(), 0..6u8, -15..8i64), 40..80),
    ) {
        let alone = results(1, &records);
        prop_assert!(alone.len() > 6);
        prop_assert_eq!(results(threads, &records), alone);
    }
}
