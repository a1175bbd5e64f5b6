//! Where reading starts, in which order inputs are taken, and where keys go.

use kasen_client::{Murmur2, Offset, Partitioner};
use kasen_streams::codec::Json;
use kasen_streams::{Partitioning, Start};

use super::*;

fn copies() -> Topology {
    built(|builder| builder.stream(&numbers("in")).to(&numbers("out"))).0
}

async fn copied(lab: &Lab) -> Vec<i64> {
    let mut values = Vec::from_iter(lab.history("out").await.into_values().flatten());
    values.sort();
    values
}

#[tokio::test]
async fn a_stream_can_start_at_its_end_while_its_table_is_read_whole() {
    let lab = Lab::new(1).await;
    lab.create("rows", 1).await;
    lab.send([(None, "rows", key(5), "100".into(), 0)]).await;
    lab.feed(0..10).await;
    let topology = built(|it| {
        it.stream(&numbers("in")).join_table(&it.table(&numbers("rows")), |a, b| a + b).to(&numbers("out"))
    })
    .0;
    let mut config = lab.config("a");
    config.start = Start::End;
    let _application = start(topology, config).await;
    await_equal((10, 1), async || (lab.committed("in").await, lab.committed("rows").await)).await;
    lab.feed(25..26).await;
    await_equal(vec![125], async || copied(&lab).await).await;
}

#[tokio::test]
async fn backlogs_of_two_topics_are_taken_in_order_of_time() {
    let lab = Lab::new(2).await;
    lab.create("rows", 2).await;
    lab.feed(0..3000).await;
    lab.send((0..3000).map(|number| (None, "rows", key(number), (-number).to_string(), number))).await;
    let topology = built(|it| {
        it.stream(&numbers("in")).join_table(&it.table(&numbers("rows")), |a, b| a + b).to(&numbers("out"))
    })
    .0;
    let _application = start(topology, lab.config("a")).await;
    await_equal(vec![0; 3000], async || copied(&lab).await).await;
}

#[tokio::test]
async fn input_that_expired_unread_stops_the_application_unless_it_may_be_skipped() {
    let lab = Lab::new(1).await;
    lab.feed(0..2).await;
    let application = start(copies(), lab.config("a")).await;
    await_equal(2, async || lab.committed("in").await).await;
    application.stop().await.unwrap();
    lab.feed(2..6).await;
    lab.admin().delete_records(&TopicPartition::new("in", 0), Offset(4)).await.unwrap();
    let error = failure_of(&start(copies(), lab.config("a")).await).await;
    assert_mentions(&error.to_string(), &["in-0 no longer has offset 2", "skip_expired_input"]);

    let mut config = lab.config("a");
    config.skip_expired_input = true;
    let application = start(copies(), config.clone()).await;
    await_equal(vec![0, 1, 4, 5], async || copied(&lab).await).await;
    application.stop().await.unwrap();

    lab.admin()
        .alter_group_offsets("app", &[(TopicPartition::new("in", 0), Offset(99))].into())
        .await
        .unwrap();
    assert_mentions(
        &failure_of(&start(copies(), config).await).await.to_string(),
        &["in-0 ends before offset 99"],
    );
}

#[tokio::test]
async fn state_keeps_its_place_in_the_input_when_the_group_has_expired() {
    let lab = Lab::new(2).await;
    lab.run_sums(lab.config("a"), 0..50).await.stop().await.unwrap();
    lab.admin().delete_group("app").await.unwrap();
    lab.run_sums(lab.config("b"), 50..100).await;
}

