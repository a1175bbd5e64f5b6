//! Files as people save them give the records of a clean file, or a message that says what to do.

use kasen_formats::files::{self, Encoding, Kind, MAX_RECORD_BYTES, Options};
use kasen_formats::json;

use crate::assert_mentions;

fn read_lines(bytes: &[u8], kind: Kind, options: &Options) -> Result<Vec<(u64, String)>, String> {
    let mut records = Vec::new();
    let outcome = files::read(bytes, kind, options, &mut |line, value| {
        records.push((line, json::encode(&value)));
        true
    });
    outcome.map(|()| records).map_err(|error| error.to_string())
}

fn read(bytes: impl AsRef<[u8]>, kind: Kind, options: &Options) -> Result<Vec<String>, String> {
    read_lines(bytes.as_ref(), kind, options).map(|records| records.into_iter().map(|(_, it)| it).collect())
}

const RECORDS: [&str; 2] =
    [r#"{"id":"1","name":"河川, \"A\"","note":"a\nb"}"#, r#"{"id":"2","name":"x;y","note":""}"#];
const CSV: &str = "id,name,note\n1,\"河川, \"\"A\"\"\",\"a\nb\"\n2,x;y,\n";

#[test]
fn a_csv_file_reads_alike_however_it_was_saved() {
    let utf_16 = Vec::from_iter(format!("\u{feff}{CSV}").encode_utf16().flat_map(u16::to_le_bytes));
    let semicolons = "id;name;note\n1;\"河川, \"\"A\"\"\";\"a\nb\"\n2;\"x;y\";\n";
    let saved = [
        CSV.to_owned(),
        CSV.trim_end().to_owned(),
        format!("\u{feff}{}", CSV.replace('\n', "\r\n")),
        CSV.replace('\n', "\r"),
        semicolons.to_owned(),
        format!("sep=;\n{semicolons}"),
        "id\tname\tnote\n1\t\"河川, \"\"A\"\"\"\t\"a\nb\"\n2\tx;y\t\n".to_owned(),
        format!("\n\n{},,\n \n\n", CSV.replace("\n2", "\n\n,,\n2")),
        format!("Orders of March\n\n{CSV}"),
        format!("Orders, of March\nExported by the shop;;\n{semicolons}"),
        format!("Orders,,\n,,\n{CSV}"),
        CSV.replace("id,name,note", " id , name,note,,")
            .replace("b\"\n", "b\",,\n")
            .replace("y,\n", "y,,,\n"),
    ];
    for bytes in saved.into_iter().map(String::into_bytes).chain([utf_16]) {
        assert_eq!(
            read(&bytes, Kind::Csv, &Options::default()).unwrap(),
            RECORDS,
            "{}",
            String::from_utf8_lossy(&bytes)
        );
    }
}

#[test]
fn each_record_comes_with_the_line_on_which_it_begins() {
    for (kind, text, expected) in [
        (Kind::Csv, format!("Title\r\n\r\n{}", CSV.replace('\n', "\r\n")), [4, 6]),
        (Kind::Json, "[\n{\"a\":\n1},\n\n{}]".to_owned(), [2, 5]),
        (Kind::JsonLines, "1\n\n2\n".to_owned(), [1, 3]),
        (Kind::Xml, "<all>\n<r a='1'>\n</r>\n<r a='2'/></all>".to_owned(), [2, 4]),
    ] {
        let lines = Vec::from_iter(
            read_lines(text.as_bytes(), kind, &Options::default()).unwrap().into_iter().map(|(line, _)| line),
        );
        assert_eq!(lines, expected, "{kind:?}");
    }
}

#[test]
fn a_file_larger_than_the_sample_is_read_whole() {
    let text = format!("id,name,note\n{}", CSV.split_once('\n').unwrap().1.repeat(5000));
    assert_eq!(read(text, Kind::Csv, &Options::default()).unwrap(), RECORDS.repeat(5000));
}

#[test]
fn what_is_ambiguous_names_the_line_and_the_option_that_settles_it() {
    let (delimiter, header_line) = (
        |it| Options { delimiter: Some(it), ..Options::default() },
        |it| Options { header_line: Some(it), ..Options::default() },
    );
    for (text, message, settled, expected) in [
        ("a,b;c\n1,2;3\n", ["line 1", "--delimiter"], delimiter(b';'), r#"{"a,b":"1,2","c":"3"}"#),
        (
            "Orders,March\na,b,c\n1,2,3\n",
            ["line 1", "--header-line"],
            header_line(2),
            r#"{"a":"1","b":"2","c":"3"}"#,
        ),
        (
            "Sales, 2024\n\nid,name\n1,a\n",
            ["line 1", "--header-line"],
            header_line(3),
            r#"{"id":"1","name":"a"}"#,
        ),
        ("Names\n\nname\nA\n", ["line 1", "--header-line"], header_line(3), r#"{"name":"A"}"#),
    ] {
        let error = read(text, Kind::Csv, &Options::default()).unwrap_err();
        message.iter().for_each(|part| assert_mentions(&error, part));
        assert_eq!(read(text, Kind::Csv, &settled).unwrap(), [expected]);
    }
}

#[test]
fn a_faulty_file_is_refused_with_its_line() {
    let open_quote = format!("a,b\n1,\"{}", "x".repeat(MAX_RECORD_BYTES + (1 << 20)));
    for (kind, text, message) in [
        (Kind::Csv, "a,b\n1,2\n3\n", "line 3: it has 1 cells and the header 2"),
        (Kind::Csv, "a,b\n1,2\n3,4\n5,6,7\n", "line 4: cell 3 has no name"),
        (Kind::Csv, "a,a\n1,2\n", "line 1: the header has \"a\" twice"),
        (Kind::Csv, "a,b\n1,2\na,b\n", "line 3: it repeats the header"),
        (Kind::Csv, "a,b\n1,\"2\n3,4\n", "line 2: a quote is never closed"),
        (Kind::Csv, "a,b\n1,\"x\n2,\"y\n", "line 2: a quote is never closed"),
        (Kind::Csv, "name\nA\nB, C\nD\n", "--header-line"),
        (Kind::Csv, &open_quote, "line 2: a record is longer than 16 MiB"),
        (Kind::Json, "[1,\n2,]", "line 2: it is not JSON"),
        (Kind::Json, "[1]\n[2]\n", "--input jsonl"),
        (Kind::JsonLines, "{}\n{'a':1}\n", "line 2: it is not JSON"),
        (Kind::Xml, "<a>\n<r x='1'></a>", "line 2: it is not XML"),
        (
            Kind::Xml,
            "<a>\n<title>T</title><r x='1'/></a>",
            "line 2: <title> has no fields; name the element that is a record with --element",
        ),
    ] {
        assert_mentions(&read(text, kind, &Options::default()).unwrap_err(), message);
    }
}

#[test]
fn another_encoding_is_never_guessed() {
    let texts = [
        (Kind::Csv, "a,b\n1,@\n"),
        (Kind::Json, "\n{\"a\":\"1\",\"b\":\"@\"}"),
        (Kind::Xml, "<all>\n<r a='1'><b>@</b></r></all>"),
    ];
    for (kind, text) in texts {
        for (label, word) in [("shift_jis", "河川"), ("windows-1252", "café")] {
            let (encoding, text) = (Encoding::for_label(label.as_bytes()), text.replace('@', word));
            let bytes = encoding.unwrap().encode(&text).0;
            assert_mentions(
                &read(&bytes, kind, &Options::default()).unwrap_err(),
                "line 2: it is not UTF-8; name its encoding with --encoding",
            );
            let options = Options { encoding, ..Options::default() };
            assert_eq!(read(&bytes, kind, &options).unwrap(), [format!(r#"{{"a":"1","b":"{word}"}}"#)]);
        }
    }
}

#[test]
fn json_may_be_an_array_lines_or_one_value_after_another() {
    for text in [
        "\u{feff}[{\"a\":1.0},\r\n {\"a\":[]}]\r\n",
        "{\"a\":1.0}\r\n\r\n{\"a\":[]}",
        "{\n  \"a\": 1.0\n}{\"a\":[]}\n",
    ] {
        assert_eq!(read(text, Kind::Json, &Options::default()).unwrap(), [r#"{"a":1.0}"#, r#"{"a":[]}"#]);
    }
}

#[test]
fn xml_records_may_lie_at_any_depth() {
    let options = Options { element: Some("r".into()), ..Options::default() };
    let text = "<a><title>T</title><b><r x='1'/></b><r><x>2</x></r></a>";
    assert_eq!(read(text, Kind::Xml, &options).unwrap(), [r#"{"x":"1"}"#, r#"{"x":"2"}"#]);
    assert_mentions(&read("<a/>", Kind::Xml, &options).unwrap_err(), "has no <r>");
}
