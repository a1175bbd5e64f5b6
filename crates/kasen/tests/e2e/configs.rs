//! Listing topic and broker settings, and changing them while the node runs.

use kasen_wire::ErrorCode;
use kasen_wire::messages::create_topics_request::{CreatableTopic, CreatableTopicConfig};
use kasen_wire::messages::describe_configs_request::DescribeConfigsResource;
use kasen_wire::messages::describe_configs_response::DescribeConfigsResult;
use kasen_wire::messages::{
    AlterConfigsRequest, CreateTopicsRequest, DescribeConfigsRequest, IncrementalAlterConfigsRequest,
    ListConfigResourcesRequest, alter_configs_request as whole,
    incremental_alter_configs_request as incremental,
};

use crate::harness::*;

type Resource<'a> = (i8, &'a str);
/// A key, an operation and a value.
type Change<'a> = (&'a str, i8, Option<&'a str>);

const ORDERS: Resource = (2, "orders");
const BROKER: Resource = (4, "1");
const CLUSTER: Resource = (4, "");
const GROUP: Resource = (32, "billing");

pub const SET: i8 = 0;
const DELETE: i8 = 1;
const APPEND: i8 = 2;
const SUBTRACT: i8 = 3;

pub const FROM_TOPIC: i8 = 1;
pub const FROM_BROKER: i8 = 2;
pub const FROM_CLUSTER: i8 = 3;
pub const FROM_FILE: i8 = 4;
pub const FROM_DEFAULT: i8 = 5;
pub const FROM_GROUP: i8 = 8;

pub fn alteration(resources: &[(Resource, &[Change])]) -> IncrementalAlterConfigsRequest {
    let config = |&(key, config_operation, value): &Change| incremental::AlterableConfig {
        name: key.into(),
        config_operation,
        value: value.map(Into::into),
    };
    let resources =
        resources.iter().map(|&((resource_type, name), changes)| incremental::AlterConfigsResource {
            resource_type,
            resource_name: name.into(),
            configs: changes.iter().map(config).collect(),
        });
    IncrementalAlterConfigsRequest { resources: resources.collect(), validate_only: false }
}

#[track_caller]
pub fn alter(connection: &mut Connection, resource: Resource, change: Change) {
    let response = connection.call(1, &alteration(&[(resource, &[change])])).responses.remove(0);
    assert_eq!(response.error_code, ErrorCode::NONE, "{:?}", response.error_message);
}

fn description(resources: &[Resource], keys: Option<&[&str]>) -> DescribeConfigsRequest {
    let resources = resources.iter().map(|&(resource_type, name)| DescribeConfigsResource {
        resource_type,
        resource_name: name.into(),
        configuration_keys: keys.map(|keys| keys.iter().map(|key| key.to_string()).collect()),
    });
    DescribeConfigsRequest { resources: resources.collect(), ..Default::default() }
}

fn describe(connection: &mut Connection, resource: Resource, keys: Option<&[&str]>) -> DescribeConfigsResult {
    connection.call(4, &description(&[resource], keys)).results.remove(0)
}

#[track_caller]
pub fn assert_setting(connection: &mut Connection, resource: Resource, key: &str, value: &str, source: i8) {
    let configs = describe(connection, resource, Some(&[key])).configs;
    let found: Vec<_> = configs.iter().map(|it| (&*it.name, it.value.as_deref(), it.config_source)).collect();
    assert_eq!(found, [(key, Some(value), source)]);
}

#[test]
fn the_nearest_layer_is_in_force_at_once_and_after_a_kill() {
    let mut node = Node::with(&[("message.max.bytes", "1000")]);
    node.connect().create_topic("orders", 1, &[]);
    let check = |node: &Node, limit: usize, source| {
        let mut connection = node.connect();
        assert_setting(&mut connection, ORDERS, "max.message.bytes", &limit.to_string(), source);
        let mut send = |size| connection.try_produce("orders", 0, batch(&[&"x".repeat(size)])).error_code;
        assert_eq!((send(limit - 200), send(limit)), (ErrorCode::NONE, ErrorCode::MESSAGE_TOO_LARGE));
    };
    let steps = [
        (CLUSTER, ("message.max.bytes", SET, Some("2000")), 2000, FROM_CLUSTER),
        (BROKER, ("message.max.bytes", SET, Some("3000")), 3000, FROM_BROKER),
        (ORDERS, ("max.message.bytes", SET, Some("4000")), 4000, FROM_TOPIC),
        (ORDERS, ("max.message.bytes", DELETE, None), 3000, FROM_BROKER),
        (BROKER, ("message.max.bytes", DELETE, None), 2000, FROM_CLUSTER),
        (CLUSTER, ("message.max.bytes", DELETE, None), 1000, FROM_FILE),
    ];
    for (resource, change, limit, source) in steps {
        alter(&mut node.connect(), resource, change);
        check(&node, limit, source);
        node.kill();
        node.restart();
        check(&node, limit, source);
    }
}