#[tokio::test]
async fn added_partitions_are_read_unless_state_would_lose_its_keys() {
    let lab = Lab::new(1).await;
    let [mut config, mut other] = ["a", "b"].map(|name| lab.config(name));
    (config.topic_check_interval, other.topic_check_interval, other.application_id) =
        (ms(50), ms(50), "other".into());
    let rekeyed = built(|it| {
        it.stream(&numbers("in")).key_by(|_, value| key(*value)).reduce(|a, b| a + b).to(&numbers("out"))
    })
    .0;
    let in_place = built(|builder| drop(builder.stream(&numbers("in")).count())).0;
    config.start = Start::End;
    let (application, keyed) = (start(rekeyed, config).await, start(in_place, other).await);
    await_equal(2, async || lab.admin().group_offsets("app").await.unwrap().len()).await;
    lab.feed(0..20).await;
    lab.await_sums(0..20).await;
    lab.admin().add_partitions("in", 3).await.unwrap();
    lab.send((20..40).map(|number| (Some(2), "in", key(number), number.to_string(), number))).await;
    lab.await_sums(0..40).await;
    await_running(&application, 4).await;
    assert_mentions(
        &failure_of(&keyed).await.to_string(),
        &["count-1 lies in 1 partitions, and would now be looked for in 3"],
    );
}

#[tokio::test]
async fn inputs_of_other_widths_can_be_merged_but_are_joined_only_through_a_repartition() {
    let lab = Lab::new(3).await;
    lab.create("rows", 2).await;
    let joined = |repartitions: bool| {
        let build = |builder: &Builder| {
            let (stream, rows) = (builder.stream(&numbers("in")), builder.table(&numbers("rows")));
            stream.merge(&rows.to_stream().flat_map_values(|row| row)).to(&numbers("merged"));
            let stream = if repartitions { stream.map(|key, value| (key, value)) } else { stream };
            stream.join_table(&rows, |a, b| a + b).to(&numbers("out"));
        };
        built(build).0
    };
    let error = Application::start(joined(false), lab.config("a")).await.unwrap_err();
    assert_mentions(&error.to_string(), &["join-1", "in has 3 and rows has 2"]);
    lab.send((0..KEYS).map(|number| (None, "rows", key(number), "100".into(), 0))).await;
    lab.feed(0..KEYS).await;
    let _application = start(joined(true), lab.config("a")).await;
    await_equal(Vec::from_iter(100..100 + KEYS), async || copied(&lab).await).await;
    await_equal(2 * KEYS as usize, async || lab.read("merged", Isolation::ReadCommitted).await.len()).await;
}

#[tokio::test]
async fn keys_go_where_their_partitioning_says() {
    let lab = Lab::new(2).await;
    for topic in ["hashed", "ranged", "chosen", "behind"] {
        lab.create(topic, 3).await;
    }
    let by_value = |name| Topic::<i64, i64>::new(name, Json, Json);
    let (topology, counts) = built(|builder| {
        let stream = builder.stream(&numbers("in")).key_by(|_, value| *value);
        stream.to(&by_value("hashed"));
        stream.to(&by_value("ranged").partitioned(Partitioning::range([20, 10])));
        stream.to(&by_value("chosen")
            .partitioned(Partitioning::custom("last digit", |key, count| *key as i32 % 10 % count)));
        let behind = stream.repartition(3, Partitioning::range([5, 25])).named("by-range");
        behind
            .try_map_values(|_, _, origin| Ok(origin.position.unwrap().0.partition.into()))
            .to(&by_value("behind"));
        behind.count().view()
    });
    lab.feed(0..30).await;
    let application = start(topology, lab.config("a")).await;
    type Rule = fn(i32) -> i32;
    let rules: [(_, Rule); 4] = [
        ("hashed", |key| Murmur2.partition(&Record::new("").key(&key.to_string()), 3).unwrap()),
        ("ranged", |key| key / 10),
        ("chosen", |key| key % 10 % 3),
        ("behind", |key| (key + 15) / 20),
    ];
    for (topic, rule) in rules {
        await_equal(30, async || lab.read(topic, Isolation::ReadCommitted).await.len()).await;
        for record in lab.read(topic, Isolation::ReadCommitted).await {
            let partition = if topic == "behind" {
                text(&record.value).parse().unwrap()
            } else {
                record.partition.partition
            };
            assert_eq!(partition, rule(text(&record.key).parse().unwrap()), "{topic}");
        }
    }
    await_equal([Some(1); 3], async || [0, 5, 29].map(|key| application.get(&counts, &key).unwrap())).await;
}
