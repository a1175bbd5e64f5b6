//! What the comparison with Kafka Streams leaves out.

use kasen_streams::{JoinWindow, Sessions, Watermarks, Windowed, WindowedTable, Windows};

use super::*;

fn finals<V: Data>(table: &WindowedTable<'_, String, V>) {
    table.final_results().key_by(|it, _| format!("{}@{}", it.key, it.window.start)).to(&topic("finals"));
}

fn bounds<V>(rows: Vec<(Windowed<String>, V)>) -> Vec<(i64, i64, V)> {
    rows.into_iter().map(|(it, value)| (it.window.start, it.window.end, value)).collect()
}

#[test]
fn late_records_are_counted_and_written_aside() {
    type Build = fn(&Builder);
    let kinds: [Build; 3] = [
        |it| {
            drop(
                it.stream(&numbers("in"))
                    .window(Windows::hopping(ms(10), ms(5)).grace(ms(5)))
                    .late_to(&numbers("late"))
                    .count()
                    .named("w"),
            )
        },
        |it| {
            drop(
                it.stream(&numbers("in"))
                    .window(Windows::sliding(ms(10)).grace(ms(5)))
                    .late_to(&numbers("late"))
                    .count()
                    .named("w"),
            )
        },
        |it| {
            drop(
                it.stream(&numbers("in"))
                    .sessions(Sessions::with_gap(ms(5)).grace(ms(5)))
                    .late_to(&numbers("late"))
                    .count()
                    .named("w"),
            )
        },
    ];
    for build in kinds {
        let (mut driver, ()) = driver(build);
        send(&mut driver, "in", &[("a", 1, 100), ("a", 2, 96), ("b", 3, 70)]);
        assert_eq!(read(&mut driver, "late"), "b=3");
        let metrics = driver.metrics().operator("w").unwrap().clone();
        assert_eq!((metrics.records, metrics.late, metrics.watermark), (3, 1, Some(100)));
    }
}

#[test]
fn closed_windows_can_be_queried_until_their_retention_ends_and_then_take_no_room() {
    let (mut driver, (fixed, sessions)) = driver(|builder| {
        let stream = builder.stream(&numbers("in"));
        stream.window(Windows::sliding(ms(10))).count().named("sliding");
        stream
            .outer_join(&stream.filter(|_, _| false), JoinWindow::between(ms(5), ms(9)), |_, _| ())
            .named("join");
        (
            stream
                .window(Windows::tumbling(ms(10)).retention(ms(20)))
                .reduce(|a, b| a + b)
                .named("fixed")
                .view(),
            stream
                .sessions(Sessions::with_gap(ms(5)).retention(ms(20)))
                .reduce(|a, b| a + b)
                .named("sessions")
                .view(),
        )
    });
    send(&mut driver, "in", &[("a", 1, 1), ("a", 2, 4), ("b", 4, 12), ("a", 8, 25)]);
    assert_eq!(bounds(driver.windows(&fixed, &"a".into()).unwrap()), [(0, 10, 3), (20, 30, 8)]);
    assert_eq!(bounds(driver.windows(&sessions, &"a".into()).unwrap()), [(1, 4, 3), (25, 25, 8)]);
    for (key, value) in driver.scan(&fixed).unwrap() {
        assert_eq!(driver.get(&fixed, &key).unwrap(), Some(value));
    }
    send(&mut driver, "in", &[("b", 0, 30)]);
    assert_eq!(bounds(driver.windows(&fixed, &"a".into()).unwrap()), [(20, 30, 8)]);
    assert_eq!(bounds(driver.scan(&sessions).unwrap()), [(25, 25, 8), (12, 12, 4), (30, 30, 0)]);

    let sizes = |driver: &TestDriver| {
        ["fixed", "sessions", "sliding", "join"]
            .map(|name| driver.metrics().operator(name).unwrap().state_bytes)
    };
    send(&mut driver, "in", &[("a", 1, 10_000)]);
    let with_one_record = sizes(&driver);
    (0..500).for_each(|number| send(&mut driver, "in", &[(&format!("k{}", number % 7), 1, 10_000 + number)]));
    assert!(sizes(&driver).iter().zip(&with_one_record).all(|(now, before)| now > before));
    send(&mut driver, "in", &[("a", 1, 20_000)]);
    assert_eq!(sizes(&driver), with_one_record);
}

