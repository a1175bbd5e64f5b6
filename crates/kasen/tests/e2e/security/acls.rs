//! The rules of ACLs, the requests that manage them, and when they take effect.

use kasen_wire::ErrorCode;
use kasen_wire::access::{ANY, MATCH, Operation, PatternType, Permission, ResourceType};
use kasen_wire::messages::create_acls_request::AclCreation;
use kasen_wire::messages::delete_acls_request::DeleteAclsFilter;
use kasen_wire::messages::metadata_request::MetadataRequestTopic;
use kasen_wire::messages::*;

use super::{log_in, node_with, sasl_settings, send_password};
use crate::harness::*;

fn named<T: ToString + Copy>(all: &[T], name: &str) -> T {
    *all.iter().find(|it| it.to_string() == name).expect(name)
}

/// From `PERMISSION PRINCIPAL HOST OPERATION TYPE PATTERN NAME`.
fn creation(line: &str) -> AclCreation {
    let [permission, principal, host, operation, kind, pattern, name] =
        Vec::from_iter(line.split(' ')).try_into().unwrap();
    AclCreation {
        permission_type: named(Permission::ALL, permission).code(),
        principal: principal.into(),
        host: host.into(),
        operation: named(Operation::ALL, operation).code(),
        resource_type: named(ResourceType::ALL, kind).code(),
        resource_pattern_type: named(PatternType::ALL, pattern).code(),
        resource_name: name.into(),
    }
}

pub fn try_create(admin: &mut Connection, lines: &[impl AsRef<str>]) -> Vec<ErrorCode> {
    let creations = lines.iter().map(|line| creation(line.as_ref())).collect();
    admin.call(3, &CreateAclsRequest { creations }).results.iter().map(|it| it.error_code).collect()
}

#[track_caller]
fn create(admin: &mut Connection, lines: &[impl AsRef<str>]) {
    assert_eq!(try_create(admin, lines), vec![ErrorCode::NONE; lines.len()]);
}

fn of(principal: Option<&str>) -> DeleteAclsFilter {
    DeleteAclsFilter {
        resource_type_filter: ANY,
        resource_name_filter: None,
        pattern_type_filter: ANY,
        principal_filter: principal.map(String::from),
        host_filter: None,
        operation: ANY,
        permission_type: ANY,
    }
}

/// The names in the ACLs that each filter matched.
fn delete(admin: &mut Connection, filters: Vec<DeleteAclsFilter>) -> Vec<Result<Vec<String>, ErrorCode>> {
    let results = admin.call(3, &DeleteAclsRequest { filters }).filter_results.into_iter();
    let results = results.map(|result| match result.error_code {
        ErrorCode::NONE => Ok(result.matching_acls.into_iter().map(|acl| acl.resource_name).collect()),
        code => Err(code),
    });
    results.collect()
}

fn describe(connection: &mut Connection, filter: DeleteAclsFilter) -> Result<Vec<String>, ErrorCode> {
    let request = DescribeAclsRequest {
        resource_type_filter: filter.resource_type_filter,
        resource_name_filter: filter.resource_name_filter,
        pattern_type_filter: filter.pattern_type_filter,
        principal_filter: filter.principal_filter,
        host_filter: filter.host_filter,
        operation: filter.operation,
        permission_type: filter.permission_type,
    };
    let response = connection.call(3, &request);
    let names = response.resources.iter().flat_map(|it| it.acls.iter().map(|_| it.resource_name.clone()));
    if response.error_code.is_error() { Err(response.error_code) } else { Ok(names.collect()) }
}

/// What Metadata says that the caller may do with a topic. It says nothing without Describe.
fn rights(connection: &mut Connection, topic: &str) -> String {
    let request = MetadataRequest {
        topics: Some(vec![MetadataRequestTopic { name: Some(topic.into()), ..Default::default() }]),
        include_topic_authorized_operations: true,
        allow_auto_topic_creation: false,
        ..Default::default()
    };
    let bits = connection.call(12, &request).topics[0].topic_authorized_operations;
    let allowed = Operation::ALL.iter().filter(|operation| bits & 1 << operation.code() != 0);
    Vec::from_iter(allowed.map(Operation::to_string)).join(" ")
}

const EVERYTHING: &str = "Read Write Create Delete Alter Describe DescribeConfigs AlterConfigs";

