//! One partition on several threads.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use kasen_streams::Windows;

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
async fn a_chain_that_is_broken_runs_in_as_many_tasks_as_it_is_given() {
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
    let application = start(topology, lab.config("a")).await;
    lab.await_sums(0..100).await;
    await_running(&application, 5).await;
    assert_eq!(*partitions.lock().unwrap(), [0, 1, 2, 3].into());
}
