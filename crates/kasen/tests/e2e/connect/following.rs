//! Following a file, and writing one.

use std::time::{Duration, SystemTime};

use super::*;

fn following() -> (Node, PathBuf) {
    let node = node();
    configure(
        &node,
        "c",
        json!({ "connector.class": "FileStreamSource", "file": "app.log", "topic": "lines" }),
    );
    let log = file(&node, "app.log");
    (node, log)
}

#[test]
fn a_line_counts_once_it_has_its_end_whichever_that_is() {
    let (node, log) = following();
    append(&log, "\u{feff}one\r\n\ntwo\r");
    await_equal(["one", "", "two"], || texts(&node, "lines"));
    append(&log, format!("\n{}\nth", "x".repeat(600_000)));
    await_equal(4, || texts(&node, "lines").len());
    append(&log, "ree\n");
    await_equal(vec![3, 0, 3, 600_000, 5], || Vec::from_iter(texts(&node, "lines").iter().map(String::len)));
}

#[test]
fn it_follows_a_rename_a_copy_and_a_truncation() {
    let (node, log) = following();
    append(&log, "1\n");
    await_equal(["1"], || texts(&node, "lines"));
    // The writer has not let go of the old file yet.
    fs::rename(&log, file(&node, "app.log.1")).unwrap();
    append(&log, "");
    append(&file(&node, "app.log.1"), "2\n3");
    append(&log, "4\n");
    await_equal(["1", "2", "3", "4"], || texts(&node, "lines"));

    steer(&node, "c", "pause");
    append(&log, "5\n");
    fs::rename(file(&node, "app.log.1"), file(&node, "app.log.2")).unwrap();
    fs::copy(&log, file(&node, "app.log.1")).unwrap();
    fs::write(&log, "6, longer than before\n").unwrap();
    steer(&node, "c", "resume");
    await_equal(["1", "2", "3", "4", "5", "6, longer than before"], || texts(&node, "lines"));

    fs::write(&log, "7\n").unwrap();
    await_equal(["7"], || texts(&node, "lines").split_off(6));
    assert_mentions(&node.logs(), &["the file that was being read is gone"]);
}

#[test]
fn it_catches_up_with_rotations_while_the_node_was_down() {
    let (mut node, log) = following();
    append(&log, "1\n");
    await_equal(["1"], || texts(&node, "lines"));
    node.kill();
    append(&log, "2\n");
    fs::rename(&log, file(&node, "app.log.3")).unwrap();
    let others = [
        ("app-2027-01-01.log", "2.5\n"),
        ("app.log.2", "3\n"),
        ("app.log.1", "4\n"),
        ("app.log", "5\n"),
        ("app.log.9.gz", "never\n"),
        ("app.log.4", "never\n"),
    ];
    for ((name, text), later) in others.into_iter().zip([6, 10, 10, 20, 15, -100_i64]) {
        append(&file(&node, name), text);
        let now = SystemTime::now().duration_since(SystemTime::UNIX_EPOCH).unwrap().as_secs() / 2 * 2;
        let time = SystemTime::UNIX_EPOCH + Duration::from_secs(now.strict_add_signed(later));
        fs::File::open(file(&node, name)).unwrap().set_modified(time).unwrap();
    }
    node.restart();
    await_equal(["1", "2", "2.5", "3", "4", "5"], || texts(&node, "lines"));
}

#[test]
fn every_line_arrives_once_through_a_crash() {
    let (mut node, log) = following();
    let expected = Vec::from_iter((0..60_000).map(|it| format!("{it:040}")));
    append(&log, expected.join("\n") + "\n");
    eventually("some are committed", || get("/connectors/c/offsets").on(&node).body.contains("position"));
    node.kill();
    node.restart();
    await_equal(true, || texts(&node, "lines") == expected);
}

#[test]
fn the_sink_mends_a_torn_line_and_begins_another_file_after_a_rotation() {
    let node = node();
    append(&file(&node, "out"), "torn");
    send(&node, "out", ["a"]);
    configure(&node, "c", file_sink("out"));
    await_equal(["torn", "a"], || lines(&node, "out"));
    fs::rename(file(&node, "out"), file(&node, "out.1")).unwrap();
    send(&node, "out", ["b"]);
    await_equal(["b"], || lines(&node, "out"));
}
