//! A source behind TLS and a login, and its ACLs.

use kasen_wire::access::Operation;
use kasen_wire::messages::delete_acls_request::DeleteAclsFilter;
use kasen_wire::messages::{CreateAclsRequest, DeleteAclsRequest, DescribeAclsRequest};

use super::*;
use crate::security::{acl, allow, log_in, node_with, send_password};

const MIRRORS: &str = "/api/v1/mirrors";

fn login(user: &str, password: &str) -> String {
    format!(
        "org.apache.kafka.common.security.plain.PlainLoginModule required username=\"{user}\" password=\"{password}\";"
    )
}

fn acls(node: &Node) -> Vec<String> {
    let request = DescribeAclsRequest {
        resource_type_filter: 1,
        resource_name_filter: None,
        pattern_type_filter: 1,
        principal_filter: None,
        host_filter: None,
        operation: 1,
        permission_type: 1,
    };
    let resources = log_in(&node.address(), "admin").call(3, &request).resources;
    let all = resources
        .iter()
        .flat_map(|on| on.acls.iter().map(|it| format!("{} {}", &it.principal[5..], on.resource_name)));
    Vec::from_iter(std::collections::BTreeSet::from_iter(all))
}

fn revoke(node: &Node, user: &str) {
    let filter = DeleteAclsFilter {
        resource_type_filter: 1,
        resource_name_filter: None,
        pattern_type_filter: 1,
        principal_filter: Some(format!("User:{user}")),
        host_filter: None,
        operation: 1,
        permission_type: 1,
    };
    log_in(&node.address(), "admin").call(3, &DeleteAclsRequest { filters: vec![filter] });
}

#[test]
fn tls_and_a_login_reach_the_source_and_no_credential_is_ever_shown() {
    let authority = Authority::new();
    let own = authority.issue("CN=node");
    let listeners = [
        ("listener.security.protocol.map", "PLAINTEXT:SASL_SSL,CONTROLLER:SASL_SSL"),
        ("listener.name.plaintext.sasl.enabled.mechanisms", "PLAIN,SCRAM-SHA-512"),
        ("sasl.scram.initial.users", "SCRAM-SHA-512=[name=dave,password=dave-secret]"),
    ];
    let (source, mut here) =
        (node_with(&[&authority.settings(Some(&own))[..], &listeners].concat()), site(1));
    let mut admin = Connection::open_tls(&source.address(), &authority.client(None));
    send_password(&mut admin, "admin", "admin-secret");
    admin.create_topic(TOPIC, 1, &[]);
    admin.produce(TOPIC, 0, batch(&["a"]));
    allow(&mut admin, "alice", Operation::Read, "Topic:orders");
    let config = |password: &str| {
        let secret = authority.file(format!("password={password}"));
        authority.file(format!(
            "\u{feff}security.protocol=SASL_SSL\r\nssl.truststore.type=PEM\nssl.truststore.location={}\nsasl.mechanism=PLAIN\n\
             config.providers=file\nconfig.providers.file.class=org.apache.kafka.common.config.provider.FileConfigProvider\n\
             sasl.jaas.config={}",
            authority.truststore,
            login("admin", &format!("${{file:{secret}:password}}"))
        ))
    };
    let create = |password| {
        format!("create dr --source {} --topics .* --source-config {}", source.address(), config(password))
    };

    let mut shown = refusal(&here, &create("wrong-secret"));
    assert_mentions(&shown, &["cannot authenticate"]);
    let tried = text(&here, &format!("{} --dry-run", create("admin-secret")));
    assert_mentions(
        &tried,
        &["SCRAM-SHA-512 password of user \"dave\"", "ACLs are not carried", "no authorizer"],
    );
    shown += &(tried + &text(&here, &create("admin-secret")));
    shown += &refusal(&here, &format!("alter dr --source-config {}", config("wrong-secret")));
    shown +=
        &post(MIRRORS, json!({ "name": "x", "client": login("admin", "admin-secret") })).on(&here[1]).body;
    shown += &refusal(&here, &format!("alter dr --source localhost:{}", source.port()));
    assert_mentions(&shown, &["sent to no other address"]);
    // A user with no more rights than the manual lists takes over, by SCRAM.
    for (operation, resource) in [
        (Operation::Read, "Topic:orders"),
        (Operation::DescribeConfigs, "Topic:orders"),
        (Operation::Describe, "Group:*"),
        (Operation::Describe, "Cluster:kafka-cluster"),
    ] {
        allow(&mut admin, "dave", operation, resource);
    }
    let scram = authority.file(format!(
        "security.protocol=SASL_SSL\nssl.truststore.type=PEM\nssl.truststore.location={}\nsasl.mechanism=SCRAM-SHA-512\nsasl.jaas.config={}",
        authority.truststore,
        login("dave", "dave-secret").replace("plain.Plain", "scram.Scram")
    ));
    shown += &text(&here, &format!("alter dr --source localhost:{} --source-config {scram}", source.port()));
    here.kill(1);
    here.restart(1);
    admin.produce(TOPIC, 0, batch(&["b"]));
    eventually("both are copied", || here.read_values(TOPIC, 0) == ["a", "b"]);

    shown += &(text(&here, "describe dr") + &text(&here, "list --json") + &here[1].logs());
    shown.extend([MIRRORS, "/api/v1/mirrors/dr", "/metrics"].map(|path| here[1].http_get(path).1));
    assert!(!shown.contains("-secret"), "{shown}");
}

