use kasen_streams::client::Header;
use kasen_streams::{Error, OnError, RawRecord, Sessions, Windows};

use super::*;

/// It counts and writes each record before it fails on 13, and panics on 14.
fn fragile(on_error: OnError) -> TestDriver {
    let adjust = |config: &mut Config| (config.on_error, config.max_record_bytes) = (on_error, 100_000);
    let (driver, ()) = configured(adjust, |builder| {
        let stream = builder.stream(&numbers("in")).named("input");
        stream.count().named("counter").to(&topic("counts"));
        let checked = stream.try_map_values(|_, value, _| match value {
            13 => Err("unlucky".into()),
            14 => panic!("cannot take {value}"),
            _ => Ok("x".repeat(value as usize)),
        });
        checked.named("check").to(&Topic::new("out", Text, Text));
    });
    driver
}

fn raw(key: &[u8], value: Option<&str>, time: i64) -> RawRecord {
    RawRecord {
        key: Some(key.to_vec().into()),
        value: value.map(|value| value.to_owned().into()),
        time,
        headers: vec![Header::new("own", "1")],
    }
}

fn bad_records() -> [(RawRecord, &'static str, &'static str); 8] {
    [
        (raw(b"a", Some("{"), 0), "input", "the value is not JSON"),
        (raw(b"a", None, 0), "input", "the value is null"),
        (raw(b"\xff", Some("1"), 0), "input", "the key is not text"),
        (raw(b"a", Some("1"), -1), "input", "the time -1"),
        (raw(b"a", Some("13"), 0), "check", "unlucky"),
        (raw(b"a", Some("14"), 0), "check", "panicked: cannot take 14"),
        (raw(b"a", Some("100001"), 0), "write-2", "exceeds max_record_bytes"),
        (raw(&[b'k'; 70_000], Some("1"), 0), "counter", "exceeds the limit of 60 KiB"),
    ]
}

#[test]
fn a_bad_record_stops_with_its_place_and_its_cause() {
    for (record, operator, cause) in bad_records() {
        let mut driver = fragile(OnError::Stop);
        send(&mut driver, "in", &[("a", 1, 0)]);
        let error = driver.send_raw("in", record).unwrap_err();
        assert!(matches!(error, Error::Record(_)));
        assert_mentions(error, &[&format!("{operator} failed on offset 1 of topic in, partition 0"), cause]);
        assert_eq!(read(&mut driver, "counts"), "a=1");
    }
}

#[test]
fn a_bad_record_that_is_passed_over_leaves_no_trace_but_its_dead_letter() {
    for on_error in [OnError::Skip, OnError::DeadLetter("dead".into())] {
        let mut driver = fragile(on_error.clone());
        send(&mut driver, "in", &[("a", 1, 0)]);
        for (offset, (record, operator, cause)) in (1..).zip(bad_records()) {
            driver.send_raw("in", record.clone()).unwrap();
            let letters = driver.read_raw("dead");
            assert_eq!(letters.len(), usize::from(on_error != OnError::Skip));
            for letter in letters {
                assert_eq!((&letter.key, &letter.value), (&record.key, &record.value));
                let text = |it: &Header| {
                    format!(
                        "{}={}",
                        str::from_utf8(&it.key).unwrap(),
                        str::from_utf8(it.value.as_ref().unwrap()).unwrap()
                    )
                };
                let expected = format!(
                    "own=1 kasen.error.topic=in kasen.error.partition=0 kasen.error.offset={offset} \
                     kasen.error.operator={operator} kasen.error.cause="
                );
                assert_mentions(
                    Vec::from_iter(letter.headers.iter().map(text)).join(" "),
                    &[&expected, cause],
                );
            }
        }
        send(&mut driver, "in", &[("a", 2, 0)]);
        assert_eq!([read(&mut driver, "counts"), read(&mut driver, "out")], ["a=1 a=2", "a=x a=xx"]);
        assert_eq!(["input", "check"].map(|name| driver.metrics().operator(name).unwrap().failed), [4, 2]);
    }
}

#[test]
fn a_window_whose_result_fails_is_closed_all_the_same() {
    let (mut driver, sessions) = configured(
        |config| config.on_error = OnError::DeadLetter("dead".into()),
        |builder| {
            let stream = builder.stream(&numbers("in"));
            let sessions = stream.sessions(Sessions::with_gap(ms(1))).reduce(|a, b| a + b);
            sessions.final_results().map_values(|sum| 100 / sum);
            let finals = stream.window(Windows::tumbling(ms(10))).reduce(|a, b| a + b).final_results();
            finals.map(|it, sum| (it.key, 100 / sum)).to(&numbers("out"));
            sessions.view()
        },
    );
    send(&mut driver, "in", &[("a", 0, 0), ("b", 4, 0), ("c", 5, 10), ("c", 1, 20)]);
    assert_eq!(read(&mut driver, "out"), "b=25 c=20");
    assert_eq!((driver.read_raw("dead").len(), driver.scan(&sessions).unwrap().len()), (2, 1));
}

#[test]
fn a_bad_row_of_a_global_table_stops_or_is_passed_over() {
    for on_error in [OnError::Stop, OnError::Skip] {
        let (mut driver, view) = configured(
            |config| config.on_error = on_error.clone(),
            |builder| {
                builder.stream(&numbers("in"));
                builder.global_table(&numbers("rows")).view()
            },
        );
        send(&mut driver, "rows", &[("a", 1, 0)]);
        assert_eq!(driver.send_raw("rows", raw(b"a", Some("{"), 0)).is_err(), on_error == OnError::Stop);
        assert_eq!(driver.scan(&view).unwrap(), [("a".to_owned(), 1)]);
    }
}

#[test]
fn a_dead_letter_that_would_be_too_large_says_only_where_the_record_is() {
    let mut driver = fragile(OnError::DeadLetter("dead".into()));
    driver.send_raw("in", raw(b"a", Some(&"x".repeat(100_000)), 0)).unwrap();
    let letter = driver.read_raw("dead").remove(0);
    assert_eq!((letter.key, letter.value, letter.headers.len()), (None, None, 6));
    assert_eq!(letter.headers[0], Header::new("kasen.error.omitted", "100015 bytes"));
}
