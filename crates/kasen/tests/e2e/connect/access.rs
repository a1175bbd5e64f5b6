//! Secrets, the folders that connectors may touch, and their owners' rights.

use std::os::unix::fs::symlink;

use kasen_wire::access::Operation;

use super::*;
use crate::security::audit::AuditFile;
use crate::security::{allow, log_in, node_with};

#[test]
fn secrets_come_by_reference_from_their_roots_alone_and_no_reply_shows_one() {
    let (home, server) =
        (tempfile::tempdir().unwrap(), super::http::Server::start(None, |_| (200, String::new())));
    let [roots, outside] = ["secrets", "outside"].map(|it| home.path().join(it));
    fs::create_dir(&roots).unwrap();
    fs::write(roots.join("db.properties"), "\u{feff}token = from-a-key\r\n").unwrap();
    fs::write(roots.join("whole"), "from-a-file\n").unwrap();
    fs::write(&outside, "token=never").unwrap();
    symlink("../outside", roots.join("link")).unwrap();
    let node =
        Node::with(&[crate::client::SETTINGS, &[("connect.secret.roots", roots.to_str().unwrap())]].concat());
    let sink = |token: &str| {
        json!({
            "connector.class": "http-sink",
            "topics": "in",
            "http.api.url": server.url("/"),
            "auth.type": "BEARER",
            "bearer.token": token,
        })
    };

    let by_key = format!("${{file:{}/db.properties:token}}", roots.display());
    let everywhere =
        ["/connectors/c", "/connectors/c/config", "/connectors/c/tasks", "/connectors?expand=info"];
    for (token, sent, shown) in [
        (&*by_key, "from-a-key", &*by_key),
        ("${dir:.:whole}", "from-a-file", "${dir:.:whole}"),
        ("inline", "inline", "[hidden]"),
        ("[hidden]", "inline", "[hidden]"),
    ] {
        configure(&node, "c", sink(token));
        send(&node, "in", ["a"]);
        assert_eq!(server.next().header("authorization"), format!("Bearer {sent}"));
        await_equal(json!(texts(&node, "in").len()), || {
            get("/connectors/c/offsets").on(&node).json()["offsets"][0]["offset"]["kafka_offset"].clone()
        });
        for body in everywhere.map(|it| get(it).on(&node).body) {
            assert!(body.contains(shown) && !body.contains(sent), "{body}");
        }
    }
    assert!(
        !put("/connector-plugins/http-sink/config/validate", sink("inline"))
            .on(&node)
            .body
            .contains("inline")
    );
    configure(&node, "c", with(sink("inline"), json!({ "http.api.url": server.url("/?api_key=inline") })));
    assert!(!get("/connectors/c").on(&node).body.contains("inline"));

    for path in [outside.to_str().unwrap(), "../outside", "link"] {
        refused(&node, sink(&format!("${{file:{path}:token}}")), &["bearer.token", "connect.secret.roots"]);
    }
    refused(&node, sink("${env:HOME}"), &["bearer.token", "${file:PATH:KEY}"]);
    refused(&node, sink("${file:db.properties:other}"), &["bearer.token", "no key other"]);
    refused(&node, sink("[hidden]"), &["bearer.token", "there is none"]);
    refused(
        &node,
        with(sink("a"), json!({ "http.api.url": "https://localhost", "ssl.ca.location": outside })),
        &["ssl.ca.location", "connect.secret.roots"],
    );
    refused(
        &node,
        with(sink("inline"), json!({ "tasks.max": by_key })),
        &["tasks.max", "\"[hidden]\" is no whole number"],
    );
    refused(&super::node(), sink(&by_key), &["connect.secret.roots"]);
}

