use kasen_streams::client::Header;
use kasen_streams::codec::{Ignored, Nullable, Printed};
use kasen_streams::{JoinWindow, RawRecord};

use super::*;

#[test]
fn stateless_operators_chain_branch_and_merge() {
    let (mut driver, ()) = driver(|builder| {
        let (even, odd) = builder
            .stream(&numbers("in"))
            .filter(|key, _| key != "dropped")
            .branch(|_, value| value % 2 == 0);
        let doubled =
            even.flat_map_values(|value| [value, value * 10]).inspect(|_, value| assert_eq!(value % 2, 0));
        let renamed = odd
            .map(|key, value| (key.to_uppercase(), -value))
            .flat_map(|key, value| (0..2).map(move |n| (format!("{key}{n}"), value)));
        doubled
            .merge(&renamed)
            .merge(&builder.stream(&numbers("more")).map_values(|value| value + 100))
            .to(&numbers("out"));
    });
    send(&mut driver, "in", &[("a", 2, 0), ("dropped", 4, 0), ("b", 3, 0)]);
    send(&mut driver, "more", &[("c", 1, 0)]);
    assert_eq!(read(&mut driver, "out"), "a=2 a=20 B0=-3 B1=-3 c=101");
}

#[test]
fn aggregates_follow_new_keys_and_can_be_queried() {
    let (mut driver, (sums, big)) = driver(|builder| {
        let by_parity = builder.stream(&numbers("in")).key_by(|_, value| format!("p{}", value % 2));
        by_parity.count().to(&topic("counts"));
        by_parity.aggregate(vec![0], |all, value| [all, vec![value]].concat()).to(&topic("lists"));
        let sums = by_parity.reduce(|sum, value| sum + value);
        (sums.view(), sums.filter(|_, sum| *sum > 3).map_values(|key, sum| format!("{key}:{sum}")).view())
    });
    send(&mut driver, "in", &[("a", 1, 5), ("b", 2, 9), ("c", 3, 2)]);
    assert_eq!(read(&mut driver, "lists"), "p1=[0,1] p0=[0,2] p1=[0,1,3]");
    let counts = driver.read(&topic::<u64>("counts"));
    assert_eq!(
        Vec::from_iter(counts.iter().map(|it| (it.value, it.time))),
        [(Some(1), 5), (Some(1), 9), (Some(2), 5)]
    );
    assert_eq!(driver.get(&sums, &"p1".into()).unwrap(), Some(4));
    assert_eq!(driver.get(&big, &"p0".into()).unwrap(), None);
    assert_eq!(driver.scan(&big).unwrap(), [("p1".to_owned(), "p1:4".to_owned())]);
}

#[test]
fn pre_aggregation_gives_the_same_totals_from_fewer_records() {
    let (mut driver, ()) = driver(|builder| {
        let hot = builder
            .stream(&numbers("in"))
            .flat_map(|_, count| (0..count).map(|value| (format!("p{}", value % 2), value)));
        hot.pre_aggregated().count().named("counts").to(&topic("counts"));
        hot.pre_aggregated().reduce(i64::max).to(&numbers("largest"));
        hot.pre_aggregated().aggregate(0, |sum, value| sum + value, |a, b| a + b).to(&numbers("sums"));
    });
    send(&mut driver, "in", &[("a", 100, 0), ("a", 3, 0)]);
    assert_eq!(read(&mut driver, "counts"), "p0=50 p1=50 p0=52 p1=51");
    assert_eq!(read(&mut driver, "largest"), "p0=98 p1=99 p0=98 p1=99");
    assert_eq!(read(&mut driver, "sums"), "p0=2450 p1=2500 p0=2452 p1=2501");
    let records = |name| driver.metrics().operator(name).unwrap().records;
    assert_eq!((records("counts-local"), records("counts-repartition")), (103, 4));
}

#[test]
fn a_regrouped_table_takes_rows_out_of_their_old_groups() {
    let (mut driver, ()) = driver(|builder| {
        let groups = builder.table(&numbers("in")).group_by(|_, value| (format!("p{}", value % 2), value));
        groups.count().to(&topic("counts"));
        groups.reduce(|sum, value| sum + value, |sum, value| sum - value).to(&numbers("sums"));
    });
    send(&mut driver, "in", &[("a", 1, 0), ("b", 3, 0), ("a", 5, 0), ("b", 2, 0)]);
    driver.delete(&numbers("in"), "a".into(), 0).unwrap();
    assert_eq!(read(&mut driver, "counts"), "p1=1 p1=2 p1=2 p1=1 p0=1 p1=0");
    assert_eq!(read(&mut driver, "sums"), "p1=1 p1=4 p1=8 p1=5 p0=2 p1=0");
}

