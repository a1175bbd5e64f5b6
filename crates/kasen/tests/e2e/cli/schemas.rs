//! `kasen schema`, and `produce` and `consume` with formats.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use serde_json::json;
use tempfile::TempDir;

use super::*;
use crate::harness::web::{delete, get, post, put};
use crate::registry::{ok, record, register};

const AVRO: &str = r#"{"type":"record","name":"Order","fields":[
    {"name":"id","type":"long"},{"name":"name","type":"string"},{"name":"due","type":["null",{"type":"int","logicalType":"date"}]},
    {"name":"price","type":{"type":"bytes","logicalType":"decimal","precision":9,"scale":2}}]}"#;
const PROTOBUF: &str = r#"syntax = "proto3"; import "google/type/date.proto"; import "confluent/type/decimal.proto";
    message Other {} message Order { int64 id = 1; string name = 2; google.type.Date due = 3; confluent.type.Decimal price = 4; }"#;
const JSON_SCHEMA: &str = r#"{"type":"object","properties":{
    "id":{"type":"integer"},"name":{"type":"string"},"due":{"type":["string","null"]},"price":{"type":"number"}}}"#;

const PRINTED: &str = "{\"id\":9007199254740993,\"name\":\"河川; 007\",\"due\":\"2024-02-29\",\"price\":1.50}\n\
                       {\"id\":2,\"name\":\"\",\"due\":null,\"price\":-0.25}\n";
const CSV: &str = "\u{feff}Orders\r\n\r\nid;name;due;price\r\n9007199254740993;\"河川; 007\";2024-02-29;1.50\r\n2;;;-0.25\r\n";
const XML: &str = "<orders><order id='9007199254740993'><name>河川; 007</name><due>2024-02-29</due><price>1.50</price></order>\n\
                   <order id='2'><name/><due/><price>-0.25</price></order></orders>";

struct Desk {
    shell: Shell,
    folder: TempDir,
}

impl Desk {
    fn new() -> Desk {
        Desk { shell: Shell::new(1), folder: TempDir::new().unwrap() }
    }