#[test]
fn files_are_confined_to_their_roots_also_through_links() {
    let (node, outside) = (node(), tempfile::tempdir().unwrap());
    let secret = outside.path().join("secret.csv");
    fs::write(&secret, "a\nnever\n").unwrap();
    symlink(&secret, file(&node, "link")).unwrap();
    symlink(outside.path(), file(&node, "door")).unwrap();
    symlink("../meta.properties", file(&node, "up")).unwrap();
    let source = |path: &str| json!({ "connector.class": "file-source", "file": path, "topic": "out" });
    for path in [secret.to_str().unwrap(), "../meta.properties", "link", "door/secret.csv", "up"] {
        refused(&node, source(path), &["file: ", "connect.file.roots"]);
        refused(&node, with(file_sink("a"), json!({ "file": path })), &["file: ", "connect.file.roots"]);
    }
    let folder = |path: &str| {
        json!({
            "connector.class": "folder-source",
            "input.path": path,
            "topic": "out",
            "file.minimum.age.ms": 0,
        })
    };
    refused(&node, folder("door"), &["input.path", "connect.file.roots"]);
    refused(
        &node,
        with(folder("in"), json!({ "finished.path": outside.path() })),
        &["finished.path", "connect.file.roots"],
    );
    for url in [outside.path().to_owned(), file(&node, "door")].map(|it| format!("file://{}", it.display())) {
        refused(
            &node,
            json!({ "connector.class": "object-sink", "topics": "a", "storage.url": url }),
            &["storage.url", "connect.file.roots"],
        );
    }

    // Links that are made after the check lead nowhere either.
    configure(&node, "follow", source("later"));
    configure(&node, "watch", folder("in"));
    configure(&node, "write", with(file_sink("a"), json!({ "file": "later" })));
    ["later", "in/a.csv"].iter().for_each(|it| symlink(&secret, file(&node, it)).unwrap());
    send(&node, "a", ["written"]);
    ["follow", "watch", "write"].iter().for_each(|name| await_failure(&node, name, &["connect.file.roots"]));
    assert_eq!(
        (texts(&node, "out").len(), fs::read_to_string(&secret).unwrap()),
        (0, "a\nnever\n".to_owned())
    );

    append(&file(&node, "real/log"), "within\n");
    symlink("real/log", file(&node, "inside")).unwrap();
    configure(&node, "follow", source(file(&node, "inside").to_str().unwrap()));
    await_equal(["within"], || texts(&node, "out"));
}

#[test]
fn tasks_have_their_owners_rights_and_stop_when_one_is_taken_away() {
    let audit = AuditFile::new();
    let node = node_with(&[crate::client::SETTINGS, &[audit.setting()]].concat());
    let grant =
        |operation, resource| allow(&mut log_in(&node.address(), "admin"), "alice", operation, resource);
    let create = |name: &str, config| {
        put(&format!("/connectors/{name}/config"), with(config, json!({ "errors.retry.delay.max.ms": 100 })))
            .by("alice")
            .on(&node)
    };
    let await_trace = |name: &str, words: &str| {
        eventually(words, || {
            get(&format!("/connectors/{name}/status")).by("admin").on(&node).body.contains(words)
        })
    };
    let endless = with(datagen("orders", -1), json!({ "max.interval": 20 }));
    assert_refused(create("in", endless.clone()), 403, &["AlterConfigs on the cluster"]);
    grant(Operation::AlterConfigs, "Cluster:kafka-cluster");
    assert_refused(create("in", endless.clone()), 400, &["kafka.topic", "Write on the topic orders"]);
    assert_refused(create("out", file_sink("orders")), 400, &["topics", "Read on the topic orders"]);
    grant(Operation::Write, "Topic:orders");
    grant(Operation::Read, "Topic:orders");
    expect(create("in", endless), 201);
    await_trace("in", "User:alice needs an ACL that allows Create on the topic orders");
    grant(Operation::Create, "Topic:orders");
    expect(create("out", file_sink("orders")), 201);
    eventually("records flow", || !lines(&node, "orders").is_empty());
    audit.expect(
        json!({ "principal": "User:alice", "request": "AlterConnector", "resource": "Connector:in" }),
    );

    let routing = json!({
        "transforms": "r",
        "transforms.r.type": "RegexRouter",
        "transforms.r.regex": ".*",
        "transforms.r.replacement": "secret",
    });
    expect(create("routed", with(datagen("orders", 1), routing)), 201);
    await_trace("routed", "Write on the topic secret");
    [Operation::Write, Operation::Read]
        .into_iter()
        .for_each(|it| crate::sql::access::revoke(&node, it, "orders"));
    await_trace("in", "Write on the topic orders");
    await_trace("out", "Read on the topic orders");
}
