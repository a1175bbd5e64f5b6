use rustix::process::Signal;
use serde_json::json;

use super::*;

#[test]
fn the_options_choose_where_to_start_and_stop() {
    let shell = Shell::new(3);
    shell.pipe("produce orders -p 0 -k :", b"a:1\nb:2\nc:3\n");
    shell.pipe("produce orders -p 2 --null-marker nil", b"nil\n");

    let everything = shell.text("consume orders --from-beginning --until-end -k =");
    assert_eq!(everything, "a=1\nb=2\nc=3\nnull=null\n");
    assert_eq!(shell.text("consume orders --until-end"), "");
    assert_eq!(shell.text("consume orders -p 2 --from-beginning --until-end --null-marker nil"), "nil\n");
    assert_eq!(shell.text("consume orders -p 0 --offset 1 -n 1"), "2\n");

    shell.fails("consume orders -p 0 --offset 4", b"", &["no offset 4", "from 0 to 3"]);
    shell.fails("consume orders -p 3", b"", &["no partition 3", "from 0 to 2"]);
    shell.fails("consume order", b"", &["topic order", "does not exist"]);
}

#[test]
fn json_shows_the_whole_record_and_never_a_mangled_one() {
    let shell = Shell::new(1);
    let mut record = TestRecord::keyed("k", "\"é\"").at(7);
    record.headers = vec![("h".into(), None)];
    let batch = TestBatch::of([record, TestRecord::new(b"\xff").at(8)]).build();
    shell.node.connect().produce("orders", 0, batch);

    let output = shell.run("consume orders --from-beginning --json", b"");
    let expected = json!({
        "topic": "orders", "partition": 0, "offset": 0, "timestamp": 7,
        "key": "k", "value": "\"é\"", "headers": [{ "key": "h", "value": null }],
    });
    assert_eq!(serde_json::from_slice::<Value>(&output.stdout).unwrap(), expected);
    assert_fails(output, &["offset 1 of orders-0", "--format base64"]);
    assert_eq!(shell.json("consume orders -p 0 --offset 1 -n 1 --format base64")["value"], "/w==");
}

#[test]
fn a_group_commits_exactly_what_was_printed() {
    let shell = Shell::new(1);
    shell.pipe("produce orders", b"a\nb\nc\nd\n");
    assert_eq!(shell.text("consume orders -g billing --from-beginning -n 1"), "a\n");
    assert_eq!(shell.text("consume orders -g billing -p 0 -n 1"), "b\n");
    assert_eq!(shell.text("consume orders -g billing --until-end"), "c\nd\n");

    for (signal, line) in [(Signal::INT, "e\n"), (Signal::TERM, "f\n")] {
        let mut following = Process::spawn(&mut shell.command("consume orders -g billing"));
        shell.pipe("produce orders", line.as_bytes());
        eventually("the new line is printed", || following.stdout() == line);
        following.signal(signal);
        assert_eq!(following.wait().code(), Some(0));
        let group = shell.json("group describe billing");
        assert_eq!((&group["state"], &group["lag"]), (&json!("Empty"), &json!(0)));
    }
}

#[test]
fn the_end_is_where_it_was_at_the_start() {
    let shell = Shell::new(1);
    // More than a pipe holds, so that the command is still running when more arrives.
    let lines = format!("{}\n", "x".repeat(9_999)).repeat(300);
    shell.pipe("produce orders", lines.as_bytes());
    let mut command = shell.command("consume orders -g billing --from-beginning --until-end");
    let mut child = command.stdout(std::process::Stdio::piped()).spawn().unwrap();
    std::io::Read::read_exact(child.stdout.as_mut().unwrap(), &mut [0]).unwrap();
    shell.pipe("produce orders", b"late\n");

    assert_eq!(child.wait_with_output().unwrap().stdout.len(), lines.len() - 1);
    assert_eq!(shell.text("consume orders -g billing --until-end"), "late\n");
}
