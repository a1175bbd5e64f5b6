//! HTTP has the users and the ACLs of the Kafka listeners, and keeps other sites' pages out.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use kasen_wire::access::Operation;
use kasen_wire::messages::*;
use serde_json::{Value, json};

use super::audit::AuditFile;
use super::tokens::issuer::{Issuer, Key, MODULE, claims, encode};
use super::tokens::send_token;
use super::{AUTHORIZER, allow, log_in, node_trusting, node_with, sasl_settings};
use crate::harness::web::{Call, delete, get, post, put};
use crate::harness::*;

const TOPICS: &str = "/api/v1/topics";
const EXAMPLES: [(&str, &str); 11] = [
    ("{*path}", "topics"),
    ("{topic}", "orders"),
    ("{mirror}", "dr"),
    ("{connector}", "c"),
    ("{task}", "0"),
    ("{plugin}", "datagen"),
    ("{node}", "7"),
    ("{subject}", "sales-value"),
    ("{version}", "1"),
    ("{id}", "1"),
    ("{entity}/{name}/{action}", "stream/S/create"),
];
const DECOMMISSION: &str = "/api/v1/nodes/7/decommission";

fn create(topic: &str) -> Call<'static> {
    post(TOPICS, json!({ "name": topic }))
}

fn who_am_i() -> Call<'static> {
    get("/api/v1/whoami")
}