#[test]
fn describing_gives_defaults_sources_and_synonyms_in_every_version() {
    let node = Node::with(&[("message.max.bytes", "1000")]);
    let mut connection = node.connect();
    connection.create_topic("orders", 1, &[("max.message.bytes", "4000")]);
    alter(&mut connection, CLUSTER, ("message.max.bytes", SET, Some("2000")));

    for version in 1..=4 {
        let request = DescribeConfigsRequest { include_synonyms: true, ..description(&[ORDERS], None) };
        let configs = connection.call(version, &request).results.remove(0).configs;
        let entry = configs.iter().find(|entry| entry.name == "max.message.bytes").unwrap();
        let synonyms: Vec<_> =
            entry.synonyms.iter().map(|it| (&*it.name, it.value.as_deref(), it.source)).collect();
        let expected = [
            ("max.message.bytes", Some("4000"), FROM_TOPIC),
            ("message.max.bytes", Some("2000"), FROM_CLUSTER),
            ("message.max.bytes", Some("1000"), FROM_FILE),
            ("message.max.bytes", Some("1048588"), FROM_DEFAULT),
        ];
        assert_eq!(synonyms, expected);
    }
    assert_setting(&mut connection, ORDERS, "retention.ms", "604800000", FROM_DEFAULT);
    assert_setting(&mut connection, BROKER, "default.replication.factor", "1", FROM_DEFAULT);
    assert!(describe(&mut connection, BROKER, Some(&["log.dirs"])).configs[0].read_only);

    let everything = describe(&mut connection, ORDERS, None).configs;
    assert!(everything.iter().all(|entry| entry.synonyms.is_empty()));
    assert_eq!(describe(&mut connection, ORDERS, Some(&[])).configs, everything);
    let defaults = describe(&mut connection, CLUSTER, None).configs;
    assert_eq!(defaults.iter().map(|entry| &*entry.name).collect::<Vec<_>>(), ["message.max.bytes"]);
}

#[test]
fn describing_refuses_what_is_not_there_or_asked_for_without_end() {
    use ErrorCode as E;
    let node = Node::start();
    let mut connection = node.connect();
    let mut codes = |resources: &[Resource]| -> Vec<_> {
        connection.call(4, &description(resources, None)).results.iter().map(|it| it.error_code).collect()
    };
    assert_eq!(
        codes(&[BROKER, ORDERS, (2, "not valid"), (4, "2"), (32, "")]),
        [
            E::NONE,
            E::UNKNOWN_TOPIC_OR_PARTITION,
            E::INVALID_TOPIC_EXCEPTION,
            E::INVALID_REQUEST,
            E::INVALID_REQUEST
        ]
    );
    assert_eq!(codes(&[BROKER, (3, "unknown type")]), [E::INVALID_REQUEST; 2]);
    assert_eq!(codes(&[CLUSTER; 200])[101..103], [E::NONE, E::POLICY_VIOLATION]);
}

#[test]
fn lists_can_be_appended_to_and_subtracted_from() {
    let node = Node::start();
    let mut connection = node.connect();
    connection.create_topic("orders", 1, &[]);
    connection.produce("orders", 0, batch(&["keyless"]));
    alter(&mut connection, ORDERS, ("cleanup.policy", APPEND, Some("compact")));
    assert_setting(&mut connection, ORDERS, "cleanup.policy", "delete,compact", FROM_TOPIC);
    assert_eq!(
        connection.try_produce("orders", 0, batch(&["keyless"])).error_code,
        ErrorCode::INVALID_RECORD
    );
    alter(&mut connection, ORDERS, ("cleanup.policy", SUBTRACT, Some("compact")));
    assert_eq!(connection.produce("orders", 0, batch(&["keyless"])), 1);
}

