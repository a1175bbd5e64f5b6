use std::process::Stdio;

use serde_json::json;

use super::*;

/// The values that `input` becomes.
fn stored(shell: &Shell, options: &str, input: &[u8]) -> Vec<Vec<u8>> {
    let mut connection = shell.node.connect();
    let before = connection.list_offset("orders", 0, -1);
    let file = file_of(input);
    shell.text(format!("produce orders {} {options}", file.path().display()).trim_end());
    connection
        .fetch_all("orders", 0)
        .into_iter()
        .skip(before as usize)
        .map(|record| record.value.unwrap())
        .collect()
}

#[test]
fn files_read_alike_however_they_were_saved() {
    let shell = Shell::new(1);
    let utf16: Vec<u8> = "\u{feff}één\r\n\r\ntwo \r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    let texts = ["één\n\ntwo \n", "één\n\ntwo ", "één\r\n\r\ntwo \r\n", "\u{feff}één\r\n\ntwo "];
    for input in texts.map(str::as_bytes).into_iter().chain([&*utf16]) {
        assert_eq!(stored(&shell, "", input), ["één", "", "two "].map(str::as_bytes), "{input:?}");
    }
    assert_eq!(stored(&shell, "--skip-empty", b"\na\n\r\n"), [b"a"]);
    assert_eq!(stored(&shell, "", b""), [b""; 0]);
}

#[test]
fn bytes_are_never_altered() {
    let shell = Shell::new(1);
    assert_eq!(stored(&shell, "", b"caf\xe9\0\r\xff\n"), [b"caf\xe9\0\r\xff"]);
    assert_eq!(stored(&shell, "--format raw", b"\xff\xfea\r\n"), [b"\xff\xfea\r"]);
    assert_eq!(stored(&shell, "--format base64", b"AAoN/w==\r\n"), [b"\0\n\r\xff"]);
    assert_eq!(shell.pipe("consume orders --from-beginning -n 2", b""), b"caf\xe9\0\r\xff\n\xff\xfea\r\n");
    assert_eq!(shell.text("consume orders -p 0 --offset 2 --until-end --format base64"), "AAoN/w==\n");
}

#[test]
fn keys_nulls_headers_partition_and_codec_are_taken_from_the_options() {
    let shell = Shell::new(2);
    let options = r"-k \t --null-marker - -H origin=till=3 -p 1 --compression zstd --json";
    let report = shell.pipe(&format!("produce orders - {options}"), b"k\ta\tb\n-\t\n\ngone\t-\n");
    assert_eq!(serde_json::from_slice::<Value>(&report).unwrap(), json!({ "topic": "orders", "records": 3 }));

    let mut connection = shell.node.connect();
    let records = connection.fetch_all("orders", 1);
    let pairs = Vec::from_iter(records.iter().map(|record| (record.key.as_deref(), record.value.as_deref())));
    assert_eq!(pairs, [(Some(&b"k"[..]), Some(&b"a\tb"[..])), (None, Some(b"")), (Some(b"gone"), None)]);
    assert_eq!(records[2].headers, [("origin".to_owned(), Some(b"till=3".to_vec()))]);
    let bytes = connection.fetch("orders", 1, 0).records.unwrap().into_bytes();
    assert_eq!(kasen_wire::records::Batch::parse(&bytes).unwrap().compression().name(), "zstd");
}

#[test]
fn a_bad_line_is_named_with_how_much_was_sent_before_it() {
    let shell = Shell::new(1);
    shell.fails(
        "produce orders -k :",
        b"a:1\nb:2\nc\nd:4\n",
        &["sending 2 records", "line 3", "--key-separator"],
    );
    assert_eq!(values(&shell.node.connect().fetch_all("orders", 0)), ["1", "2"]);

    shell.fails("produce orders --format base64", b"not base64!", &["line 1", "base64"]);
    for length in [3 << 19, 3 << 20] {
        shell.fails(
            "produce orders",
            &[&b"a\n"[..], &vec![b'x'; length]].concat(),
            &["sending 1 record ", "line 2", "max.request.size"],
        );
    }
    shell.fails("produce orders", b"a\rb\r", &["line 1", "carriage returns", "--format raw"]);
    shell.fails("produce orders -p 1", b"a", &["from 0 to 0"]);
    shell.fails("produce orders no-such-file", b"", &["cannot read no-such-file"]);

    shell.text("topic create latest -c cleanup.policy=compact");
    shell.fails("produce latest", b"keyless\n", &["sending 0 records", "line 1", "INVALID_RECORD"]);
}

#[test]
fn a_line_is_sent_while_the_input_stays_open() {
    let shell = Shell::new(1);
    let mut child =
        shell.command("produce orders").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    child.stdin.as_ref().unwrap().write_all(b"first\nsec").unwrap();
    eventually("the first line arrives", || shell.node.connect().list_offset("orders", 0, -1) == 1);
    child.stdin.take().unwrap().write_all(b"ond").unwrap();
    assert_eq!(child.wait_with_output().unwrap().stdout, b"Sent 2 records to orders\n");
    assert_eq!(values(&shell.node.connect().fetch_all("orders", 0)), ["first", "second"]);
}

#[test]
fn a_large_file_arrives_whole_and_in_order() {
    let shell = Shell::new(1);
    let lines: String = (0..30_000).map(|number| format!("{number}\n")).collect();
    shell.pipe("produce orders", lines.as_bytes());
    assert!(shell.text("consume orders --from-beginning --until-end") == lines);
}

#[test]
fn a_terminal_is_shown_progress_while_a_file_is_sent() {
    let shell = Shell::new(1);
    let (mut screen, device) = terminal();
    // The file is a pipe, so the work lasts for as long as the test likes.
    let mut command = shell.command("produce orders /dev/stdin");
    command.env("TERM", "xterm").stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(device);
    let child = command.spawn().unwrap();
    let mut shown = Vec::new();
    for progress in ["Sent 2 records in", "Sent 4 records in"] {
        child.stdin.as_ref().unwrap().write_all(b"a\nb\n").unwrap();
        await_text(&mut screen, &mut shown, progress);
    }
    assert_eq!(child.wait_with_output().unwrap().stdout, b"Sent 4 records to orders\n");
}
