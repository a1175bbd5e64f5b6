//! Users, ACLs and quotas, some in the quorum's snapshot and some in the journal after it.

use kasen_client::{
    Acl, AclFilter, Admin, NewPassword, Operation, QuotaChange, QuotaEntity, ResourceType, ScramMechanism,
};
use kasen_wire::ErrorCode;

use crate::harness::*;
use crate::security::acls::{snapshot_has, try_create};
use crate::security::users::{describe, log_in, try_set_password};
use crate::sql::with_client;

const PADDING: &str = "User:padding";

fn with_admin<T>(node: &Node, work: impl AsyncFnOnce(Admin) -> T) -> T {
    with_client(&node.address(), async |client| work(Admin::new(client)).await)
}

fn acls() -> [Acl; 3] {
    [
        Acl::allow("User:alice", Operation::Read, ResourceType::Topic, "eve").prefixed(),
        Acl::deny("User:bob", Operation::Write, ResourceType::Topic, "events").host("10.0.0.7"),
        Acl::allow("User:bob", Operation::Read, ResourceType::Topic, "trimmed"),
    ]
}

fn quotas() -> [(QuotaEntity, &'static str, f64); 2] {
    [
        (QuotaEntity::new().ip("10.0.0.7"), "connection_creation_rate", 50.0),
        (QuotaEntity::new().user("alice").client_id("till"), "consumer_byte_rate", 5000.0),
    ]
}

/// Comes last in its run, and so brings all earlier metadata into the snapshot.
pub fn write(node: &Node) {
    with_admin(node, async |admin| {
        for mechanism in [ScramMechanism::Sha256, ScramMechanism::Sha512] {
            let password = NewPassword::new(mechanism, "alice-secret").iterations(5000);
            admin.set_scram_password("alice", &password).await.unwrap();
        }
        admin.create_acls(&acls()[..2]).await.unwrap();
        for (entity, key, value) in quotas() {
            admin.alter_quota(&entity, &[QuotaChange::set(key, value)]).await.unwrap();
        }
    });
    let mut names = 0..;
    eventually("a snapshot is taken", || {
        let lines =
            names.by_ref().take(20).map(|it| format!("Allow {PADDING} * Read Topic Literal {it:0200}"));
        assert_eq!(try_create(&mut node.connect(), &Vec::from_iter(lines)), [ErrorCode::NONE; 20]);
        snapshot_has(node, PADDING)
    });
}

pub fn write_tail(node: &Node) {
    let mut padding = AclFilter::default();
    padding.principal = Some(PADDING.into());
    with_admin(node, async |admin| {
        admin.delete_acls(&[padding]).await.unwrap();
        admin.create_acls(&acls()[2..]).await.unwrap();
    });
    assert_eq!(try_set_password(&mut node.connect(), "bob", "bob-secret"), ErrorCode::NONE);
    assert!(snapshot_has(node, PADDING), "the deletion must lie after the snapshot");
}

/// Comes last, since it restarts the node with a listener that asks for a login.
pub fn check(node: &mut Node) {
    with_admin(node, async |admin| {
        assert_eq!(admin.describe_acls(&AclFilter::default()).await.unwrap(), acls());
        let found = admin.describe_quotas(&QuotaEntity::new()).await.unwrap();
        assert_eq!(
            Vec::from_iter(found.into_iter().map(|it| (it.entity, it.limits))),
            quotas().map(|(entity, key, value)| (entity, [(key.to_owned(), value)].into()))
        );
    });
    assert_eq!(describe(&mut node.connect(), &[]), ["alice [(1, 5000), (2, 5000)]", "bob [(1, 4096)]"]);

    node.set("listeners", "PLAINTEXT://127.0.0.1:0,SASL_PLAINTEXT://127.0.0.1:0");
    node.set("listener.security.protocol.map", "PLAINTEXT:PLAINTEXT,SASL_PLAINTEXT:SASL_PLAINTEXT");
    node.set("sasl.enabled.mechanisms", "SCRAM-SHA-256");
    node.restart();
    let denied = ErrorCode::TOPIC_AUTHORIZATION_FAILED;
    for (user, expected) in [("alice", [ErrorCode::NONE, denied]), ("bob", [denied, ErrorCode::NONE])] {
        let mut connection =
            log_in(&node.listener("SASL_PLAINTEXT"), user, &format!("{user}-secret")).unwrap();
        assert_eq!(
            ["events", "trimmed"].map(|topic| connection.fetch(topic, 0, 1).error_code),
            expected,
            "{user}"
        );
    }
}
