//! `kasen topic skew`: causes, simulations and files.

use serde_json::json;

use super::*;

fn lines(keys: impl IntoIterator<Item = (String, usize)>) -> Vec<u8> {
    keys.into_iter().flat_map(|(key, count)| format!("{key}:v\n").repeat(count).into_bytes()).collect()
}

fn many(count: usize) -> impl Iterator<Item = (String, usize)> {
    (0..count).map(|n| (format!("key-{n}"), 1))
}

/// It needs no cluster.
fn of_file(content: &[u8], arguments: &str) -> Output {
    let file = file_of(content);
    kasen()
        .args(["topic", "skew", "--json", "--file"])
        .arg(file.path())
        .args(arguments.split(' '))
        .output()
        .unwrap()
}

fn report(content: &[u8], arguments: &str) -> Value {
    let output = of_file(content, arguments);
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout).unwrap()
}

#[test]
fn each_cause_is_named() {
    let shell = Shell::new(4);
    // With 4 partitions, murmur2 puts these in the same one.
    let crowd = (0..40).map(|n| format!("busy-{n}")).filter(|key| {
        kasen_client::Partitioner::partition(
            &kasen_client::Murmur2,
            &kasen_client::Record::new("").key(key),
            4,
        ) == Some(0)
    });
    let cases = [
        ("none", 4, "", lines(many(2000))),
        ("hot_key", 4, "", lines(many(1000).chain([("megamart".into(), 600)]))),
        ("too_few_keys", 4, "", lines(many(3).map(|(key, _)| (key, 100)))),
        ("too_few_keys", 4, "", lines(many(5).map(|(key, _)| (key, 100)))),
        ("too_few_partitions", 4, "", lines(many(1000).chain(crowd.take(4).map(|key| (key, 150))))),
        ("too_few_partitions", 1, "", lines(many(100))),
        ("placement", 4, " -p 2", lines(many(1000))),
    ];
    for (number, (cause, partitions, flags, input)) in cases.into_iter().enumerate() {
        shell.text(&format!("topic create t{number} -p {partitions}"));
        shell.pipe(&format!("produce t{number} -k :{flags}"), &input);
        let report = shell.json(&format!("topic skew t{number}"));
        assert_eq!(report["cause"], cause, "{number}: {}", report["partitions"]);
        if flags.is_empty() {
            // The first simulation is of things as they are.
            assert_eq!(report["simulations"][0]["skew"], report["skew"]);
            assert_eq!(report["hash"], json!((partitions > 1).then_some("murmur2")));
        }
    }
    assert_mentions(
        &shell.text("topic skew t1"),
        &["A hot key: megamart has 37.5%", "will not help", "fnv1a"],
    );
}

#[test]
fn the_hashes_are_those_of_the_clients() {
    // The hashes of "foobar" are 0xd0e47bbe, 0x9ef61f95 and 0xbf9cf968, and each client drops the sign in its own way.
    let simulations = report(b"foobar:\n", "-k : -p 1000 --hash murmur2,crc32,fnv1a")["simulations"].take();
    let place = |it: &Value| it["spread"].as_array().unwrap().iter().position(|count| count == 1).unwrap();
    assert_eq!(Vec::from_iter(simulations.as_array().unwrap().iter().map(place)), [166, 69, 576]);
    assert_eq!(report(&lines(many(100)), "-k : -p 6 --hash crc32")["hash"], "crc32");
}

#[test]
fn a_file_is_judged_as_the_topic_that_it_would_fill() {
    let shell = Shell::new(4);
    let rows = (0..400)
        .map(|n| format!("{n};{}\r\n", if n % 2 == 0 { "Zürich".into() } else { format!("town {n}") }));
    let csv = format!("\u{feff}Orders\r\n\r\nid;town\r\n{}", String::from_iter(rows));
    shell.pipe("produce orders --input csv --key-field town", csv.as_bytes());
    let topic = shell.json("topic skew orders --key-field id --key-field town,id");
    let arguments =
        "topic skew orders --json --file - --input csv --key-field town --key-field id --key-field town,id";
    let file: Value = serde_json::from_slice(&shell.pipe(arguments, csv.as_bytes())).unwrap();
    for part in ["skew", "keys", "cause", "simulations"] {
        assert_eq!(topic[part], file[part], "{part}");
    }
    let last = topic["simulations"].as_array().unwrap().last().unwrap();
    assert_eq!((&last["key_field"], &last["distinct_keys"]), (&json!("town,id"), &json!(400)));

    let first = report(b"{\"a\":{\"b\":7}}\n{\"a\":{\"b\":8}}\n", "--key-field a.b -p 2 --sample 1");
    assert_eq!((&first["keys"][0]["key"], &first["is_cut"]), (&json!("7"), &json!(true)));
}

#[test]
fn keys_are_named_in_their_format() {
    let shell = Shell::new(2);
    let url = shell.node.http_url().unwrap();
    crate::harness::web::post("/subjects/orders-key/versions", json!({ "schema": "\"string\"" }))
        .on(&shell.node);
    let produce = format!("produce orders --format json --key-field shop --key-format avro --url {url}");
    shell.pipe(&produce, b"{\"shop\":\"megamart\"}\n");
    assert_eq!(
        shell.json(&format!("topic skew orders --key-format avro --url {url}"))["keys"][0]["key"],
        "megamart"
    );
    shell.fails("topic skew orders --key-format long", b"", &["does not fit --key-format"]);
    shell.fails("topic skew orders --key-field shop --format text", b"", &["offset 0", "no fields"]);
    shell.fails("topic skew orders --key-field shpo", b"", &["shpo", "spelling"]);
    shell.fails("topic skew orders --input csv", b"", &["need --file"]);
}

#[test]
fn a_file_that_cannot_be_judged_says_why() {
    for (content, arguments, cause) in [
        ("{}", "--key-field a", "--partitions"),
        ("{}", "-p 2", "--key-field or --key-separator"),
        ("{\"a\":1}", "-p 2 --key-field b", "the fields [a]"),
        ("{\"a\":1}\n{", "-p 2 --key-field a", "line 2"),
        ("a:1\nb\n", "-p 2 -k :", "line 2"),
        ("a:1", "-p 0 -k :", "from 1 to 10000"),
    ] {
        assert_fails(of_file(content.as_bytes(), arguments), &[cause]);
    }
}
