//! Browsing, exporting, producing and sending again.

use kasen_client::{Client, ClientConfig, ProducerConfig, Record, TransactionalProducer};

use super::*;

fn browse(node: &Node, query: &str) -> Value {
    ok(get(&format!("{RECORDS}?{query}")).on(node))
}

fn texts(page: &Value) -> Value {
    each(&page["records"], "/value/text")
}

/// Record `n` has the time 1000 + n. Every third is in partition 0, and the rest in 1.
fn numbered(count: i64) -> Node {
    let node = shop(3);
    for partition in [0, 1] {
        let own = (0..count).filter(|n| (n % 3 == 0) == (partition == 0));
        let records = Vec::from_iter(own.map(|n| TestRecord::new(format!("r{n}.")).at(1000 + n)));
        for some in records.chunks(5000) {
            node.connect().produce("orders", partition, TestBatch::of(some.to_vec()).build());
        }
    }
    node
}

fn names(numbers: impl IntoIterator<Item = i64>) -> Value {
    numbers.into_iter().map(|n| format!("r{n}.")).collect()
}

#[test]
fn records_are_found_by_place_time_and_text() {
    let node = numbered(300);
    for (query, expected) in [
        ("", names(250..300)),
        ("limit=1", names([299])),
        ("from=oldest&limit=4", names(0..4)),
        ("from=end", names([])),
        ("from=@1100&limit=3", names(100..103)),
        ("from=@9000", names([])),
        ("partition=0&from=98", names([294, 297])),
        ("partition=0&limit=2", names([294, 297])),
        ("partition=2", names([])),
        ("filter=r7.", names([7])),
        ("filter=9.&limit=3", names([279, 289, 299])),
        ("filter=9.&limit=3&from=oldest", names([9, 19, 29])),
    ] {
        assert_eq!(texts(&browse(&node, query)), expected, "{query}");
    }
    for (query, status, cause) in [
        ("limit=0", 400, "limit"),
        ("limit=1001", 400, "1000"),
        ("from=yesterday", 400, "from must be"),
        ("cursor=x", 400, "cursor"),
        ("wait_ms=60000", 400, "30000"),
        ("partition=3", 404, "no partition 3"),
    ] {
        refused(get(&format!("{RECORDS}?{query}")).on(&node), status, cause);
    }
    refused(get("/api/v1/topics/none/records").on(&node), 404, "does not exist");
}

#[test]
fn cursors_pass_each_record_once() {
    let node = numbered(100);
    let (mut page, mut seen) = (browse(&node, "from=oldest&limit=7"), Vec::new());
    loop {
        seen.extend(texts(&page).as_array().unwrap().clone());
        if page["is_at_end"] == true {
            break;
        }
        page = browse(&node, &format!("limit=7&cursor={}", page["next"].as_str().unwrap()));
    }
    assert_eq!(Value::from(seen), names(0..100));
}

#[test]
fn a_scan_that_meets_its_limit_says_so_and_can_go_on() {
    let node = numbered(101_000);
    let mut page = browse(&node, "from=oldest&filter=r100999.");
    assert_eq!((&page["is_cut"], &page["is_at_end"]), (&json!(true), &json!(false)));
    while page["records"] == json!([]) {
        assert!(page["is_cut"] == true && page["scanned"].as_u64() <= Some(100_000), "{page}");
        page = browse(&node, &format!("filter=r100999.&cursor={}", page["next"].as_str().unwrap()));
    }
    assert_eq!(texts(&page), names([100_999]));
}

#[test]
fn a_tail_waits_for_a_record_that_matches() {
    let node = numbered(3);
    let next = browse(&node, "from=end&wait_ms=50")["next"].take();
    std::thread::scope(|scope| {
        let tail = scope
            .spawn(|| browse(&node, &format!("filter=new&wait_ms=30000&cursor={}", next.as_str().unwrap())));
        for value in ["other", "new"] {
            std::thread::sleep(std::time::Duration::from_millis(300));
            node.connect().produce("orders", 2, batch(&[value]));
        }
        assert_eq!(texts(&tail.join().unwrap()), json!(["new"]));
    });
}

#[tokio::test]
async fn aborted_records_are_shown_only_on_request() {
    let node = shop(1);
    let mut config = ProducerConfig::default();
    config.transactional_id = Some("t".into());
    let client = Client::new(ClientConfig::new(&node.address())).unwrap();
    let mut producer = TransactionalProducer::start(&client, config).await.unwrap();
    for value in ["kept", "aborted"] {
        let mut transaction = producer.begin().await.unwrap();
        transaction.send(Record::new("orders").value(value)).await.unwrap().await.unwrap();
        if value == "kept" { transaction.commit().await.unwrap() } else { transaction.abort().await.unwrap() }
    }
    eventually("both have ended", || browse(&node, "")["next"] == "0-4");
    assert_eq!(texts(&browse(&node, "limit=1")), json!(["kept"]));
    assert_eq!(texts(&browse(&node, "isolation=uncommitted")), json!(["kept", "aborted"]));
}

