//! Stopping, changing and resuming.

use kasen_streams::{Partitioning, Windows, resume_savepoint, take_savepoint};

use super::*;

/// The sums, and a count for each 100 ms, behind a repartition. `stops_at` fails there, and leaves what follows on its way.
fn spread(partitions: i32, stops_at: i64) -> Topology {
    let build = |builder: &Builder| {
        let spread =
            builder.stream(&numbers("in")).repartition(partitions, Partitioning::hash()).named("spread");
        let checked = spread.try_map_values(
            move |_, value, _| if value == stops_at { Err("stop".into()) } else { Ok(value) },
        );
        checked.reduce(|a, b| a + b).named("sums").to(&numbers("out"));
        let windows = checked.window(Windows::tumbling(ms(100)).grace(ms(1000))).count().named("windows");
        windows
            .final_results()
            .map(|it, count| (format!("{}@{}", it.key, it.window.start), count as i64))
            .to(&numbers("finals"));
    };
    built(build).0
}

#[tokio::test]
async fn state_and_records_on_their_way_move_to_another_number_of_partitions() {
    let lab = Lab::new(1).await;
    let config = lab.config_with_store("a");
    lab.feed(0..100).await;
    let application = start(spread(3, 230), config.clone()).await;
    lab.await_sums(0..100).await;
    application.snapshot().await.unwrap();
    assert_mentions(
        &take_savepoint(&config, "early").await.unwrap_err().to_string(),
        &["app still has instances"],
    );
    lab.feed(100..300).await;
    failure_of(&application).await;
    take_savepoint(&config, "narrow").await.unwrap();
    assert_mentions(
        &take_savepoint(&config, "narrow").await.unwrap_err().to_string(),
        &["named narrow already"],
    );

    resume_savepoint(&spread(7, -1), &config, "narrow", &[]).await.unwrap();
    let application = start(spread(7, -1), config.clone()).await;
    lab.feed(300..400).await;
    lab.await_sums(0..400).await;
    await_running(&application, 8).await;
    assert!(application.metrics().operator("read-1").unwrap().records <= 300, "the input is not read again");
    application.stop().await.unwrap();

    take_savepoint(&config, "wide").await.unwrap();
    resume_savepoint(&spread(2, -1), &config, "wide", &[]).await.unwrap();
    let _application = start(spread(2, -1), config).await;
    lab.feed(400..1600).await;
    lab.await_sums(0..1600).await;
    let windows = (0..500).map(|number| (format!("{}@{}", key(number), number / 100 * 100), vec![5]));
    await_equal(BTreeMap::from_iter(windows), async || lab.history("finals").await).await;
}

#[tokio::test]
async fn resuming_goes_back_in_both_state_and_input_even_after_a_reset() {
    let lab = Lab::new(2).await;
    let config = lab.config_with_store("a");
    lab.run_sums(config.clone(), 0..100).await.stop().await.unwrap();
    take_savepoint(&config, "good").await.unwrap();
    lab.run_sums(config.clone(), 100..200).await.stop().await.unwrap();
    let mut expected = running_sums(0..200);
    for resets in [false, true] {
        if resets {
            kasen_streams::reset(&config).await.unwrap();
        }
        resume_savepoint(&sums(), &config, "good", &[]).await.unwrap();
        let application = start(sums(), config.clone()).await;
        expected.values_mut().for_each(|sums| sums.extend_from_within(5..10));
        await_equal(expected.clone(), async || lab.history("out").await).await;
        assert_mentions(
            &resume_savepoint(&sums(), &config, "good", &[]).await.unwrap_err().to_string(),
            &["still has instances"],
        );
        application.stop().await.unwrap();
    }
}

#[tokio::test]
async fn state_that_does_not_fit_is_refused_unless_it_is_discarded() {
    let lab = Lab::new(2).await;
    let config = lab.config_with_store("a");
    lab.run_sums(config.clone(), 0..100).await.stop().await.unwrap();
    take_savepoint(&config, "sums").await.unwrap();
    let (counts, view) = built(|builder| builder.stream(&numbers("in")).count().named("sums").view());
    let refusal = async |name, discard| {
        resume_savepoint(&counts, &config, name, discard).await.unwrap_err().to_string()
    };
    assert_mentions(&refusal("sums", &[]).await, &["sums was a reduction, and is now a count", "discard it"]);
    assert_mentions(&refusal("sums", &["sum"]).await, &["no state named sum to discard"]);
    assert_mentions(&refusal("other", &[]).await, &["no savepoint named other"]);
    assert_mentions(&refusal("../sums", &[]).await, &["the savepoint's name"]);

    resume_savepoint(&counts, &config, "sums", &["sums"]).await.unwrap();
    let application = start(counts, config).await;
    lab.feed(100..120).await;
    await_equal(Some(1), async || application.get(&view, &key(0)).ok().flatten()).await;
}

#[tokio::test]
async fn a_savepoint_that_is_damaged_or_of_other_topics_changes_nothing() {
    let lab = Lab::new(1).await;
    let config = lab.config_with_store("a");
    lab.run_sums(config.clone(), 0..100).await.stop().await.unwrap();
    take_savepoint(&config, "good").await.unwrap();
    let attempt = std::fs::read_dir(lab.path("store/app/savepoints/good"))
        .unwrap()
        .flatten()
        .find(|it| it.path().is_dir())
        .unwrap();
    std::fs::write(attempt.path().join("app-in-changelog/0/0"), "rubbish").unwrap();
    let topics = lab.admin().list_topics().await.unwrap().len();
    assert_mentions(
        &resume_savepoint(&sums(), &config, "good", &[]).await.unwrap_err().to_string(),
        &["is damaged"],
    );
    assert_eq!(lab.admin().list_topics().await.unwrap().len(), topics);
    lab.run_sums(config.clone(), 100..120).await.stop().await.unwrap();

    lab.admin().delete_topic("in").await.unwrap();
    lab.create("in", 1).await;
    assert_mentions(
        &resume_savepoint(&sums(), &config, "good", &[]).await.unwrap_err().to_string(),
        &["topic in is not the one"],
    );
}

#[tokio::test]
async fn a_table_that_the_savepoint_lacks_is_read_again_however_far_the_group_had_come() {
    let lab = Lab::new(1).await;
    let config = lab.config_with_store("a");
    lab.run_sums(config.clone(), 0..20).await.stop().await.unwrap();
    take_savepoint(&config, "before").await.unwrap();
    lab.create("rows", 1).await;
    lab.send([(None, "rows", "a".into(), "7".into(), 0)]).await;
    let (topology, rows) = built(|builder| {
        builder.stream(&numbers("in")).reduce(|a, b| a + b).named("sums");
        builder.table(&numbers("rows")).named("table").view()
    });
    for (name, discard) in [("before", &[][..]), ("before", &[]), ("after", &["table"])] {
        if name == "after" {
            take_savepoint(&config, name).await.unwrap();
        }
        resume_savepoint(&topology, &config, name, discard).await.unwrap();
        let application = start(topology.clone(), config.clone()).await;
        await_equal(Some(7), async || application.get(&rows, &"a".into()).ok().flatten()).await;
        application.stop().await.unwrap();
    }
}