#[test]
fn deny_wins_and_only_an_allowed_operation_implies_another() {
    let node = node_with(&[]);
    let (mut admin, mut alice) = (log_in(&node.address(), "admin"), log_in(&node.address(), "alice"));
    admin.create_topic("orders", 1, &[]);
    let on_orders = |rule: &str| format!("{rule} Topic Literal orders");
    let read = || on_orders("Allow User:alice * Read");
    let cases = [
        (vec![], ""),
        (vec![read()], "Read Describe"),
        (vec![on_orders("Allow User:alice * Write")], "Write Describe"),
        (vec![on_orders("Allow User:alice * Delete")], "Delete Describe"),
        (vec![on_orders("Allow User:alice * Alter")], "Alter Describe"),
        (vec![on_orders("Allow User:alice * Create")], ""),
        (
            vec![read(), on_orders("Allow User:* * AlterConfigs")],
            "Read Describe DescribeConfigs AlterConfigs",
        ),
        (vec![on_orders("Allow User:* * All")], EVERYTHING),
        (vec![on_orders("Allow User:bob * All"), on_orders("Allow Group:alice * All")], ""),
        (vec![read(), on_orders("Deny User:alice * Read")], "Describe"),
        (vec![read(), "Deny User:* * All Topic Literal *".into()], ""),
        (vec![read(), "Deny User:alice 127.0.0.0/8 Describe Topic Prefixed o".into()], ""),
        (vec![read(), on_orders("Deny User:alice 127.0.0.2 All")], "Read Describe"),
        (vec![on_orders("Allow User:alice 127.0.0.1 Read")], "Read Describe"),
        (vec![on_orders("Allow User:alice 10.0.0.0/8 Read")], ""),
        (vec!["Allow User:alice * Read Topic Prefixed ord".into()], "Read Describe"),
        (vec!["Allow User:alice * Read Topic Literal *".into()], "Read Describe"),
        (vec!["Allow User:alice * Read Topic Prefixed *".into()], ""),
        (vec!["Allow User:alice * Read Group Literal orders".into()], ""),
    ];
    for (acls, expected) in cases {
        create(&mut admin, &acls);
        assert_eq!(rights(&mut alice, "orders"), expected, "{acls:?}");
        assert_eq!(rights(&mut admin, "orders"), EVERYTHING, "{acls:?}");
        delete(&mut admin, vec![of(None)]);
    }
}

#[test]
fn a_resource_without_any_acl_can_be_left_open() {
    let node = node_with(&[("allow.everyone.if.no.acl.found", "true")]);
    let (mut admin, mut alice) = (log_in(&node.address(), "admin"), log_in(&node.address(), "alice"));
    for topic in ["orders", "other"] {
        admin.create_topic(topic, 1, &[]);
    }
    create(&mut admin, &["Deny User:bob * Delete Topic Prefixed ord"]);
    assert_eq!([rights(&mut alice, "orders"), rights(&mut alice, "other")], ["", EVERYTHING]);
}

#[test]
fn an_idempotent_producer_needs_a_write_grant_that_no_denial_covers() {
    let node = node_with(&[]);
    let (mut admin, mut alice) = (log_in(&node.address(), "admin"), log_in(&node.address(), "alice"));
    let request = InitProducerIdRequest { transactional_id: None, ..Default::default() };
    for (acl, expected) in [
        ("Allow User:alice * Read Topic Literal *", ErrorCode::CLUSTER_AUTHORIZATION_FAILED),
        ("Allow User:alice * Write Topic Prefixed team.a", ErrorCode::NONE),
        ("Deny User:alice * Write Topic Literal team.a", ErrorCode::NONE),
        ("Deny User:* * Write Topic Prefixed team.", ErrorCode::CLUSTER_AUTHORIZATION_FAILED),
    ] {
        create(&mut admin, &[acl]);
        assert_eq!(alice.call(4, &request).error_code, expected, "{acl}");
    }
}

#[test]
fn each_acl_and_filter_has_its_own_result_and_all_survive_a_kill() {
    let mut node = node_with(&[]);
    let asked = [
        "Allow User:alice * Read Topic Literal orders",
        "Allow alice * Read Topic Literal orders",
        "Allow User:alice * Read Topic Literal orders",
        "Allow User:bob * Read Topic Prefixed ord",
        "Deny User:bob * Read Topic Literal *",
        "Allow User:carol * Read Topic Literal other",
    ];
    let codes = try_create(&mut log_in(&node.address(), "admin"), &asked);
    assert_eq!(codes[..3], [ErrorCode::NONE, ErrorCode::INVALID_REQUEST, ErrorCode::NONE]);
    node.kill();
    node.restart();

    let mut admin = log_in(&node.address(), "admin");
    let for_orders = |pattern_type_filter| DeleteAclsFilter {
        resource_name_filter: Some("orders".into()),
        pattern_type_filter,
        ..of(None)
    };
    assert_eq!(describe(&mut admin, for_orders(MATCH)).unwrap(), ["*", "ord", "orders"]);
    assert_eq!(describe(&mut admin, for_orders(ANY)).unwrap(), ["orders"]);
    let deleted = delete(&mut admin, vec![for_orders(ANY), for_orders(0), of(Some("User:alice"))]);
    assert_eq!(
        deleted,
        [Ok(vec!["orders".into()]), Err(ErrorCode::INVALID_REQUEST), Ok(vec!["orders".into()])]
    );
    assert_eq!(describe(&mut admin, of(None)).unwrap(), ["*", "ord", "other"]);
}