fn topic_names(call: Call, node: &Node) -> Vec<String> {
    let topics = call.on(node).json()["topics"].take();
    topics.as_array().unwrap().iter().map(|topic| topic["name"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn every_route_meets_an_anonymous_a_denied_and_an_allowed_caller() {
    // The ACL that a route needs, and the status for each of the three callers.
    let [describe, alter] =
        [Operation::Describe, Operation::Alter].map(|it| Some((it, "Cluster:kafka-cluster")));
    let sales = |operation| Some((operation, "Topic:sales"));
    let settings = |operation| Some((operation, "Cluster:kafka-cluster"));
    let (schema, sees) = (json!({ "schema": "\"int\"" }), sales(Operation::Describe));
    let (level, mode) = (json!({ "compatibility": "FULL" }), json!({ "mode": "READWRITE" }));
    let (clicks, query) =
        (|operation| Some((operation, "Topic:clicks")), json!({ "sql": "SELECT * FROM s;" }));
    let hook = json!({ "connector.class": "http-webhook", "kafka.topic": "posted" });
    let patch = |path| Call { method: "PATCH", ..post(path, json!({ "offsets": [] })) };
    let (reads, changes) = (settings(Operation::DescribeConfigs), settings(Operation::AlterConfigs));
    let (orders, group) =
        (|operation| Some((operation, "Topic:orders")), |operation| Some((operation, "Group:g")));
    let letter = json!({ "partition": 0, "offset": 0, "to": "orders" });
    let reset = json!({ "topic": "orders", "to": "latest" });
    let rule = json!({
        "principal": "User:dora", "permission": "Allow", "operation": "Read", "resource_type": "Group", "resource_name": "x",
    });
    let rows = [
        (get("/live"), None, [200, 200, 200]),
        (get("/ready"), None, [200, 200, 200]),
        (get("/metrics"), describe, [401, 403, 200]),
        (get("/api/v1/openapi.json"), None, [401, 200, 200]),
        (who_am_i(), None, [401, 200, 200]),
        (get(TOPICS), None, [401, 200, 200]),
        (create("orders"), Some((Operation::Create, "Topic:orders")), [401, 403, 201]),
        (get("/api/v1/bucket/topics"), describe, [401, 403, 200]),
        (get("/api/v1/balance"), describe, [401, 403, 200]),
        (get("/api/v1/balance/progress"), describe, [401, 403, 200]),
        (get(DECOMMISSION), describe, [401, 403, 404]),
        (post("/api/v1/balance", json!({})), alter, [401, 403, 202]),
        (post("/api/v1/balance/unpin", json!({ "all": true })), alter, [401, 403, 200]),
        (post(DECOMMISSION, json!({})), alter, [401, 403, 404]),
        (delete(DECOMMISSION), alter, [401, 403, 404]),
        (
            post("/api/v1/bucket/restore", json!({ "topic": "lost", "name": "orders" })),
            alter,
            [401, 403, 409],
        ),
        (get("/api/v1/overview"), describe, [401, 403, 200]),
        (get("/api/v1/nodes"), describe, [401, 403, 200]),
        (get("/api/v1/findings"), None, [401, 200, 200]),
        (get("/api/v1/groups"), None, [401, 200, 200]),
        (get("/api/v1/group"), None, [401, 400, 400]),
        (get("/api/v1/topics/orders"), Some((Operation::Describe, "Topic:orders")), [401, 403, 200]),
        (post("/api/v1/session", json!({})), None, [400, 400, 400]),
        (delete("/api/v1/session"), None, [200, 200, 200]),
        (get("/api/v1/mirrors"), describe, [401, 403, 200]),
        (get("/api/v1/mirrors/dr"), describe, [401, 403, 404]),
        (
            post("/api/v1/mirrors", json!({ "name": "dr", "source": "", "topics": "(" })),
            alter,
            [401, 403, 400],
        ),
        (post("/api/v1/mirrors/dr", json!({})), alter, [401, 403, 404]),
        (post("/api/v1/mirrors/dr/promote", json!({})), alter, [401, 403, 404]),
        (post("/api/v1/mirrors/dr/truncate", json!([])), alter, [401, 403, 404]),
        (delete("/api/v1/mirrors/dr"), alter, [401, 403, 404]),
        (get("/subjects"), None, [401, 200, 200]),
        (get("/schemas"), None, [401, 200, 200]),
        (get("/schemas/types"), None, [401, 200, 200]),
        (get("/schemas/ids/1"), sees, [401, 403, 200]),
        (get("/schemas/ids/1/schema"), sees, [401, 403, 200]),
        (get("/schemas/ids/1/subjects"), sees, [401, 403, 200]),
        (get("/schemas/ids/1/versions"), sees, [401, 403, 200]),
        (get("/subjects/sales-value/metadata"), sees, [401, 403, 200]),
        (get("/subjects/sales-value/versions"), sees, [401, 403, 200]),
        (get("/subjects/sales-value/versions/1"), sees, [401, 403, 200]),
        (get("/subjects/sales-value/versions/1/schema"), sees, [401, 403, 200]),
        (get("/subjects/sales-value/versions/1/referencedby"), sees, [401, 403, 200]),
        (post("/subjects/sales-value", schema.clone()), sees, [401, 403, 200]),
        (post("/compatibility/subjects/sales-value/versions", schema.clone()), sees, [401, 403, 200]),
        (post("/compatibility/subjects/sales-value/versions/1", schema.clone()), sees, [401, 403, 200]),
        (
            post("/subjects/sales-value/versions", json!({ "schema": "\"long\"" })),
            sales(Operation::Write),
            [401, 403, 200],
        ),
        (get("/config"), settings(Operation::DescribeConfigs), [401, 403, 200]),
        (get("/mode"), settings(Operation::DescribeConfigs), [401, 403, 200]),
        (put("/config", level.clone()), settings(Operation::AlterConfigs), [401, 403, 200]),
        (put("/mode", mode.clone()), settings(Operation::AlterConfigs), [401, 403, 200]),
        (delete("/config"), settings(Operation::AlterConfigs), [401, 403, 200]),
        (delete("/mode"), settings(Operation::AlterConfigs), [401, 403, 200]),
        (get("/config/sales-value"), sales(Operation::DescribeConfigs), [401, 403, 404]),
        (get("/mode/sales-value"), sales(Operation::DescribeConfigs), [401, 403, 404]),
        (put("/config/sales-value", level), sales(Operation::AlterConfigs), [401, 403, 200]),
        (put("/mode/sales-value", mode), sales(Operation::AlterConfigs), [401, 403, 200]),
        (delete("/config/sales-value"), sales(Operation::AlterConfigs), [401, 403, 200]),
        (delete("/mode/sales-value"), sales(Operation::AlterConfigs), [401, 403, 200]),
        (delete("/subjects/sales-value/versions/1"), sales(Operation::Delete), [401, 403, 200]),
        (delete("/subjects/sales-value"), sales(Operation::Delete), [401, 403, 200]),
        (get("/info"), None, [401, 200, 200]),
        (get("/healthcheck"), None, [401, 200, 200]),
        (get("/status"), None, [401, 200, 200]),
        (post("/close-query", json!({ "queryId": "none" })), None, [401, 400, 400]),
        (post("/query", query.clone()), clicks(Operation::Read), [401, 403, 200]),
        (post("/query-stream", query), clicks(Operation::Read), [401, 403, 200]),
        (get("/status/stream/S/create"), None, [401, 404, 200]),
        (
            post("/ksql", json!({ "ksql": "INSERT INTO s VALUES (1);" })),
            clicks(Operation::Write),
            [401, 403, 200],
        ),
        (post("/inserts-stream", json!({ "target": "s" })), clicks(Operation::Write), [401, 403, 200]),
        (get("/"), None, [401, 200, 200]),
        (get("/health"), None, [401, 200, 200]),
        (get("/connectors"), describe, [401, 403, 200]),
        (get("/connectors/"), describe, [401, 403, 200]),
        (get("/connector-plugins"), describe, [401, 403, 200]),
        (get("/connector-plugins/datagen/config"), describe, [401, 403, 200]),
        (get("/connectors/c/status"), describe, [401, 403, 200]),
        (get("/connectors/c/tasks/0/status"), describe, [401, 403, 200]),
        (get("/connectors/c/topics"), describe, [401, 403, 200]),
        (get("/connectors/c/offsets"), describe, [401, 403, 200]),
        (get("/connectors/c"), reads, [401, 403, 200]),
        (get("/connectors/c/config"), reads, [401, 403, 200]),
        (get("/connectors/c/tasks"), reads, [401, 403, 200]),
        (post("/connectors/c/webhook", json!(1)), Some((Operation::Write, "Topic:posted")), [401, 403, 503]),
        (post("/connectors", json!({})), changes, [401, 403, 400]),
        (post("/connectors/", json!({})), changes, [401, 403, 400]),
        (put("/connector-plugins/datagen/config/validate", json!({})), changes, [401, 403, 200]),
        (put("/connectors/c/config", hook.clone()), changes, [401, 403, 200]),
        (patch("/connectors/c/config"), changes, [401, 403, 400]),
        (put("/connectors/c/resume", json!({})), changes, [401, 403, 202]),
        (post("/connectors/c/restart", json!({})), changes, [401, 403, 204]),
        (post("/connectors/c/tasks/0/restart", json!({})), changes, [401, 403, 204]),
        (put("/connectors/c/pause", json!({})), changes, [401, 403, 202]),
        (put("/connectors/c/stop", json!({})), changes, [401, 403, 204]),
        (put("/connectors/c/topics/reset", json!({})), changes, [401, 403, 202]),
        (patch("/connectors/c/offsets"), changes, [401, 403, 200]),
        (delete("/connectors/c/offsets"), changes, [401, 403, 200]),
        (delete("/connectors/c"), changes, [401, 403, 204]),
        (get("/ui"), None, [200, 200, 200]),
        (get("/ui/"), None, [200, 200, 200]),
        (get("/ui/topics"), None, [200, 200, 200]),
        (get("/api/v1/flow"), None, [401, 200, 200]),
        (get("/api/v1/users"), describe, [401, 403, 200]),
        (post("/api/v1/users", json!({ "name": "dora", "password": "x" })), alter, [401, 403, 200]),
        (delete("/api/v1/users?name=dora"), alter, [401, 403, 200]),
        (get("/api/v1/acls"), describe, [401, 403, 200]),
        (post("/api/v1/acls", rule.clone()), alter, [401, 403, 200]),
        (post("/api/v1/acls/delete", rule), alter, [401, 403, 200]),
        (get("/api/v1/topics/orders/settings"), orders(Operation::DescribeConfigs), [401, 403, 200]),
        (post("/api/v1/topics/orders/settings", json!({})), orders(Operation::AlterConfigs), [401, 403, 200]),
        (
            post("/api/v1/topics/orders/partitions", json!({ "count": 2 })),
            orders(Operation::Alter),
            [401, 403, 200],
        ),
        (
            post("/api/v1/topics/orders/records", json!({ "partition": 0 })),
            orders(Operation::Write),
            [401, 403, 200],
        ),
        (get("/api/v1/topics/orders/records"), orders(Operation::Read), [401, 403, 200]),
        (get("/api/v1/topics/orders/records/export"), orders(Operation::Read), [401, 403, 200]),
        (get("/api/v1/topics/orders/skew"), orders(Operation::Read), [401, 403, 200]),
        (post("/api/v1/topics/orders/records/resend", letter), orders(Operation::Read), [401, 403, 200]),
        (get("/api/v1/group/members?id=g"), group(Operation::Describe), [401, 403, 404]),
        (post("/api/v1/group/reset?id=g", reset), group(Operation::Read), [401, 403, 200]),
        (delete("/api/v1/group?id=g"), group(Operation::Delete), [401, 403, 200]),
        (delete("/api/v1/topics/orders"), orders(Operation::Delete), [401, 403, 200]),
        (create("orders"), None, [401, 403, 201]),
    ];
    let (bucket, audit) = (tempfile::tempdir().unwrap(), AuditFile::new());
    let node =
        node_with(&[("remote.storage.url", &format!("file://{}", bucket.path().display())), audit.setting()]);
    eventually("the node is ready", || node.http_get("/ready").0 == 200);

    assert_eq!(post("/subjects/sales-value/versions", schema).by("admin").on(&node).status, 200);
    let stream = "CREATE STREAM s (a INT) WITH (KAFKA_TOPIC = 'clicks', FORMAT = 'JSON', PARTITIONS = 1);";
    assert_eq!(post("/ksql", json!({ "ksql": stream })).by("admin").on(&node).status, 200);
    let paused = json!({ "name": "c", "config": hook, "initial_state": "PAUSED" });
    assert_eq!(post("/connectors", paused).by("admin").on(&node).status, 201);
    let document = get("/api/v1/openapi.json").by("admin").on(&node).json();
    let served = document["paths"].as_object().unwrap().iter().flat_map(|(path, methods)| {
        methods.as_object().unwrap().keys().map(move |method| {
            (
                method.to_uppercase(),
                EXAMPLES.iter().fold(path.clone(), |path, (name, value)| path.replace(name, value)),
            )
        })
    });
    let listed = rows
        .iter()
        .map(|(call, ..)| (call.method.to_owned(), call.path.split('?').next().unwrap().to_owned()));
    assert_eq!(BTreeSet::from_iter(served), BTreeSet::from_iter(listed), "each route needs a row");

    let mut granted = Vec::new();
    for (call, needs, expected) in &rows {
        if let Some(acl @ (operation, resource)) = needs.filter(|acl| !granted.contains(acl)) {
            // No ACL that she has so far will do for any of the routes that need this one.
            for (call, ..) in rows.iter().filter(|row| row.1 == Some(acl)) {
                assert_eq!(call.clone().by("alice").on(&node).status, 403, "{} {}", call.method, call.path);
            }
            allow(&mut log_in(&node.address(), "admin"), "alice", operation, resource);
            granted.push(acl);
        }
        let statuses =
            [call.clone(), call.clone().by("bob"), call.clone().by("alice")].map(|it| it.on(&node).status);
        assert_eq!(statuses, *expected, "{} {}", call.method, call.path);
    }
    assert_eq!(post("/api/v1/bucket/restore", json!({ "topic": "lost" })).by("alice").on(&node).status, 403);
    for (request, resource, outcome) in [
        ("Balance", "Cluster:kafka-cluster", "NONE"),
        ("Unpin", "Topic:*", "NONE"),
        ("Decommission", "Broker:7", "BROKER_ID_NOT_REGISTERED"),
        ("CancelDecommission", "Broker:7", "BROKER_ID_NOT_REGISTERED"),
        ("RestoreTopic", "Topic:orders", "TOPIC_ALREADY_EXISTS"),
        ("CreateMirror", "Mirror:dr", "INVALID_REGULAR_EXPRESSION"),
        ("AlterMirror", "Mirror:dr", "RESOURCE_NOT_FOUND"),
        ("PromoteMirror", "Mirror:dr", "RESOURCE_NOT_FOUND"),
        ("TruncateMirror", "Mirror:dr", "RESOURCE_NOT_FOUND"),
        ("DeleteMirror", "Mirror:dr", "RESOURCE_NOT_FOUND"),
        ("RegisterSchema", "Subject:sales-value", "NONE"),
        ("AlterSchemaConfig", "Registry", "NONE"),
        ("DeleteSubject", "Subject:sales-value", "NONE"),
    ] {
        audit.expect(json!({ "principal": "User:alice", "request": request, "resource": resource, "outcome": outcome }));
    }
    // The list refuses nobody, but shows a denied caller nothing.
    allow(&mut log_in(&node.address(), "admin"), "alice", Operation::Describe, "Topic:orders");
    assert_eq!(["bob", "alice"].map(|user| topic_names(get(TOPICS).by(user), &node).len()), [0, 2]);
}

#[test]
fn whatever_is_not_a_public_route_asks_for_a_login_first() {
    let node = node_with(&[]);
    for path in ["/", "/nowhere", "/live/../metrics", "/live/", "//metrics", "/metrics?/live", "/%6detrics"] {
        let answer = get(path).on(&node);
        assert_eq!(answer.status, 401, "{path}");
        assert_mentions(&answer.head, &["www-authenticate: Basic"]);
    }
    for (method, path) in [("HEAD", "/metrics"), ("DELETE", TOPICS), ("OPTIONS", TOPICS), ("POST", "/live")] {
        assert_eq!(Call { method, ..get(path) }.on(&node).status, 401, "{method} {path}");
    }
    assert_eq!(Call { method: "HEAD", ..get("/metrics") }.by("bob").on(&node).status, 403);
    assert_eq!(get("/nowhere").by("bob").on(&node).status, 404);
    for header in ["", "Basic", "Basic !", "Basic YWRtaW4=", "Bearer ", "Negotiate YQ==", "Basic Og=="] {
        assert_eq!(who_am_i().with("authorization", header).on(&node).status, 401, "{header}");
    }
}

#[test]
fn work_runs_with_its_callers_rights_on_whichever_node_does_it() {
    let audit = AuditFile::new();
    let builder = Cluster::builder().controllers(&[1]).brokers(&[2]).set_all(&sasl_settings());
    let mut cluster = builder.set_on(2, audit.setting().0, audit.setting().1).build();
    cluster.restart_all(&[1, 2]);
    let node = &cluster[2];
    allow(&mut log_in(&node.address(), "admin"), "alice", Operation::Create, "Topic:orders");
    allow(&mut log_in(&node.address(), "admin"), "alice", Operation::Read, "Topic:orders");

    assert_eq!(create("payroll").by("alice").on(node).status, 403);
    assert_eq!(create("orders").by("alice").on(node).status, 201);
    assert_eq!(create("orders").by("alice").on(node).status, 409);
    assert_eq!(create("secrets").by("admin").on(node).status, 201);
    assert_eq!(topic_names(get(TOPICS).by("admin"), node), ["orders", "secrets"]);
    assert_eq!(topic_names(get(TOPICS).by("alice"), node), ["orders"]);
    assert_eq!(topic_names(get(TOPICS).by("bob"), node), [""; 0]);
    audit.expect(json!({
        "event": "change", "listener": "HTTP", "principal": "User:alice", "resource": "Topic:orders", "outcome": "NONE",
    }));
    audit.expect(
        json!({ "event": "login", "listener": "HTTP", "principal": "User:bob", "mechanism": "Basic" }),
    );

    assert_eq!(get("/metrics").on(&cluster[1]).status, 401);
    assert_eq!(get("/metrics").by("admin").on(&cluster[1]).status, 200);
}

#[test]
fn work_counts_against_its_callers_quota() {
    use alter_client_quotas_request::{EntityData, EntryData, OpData};
    let node = node_with(&[(AUTHORIZER.0, "")]);
    let quota = EntryData {
        entity: vec![EntityData { entity_type: "user".into(), entity_name: Some("alice".into()) }],
        ops: vec![OpData { key: "controller_mutation_rate".into(), value: 0.001, remove: false }],
    };
    log_in(&node.address(), "admin")
        .call(1, &AlterClientQuotasRequest { entries: vec![quota], validate_only: false });
    let calls = [create("a").by("alice"), create("b").by("alice"), create("c").by("bob")];
    assert_eq!(calls.map(|call| call.on(&node).status), [201, 429, 201]);
}

#[test]
fn a_bad_topic_gets_an_error_that_names_the_cause() {
    let node = Node::start();
    let long = json!({ "name": "a", "configs": { "cleanup.policy": " ".repeat(40_000) } });
    let cases = [
        (json!({ "name": "a b" }), "a b"),
        (json!({ "name": "a", "partitons": 2 }), "partitons"),
        (json!({ "name": "a", "replication_factor": 2 }), "broker"),
        (json!({ "name": "a", "configs": { "retention.ms": "soon" } }), "retention.ms"),
        (long, "32767 bytes"),
    ];
    for (body, cause) in cases {
        let answer = Call { body: body.to_string(), ..create("") }.on(&node);
        assert!((400..500).contains(&answer.status), "{}", answer.body);
        assert_mentions(answer.json()["message"].as_str().unwrap(), &[cause]);
    }
    let body = json!({ "name": "a", "partitions": 3 }).to_string();
    assert_eq!(Call { body, ..create("") }.on(&node).status, 201);
    let listed = get(TOPICS).on(&node).json();
    let topics = listed["topics"].as_array().unwrap().iter().map(|it| json!([it["name"], it["partitions"]]));
    assert_eq!(Value::from_iter(topics), json!([["a", 3]]));
}

#[test]
fn a_failed_login_is_slow_and_does_not_show_whether_the_user_exists() {
    let audit = AuditFile::new();
    let node = node_with(&[("connection.failed.authentication.delay.ms", "300"), audit.setting()]);
    let bodies = ["alice", "nobody"].map(|user| {
        let start = Instant::now();
        let answer = who_am_i().password(user, "wrong").on(&node);
        assert!(start.elapsed() >= Duration::from_millis(300));
        audit.expect(json!({ "event": "login_failed", "listener": "HTTP", "user": user }));
        (answer.status, answer.body)
    });
    assert_eq!(bodies[0].0, 401);
    assert_eq!(bodies[0], bodies[1]);
}

#[test]
fn scram_users_log_in_until_they_are_deleted() {
    let node = node_with(&[
        ("sasl.enabled.mechanisms", "PLAIN,SCRAM-SHA-512"),
        ("sasl.scram.initial.users", "SCRAM-SHA-512=[name=dävid,password=a:b]"),
    ]);
    for _ in 0..2 {
        assert_eq!(who_am_i().password("dävid", "a:b").on(&node).json()["principal"], "User:dävid");
        assert_eq!(who_am_i().password("dävid", "a").on(&node).status, 401);
    }
    let deletion =
        alter_user_scram_credentials_request::ScramCredentialDeletion { name: "dävid".into(), mechanism: 2 };
    let request = AlterUserScramCredentialsRequest { deletions: vec![deletion], upsertions: Vec::new() };
    log_in(&node.address(), "admin").call(0, &request);
    assert_eq!(who_am_i().password("dävid", "a:b").on(&node).status, 401);
}

#[test]
fn tokens_log_in_unless_they_are_expired_or_forged() {
    let issuer = Issuer::start();
    let node = node_trusting(&issuer);
    let bearing = |token: String| who_am_i().with("authorization", format!("Bearer {token}")).on(&node);
    assert_eq!(bearing(issuer.token("erin", 600.0)).json()["principal"], "User:erin");
    assert_eq!(bearing(issuer.token("erin", -5.0)).status, 401);
    assert_eq!(bearing(Key::new("first").sign(&claims("erin", 600.0))).status, 401);
}

#[test]
fn certificates_name_the_same_users_as_on_the_kafka_listener() {
    let (ca, stranger) = (Authority::new(), Authority::new());
    let (own, alice) = (ca.issue("CN=node"), ca.issue("CN=alice,O=Example"));
    let settings = [
        ("listener.security.protocol.map", "PLAINTEXT:SSL"),
        ("inter.broker.listener.name", "PLAINTEXT"),
        ("listener.name.plaintext.ssl.client.auth", "required"),
        ("ssl.principal.mapping.rules", "RULE:^CN=([^,]*).*$/$1/"),
        ("http.listeners", "https://127.0.0.1:0"),
        AUTHORIZER,
    ];
    let node = Node::with(&[&ca.settings(Some(&own)), &settings[..]].concat());
    assert!(node.http_url().unwrap().starts_with("https://"));
    assert_eq!(who_am_i().over(ca.client(Some(&alice))).on(&node).json()["principal"], "User:alice");
    assert_eq!(get("/metrics").over(ca.client(Some(&alice))).on(&node).status, 403);
    assert_eq!(who_am_i().over(ca.client(None)).on(&node).status, 401);
    assert_eq!(get("/live").over(ca.client(None)).on(&node).status, 200);
    for refused in [stranger.issue("CN=alice"), ca.issue_expired("CN=alice")] {
        let answer = who_am_i().over(ca.client(Some(&refused))).try_on(&node);
        assert!(answer.is_none_or(|answer| answer.status == 401));
    }
    assert!(who_am_i().try_on(&node).is_none());
}

#[test]
fn https_follows_a_changed_certificate() {
    let ca = Authority::new();
    let (first, second) = (ca.issue("CN=node"), ca.issue("CN=node"));
    let node =
        Node::with(&[&ca.settings(Some(&first)), &[("http.listeners", "https://127.0.0.1:0")][..]].concat());
    let address = node.http_url().unwrap().trim_start_matches("https://");
    let shown = || Stream::open(address, Some(&ca.client(None))).unwrap().server_certificate();
    assert_eq!(shown(), first.certificate_der);
    std::fs::rename(&second.keystore, &first.keystore).unwrap();
    eventually("the new certificate is shown", || shown() == second.certificate_der);
}

#[test]
fn one_listener_that_demands_a_login_is_enough() {
    let node = node_with(&[
        ("listeners", "OPEN://127.0.0.1:0,PLAINTEXT://127.0.0.1:0"),
        ("listener.security.protocol.map", "OPEN:PLAINTEXT,PLAINTEXT:SASL_PLAINTEXT"),
        ("inter.broker.listener.name", "OPEN"),
        (AUTHORIZER.0, ""),
    ]);
    assert_eq!(get("/metrics").on(&node).status, 401);
    assert_eq!(get("/metrics").by("bob").on(&node).status, 200);
}

#[test]
fn http_is_never_the_easier_way_to_a_user() {
    let ca = Authority::new();
    let own = ca.issue("CN=node");
    let only = |user| {
        format!(
            "org.apache.kafka.common.security.plain.PlainLoginModule required user_{user}=\"{user}-secret\";"
        )
    };
    let (bob, carol, module) = (only("bob"), only("carol"), format!("{MODULE};"));
    let unsigned = "org.apache.kafka.common.security.oauthbearer.internals.unsecured.OAuthBearerUnsecuredValidatorCallbackHandler";
    let settings = [
        ("listeners", "PLAINTEXT://127.0.0.1:0,PUBLIC://127.0.0.1:0,STRICT://127.0.0.1:0"),
        ("listener.security.protocol.map", "PLAINTEXT:SASL_PLAINTEXT,PUBLIC:SASL_PLAINTEXT,STRICT:SASL_SSL"),
        ("listener.name.public.sasl.enabled.mechanisms", "PLAIN,OAUTHBEARER"),
        ("listener.name.public.plain.sasl.jaas.config", &bob),
        ("listener.name.public.oauthbearer.sasl.jaas.config", &module),
        ("listener.name.public.oauthbearer.sasl.server.callback.handler.class", unsigned),
        ("listener.name.strict.plain.sasl.jaas.config", &carol),
        ("listener.name.strict.ssl.client.auth", "required"),
    ];
    let mut node = node_with(&[&ca.settings(Some(&own)), &settings[..]].concat());
    let statuses = |node: &Node| ["admin", "bob", "carol"].map(|user| who_am_i().by(user).on(node).status);
    assert_eq!(statuses(&node), [401, 200, 401]);
    let token = format!("{}.{}.", encode(r#"{"alg":"none"}"#), encode(claims("admin", 600.0).to_string()));
    let response = send_token(&mut Connection::open(&node.listener("PUBLIC")), &token);
    assert!(!response.error_code.is_error() && response.auth_bytes.is_empty(), "{response:?}");
    assert_eq!(who_am_i().with("authorization", format!("Bearer {token}")).on(&node).status, 401);

    node.set("http.login.listeners", "strict");
    node.restart();
    assert_eq!(statuses(&node), [401, 401, 200]);
    node.set("http.login.listeners", "nowhere");
    assert_mentions(&node.restart_fails(), &["http.login.listeners", "NOWHERE"]);
}

#[test]
fn without_a_login_the_acls_of_the_anonymous_user_apply() {
    let node = Node::with(&[AUTHORIZER]);
    assert_eq!(who_am_i().by("admin").on(&node).json()["principal"], "User:ANONYMOUS");
    assert_eq!(get("/metrics").on(&node).status, 403);
    assert_eq!(create("orders").on(&node).status, 403);
}

#[test]
fn a_page_from_another_origin_cannot_act_on_an_open_node() {
    let node = Node::with(&[("http.allowed.hosts", "Kasen.example")]);
    let own = node.http_url().unwrap();
    let port = own.rsplit(':').next().unwrap();
    let rebound = format!("evil.example:{port}");
    let refused = [
        create("a").with("origin", "https://evil.example"),
        create("a").with("origin", "null"),
        create("a").with("origin", "http://127.0.0.1:1"),
        create("a").with("origin", format!("{own}.evil.example")),
        create("a").with("origin", "https://kasen.example:8443"),
        create("a").with("sec-fetch-site", "cross-site"),
        create("a").with("host", &rebound).with("origin", format!("http://{rebound}")),
        get(TOPICS).with("host", &rebound),
        get(TOPICS).with("host", "localhost.evil.example"),
        get("/metrics").with("host", &rebound),
    ];
    for call in refused {
        let answer = call.on(&node);
        assert_eq!(answer.status, 403, "{:?}", call.headers);
        assert_mentions(&answer.body, &["http.allowed.hosts"]);
    }
    assert_eq!(topic_names(get(TOPICS), &node), [""; 0]);

    let accepted = [
        create("b").with("origin", own),
        create("c")
            .with("host", format!("localhost:{port}"))
            .with("origin", format!("http://localhost:{port}")),
        create("d").with("host", format!("[::1]:{port}")),
        create("e").with("host", "kasen.example").with("origin", "https://kasen.example"),
        create("f").with("origin", "https://kasen.example"),
    ];
    for call in accepted {
        let answer = call.on(&node);
        assert_eq!(answer.status, 201, "{:?}", call.headers);
        assert_mentions(&answer.head, &["x-frame-options: DENY"]);
    }
}

#[test]
fn a_login_that_the_browser_remembers_does_not_serve_another_origin() {
    let node = node_with(&[]);
    assert_eq!(create("a").by("admin").with("origin", "https://evil.example").on(&node).status, 403);
    assert_eq!(create("a").by("admin").with("host", "any.example").on(&node).status, 201);
}