    fn save(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.folder.path().join(name), content).unwrap();
    }

    fn run(&self, arguments: &str) -> Output {
        let mut command = self.shell.command(arguments);
        command
            .args(["--url", self.shell.node.http_url().unwrap()])
            .current_dir(&self.folder)
            .output()
            .unwrap()
    }

    #[track_caller]
    fn text(&self, arguments: &str) -> String {
        let output = self.run(arguments);
        assert!(output.status.success(), "{arguments}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    #[track_caller]
    fn consume(&self, arguments: &str) -> String {
        self.text(&format!("consume {arguments} --from-beginning --until-end"))
    }
}

#[test]
fn every_kind_of_file_gives_the_same_records_in_every_format_with_a_schema() {
    let desk = Desk::new();
    let files = [
        ("a.csv", CSV),
        ("a.xml", XML),
        ("a.jsonl", PRINTED),
        ("a.json", &format!("[{}]", PRINTED.replacen('\n', ",", 1))),
    ];
    files.iter().for_each(|(name, content)| desk.save(name, content));
    for (format, schema, options) in
        [("avro", AVRO, ""), ("protobuf", PROTOBUF, " --message Order"), ("json-schema", JSON_SCHEMA, "")]
    {
        desk.shell.node.connect().create_topic(format, 1, &[("value.schema.validation", "full")]);
        desk.save("schema", format!("\u{feff}{}", schema.replace('\n', "\r\n")));
        for (index, (name, _)) in files.iter().enumerate() {
            let schema = if index == 0 { " --schema schema" } else { "" };
            assert_eq!(
                desk.text(&format!("produce {format} {name} --format {format}{options}{schema}")),
                format!("Sent 2 records to {format}\n")
            );
        }
        assert_eq!(
            desk.consume(&format!("{format} --format {format}")),
            PRINTED.repeat(files.len()),
            "{format}"
        );
    }
}

#[test]
fn formats_without_a_schema_and_keys_from_a_field() {
    let desk = Desk::new();
    desk.save("a.txt", "n,word\n7,\"a,b\"\n");
    for (format, key_format, stored_key, stored, printed) in [
        ("json", "text", &b"7"[..], r#"{"n":"7","word":"a,b"}"#, r#"{"n":"7","word":"a,b"}"#),
        (
            "xml",
            "int",
            &[0, 0, 0, 7],
            "<record><n>7</n><word>a,b</word></record>",
            r#"{"n":"7","word":"a,b"}"#,
        ),
        ("csv", "long", &[0, 0, 0, 0, 0, 0, 0, 7], "7,\"a,b\"", "7,\"a,b\""),
    ] {
        desk.text(&format!(
            "produce {format} a.txt --input csv --format {format} --key-field n --key-format {key_format}"
        ));
        let record = desk.shell.node.connect().fetch_all(format, 0).remove(0);
        assert_eq!((record.key.as_deref().unwrap(), record.text()), (stored_key, stored));
        assert_eq!(
            desk.consume(&format!("{format} --format {format} --key-format {key_format} -k =")),
            format!("7={printed}\n")
        );
    }
    let record: Value =
        serde_json::from_str(&desk.consume("xml --format xml --key-format int --json")).unwrap();
    assert_eq!([&record["key"], &record["value"]], [&json!(7), &json!({ "n": "7", "word": "a,b" })]);
}

#[test]
fn an_encoding_is_named_and_never_guessed() {
    let desk = Desk::new();
    desk.save("a.csv", b"a,b\n1,\x89\xcd\x90\xec\n");
    assert_fails(desk.run("produce orders a.csv --format json"), &["line 2", "--encoding"]);
    desk.text("produce orders a.csv --format json --encoding Shift_JIS");
    desk.save("b.txt", b"caf\xe9\n");
    desk.text("produce orders b.txt --encoding windows-1252");
    assert_eq!(desk.consume("orders"), "{\"a\":\"1\",\"b\":\"河川\"}\ncafé\n");
}

#[test]
fn a_record_that_does_not_fit_stops_the_load_and_is_named() {
    let desk = Desk::new();
    desk.save("order.avsc", AVRO);
    desk.save("a.csv", CSV.replace("-0.25", "1.005"));
    desk.save("b.csv", "a,b;c\n1,2;3\n");
    assert_fails(desk.run("produce orders a.csv --format avro"), &["orders-value has no schema"]);
    desk.text("schema register orders-value order.avsc");
    for (arguments, mentions) in [
        (
            "produce orders a.csv --format avro",
            &["after sending 1 record", "line 5 of a.csv", "field price", "1.005"][..],
        ),
        ("produce orders a.csv --format protobuf", &["schema 1 is AVRO"]),
        ("produce orders a.csv --format avro --schema-id 2", &["Schema 2 not found"]),
        ("produce orders a.csv --format avro --key-field nope", &["line 4", "--key-field"]),
        ("produce orders b.csv --format json", &["line 1", "--delimiter"]),
        ("produce orders a.csv --delimiter ;", &["need a --format"]),
        ("produce orders a.csv --format json --element x", &["--element is for XML"]),
        ("produce orders a.csv --format json --schema order.avsc", &["a schema needs --format"]),
    ] {
        assert_fails(desk.run(arguments), mentions);
    }
    desk.text("produce orders b.csv --format json --delimiter ; --header-line 1");
    let output = desk.run("consume orders --format avro --from-beginning --until-end");
    assert_eq!(String::from_utf8_lossy(&output.stdout), PRINTED.split_inclusive('\n').next().unwrap());
    assert_fails(output, &["value at offset 1 of orders-0", "no schema id"]);
}

#[test]
fn schemas_are_registered_checked_shown_and_deleted() {
    let desk = Desk::new();
    desk.save("money.proto", "message Money {}");
    let order = |kind| {
        format!("import \"money.proto\"; message Order {{ optional Money m = 1; optional {kind} n = 2; }}")
    };
    desk.save("order.proto", order("int32"));
    desk.save("other", order("string"));
    let reference = "--reference money.proto=a/b?c";
    assert_eq!(desk.text("schema register a/b?c money.proto"), "Version 1 of a/b?c has the id 1\n");
    desk.text(&format!("schema register orders-value order.proto {reference}"));
    desk.text(&format!("schema check orders-value order.proto {reference}@1"));
    assert_fails(desk.run("schema check orders-value other"), &["--type"]);
    assert_fails(
        desk.run(&format!("schema check orders-value other --type protobuf {reference}")),
        &["/Order/n", "SCALAR_KIND"],
    );
    assert_eq!(desk.text("schema compatibility none --subject orders-value"), "NONE\n");
    assert_eq!(desk.text("schema compatibility"), "BACKWARD\n");
    desk.text(&format!("schema register orders-value other --type protobuf {reference}"));

    assert_mentions(&desk.text("schema show orders-value"), &["optional string n = 2;"]);
    assert_eq!(desk.text("schema show --id 2"), desk.text("schema show orders-value --version 1"));
    assert_eq!(desk.text("schema delete orders-value --version 2"), "Deleted 1 version of orders-value\n");
    let words = |text: String| Vec::from_iter(text.split_whitespace().skip(5)).join(" ");
    assert_eq!(words(desk.text("schema list")), "a/b?c 1 1 PROTOBUF live orders-value 1 2 PROTOBUF live");
    assert_eq!(
        words(desk.text("schema list orders --all")),
        "orders-value 1 2 PROTOBUF live orders-value 2 3 PROTOBUF deleted"
    );
    assert_eq!(desk.text("schema mode readonly"), "READONLY\n");
    assert_fails(desk.run("schema delete orders-value"), &["read-only"]);
}

#[test]
fn another_registry_is_copied_with_its_ids_and_again_without_harm() {
    let (desk, source) = (Desk::new(), Node::start());
    ok(&source, put("/mode", json!({ "mode": "IMPORT" })));
    ok(
        &source,
        post(
            "/subjects/z-part/versions",
            json!({ "schema": r#"{"type":"fixed","name":"Money","size":8}"#, "id": 30, "version": 5 }),
        ),
    );
    ok(&source, delete("/mode"));
    let references = json!([{ "name": "Money", "subject": "z-part", "version": 5 }]);
    register(
        &source,
        "a-whole",
        json!({ "schema": "[\"Money\"]", "references": references, "metadata": { "properties": { "k": "v" } } }),
    );
    for (subject, fields) in [("b", &["a"][..]), ("b", &["a", "b?"]), ("gone", &["c"])] {
        register(&source, subject, record(fields));
    }
    ok(&source, delete("/subjects/b/versions/1"));
    ok(&source, delete("/subjects/gone"));
    register(&source, "erased", record(&["d"]));
    ok(&source, delete("/subjects/erased"));
    ok(&source, delete("/subjects/erased?permanent=true"));
    ok(&source, put("/config", json!({ "compatibility": "FULL" })));
    ok(&source, put("/config/b", json!({ "compatibility": "NONE" })));
    ok(&source, put("/mode/b", json!({ "mode": "READONLY" })));

    let copy = format!("schema copy --from {}", source.http_url().unwrap());
    for _ in 0..2 {
        assert_eq!(desk.text(&copy), "Copied 5 versions of 4 subjects\n");
        for path in ["/schemas?deleted=true", "/config", "/config/b", "/mode", "/mode/b"] {
            assert_eq!(ok(&desk.shell.node, get(path)), ok(&source, get(path)), "{path}");
        }
    }
    let target = &desk.shell.node;
    ok(target, delete("/subjects/a-whole"));
    ok(target, put("/mode/z-part", json!({ "mode": "READONLY" })));
    let keeps_its_own = || {
        assert_eq!(ok(target, get("/subjects?deletedOnly=true")), json!(["a-whole", "gone"]));
        assert_eq!(ok(target, get("/mode/z-part"))["mode"], "READONLY");
    };
    desk.text(&copy);
    keeps_its_own();
    assert_eq!(
        [&desk.shell.node, &source].map(|node| register(
            node,
            "new",
            record(&[&format!("f{}", node.port())])
        )),
        [36, 36]
    );
    assert_fails(desk.run(&copy), &["version 1 of new", "another schema has that id"]);
    assert_eq!(desk.text("schema mode"), "READWRITE\n");
    keeps_its_own();
}

/// It knows only the routes of an early release of Confluent's, and demands a login.
#[test]
fn a_registry_of_another_make_is_copied_with_a_login_of_its_own() {
    let (desk, listener) = (Desk::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let copy = format!("schema copy --from http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().map(Result::unwrap) {
            let lines = BufReader::new(&stream).lines().map(Result::unwrap);
            let head = Vec::from_iter(lines.take_while(|line| !line.is_empty()));
            let (status, body) = match head[0].split([' ', '?']).nth(1).unwrap() {
                _ if !head.iter().any(|line| line.ends_with("Basic b2xkOnNlY3JldA==")) => {
                    (401, json!({ "error_code": 401, "message": "Unauthorized" }))
                }
                "/subjects" => (200, json!(["names"])),
                "/subjects/names/versions" => (200, json!([3])),
                "/subjects/names/versions/3" => {
                    (200, json!({ "version": 3, "id": 21, "schema": "\"string\"" }))
                }
                "/schemas/ids/21" => (200, json!({ "schema": "\"string\"" })),
                "/config" => (200, json!({ "compatibilityLevel": "FORWARD", "validateFields": true })),
                _ => (404, json!({ "error_code": 404, "message": "Not Found" })),
            };
            write!(stream, "HTTP/1.0 {status} \r\n\r\n{body}").unwrap();
        }
    });
    assert_fails(desk.run(&copy), &["refused the login", "--from-config"]);
    desk.save(
        "old.properties",
        "security.protocol=SASL_PLAINTEXT\nsasl.mechanism=PLAIN\nsasl.jaas.config=\
         org.apache.kafka.common.security.plain.PlainLoginModule required username=old password=secret;",
    );
    assert_mentions(
        &desk.text(&format!("{copy} --from-config old.properties")),
        &["Copied 1 version of 1 subject", "Left out the setting validateFields"],
    );
    assert_eq!(ok(&desk.shell.node, get("/subjects/names/versions/3"))["id"], 21);
    assert_eq!(desk.text("schema compatibility"), "FORWARD\n");
    assert_eq!(register(&desk.shell.node, "next", record(&[])), 22);
}