#[test]
fn a_refused_or_only_validated_change_leaves_the_resource_as_it_was() {
    use ErrorCode as E;
    let node = Node::start();
    let mut connection = node.connect();
    connection.create_topic("orders", 1, &[]);
    let before = connection.call(4, &description(&[ORDERS, BROKER, CLUSTER], None));
    let good = ("retention.ms", SET, Some("5000"));
    let cases: &[(Resource, &[Change], ErrorCode)] = &[
        (ORDERS, &[good, ("segment.bytes", SET, Some("large"))], E::INVALID_CONFIG),
        (ORDERS, &[good, ("segment.byte", SET, Some("1"))], E::INVALID_CONFIG),
        (ORDERS, &[good, ("segment.ms", APPEND, Some("1"))], E::INVALID_CONFIG),
        (ORDERS, &[good, ("remote.storage.enable", SET, Some("true"))], E::INVALID_CONFIG),
        (ORDERS, &[good, ("segment.ms", SET, None)], E::INVALID_REQUEST),
        (ORDERS, &[good, ("segment.ms", 9, Some("1"))], E::INVALID_REQUEST),
        (ORDERS, &[good, good], E::INVALID_REQUEST),
        ((2, "absent"), &[good], E::UNKNOWN_TOPIC_OR_PARTITION),
        ((2, ""), &[good], E::INVALID_REQUEST),
        (BROKER, &[("log.dirs", SET, Some("elsewhere"))], E::INVALID_REQUEST),
        (CLUSTER, &[("log.retention.ms", SET, Some("soon"))], E::INVALID_REQUEST),
        ((4, "2"), &[("log.retention.ms", SET, Some("1"))], E::INVALID_REQUEST),
        ((8, "1"), &[("root", SET, Some("DEBUG"))], E::INVALID_REQUEST),
    ];
    for &(resource, changes, expected) in cases {
        let response = connection.call(1, &alteration(&[(resource, changes)])).responses.remove(0);
        assert_eq!(response.error_code, expected, "{resource:?} {changes:?}: {:?}", response.error_message);
    }
    let long_key =
        connection.call(1, &alteration(&[(BROKER, &[(&"k".repeat(256), SET, Some("1"))])])).responses;
    assert_mentions(long_key[0].error_message.as_ref().unwrap(), &["255 bytes"]);
    let twice = connection.call(0, &alteration(&[(ORDERS, &[good]), (ORDERS, &[])])).responses;
    assert_eq!(twice.iter().map(|it| it.error_code).collect::<Vec<_>>(), [E::INVALID_REQUEST; 2]);
    let dry_run = IncrementalAlterConfigsRequest { validate_only: true, ..alteration(&[(ORDERS, &[good])]) };
    assert_eq!(connection.call(1, &dry_run).responses[0].error_code, E::NONE);

    assert_eq!(connection.call(4, &description(&[ORDERS, BROKER, CLUSTER], None)), before);
}

#[test]
fn the_older_request_resets_whatever_it_does_not_name() {
    let node = Node::start();
    let mut connection = node.connect();
    connection.create_topic("orders", 1, &[]);
    for version in 0..=2 {
        alter(&mut connection, ORDERS, ("retention.ms", SET, Some("5000")));
        let value = format!("6000{version}");
        let configs = vec![whole::AlterableConfig { name: "segment.ms".into(), value: Some(value.clone()) }];
        let resources =
            vec![whole::AlterConfigsResource { resource_type: 2, resource_name: "orders".into(), configs }];
        let response = connection.call(version, &AlterConfigsRequest { resources, validate_only: false });
        assert_eq!(response.responses[0].error_code, ErrorCode::NONE);
        assert_setting(&mut connection, ORDERS, "segment.ms", &value, FROM_TOPIC);
        assert_setting(&mut connection, ORDERS, "retention.ms", "604800000", FROM_DEFAULT);
    }
}

#[test]
fn resources_are_listed_by_type() {
    let node = Node::start();
    let mut connection = node.connect();
    connection.create_topic("orders", 1, &[]);
    let cases: &[(i16, &[i8], ErrorCode, &[Resource])] = &[
        (1, &[], ErrorCode::NONE, &[BROKER, ORDERS]),
        (1, &[2, 32], ErrorCode::NONE, &[ORDERS]),
        (1, &[2, 3], ErrorCode::UNSUPPORTED_VERSION, &[]),
        (0, &[], ErrorCode::NONE, &[]),
    ];
    for &(version, kinds, code, expected) in cases {
        let response =
            connection.call(version, &ListConfigResourcesRequest { resource_types: kinds.to_vec() });
        let listed: Vec<_> =
            response.config_resources.iter().map(|it| (it.resource_type, &*it.resource_name)).collect();
        assert_eq!((response.error_code, &listed[..]), (code, expected));
    }
}

