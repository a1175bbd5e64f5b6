//! What is visible when, and what a bad record does.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use kasen_streams::{Guarantee, OnError};

use super::*;

#[tokio::test]
async fn output_waits_for_the_commit_only_when_it_is_exactly_once() {
    for guarantee in [Guarantee::ExactlyOnce, Guarantee::AtLeastOnce] {
        let lab = Lab::new(1).await;
        let mut config = lab.config("a");
        (config.guarantee, config.commit_interval) = (guarantee, Duration::from_secs(300));
        config.transaction_timeout = 2 * config.commit_interval;
        let application = start(sums(), config).await;
        await_equal(1, async || lab.admin().group_offsets("app").await.unwrap().len()).await;
        lab.feed(0..50).await;
        await_equal(50, async || lab.read("out", Isolation::ReadUncommitted).await.len()).await;
        let visible = if guarantee == Guarantee::AtLeastOnce { 50 } else { 0 };
        assert_eq!(
            (lab.read("out", Isolation::ReadCommitted).await.len(), lab.committed("in").await),
            (visible, 0)
        );
        application.stop().await.unwrap();
        lab.await_sums(0..50).await;
        assert_eq!(lab.committed("in").await, 50);
    }
}

#[tokio::test]
async fn a_task_that_is_fenced_goes_back_to_its_commit_with_its_state() {
    for guarantee in [Guarantee::ExactlyOnce, Guarantee::AtLeastOnce] {
        let lab = Lab::new(1).await;
        lab.run_sums(lab.config("a"), 0..20).await.stop().await.unwrap();
        let mut config = lab.config("a");
        (config.guarantee, config.commit_interval) = (guarantee, Duration::from_secs(300));
        config.transaction_timeout = 2 * config.commit_interval;
        let application = start(sums(), config.clone()).await;
        await_running(&application, 1).await;
        lab.feed(20..40).await;
        await_equal(40, async || lab.read("out", Isolation::ReadUncommitted).await.len()).await;
        lab.admin().fence_producer("app-in-0").await.unwrap();
        application.stop().await.unwrap();

        config.commit_interval = ms(20);
        let _application = start(sums(), config).await;
        await_equal(40, async || lab.committed("in").await).await;
        let mut expected = running_sums(0..40);
        if guarantee == Guarantee::AtLeastOnce {
            expected.values_mut().for_each(|sums| sums.push(sums[1]));
        }
        await_equal(expected, async || lab.history("out").await).await;
    }
}

#[tokio::test]
async fn buffer_time_holds_output_back() {
    let lab = Lab::new(1).await;
    let mut config = lab.config("a");
    (config.guarantee, config.transaction_timeout) = (Guarantee::AtLeastOnce, Duration::from_secs(600));
    (config.buffer_time, config.commit_interval) = (Duration::from_secs(300), Duration::from_secs(300));
    let seen = Arc::new(AtomicUsize::new(0));
    let counter = seen.clone();
    let count = move |_: &String, _: &i64| _ = counter.fetch_add(1, Ordering::Relaxed);
    let application =
        start(built(|builder| builder.stream(&numbers("in")).inspect(count).to(&numbers("out"))).0, config)
            .await;
    await_equal(1, async || lab.admin().group_offsets("app").await.unwrap().len()).await;
    for number in 0..3 {
        lab.feed(number..number + 1).await;
        await_equal(number as usize + 1, async || seen.load(Ordering::Relaxed)).await;
    }
    assert_eq!(lab.end_of("out").await, 0);
    application.stop().await.unwrap();
    assert_eq!(lab.end_of("out").await, 3);
}

fn fragile(threads: usize) -> Topology {
    let build = |builder: &Builder| {
        let sums = builder.stream(&numbers("in")).threads(threads).reduce(|a, b| a + b).named("sums");
        sums.to(&numbers("out"));
        sums.to_stream()
            .try_map_values(
                |_, _, origin| if origin.time == 9999 { Err("it is cursed".into()) } else { Ok(()) },
            )
            .named("curse");
    };
    built(build).0
}

