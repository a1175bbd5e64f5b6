use kasen_streams::codec::{BigEndian, Codec, Printed, Raw, WindowedKey};
use kasen_streams::{Window, Windowed};

use super::*;

#[track_caller]
fn check<T: PartialEq + std::fmt::Debug>(codec: impl Codec<T>, value: T, bytes: &[u8]) {
    let mut encoded = Vec::new();
    codec.encode(&value, &mut encoded).unwrap();
    assert_eq!((&encoded[..], codec.decode(bytes).unwrap()), (bytes, value));
}

#[test]
fn codecs_write_what_java_writes() {
    check(Text, "né".to_owned(), b"n\xc3\xa9");
    check(Printed, -12i64, b"-12");
    check(BigEndian, 258i32, &[0, 0, 1, 2]);
    check(BigEndian, 1.0f64, &[0x3f, 0xf0, 0, 0, 0, 0, 0, 0]);
    check(Raw, bytes::Bytes::from_static(&[0, 255]), &[0, 255]);
    let key = Windowed { key: "k".to_owned(), window: Window { start: 1, end: 3 } };
    check(WindowedKey::of_size(Text, ms(2)), key.clone(), b"k\0\0\0\0\0\0\0\x01");
    check(WindowedKey::of_sessions(Text), key, b"k\0\0\0\0\0\0\0\x03\0\0\0\0\0\0\0\x01");
}

#[test]
fn bytes_of_the_wrong_size_are_errors() {
    assert_mentions(Codec::<i64>::decode(&BigEndian, &[1, 2]).unwrap_err(), &["2 bytes"]);
    assert_mentions(WindowedKey::of_sessions(Text).decode(&[0; 15]).unwrap_err(), &["too short"]);
}

#[test]
fn state_holds_types_that_describe_themselves() {
    let (mut driver, ()) = driver(|builder| {
        builder.stream(&topic::<serde_json::Value>("in")).reduce(|a, b| [a, b].into()).to(&topic("out"))
    });
    for value in [serde_json::json!({ "a": [1, null] }), 2.5.into()] {
        driver.send(&topic("in"), "k".into(), value, 0).unwrap();
    }
    assert_eq!(read(&mut driver, "out"), r#"k={"a":[1,null]} k=[{"a":[1,null]},2.5]"#);
}
