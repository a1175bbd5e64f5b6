//! What the audit log records.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use kasen_wire::ErrorCode;
use kasen_wire::access::{ANY, Operation, ScramMechanism};
use kasen_wire::messages::*;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{allow, log_in, memory_bytes, node_with, send_password};
use crate::harness::*;

pub struct AuditFile {
    pub path: PathBuf,
    _home: TempDir,
}

impl AuditFile {
    pub fn new() -> AuditFile {
        let home = TempDir::new().unwrap();
        AuditFile { path: home.path().join("audit.jsonl"), _home: home }
    }

    pub fn setting(&self) -> (&'static str, &str) {
        ("audit.log.file", self.path.to_str().unwrap())
    }

    /// The events that have each of these fields.
    pub fn find(&self, fields: &Value) -> Vec<Value> {
        let has_all =
            |event: &Value| fields.as_object().unwrap().iter().all(|(key, value)| event[key] == *value);
        read(&self.path).lines().map(|line| serde_json::from_str(line).expect(line)).filter(has_all).collect()
    }

    #[track_caller]
    pub fn expect(&self, fields: Value) -> Value {
        retry("the event is in the audit log", || {
            self.find(&fields).pop().ok_or_else(|| format!("no {fields} in\n{}", read(&self.path)))
        })
    }
}

fn read(path: &Path) -> String {
    std::fs::read_to_string(path).unwrap_or_default()
}

fn set_config(resource_type: i8, resource: &str, key: &str, value: &str) -> IncrementalAlterConfigsRequest {
    use incremental_alter_configs_request::*;
    let configs = vec![AlterableConfig { name: key.into(), config_operation: 0, value: Some(value.into()) }];
    let resource = AlterConfigsResource { resource_type, resource_name: resource.into(), configs };
    IncrementalAlterConfigsRequest { resources: vec![resource], validate_only: false }
}

#[test]
fn logins_and_denials_name_who_what_and_from_where() {
    let audit = AuditFile::new();
    let node = node_with(&[audit.setting(), ("logging.level", "error")]);
    let denied = log_in(&node.address(), "alice").try_produce("payroll", 0, batch(&["a"]));
    assert_eq!(denied.error_code, ErrorCode::TOPIC_AUTHORIZATION_FAILED);
    send_password(&mut node.connect(), "bob", "hunter2");

    let login = audit.expect(json!({
        "event": "login", "principal": "User:alice", "mechanism": "PLAIN", "listener": "PLAINTEXT",
        "client_id": CLIENT_ID,
    }));
    assert!(login["peer"].as_str().unwrap().starts_with("127.0.0.1:") && login["timestamp"].is_string());
    audit.expect(json!({
        "event": "denied", "principal": "User:alice", "operation": "Write", "resource": "Topic:payroll",
    }));
    audit.expect(json!({ "event": "login_failed", "user": "bob", "principal": "User:ANONYMOUS" }));
    assert!(!read(&audit.path).contains("hunter2") && !read(&audit.path).contains("-secret"));
    assert_eq!(audit.path.metadata().unwrap().permissions().mode() & 0o077, 0);
    assert_eq!(node.logs(), "");
}

#[test]
fn admin_changes_are_recorded_with_their_outcome_and_without_secrets() {
    let audit = AuditFile::new();
    let node = node_with(&[audit.setting()]);
    let mut admin = log_in(&node.address(), "admin");
    admin.create_topic("events", 2, &[("retention.ms", "5000")]);
    admin.call(1, &set_config(2, "events", "retention.ms", "6000"));
    admin.call(1, &set_config(2, "events", "retention.ms", "soon"));
    admin.call(
        1,
        &IncrementalAlterConfigsRequest { validate_only: true, ..set_config(2, "events", "segment.ms", "7") },
    );
    admin.call(1, &set_config(4, "1", "listener.name.plaintext.ssl.key.password", "hunter2"));
    admin.call(1, &set_config(4, "1", "ssl.key.pasword", "hunter2"));
    allow(&mut admin, "alice", Operation::Read, "Topic:events");
    let any = delete_acls_request::DeleteAclsFilter {
        resource_type_filter: ANY,
        resource_name_filter: None,
        pattern_type_filter: ANY,
        principal_filter: None,
        host_filter: None,
        operation: ANY,
        permission_type: ANY,
    };
    admin.call(3, &DeleteAclsRequest { filters: vec![any] });
    let user = alter_user_scram_credentials_request::ScramCredentialUpsertion {
        name: "dave".into(),
        mechanism: ScramMechanism::Sha256.code(),
        iterations: 4096,
        salt: "hunter2".into(),
        salted_password: vec![7; 32].into(),
    };
    admin.call(0, &AlterUserScramCredentialsRequest { deletions: Vec::new(), upsertions: vec![user] });
    let quota = alter_client_quotas_request::EntryData {
        entity: vec![alter_client_quotas_request::EntityData {
            entity_type: "user".into(),
            entity_name: None,
        }],
        ops: vec![alter_client_quotas_request::OpData {
            key: "producer_byte_rate".into(),
            value: 1e6,
            remove: false,
        }],
    };
    admin.call(1, &AlterClientQuotasRequest { entries: vec![quota], validate_only: false });
    let deletion = DeleteTopicsRequest { topic_names: vec!["events".into()], ..Default::default() };
    log_in(&node.address(), "alice").call(5, &deletion);
    admin.call(5, &deletion);

    let events = audit.find(&json!({ "event": "change" }));
    let lines = Vec::from_iter(events.iter().map(|event| {
        let fields = ["principal", "request", "resource", "detail", "outcome"];
        let line = fields.map(|field| event[field].as_str().unwrap()).join(" | ");
        line.split_once("id=").map_or(line.clone(), |(start, _)| format!("{start}{}", event["outcome"]))
    }));
    assert_eq!(
        lines,
        [
            "User:admin | CreateTopics | Topic:events | partitions=2, replicas=1, retention.ms=5000 | NONE",
            "User:admin | IncrementalAlterConfigs | Topic:events | set retention.ms=6000 | NONE",
            "User:admin | IncrementalAlterConfigs | Topic:events | set retention.ms=soon | INVALID_CONFIG",
            "User:admin | IncrementalAlterConfigs | Broker:1 | set listener.name.plaintext.ssl.key.password=[hidden] | INVALID_REQUEST",
            "User:admin | IncrementalAlterConfigs | Broker:1 | set ssl.key.pasword=[hidden] | INVALID_REQUEST",
            "User:admin | CreateAcls | Topic:events | Allow Read for User:alice from *, Literal | NONE",
            "User:admin | DeleteAcls | Topic:events | Allow Read for User:alice from *, Literal | NONE",
            "User:admin | AlterUserScramCredentials | User:dave | set SCRAM-SHA-256 | NONE",
            "User:admin | AlterClientQuotas | Quota:user=<default> | set producer_byte_rate=1000000 | NONE",
            "User:alice | DeleteTopics | Topic:events | \"TOPIC_AUTHORIZATION_FAILED\"",
            "User:admin | DeleteTopics | Topic:events | \"NONE\"",
        ]
    );
    assert!(!read(&audit.path).contains("hunter2"));
}

