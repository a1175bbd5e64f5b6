//! The budget, and backpressure.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use kasen_streams::Windows;

use super::*;

const BUDGET: usize = 1 << 20;

fn padding(number: i64) -> String {
    format!("{number:01000}")
}

/// Each number becomes a key with a kilobyte of state.
fn hoarding() -> (Topology, kasen_streams::View<String, String>) {
    built(|builder| {
        builder.stream(&numbers("in")).map_values(padding).reduce(|a, b| a + &b).named("hoard").view()
    })
}

async fn feed_keys(lab: &Lab, numbers: Range<i64>) {
    lab.send(numbers.map(|number| (None, "in", number.to_string(), number.to_string(), 0))).await
}

#[tokio::test]
async fn state_many_times_the_budget_goes_to_disk_and_comes_back() {
    let lab = Lab::new(2).await;
    feed_keys(&lab, 0..12_000).await;
    feed_keys(&lab, 0..100).await;
    for instance in ["first", "restored"] {
        let (mut config, (topology, view)) = (lab.config(instance), hoarding());
        config.memory_budget = BUDGET;
        let application = start(topology, config).await;
        until("the input", async || {
            let metrics = application.metrics();
            assert!(metrics.tasks.iter().map(|task| task.memory_bytes).sum::<usize>() <= BUDGET / 2);
            let is_done = lab.committed("in").await == 12_100
                && metrics.operator("hoard").unwrap().state_bytes > 12_100_000;
            is_done.then_some(()).ok_or(metrics)
        })
        .await;
        await_equal(Some(padding(7).repeat(2)), async || application.get(&view, &"7".into()).ok().flatten())
            .await;
        assert_eq!(
            application.scan(&view).unwrap().map(|row| row.unwrap().1.len()).sum::<usize>(),
            12_100_000
        );
        application.stop().await.unwrap();
    }
}

#[tokio::test]
async fn state_in_memory_that_outgrows_the_budget_stops_the_application() {
    let lab = Lab::new(1).await;
    feed_keys(&lab, 0..3000).await;
    let mut config = lab.config("a");
    (config.memory_budget, config.storage) = (BUDGET, Storage::Memory);
    assert!(matches!(failure_of(&start(hoarding().0, config).await).await, Error::MemoryBudget(BUDGET)));
    assert!(!lab.path("a").exists());
}

#[tokio::test]
async fn more_windows_than_fit_in_memory_close_at_once() {
    let lab = Lab::new(1).await;
    feed_keys(&lab, 0..10_000).await;
    lab.feed(1000..1001).await;
    let (topology, ()) = built(|builder| {
        let counts = builder.stream(&numbers("in")).threads(2).window(Windows::tumbling(ms(10))).count();
        counts.final_results().map(|it, count| (it.key, count as i64)).to(&numbers("out"));
    });
    let mut config = lab.config("a");
    config.memory_budget = BUDGET;
    let application = start(topology, config).await;
    until("the input", async || {
        assert!(application.metrics().tasks.iter().all(|task| task.memory_bytes <= BUDGET / 2));
        (lab.committed("in").await == 10_001).then_some(()).ok_or(())
    })
    .await;
    await_equal(BTreeMap::from_iter((0..10_000).map(|key| (key.to_string(), vec![1]))), async || {
        lab.history("out").await
    })
    .await;
}

#[tokio::test]
async fn output_that_cannot_be_sent_stops_the_reading() {
    let mut lab = Lab::new(1).await;
    lab.feed(0..20_000).await;
    let (seen, gate) = (Arc::new(AtomicI64::new(0)), Arc::new(std::sync::Barrier::new(2)));
    let (counter, waiting) = (seen.clone(), gate.clone());
    let inflate = move |number| {
        if counter.fetch_add(1, Ordering::Relaxed) == 100 {
            (0..2).for_each(|_| _ = waiting.wait());
        }
        padding(number)
    };
    let topology = built(|builder| {
        builder.stream(&numbers("in")).map_values(inflate).to(&Topic::new("out", Text, Text))
    })
    .0;
    let mut config = lab.config("a");
    config.commit_interval = Duration::from_secs(20);
    let application = start(topology, config).await;
    gate.wait();
    lab.node.pause();
    gate.wait();
    let mut before = -1;
    until("the operators to stall", async || {
        tokio::time::sleep(ms(300)).await;
        let now = seen.load(Ordering::Relaxed);
        (std::mem::replace(&mut before, now) == now).then_some(()).ok_or(now)
    })
    .await;
    assert!(before < 3000, "{before} kilobytes were taken in, with nowhere to go");
    lab.node.resume();
    await_equal(20_000, async || seen.load(Ordering::Relaxed)).await;
    application.stop().await.unwrap();
    assert_eq!(lab.committed("in").await, 20_000);
}