#[test]
fn what_is_produced_is_shown_in_its_format() {
    let node = shop(1);
    let by_schema =
        |value: &str| post(RECORDS, json!({ "value": value, "value_format": "schema" })).on(&node);
    refused(by_schema("{}"), 400, "orders-value has no schema");
    ok(post("/subjects/orders-value/versions", json!({ "schema": SCHEMA })).on(&node));
    let order = r#"{"id":9007199254740993,"item":"<b>kettle</b>"}"#;
    assert_eq!(ok(by_schema(order))["offset"], 0);
    let headers = json!([{ "key": "trace", "value": "é" }, { "key": "flag", "value": null }]);
    for body in [
        json!({ "key": "k", "value": "plain\n", "headers": headers, "partition": 0 }),
        json!({ "value": "{\"a\": 1}" }),
        json!({ "value": "/wA=", "value_format": "base64" }),
        json!({ "value": "AAAAAAH/", "value_format": "base64" }),
        json!({ "key": "gone" }),
        json!({ "value": "é".repeat(40_000) }),
    ] {
        ok(post(RECORDS, body).on(&node));
    }
    let records = browse(&node, "")["records"].take();
    assert_eq!(
        each(&records, "/value/format"),
        json!(["avro", "text", "json", "base64", "base64", null, "text"])
    );
    assert_eq!((&records[0]["value"]["text"], &records[0]["value"]["schema_id"]), (&json!(order), &json!(1)));
    assert_eq!((&records[1]["key"]["text"], &records[1]["headers"]), (&json!("k"), &headers));
    assert_mentions(records[4]["value"]["note"].as_str().unwrap(), &["does not fit schema 1"]);
    assert_eq!(
        (&records[6]["value"]["is_cut"], &records[6]["value"]["bytes"]),
        (&json!(true), &json!(80_000))
    );
    for (filter, offset) in [("9007199254740993", 0), ("trace", 1), ("gone", 5)] {
        assert_eq!(each(&browse(&node, &format!("filter={filter}"))["records"], "/offset"), json!([offset]));
    }

    refused(by_schema("{"), 400, "not JSON");
    refused(by_schema(r#"{"id":"x","item":""}"#), 400, "does not fit");
    refused(post(RECORDS, json!({ "key": "!", "key_format": "base64" })).on(&node), 400, "key is not base64");
    refused(post(RECORDS, json!({ "vlaue": "" })).on(&node), 400, "vlaue");
    refused(post(RECORDS, json!({ "partition": 1 })).on(&node), 404, "no partition 1");
    refused(post(RECORDS, json!({ "value": "x".repeat(1_500_000) })).on(&node), 400, "max.message.bytes");
    refused(post("/api/v1/topics/none/records", json!({})).on(&node), 404, "does not exist");
    ok(post("/api/v1/group/reset?id=g", json!({ "topic": "orders", "to": "latest" })).on(&node));
    refused(
        post("/api/v1/topics/__consumer_offsets/records", json!({ "key": "k" })).on(&node),
        400,
        "internal",
    );
}

#[test]
fn an_export_holds_no_formula() {
    let node = shop(1);
    let records =
        ["=1+1", " @x", "a,\"b\"\nc", "'q", "", "x;=1;\"+2\n@y"].map(|it| TestRecord::keyed("-1", it).at(5));
    node.connect().produce("orders", 0, TestBatch::of(records).build());
    let export = |kind| get(&format!("{RECORDS}/export?as={kind}")).on(&node);
    let answer = export("csv");
    assert_mentions(&answer.head, &["attachment; filename=\"orders.csv\"", "x-kasen-is-cut: false"]);
    let cells = ["\"'=1+1\"", "\"' @x\"", "\"a,\"\"b\"\"\nc\"", "\"''q\"", "\"\"", "\"x;'=1;'\"\"+2\n'@y\""]
        .into_iter()
        .enumerate();
    let expected =
        Vec::from_iter(cells.map(|(offset, cell)| format!("0,{offset},5,\"'-1\",{cell},,text,text")));
    assert_eq!(Vec::from_iter(answer.body.split_terminator("\r\n").skip(1)), expected);
    let lines = Value::from_iter(export("jsonl").body.lines().map(|it| it.parse::<Value>().unwrap()));
    assert_eq!(lines, browse(&node, "")["records"]);
    refused(export("xlsx"), 400, "csv or jsonl");
}

#[test]
fn a_dead_letter_goes_back_without_the_marks_of_its_failure() {
    let node = shop(3);
    node.connect().create_topic("letters", 1, &[]);
    let letter = |headers: &[(&str, &str)]| TestRecord {
        headers: headers
            .iter()
            .map(|(key, value)| (key.to_string(), Some(value.as_bytes().to_vec())))
            .collect(),
        ..TestRecord::keyed("k", b"\xff\x00")
    };
    let letters = [
        letter(&[("trace", "1"), ("__connect.errors.topic", "orders"), ("__connect.errors.partition", "1")]),
        letter(&[]),
        letter(&[("kasen.error.topic", "_schemas")]),
        letter(&[("kasen.error.topic", "orders"), ("kasen.error.omitted", "9 bytes")]),
    ];
    node.connect().produce("letters", 0, TestBatch::of(letters).build());
    let page = ok(get("/api/v1/topics/letters/records").on(&node));
    assert_eq!(each(&page["records"], "/dead_letter_of"), json!(["orders", null, "_schemas", "orders"]));

    let resend = |offset: i64, to: Option<&str>| {
        post("/api/v1/topics/letters/records/resend", json!({ "partition": 0, "offset": offset, "to": to }))
            .on(&node)
    };
    assert_eq!(ok(resend(0, None)), json!({ "topic": "orders", "partition": 1, "offset": 0 }));
    let sent = node.connect().fetch_all("orders", 1).remove(0);
    assert_eq!((sent.value, sent.headers), (letter(&[]).value, letter(&[("trace", "1")]).headers));
    assert_eq!(ok(resend(1, Some("orders")))["topic"], "orders");
    refused(resend(1, None), 400, "name no topic");
    refused(resend(1, Some("none")), 404, "does not exist");
    refused(resend(2, None), 400, "the cluster's own");
    refused(resend(3, None), 400, "too large");
    refused(resend(i64::MAX, None), 404, "no record at offset");
}

#[test]
fn skew_names_keys_through_the_registry_and_tries_fields() {
    let node = shop(2);
    for side in ["key", "value"] {
        let schema = if side == "key" { "\"string\"" } else { SCHEMA };
        ok(post(&format!("/subjects/orders-{side}/versions"), json!({ "schema": schema })).on(&node));
    }
    for id in 0..12 {
        let (key, value) =
            (if id < 10 { json!("big") } else { json!(format!("s{id}")) }, json!({ "id": id, "item": "" }));
        let body = json!({ "key": key.to_string(), "value": value.to_string(), "key_format": "schema", "value_format": "schema" });
        ok(post(RECORDS, body).on(&node));
    }
    let skew = |query: &str| get(&format!("{ORDERS}/skew?{query}")).on(&node);
    let report = ok(skew("key_field=id&partitions=3&hash=crc32,fnv1a"));
    assert_eq!((&report["cause"], &report["keys"][0]["key"]), (&json!("hot_key"), &json!("big")));
    assert_eq!(each(&report["simulations"], "/distinct_keys"), json!([3, 3, 12, 12]));
    for (query, cause) in [
        ("hash=md5", "murmur2"),
        ("partitions=0", "from 1"),
        ("key_field=di", "di"),
        ("sample=100001", "100000"),
    ] {
        refused(skew(query), 400, cause);
    }
}

#[test]
fn only_so_many_requests_read_at_once() {
    let (node, tail) = (shop(1), format!("{RECORDS}?from=oldest&wait_ms=30000"));
    let statuses = std::thread::scope(|scope| {
        let tails = Vec::from_iter((0..33).map(|_| scope.spawn(|| get(&tail).on(&node).status)));
        eventually("one is turned away", || tails.iter().any(|it| it.is_finished()));
        node.connect().produce("orders", 0, batch(&["v"]));
        Vec::from_iter(tails.into_iter().map(|it| it.join().unwrap()).filter(|status| *status != 200))
    });
    assert_eq!(statuses, [429]);
    assert_eq!(texts(&browse(&node, "")), json!(["v"]));
}

#[test]
fn a_download_keeps_its_places_until_it_is_read() {
    use std::io::{Read, Write};
    let node = shop(1);
    // More than the sockets' buffers take.
    (0..20).for_each(|_| _ = node.connect().produce("orders", 0, batch(&[&"x".repeat(900_000)])));
    let stall = |_| {
        let mut socket =
            std::net::TcpStream::connect(node.http_url().unwrap().trim_start_matches("http://")).unwrap();
        write!(socket, "GET {RECORDS}/export?as=jsonl&from=oldest HTTP/1.1\r\nHost: localhost\r\n\r\n")
            .unwrap();
        let mut status = [0; 12];
        socket.read_exact(&mut status).unwrap();
        assert_eq!(&status, b"HTTP/1.1 200");
        socket
    };
    let stalled = Vec::from_iter((0..4).map(stall));
    let page = || get(&format!("{RECORDS}?limit=1")).on(&node);
    refused(page(), 429, "32 places");
    drop(stalled);
    eventually("there is room again", || page().status == 200);
}