/// Kafka Streams takes an old row that never was out of the total here.
#[test]
fn a_table_joined_with_itself_stays_exact() {
    let (mut driver, total) = driver(|builder| {
        let rows = builder.table(&numbers("in"));
        let squares = rows.join(&rows.map_values(|_, value| value), |a, b| a * b);
        squares
            .group_by(|_, square| ((), square))
            .aggregate(0, |sum, square| sum + square, |sum, square| sum - square)
            .view()
    });
    send(&mut driver, "in", &[("a", 2, 0), ("b", 3, 0), ("a", 5, 0)]);
    assert_eq!(driver.get(&total, &()).unwrap(), Some(34));
    driver.delete(&numbers("in"), "a".into(), 0).unwrap();
    assert_eq!(driver.get(&total, &()).unwrap(), Some(9));
}

#[test]
fn a_stream_joined_with_itself_pairs_each_record_with_itself_once() {
    let (mut driver, ()) = driver(|builder| {
        let stream = builder.stream(&numbers("in"));
        stream.join(&stream, JoinWindow::within(ms(10)), |a, b| a * 10 + b).to(&numbers("out"));
    });
    send(&mut driver, "in", &[("a", 1, 0), ("a", 2, 5)]);
    assert_eq!(read(&mut driver, "out"), "a=11 a=21 a=12 a=22");
}

#[test]
fn null_keys_and_values_are_options() {
    let input = Topic::new("in", Nullable(Text), Nullable(Printed));
    let (mut driver, ()) = driver(|builder| {
        let stream = builder.stream(&input);
        stream.count().to(&Topic::new("counts", Nullable(Text), Printed));
        stream.to_table().to(&Topic::new("latest", Nullable(Text), Printed));
        stream.map(|_, value| ((), value)).to(&Topic::new("keyless", Ignored, Nullable(Printed)));
    });
    for (key, value) in [(None, Some(1)), (Some("a".to_owned()), Some(2)), (None, None)] {
        driver.send(&input, key, value, 0).unwrap();
    }
    assert_eq!(read(&mut driver, "counts"), "null=1 a=1 null=2");
    assert_eq!(read(&mut driver, "latest"), "null=1 a=2 null=null");
    assert_eq!(read(&mut driver, "keyless"), "null=1 null=2 null=null");
}

#[test]
fn records_know_their_origin_and_keep_their_headers_through_a_repartition() {
    let (mut driver, ()) = driver(|builder| {
        let stream = builder.stream(&numbers("in").event_time(|_, value| value * 1000)).try_map_values(
            |key, _, origin| {
                let (partition, offset) = origin.position.unwrap();
                Ok(format!("{key} {partition} {offset} {} {}", origin.time, origin.headers.len()))
            },
        );
        stream.key_by(|_, _| "all".to_owned()).reduce(|_, latest| latest).to(&Topic::new("out", Text, Text));
    });
    send(&mut driver, "in", &[("a", 1, 0)]);
    let headers = vec![Header::new("trace", "17")];
    driver
        .send_raw(
            "in",
            RawRecord { key: Some("b".into()), value: Some("2".into()), time: -1, headers: headers.clone() },
        )
        .unwrap();
    let expected =
        RawRecord { key: Some("all".into()), value: Some("b in-0 1 2000 1".into()), time: 2000, headers };
    assert_eq!(driver.read_raw("out")[1], expected);
}

#[test]
fn a_topic_that_is_written_and_read_again_is_followed_to_the_end() {
    let (mut driver, ()) = driver(|builder| {
        builder.stream(&numbers("in")).to(&numbers("between"));
        builder.stream(&numbers("between")).count().to(&topic("out"));
    });
    send(&mut driver, "in", &[("a", 7, 0)]);
    assert_eq!([read(&mut driver, "between"), read(&mut driver, "out")], ["a=7", "a=1"]);
    assert_mentions(driver.send(&numbers("out"), "a".into(), 1, 0).unwrap_err(), &["does not read", "out"]);
}

#[test]
fn rows_whose_value_is_nothing_are_rows_all_the_same() {
    let (mut driver, (counts, joined, latest)) = driver(|builder| {
        let rows = builder.table(&numbers("in"));
        let present = builder.stream(&numbers("keys")).map(|key, _| (key, Some(()))).to_table();
        let joined = rows.join_foreign(&present, |_, value| Some(value.to_string()), |value, ()| value);
        (
            rows.group_by(|_, value| (value % 2, ())).count().view(),
            joined.view(),
            rows.join(&present, |value, ()| value).view(),
        )
    });
    send(&mut driver, "keys", &[("1", 0, 0), ("b", 0, 0)]);
    send(&mut driver, "in", &[("a", 1, 0), ("b", 3, 0)]);
    assert_eq!(driver.scan(&counts).unwrap(), [(1, 2)]);
    assert_eq!(
        [joined, latest].map(|view| driver.scan(&view).unwrap()),
        [[("a".to_owned(), 1)], [("b".to_owned(), 3)]]
    );
}