#[tokio::test]
async fn all_before_a_bad_record_is_committed_so_that_only_it_need_be_passed_over() {
    for threads in [1, 4] {
        let lab = Lab::new(1).await;
        lab.feed(0..500).await;
        lab.feed(9999..10_000).await;
        lab.feed(500..900).await;
        let error = failure_of(&start(fragile(threads), lab.config("a")).await).await;
        assert_mentions(
            &error.to_string(),
            &["curse failed on offset 500 of topic in, partition 0: it is cursed"],
        );
        lab.await_sums(0..500).await;
        assert_eq!(lab.committed("in").await, 500);

        lab.admin()
            .alter_group_offsets("app", &[(TopicPartition::new("in", 0), kasen_client::Offset(501))].into())
            .await
            .unwrap();
        let _application = start(fragile(threads), lab.config("a")).await;
        lab.await_sums(0..900).await;
    }
}

#[tokio::test]
async fn bad_records_are_skipped_or_become_dead_letters() {
    for on_error in [OnError::Skip, OnError::DeadLetter("dead".into())] {
        let lab = Lab::new(2).await;
        lab.send([
            (Some(1), "in", "k1".into(), "one".into(), 0),
            (Some(1), "in", "k1".into(), "1".into(), 9999),
        ])
        .await;
        lab.feed(0..100).await;
        let mut config = lab.config("a");
        config.on_error = on_error.clone();
        let application = start(fragile(2), config).await;
        lab.await_sums(0..100).await;
        await_equal(2, async || application.metrics().operators.iter().map(|operator| operator.failed).sum())
            .await;
        if on_error == OnError::Skip {
            continue;
        }
        await_equal(2, async || lab.read("dead", Isolation::ReadCommitted).await.len()).await;
        for (offset, letter) in lab.read("dead", Isolation::ReadCommitted).await.iter().enumerate() {
            let headers = Vec::from_iter(letter.headers.iter().map(|header| text(&header.value)));
            assert_eq!(headers[..4], ["in", "1", &offset.to_string(), ["read-1", "curse"][offset]]);
            assert_eq!(text(&letter.value), ["one", "1"][offset]);
        }
    }
}

#[tokio::test]
async fn output_that_the_cluster_refuses_stops_the_application_and_is_not_lost() {
    let lab = Lab::new(1).await;
    lab.admin().create_topic(&NewTopic::new("out").config("max.message.bytes", "64")).await.unwrap();
    lab.feed(0..50).await;
    assert_mentions(
        &failure_of(&start(sums(), lab.config("a")).await).await.to_string(),
        &["max.message.bytes"],
    );
    assert_eq!(lab.committed("in").await, 0);
}

#[tokio::test]
async fn bad_settings_and_missing_topics_are_refused_at_the_start() {
    let lab = Lab::new(1).await;
    type Case = (&'static str, fn(&mut Config));
    let cases: [Case; 6] = [
        ("the application id is \"a/b\"", |it| it.application_id = "a/b".into()),
        ("threads must be", |it| it.threads = 0),
        ("memory_budget must be", |it| it.memory_budget = 1),
        ("at most half of transaction_timeout", |it| it.commit_interval = Duration::from_secs(31)),
        ("snapshots.url is not valid", |it| it.snapshots = Some(Snapshots::at("ftp://nowhere"))),
        ("cannot use the local state", |it| it.storage = Storage::Disk("/dev/null".into())),
    ];
    for (message, adjust) in cases {
        let mut config = lab.config("a");
        adjust(&mut config);
        assert_mentions(&Application::start(sums(), config).await.unwrap_err().to_string(), &[message]);
    }
    let missing = built(|builder| builder.stream(&numbers("inn")).to(&numbers("out"))).0;
    assert_mentions(
        &Application::start(missing, lab.config("a")).await.unwrap_err().to_string(),
        &["inn does not exist"],
    );
}