#[test]
fn a_group_has_settings_of_its_own_within_the_brokers_bounds() {
    const SESSION: &str = "consumer.session.timeout.ms";
    const INTERVAL: &str = "consumer.assignment.interval.ms";
    let mut node = Node::with(&[("group.consumer.session.timeout.ms", "46000")]);
    let mut connection = node.connect();
    assert_setting(&mut connection, GROUP, SESSION, "46000", FROM_FILE);
    for (key, value) in [(SESSION, "60001"), (SESSION, "soon"), (INTERVAL, "15001"), ("retention.ms", "1")] {
        let refused =
            connection.call(1, &alteration(&[(GROUP, &[(key, SET, Some(value))])])).responses.remove(0);
        assert_eq!(refused.error_code, ErrorCode::INVALID_CONFIG);
        assert_mentions(&refused.error_message.unwrap(), &[key]);
    }
    alter(&mut connection, GROUP, (SESSION, SET, Some("50000")));
    alter(&mut connection, CLUSTER, ("group.consumer.assignment.interval.ms", SET, Some("2000")));

    node.kill();
    node.restart();
    let mut connection = node.connect();
    assert_setting(&mut connection, GROUP, SESSION, "50000", FROM_GROUP);
    assert_setting(&mut connection, GROUP, INTERVAL, "2000", FROM_CLUSTER);
    let listed = |connection: &mut Connection| {
        let found = connection.call(1, &ListConfigResourcesRequest { resource_types: vec![GROUP.0] });
        Vec::from_iter(found.config_resources.into_iter().map(|it| it.resource_name))
    };
    assert_eq!(listed(&mut connection), [GROUP.1]);

    let configs = vec![whole::AlterableConfig { name: INTERVAL.into(), value: Some("0".into()) }];
    let all = whole::AlterConfigsResource { resource_type: GROUP.0, resource_name: GROUP.1.into(), configs };
    connection.call(2, &AlterConfigsRequest { resources: vec![all], validate_only: false });
    assert_setting(&mut connection, GROUP, SESSION, "46000", FROM_FILE);
    assert_setting(&mut connection, GROUP, INTERVAL, "0", FROM_GROUP);
    alter(&mut connection, GROUP, (INTERVAL, DELETE, None));
    assert_eq!(listed(&mut connection), [""; 0]);
}

#[test]
fn internal_topics_cannot_be_anything_but_compacted() {
    assert_stays_compacted((2, "__consumer_offsets"));
    assert_stays_compacted((2, "__transaction_state"));
}

fn assert_stays_compacted(internal: Resource) {
    const POLICY: &str = "cleanup.policy";
    let node = Node::start();
    let mut connection = node.connect();
    let configs = vec![CreatableTopicConfig { name: POLICY.into(), value: Some("delete".into()) }];
    let topic = CreatableTopic {
        name: internal.1.into(),
        num_partitions: 1,
        replication_factor: 1,
        configs,
        ..Default::default()
    };
    let refused = connection
        .call(7, &CreateTopicsRequest { topics: vec![topic], ..Default::default() })
        .topics
        .remove(0);
    assert_eq!(refused.error_code, ErrorCode::INVALID_CONFIG);
    assert_mentions(&refused.error_message.unwrap(), &["cleanup.policy=compact"]);
    connection.create_topic(internal.1, 1, &[]);

    // A default that happens to be right today is not enough.
    alter(&mut connection, CLUSTER, ("log.cleanup.policy", SET, Some("compact")));
    for (operation, value) in
        [(SET, Some("delete")), (APPEND, Some("delete")), (SUBTRACT, Some("compact")), (DELETE, None)]
    {
        let response = connection.call(1, &alteration(&[(internal, &[(POLICY, operation, value)])]));
        assert_eq!(response.responses[0].error_code, ErrorCode::INVALID_CONFIG, "operation {operation}");
    }
    let nothing = whole::AlterConfigsResource {
        resource_type: internal.0,
        resource_name: internal.1.into(),
        configs: Vec::new(),
    };
    let response =
        connection.call(2, &AlterConfigsRequest { resources: vec![nothing], validate_only: false });
    assert_eq!(response.responses[0].error_code, ErrorCode::INVALID_CONFIG);

    alter(&mut connection, internal, ("flush.messages", SET, Some("1")));
    let policy = describe(&mut connection, internal, Some(&[POLICY])).configs.remove(0);
    assert_eq!((policy.value.as_deref(), policy.config_source), (Some("compact"), FROM_TOPIC));
}