/// With its default retention, Kafka Streams loses these.
#[test]
fn a_leap_in_time_closes_every_window_with_its_result() {
    let (mut driver, ()) =
        driver(|builder| finals(&builder.stream(&numbers("in")).window(Windows::tumbling(ms(10))).count()));
    (0..2000).for_each(|number| send(&mut driver, "in", &[(&format!("k{number}"), 0, 5)]));
    assert_eq!(read(&mut driver, "finals"), "");
    send(&mut driver, "in", &[("a", 0, 1 << 40)]);
    assert_eq!(driver.table(&topic::<u64>("finals")).into_values().sum::<u64>(), 2000);
}

#[test]
fn a_table_does_not_move_the_time_of_a_stream_that_is_joined_with_it() {
    let (mut driver, ()) = driver(|builder| {
        let joined =
            builder.stream(&numbers("in")).join_table(&builder.table(&numbers("rows")), |a, b| a + b);
        finals(&joined.window(Windows::tumbling(ms(10))).reduce(|a, b| a + b));
    });
    send(&mut driver, "rows", &[("a", 100, 9999)]);
    send(&mut driver, "in", &[("a", 1, 1), ("a", 2, 2), ("a", 0, 10)]);
    assert_eq!(read(&mut driver, "finals"), "a@0=203");
}

#[test]
fn watermarks_wait_for_the_slowest_input_until_it_is_idle() {
    let watermarks = Watermarks::behind(ms(3)).idle_after(ms(1000));
    let (mut driver, ()) = configured(
        |config| config.watermarks = Some(watermarks),
        |builder| {
            let both = builder.stream(&numbers("fast")).merge(&builder.stream(&numbers("slow")));
            finals(&both.key_by(|_, _| "all".to_owned()).window(Windows::tumbling(ms(10))).count());
        },
    );
    send(&mut driver, "fast", &[("a", 0, 1), ("a", 0, 25)]);
    send(&mut driver, "slow", &[("a", 0, 12), ("a", 0, 9)]);
    assert_eq!(read(&mut driver, "finals"), "");
    send(&mut driver, "slow", &[("a", 0, 13)]);
    assert_eq!(read(&mut driver, "finals"), "all@0=2");

    driver.advance_wall_clock(ms(999)).unwrap();
    send(&mut driver, "fast", &[("a", 0, 26)]);
    assert_eq!(read(&mut driver, "finals"), "");
    driver.advance_wall_clock(ms(1)).unwrap();
    assert_eq!(read(&mut driver, "finals"), "all@10=2");
    driver.advance_wall_clock(ms(1000)).unwrap();
    assert_eq!(
        read(&mut driver, "finals"),
        "all@20=2",
        "with all inputs idle, time goes on by the wall clock"
    );
}

#[test]
fn results_that_a_window_has_held_back_are_not_late_for_the_next() {
    let (mut driver, ()) = configured(
        |config| config.watermarks = Some(Watermarks::behind(ms(0))),
        |builder| {
            let counts = builder
                .stream(&numbers("in"))
                .window(Windows::tumbling(ms(100)).grace(ms(50)))
                .count()
                .final_results();
            finals(
                &counts
                    .key_by(|_, _| "all".to_owned())
                    .window(Windows::tumbling(ms(10)))
                    .reduce(|a, b| a + b),
            );
        },
    );
    send(&mut driver, "in", &[("a", 0, 1), ("b", 0, 2), ("b", 0, 3), ("c", 0, 140), ("c", 0, 160)]);
    assert_eq!(read(&mut driver, "finals"), "all@0=3");
}
