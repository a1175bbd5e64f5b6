//! One partition on several threads.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use kasen_streams::{BoxError, Processor, ProcessorContext, Timer, Windows};

use super::*;

#[tokio::test]
async fn one_partition_runs_on_several_threads_at_once_and_their_number_can_change() {
    let lab = Lab::new(1).await;
    for (first, threads) in [(0, 4), (400, 1), (800, 3)] {
        let (inside, has_overlapped) = (AtomicUsize::new(0), Arc::new(AtomicBool::new(false)));
        let overlapped = has_overlapped.clone();
        let dwell = move |_: &String, _: &i64| {
            overlapped.fetch_or(inside.fetch_add(1, Ordering::SeqCst) > 0, Ordering::SeqCst);
            std::thread::sleep(Duration::from_micros(300));
            inside.fetch_sub(1, Ordering::SeqCst);
        };
        let build = |it: &Builder| {
            it.stream(&numbers("in")).threads(threads).inspect(dwell).reduce(|a, b| a + b).to(&numbers("out"))
        };
        let mut config = lab.config("a");
        config.threads = 4;
        lab.feed(first..first + 400).await;
        let application = start(built(build).0, config).await;
        lab.await_sums(0..first + 400).await;
        assert_eq!((has_overlapped.load(Ordering::SeqCst), restored(&application)), (threads > 1, (0, 0)));
        application.stop().await.unwrap();
    }
}

#[tokio::test]
async fn windows_close_at_the_same_records_on_several_threads_and_across_restarts() {
    let lab = Lab::new(1).await;
    let records = Vec::from_iter(
        (0..3000).map(|number| (key(number * 7 % 23), (number - number * number % 37).max(0))),
    );
    let windows = |threads| {
        let build = |builder: &Builder| {
            let counts = builder
                .stream(&numbers("in"))
                .threads(threads)
                .window(Windows::tumbling(ms(50)).grace(ms(10)))
                .count();
            counts
                .final_results()
                .map(|it, count| (format!("{}@{}", it.key, it.window.start), count as i64))
                .to(&numbers("out"));
        };
        built(build).0
    };
    let mut driver = kasen_streams::TestDriver::new(windows(1));
    records.iter().for_each(|(key, time)| driver.send(&numbers("in"), key.clone(), 0, *time).unwrap());
    assert!(driver.metrics().operator("count-1").unwrap().late > 100);

    for (round, (part, threads)) in (1..).zip(records.chunks(1000).zip([4, 1, 3])) {
        lab.send(part.iter().map(|(key, time)| (None, "in", key.clone(), "0".into(), *time))).await;
        let mut config = lab.config(["a", "b"][threads % 2]);
        config.threads = 2;
        let application = start(windows(threads), config).await;
        await_equal(round * 1000, async || lab.committed("in").await).await;
        application.stop().await.unwrap();
    }
    let expected = driver.table(&numbers("out")).into_iter().map(|(key, count)| (key, vec![count])).collect();
    await_equal(expected, async || lab.history("out").await).await;
}

#[tokio::test]
async fn a_broken_chain_runs_in_as_many_tasks_as_it_is_given_and_its_topic_is_trimmed() {
    let (lab, partitions) = (Lab::new(1).await, Arc::new(Mutex::new(BTreeSet::new())));
    let seen = partitions.clone();
    let (topology, ()) = built(|builder| {
        let wide = builder.stream(&numbers("in")).repartition(4, kasen_streams::Partitioning::hash());
        let noted = wide.try_map_values(move |_, value, origin| {
            seen.lock().unwrap().insert(origin.position.unwrap().0.partition);
            Ok(value)
        });
        noted.reduce(|a, b| a + b).to(&numbers("out"));
    });
    lab.feed(0..100).await;
    let mut config = lab.config("a");
    config.topic_check_interval = ms(50);
    let application = start(topology, config).await;
    lab.await_sums(0..100).await;
    await_running(&application, 5).await;
    await_equal(0, async || lab.read("app-repartition-1", Isolation::ReadCommitted).await.len()).await;
    assert_eq!(*partitions.lock().unwrap(), [0, 1, 2, 3].into());
}

#[tokio::test]
async fn records_that_are_in_order_stay_so_behind_a_repartition() {
    let lab = Lab::new(1).await;
    lab.feed(0..5000).await;
    let (topology, ()) = built(|builder| {
        builder
            .stream(&numbers("in"))
            .threads(4)
            .key_by(|_, _| ())
            .window(Windows::tumbling(ms(2)))
            .count()
            .named("windows");
    });
    let mut config = lab.config("a");
    config.threads = 2;
    let application = start(topology, config).await;
    await_equal((5000, 0), async || {
        application.metrics().operator("windows").map(|it| (it.records, it.late)).unwrap()
    })
    .await;
}

/// Once a key has had a record, it has a timer each millisecond, and emits every 10,000th.
struct Ticking;

impl Processor<String, i64> for Ticking {
    type Output = i64;

    fn process(&self, context: &mut ProcessorContext<String, i64>, value: i64) -> Result<(), BoxError> {
        if value == 0 { context.set_timer(Timer::EventTime(1)) } else { Ok(()) }
    }

    fn on_timer(&self, context: &mut ProcessorContext<String, i64>, _: Timer) -> Result<(), BoxError> {
        assert!(context.wall_clock() > 0);
        if context.time() % 10_000 == 0 {
            context.emit(context.time())?;
        }
        context.set_timer(Timer::EventTime(context.time() + 1))
    }
}

#[tokio::test]
async fn timers_that_keep_setting_timers_are_committed_on_the_way_and_go_on_after_a_restart() {
    let lab = Lab::new(1).await;
    lab.feed(0..6).await;
    lab.feed(1 << 40..(1 << 40) + 1).await;
    let topology =
        built(|it| it.stream(&numbers("in")).threads(2).process(|_| Ticking).to(&numbers("out"))).0;
    let mut emitted = 0;
    for _ in 0..2 {
        let application = start(topology.clone(), lab.config("a")).await;
        let history = async || lab.history("out").await.remove("k0").unwrap_or_default();
        until("more output", async || (history().await.len() > emitted + 1).then_some(()).ok_or(())).await;
        application.stop().await.unwrap();
        let all = history().await;
        emitted = all.len();
        assert_eq!(all, Vec::from_iter((1..=emitted as i64).map(|number| number * 10_000)));
    }
}
