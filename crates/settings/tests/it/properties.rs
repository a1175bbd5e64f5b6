//! The file format.

use kasen_settings::read_properties;
use proptest::prelude::*;

use crate::seeded;

#[test]
fn every_form_of_a_line() {
    let cases: &[(&str, &[(&str, &str)])] = &[
        ("a=1\nb:2\nc 3\nd\t4", &[("a", "1"), ("b", "2"), ("c", "3"), ("d", "4")]),
        ("  a  =  1  \n b : 2", &[("a", "1"), ("b", "2")]),
        ("a==1\nb=x:y z", &[("a", "=1"), ("b", "x:y z")]),
        ("a\nb=", &[("a", ""), ("b", "")]),
        ("# a=1\n  ! b=2\n\nc=3 # kept", &[("c", "3 # kept")]),
        ("# C:\\users\\\na=1", &[("a", "1")]),
        ("a=1,\\\n   2,\\\n#3", &[("a", "1,2,#3")]),
        ("a=1,\\  \r\n2", &[("a", "1,2")]),
        ("a=1\\\n\nb=2\\", &[("a", "1"), ("b", "2")]),
        ("a=C:\\\\\nb=2", &[("a", "C:\\"), ("b", "2")]),
        (r"a\ b\:c\==\t\n\q", &[("a b:c=", "\t\nq")]),
        (r"a=\u00e9\uD83D\uDE00é", &[("a", "é😀é")]),
        ("\u{feff}a=1\r\nb=2\rc=3", &[("a", "1"), ("b", "2"), ("c", "3")]),
        ("a=1\na=2", &[("a", "1"), ("a", "2")]),
    ];
    for (text, expected) in cases {
        let pairs = read_properties(text.as_bytes()).unwrap();
        let pairs: Vec<_> = pairs.iter().map(|(key, value)| (key.as_str(), value.as_str())).collect();
        assert_eq!(pairs, *expected, "{text:?}");
    }
}

#[test]
fn utf_16_is_known_by_its_mark_and_a_comment_may_be_in_any_encoding() {
    let utf_16: Vec<u8> = "\u{feff}a=é".encode_utf16().flat_map(u16::to_le_bytes).collect();
    for file in [&utf_16[..], b"# caf\xe9\na=\xc3\xa9"] {
        assert_eq!(read_properties(file).unwrap(), [("a".into(), "é".into())]);
    }
}

#[test]
fn a_line_that_cannot_be_read_is_named() {
    let cases: &[(&[u8], &str)] = &[
        (b"a=1\r\nb=C:\\users", r"\\"),
        (b"\nb=\\u12", r"\uXXXX"),
        (b"\nb=\\uD83D", r"\u"),
        (b"\nb=caf\xe9", "UTF-8"),
    ];
    for (file, remedy) in cases {
        let error = read_properties(file).unwrap_err().to_string();
        assert!(error.starts_with("line 2 ") && error.contains(remedy), "{error}");
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn any_text_survives_being_escaped(key in ".{1,8}", value in ".{0,8}") {
        let escaped = |text: &str| text.encode_utf16().map(|unit| format!(r"\u{unit:04x}")).collect::<String>();
        let file = format!("{} = {}", escaped(&key), escaped(&value));
        prop_assert_eq!(read_properties(file.as_bytes()).unwrap(), [(key, value)]);
    }

    #[test]
    fn line_ends_make_no_difference(file in r"[a=: #\\u0\n]{0,30}") {
        let windows = format!("\u{feff}{}", file.replace('\n', " \r\n"));
        prop_assert_eq!(read_properties(file.as_bytes()), read_properties(windows.as_bytes()));
    }
}