#[test]
fn without_an_authorizer_no_acl_is_accepted() {
    let node = Node::start();
    let (mut connection, disabled) = (node.connect(), ErrorCode::SECURITY_DISABLED);
    assert_eq!(try_create(&mut connection, &["Deny User:* * All Topic Literal *"]), [disabled]);
    assert_eq!(delete(&mut connection, vec![of(None)]), [Err(disabled)]);
    assert_eq!(describe(&mut connection, of(None)), Err(disabled));
}

fn secured() -> ClusterBuilder {
    Cluster::builder().set_all(&sasl_settings()).opener(|address| {
        let mut connection = Connection::try_open(address)?;
        send_password(&mut connection, "admin", "admin-secret");
        Ok(connection)
    })
}

#[test]
fn a_change_is_in_effect_on_the_node_that_answered_it() {
    let cluster = secured().combined(&[1, 2]).brokers(&[3]).start();
    cluster.create_topic("orders", &[&[1, 2, 3]], &[]);
    for id in cluster.ids() {
        let (mut admin, mut alice) = (cluster[id].connect(), log_in(&cluster[id].address(), "alice"));
        for _ in 0..5 {
            create(&mut admin, &["Allow User:alice * Read Topic Literal orders"]);
            assert_eq!(rights(&mut alice, "orders"), "Read Describe");
            delete(&mut admin, vec![of(None)]);
            assert_eq!(rights(&mut alice, "orders"), "");
        }
    }
}

pub fn snapshot_has(node: &Node, text: &str) -> bool {
    let journal = std::fs::read(node.metadata_dir().join("__cluster_metadata/quorum.journal")).unwrap();
    let length = u32::from_be_bytes(journal[12..16].try_into().unwrap()) as usize;
    String::from_utf8_lossy(&journal[..length]).contains(text)
}

#[test]
fn only_super_users_are_served_until_a_node_has_caught_up_with_the_cluster() {
    let builder =
        secured().controllers(&[1, 2, 3]).set("metadata.log.max.record.bytes.between.snapshots", "1");
    let mut cluster = builder.start();
    let at = |cluster: &Cluster, id: i32, user| log_in(&cluster[id].controller_address(), user);
    let grants =
        ["alice", "bob"].map(|it| format!("Allow User:{it} * Describe Cluster Literal kafka-cluster"));
    let (mut admin, mut count) = (at(&cluster, 3, "admin"), 0);
    create(&mut admin, &grants);
    eventually("the grants are in a snapshot", || {
        count += 1;
        create(&mut admin, &[format!("Allow User:carol * Read Topic Literal {count:0200}")]);
        snapshot_has(&cluster[3], "User:bob")
    });
    cluster.stop(3);
    assert!(delete(&mut at(&cluster, 1, "admin"), vec![of(Some("User:bob"))])[0].is_ok());
    for id in [1, 2] {
        cluster.kill(id);
    }

    cluster.spawn(3);
    eventually("it listens", || Connection::try_open(&cluster[3].controller_address()).is_ok());
    let [mut admin, mut alice, mut bob] = ["admin", "alice", "bob"].map(|user| at(&cluster, 3, user));
    let denied = Err(ErrorCode::CLUSTER_AUTHORIZATION_FAILED);
    eventually("it shows its old snapshot", || {
        describe(&mut admin, of(Some("User:bob"))).unwrap().len() == 1
    });
    assert_eq!(describe(&mut alice, of(None)), denied);
    assert_eq!(describe(&mut bob, of(None)), denied);

    cluster.restart_all(&[1, 2]);
    eventually("the ACLs have loaded", || {
        assert_eq!(describe(&mut bob, of(None)), denied);
        describe(&mut alice, of(None)).is_ok()
    });
    assert_eq!(describe(&mut bob, of(None)), denied);
}