#[test]
fn acls_follow_the_sources_changes_until_a_promotion_and_those_made_here_stay() {
    let (source, here) = (node_with(&[]), node_with(&[]));
    let mut admin = log_in(&source.address(), "admin");
    admin.create_topic(TOPIC, 1, &[]);
    admin.create_topic("other", 1, &[]);
    for resource in
        ["Topic:orders", "Topic:other", "Group:billing", "TransactionalId:app", "Cluster:kafka-cluster"]
    {
        allow(&mut admin, "alice", Operation::Describe, resource);
    }
    let prefixed =
        ["Topic:ord", "Topic:oth"].map(|it| kasen_wire::messages::create_acls_request::AclCreation {
            resource_pattern_type: 4,
            ..acl("bob", Operation::Read, it)
        });
    admin.call(3, &CreateAclsRequest { creations: prefixed.into() });
    allow(&mut log_in(&here.address(), "admin"), "alice", Operation::Describe, "Group:billing");

    let client = json!({ "security.protocol": "SASL_PLAINTEXT", "sasl.mechanism": "PLAIN", "sasl.jaas.config": login("admin", "admin-secret") });
    let mut definition = json!({ "name": "dr", "source": source.address(), "topics": TOPIC, "client": client, "interval_ms": 100 });
    let created = post(MIRRORS, definition.clone()).by("admin").on(&here).json();
    assert_mentions(&created["not_carried"].to_string(), &["on the cluster is not carried"]);
    assert_eq!(acls(&here), ["alice app", "alice billing", "alice orders", "bob ord"]);

    revoke(&source, "alice");
    revoke(&here, "bob");
    allow(&mut admin, "carol", Operation::Read, "Topic:*");
    eventually("the changes follow", || acls(&here) == ["alice billing", "carol *"]);

    let promotion = json!({ "topics": TOPIC, "quiet_ms": 0 });
    assert_eq!(post("/api/v1/mirrors/dr/promote", promotion).by("admin").on(&here).status, 200);
    revoke(&source, "carol");
    allow(&mut admin, "dave", Operation::Read, "Group:late");
    eventually("only the addition follows", || acls(&here) == ["alice billing", "carol *", "dave late"]);

    (definition["name"], definition["topics"], definition["acls"]) =
        (json!("bare"), json!("other"), json!(false));
    assert_eq!(post(MIRRORS, definition).by("admin").on(&here).json()["topics"], json!(["other"]));
    assert_eq!(acls(&here), ["alice billing", "carol *", "dave late"]);
}

fn mirror_as(user: &str, here: &Node, source: &Node, interval_ms: u32) -> Value {
    let jaas = login(user, &format!("{user}-secret"));
    let client =
        json!({ "security.protocol": "SASL_PLAINTEXT", "sasl.mechanism": "PLAIN", "sasl.jaas.config": jaas });
    let definition = json!({ "name": "dr", "source": source.address(), "topics": ".*", "client": client, "interval_ms": interval_ms });
    post(MIRRORS, definition).by("admin").on(here).json()
}

#[test]
fn no_topic_comes_without_the_acls_that_deny_it() {
    let (source, here) = (node_with(&[]), node_with(&[]));
    let mut admin = log_in(&source.address(), "admin");
    admin.create_topic(TOPIC, 1, &[]);
    allow(&mut admin, "alice", Operation::All, "Topic:orders");
    let denial = kasen_wire::messages::create_acls_request::AclCreation {
        permission_type: 2,
        ..acl("bob", Operation::All, "Topic:orders")
    };
    admin.call(3, &CreateAclsRequest { creations: vec![denial] });
    allow(&mut log_in(&here.address(), "admin"), "bob", Operation::All, "Topic:*");

    let created = mirror_as("alice", &here, &source, 100);
    assert_eq!(created["topics"], json!([]));
    assert_mentions(&created["not_carried"].to_string(), &["ACLs cannot be read", "--no-acls"]);
    assert_mentions(
        &post("/api/v1/mirrors/dr/promote", json!({})).by("admin").on(&here).body,
        &["ACLs cannot be read"],
    );
    allow(&mut admin, "alice", Operation::Describe, "Cluster:kafka-cluster");
    eventually("the topic is here", || get("/api/v1/topics/orders").by("admin").on(&here).status == 200);
    assert_eq!(get("/api/v1/topics/orders").by("bob").on(&here).status, 403);
}

#[test]
fn an_acl_that_is_revoked_does_not_come_back_from_a_cluster_that_carried_it() {
    let (east, west) = (node_with(&[]), node_with(&[]));
    allow(&mut log_in(&east.address(), "admin"), "alice", Operation::Read, "Group:billing");
    allow(&mut log_in(&west.address(), "admin"), "bob", Operation::Read, "Group:returns");
    mirror_as("admin", &west, &east, 3_600_000);
    assert_eq!(acls(&west), ["alice billing", "bob returns"]);
    revoke(&east, "alice");
    mirror_as("admin", &east, &west, 100);
    assert_eq!(acls(&east), ["bob returns"]);
}