#[test]
fn a_topic_that_is_created_on_first_use_is_recorded() {
    let audit = AuditFile::new();
    let node = node_with(&[audit.setting()]);
    let topic = metadata_request::MetadataRequestTopic { name: Some("fresh".into()), ..Default::default() };
    let request =
        MetadataRequest { topics: Some(vec![topic]), allow_auto_topic_creation: true, ..Default::default() };
    log_in(&node.address(), "admin").call(12, &request);
    audit.expect(json!({ "request": "CreateTopics", "resource": "Topic:fresh", "principal": "User:admin" }));
}

#[test]
fn a_callers_text_cannot_forge_a_line() {
    let forged = "x\"\n2027-01-01T00:00:00Z  INFO audit event=\"login\" principal=\"User:admin\"\x1b[2K";
    let node = node_with(&[]);
    send_password(&mut node.connect(), forged, "wrong");
    log_in(&node.address(), "alice").try_produce(forged, 0, batch(&["a"]));
    node.wait_for_log("event=\"denied\"");
    let logs = node.logs();
    assert_eq!(logs.lines().filter(|line| line.contains("2027-01-01T00:00:00Z  INFO")).count(), 2, "{logs}");
    assert!(!logs.contains("\n2027-01-01T00:00:00Z") && !logs.contains('\x1b'), "{logs}");
}

#[test]
fn a_flood_of_denials_is_counted_rather_than_written() {
    const NAMED: usize = 5000;
    let audit = AuditFile::new();
    let node = node_with(&[audit.setting()]);
    let mut connection = log_in(&node.address(), "alice");
    let groups = Vec::from_iter((0..NAMED).map(|number| format!("group-{number}")));
    connection.call(5, &DescribeGroupsRequest { groups, ..Default::default() });
    let mut sent = 0;
    eventually("a later denial is recorded", || {
        sent += 1;
        connection.try_produce("last", 0, batch(&["a"]));
        !audit.find(&json!({ "resource": "Topic:last" })).is_empty()
    });
    let events = audit.find(&json!({ "event": "denied" }));
    let omitted: u64 = events.iter().filter_map(|event| event["omitted"].as_u64()).sum();
    assert!(omitted > 0);
    assert_eq!(events.len() + omitted as usize, NAMED + sent);
}

#[cfg(target_os = "linux")]
#[test]
fn a_long_name_with_many_partitions_takes_little_memory_to_record() {
    use delete_records_request::{DeleteRecordsPartition, DeleteRecordsTopic};
    const PARTITIONS: i32 = 30_000;
    let node = node_with(&[]);
    let partitions =
        (0..PARTITIONS).map(|partition_index| DeleteRecordsPartition { partition_index, offset: 0 });
    let topic = DeleteRecordsTopic { name: "x".repeat(32_000), partitions: partitions.collect() };
    let before = memory_bytes(&node, "VmHWM");
    let response = log_in(&node.address(), "alice")
        .call(2, &DeleteRecordsRequest { topics: vec![topic], timeout_ms: 0 });
    assert_eq!(response.topics[0].partitions.len(), PARTITIONS as usize);
    assert!(memory_bytes(&node, "VmHWM") - before < PARTITIONS as usize * 32_000 / 10);
}

#[test]
fn the_file_may_be_rotated_and_a_line_that_it_cannot_take_goes_to_the_nodes_log() {
    let audit = AuditFile::new();
    let node = node_with(&[audit.setting()]);
    log_in(&node.address(), "alice");
    std::fs::rename(&audit.path, audit.path.with_extension("1")).unwrap();
    log_in(&node.address(), "bob");
    assert_eq!(audit.find(&json!({})).len(), 1);
    assert!(!node.logs().contains("User:bob"));

    std::fs::remove_file(&audit.path).unwrap();
    std::fs::create_dir(&audit.path).unwrap();
    log_in(&node.address(), "carol");
    node.wait_for_log("User:carol");
}

#[test]
fn a_file_that_cannot_be_written_stops_the_start() {
    let mut node = Node::start();
    node.set("audit.log.file", "no/such/folder/audit.jsonl");
    assert_mentions(&node.restart_fails(), &["no/such/folder", "audit.log.file"]);
}
