//! Watermarks and the wall clock.

use kasen_streams::{BoxError, Processor, ProcessorContext, Timer, Watermarks, Windows};

use super::*;

/// Counts all records in windows of a day, so that no wait of the test's closes one.
fn daily_counts() -> Topology {
    let build = |builder: &Builder| {
        let all = builder.stream(&numbers("in")).key_by(|_, _| ());
        let counts = all.window(Windows::tumbling(ms(DAY as u64))).count().named("days");
        counts
            .final_results()
            .map(|it, count| ((it.window.start / DAY).to_string(), count as i64))
            .to(&numbers("out"));
    };
    built(build).0
}

const DAY: i64 = 86_400_000;

async fn send_days(lab: &Lab, partition: i32, days: &[i64]) {
    lab.send(days.iter().map(|day| (Some(partition), "in", "a".into(), "0".into(), day * DAY))).await
}

fn watermarks(lab: &Lab, idle_after: Option<Duration>) -> Config {
    let (mut config, mut watermarks) = (lab.config("a"), Watermarks::behind(Duration::ZERO));
    (watermarks.interval, watermarks.idle_after) = (ms(10), idle_after);
    config.watermarks = Some(watermarks);
    config
}

fn counts(pairs: &[(&str, i64)]) -> BTreeMap<String, Vec<i64>> {
    pairs.iter().map(|(day, count)| (day.to_string(), vec![*count])).collect()
}

#[tokio::test]
async fn a_watermark_follows_the_slowest_partition_through_a_repartition_until_that_is_idle() {
    let lab = Lab::new(2).await;
    send_days(&lab, 0, &[0, 1, 2, 3]).await;
    let application = start(daily_counts(), watermarks(&lab, None)).await;
    let days =
        || application.metrics().operator("days").map(|it| (it.records, it.late, it.watermark)).unwrap();
    await_equal((4, 0, None), async || days()).await;
    send_days(&lab, 1, &[0, 1]).await;
    await_equal((6, 0, Some(DAY)), async || days()).await;
    await_equal(counts(&[("0", 2)]), async || lab.history("out").await).await;
    application.stop().await.unwrap();

    // Partition 0 is the last to fall idle, or else the furthest of those that have.
    let _application = start(daily_counts(), watermarks(&lab, Some(ms(100)))).await;
    send_days(&lab, 0, &[3]).await;
    await_equal(counts(&[("0", 2), ("1", 2), ("2", 1)]), async || lab.history("out").await).await;
}

#[tokio::test]
async fn without_watermarks_a_fast_partition_makes_a_slow_ones_records_late() {
    let lab = Lab::new(2).await;
    send_days(&lab, 0, &[0, 1]).await;
    let application = start(daily_counts(), lab.config("a")).await;
    await_equal(counts(&[("0", 1)]), async || lab.history("out").await).await;
    send_days(&lab, 1, &[0]).await;
    await_equal(1, async || application.metrics().operator("days").unwrap().late).await;
}

#[tokio::test]
async fn the_windows_of_a_partition_that_has_gone_quiet_close_even_after_a_restart() {
    let lab = Lab::new(1).await;
    let (topology, ()) = built(|builder| {
        let counts =
            builder.stream(&numbers("in")).window(Windows::tumbling(ms(300))).count().named("windows");
        counts.final_results().map(|it, count| (it.key, count as i64)).to(&numbers("out"));
    });
    lab.feed(5..6).await;
    let application = start(topology.clone(), watermarks(&lab, None)).await;
    await_equal(Some(5), async || application.metrics().operator("windows").unwrap().watermark).await;
    application.stop().await.unwrap();
    assert_eq!(lab.history("out").await, counts(&[]));
    let _application = start(topology, watermarks(&lab, Some(ms(100)))).await;
    await_equal(counts(&[("k5", 1)]), async || lab.history("out").await).await;
}

/// Emits 1 when as many milliseconds have passed as a value says.
struct Alarm;

impl Processor<String, i64> for Alarm {
    type Output = i64;

    fn process(&self, context: &mut ProcessorContext<String, i64>, value: i64) -> Result<(), BoxError> {
        context.set_timer(Timer::WallClock(context.wall_clock() + value))
    }

    fn on_timer(&self, context: &mut ProcessorContext<String, i64>, _: Timer) -> Result<(), BoxError> {
        context.emit(i64::from(context.wall_clock() >= context.time()))
    }
}

#[tokio::test]
async fn a_wall_clock_timer_fires_once_wherever_its_task_has_moved() {
    let lab = Lab::new(1).await;
    let topology = built(|builder| builder.stream(&numbers("in")).process(|_| Alarm).to(&numbers("out"))).0;
    lab.feed(1500..1501).await;
    let application = start(topology.clone(), lab.config("a")).await;
    await_equal(1, async || lab.committed("in").await).await;
    application.stop().await.unwrap();
    for instance in ["b", "a"] {
        let application = start(topology.clone(), lab.config(instance)).await;
        await_running(&application, 1).await;
        await_equal(counts(&[("k0", 1)]), async || lab.history("out").await).await;
        application.stop().await.unwrap();
    }
    assert_eq!(lab.history("out").await, counts(&[("k0", 1)]));
}

#[tokio::test]
async fn a_watermark_does_not_overtake_partial_aggregates() {
    let lab = Lab::new(1).await;
    let (topology, ()) = built(|builder| {
        let counts = builder.stream(&numbers("in")).map(|key, value| (key, value)).pre_aggregated().count();
        counts.to_stream().window(Windows::tumbling(ms(DAY as u64))).count().named("days");
    });
    let mut config = watermarks(&lab, None);
    (config.guarantee, config.commit_interval) = (kasen_streams::Guarantee::AtLeastOnce, ms(500));
    let application = start(topology, config).await;
    await_running(&application, 2).await;
    for day in 0..5 {
        lab.send([(None, "in", key(day), "0".into(), day * DAY)]).await;
        tokio::time::sleep(ms(50)).await;
    }
    await_equal((5, 0), async || {
        application.metrics().operator("days").map(|it| (it.records, it.late)).unwrap()
    })
    .await;
}
