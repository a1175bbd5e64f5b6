//! Managing ACLs, users and quotas.

use kasen_client::{NewPassword, PatternFilter, Permission, QuotaChange, QuotaEntity, QuotaName};

use super::*;

fn filter(adjust: impl FnOnce(&mut AclFilter)) -> AclFilter {
    let mut filter = AclFilter::default();
    adjust(&mut filter);
    filter
}

#[tokio::test]
async fn acls_are_found_and_removed_by_filters() {
    let Guarded { node: _node, admin, .. } = Guarded::start(&[]).await;
    let acls = [
        Acl::allow("User:alice", Operation::Read, ResourceType::Topic, "ord").prefixed(),
        Acl::deny("User:bob", Operation::Write, ResourceType::Topic, TOPIC).host("10.0.0.7"),
        Acl::allow("User:alice", Operation::Alter, ResourceType::Cluster, Acl::CLUSTER),
    ];
    admin.create_acls(&acls).await.unwrap();
    admin.create_acls(&acls[..1]).await.unwrap();
    let named = |pattern| filter(|it| (it.resource_name, it.pattern) = (Some(TOPIC.into()), pattern));
    let cases = [
        (AclFilter::default(), &acls[..]),
        (named(PatternFilter::Any), &acls[1..2]),
        (named(PatternFilter::Applying), &acls[..2]),
        (filter(|it| it.permission = Some(Permission::Deny)), &acls[1..2]),
        (acls[2].clone().into(), &acls[2..]),
    ];
    for (filter, expected) in cases {
        assert_eq!(admin.describe_acls(&filter).await.unwrap(), expected, "{filter:?}");
    }
    let of_alice = filter(|it| it.principal = Some("User:alice".into()));
    let removed = admin.delete_acls(&[of_alice, acls[0].clone().into()]).await.unwrap();
    assert_eq!(removed, [acls[0].clone(), acls[2].clone()]);
    assert_eq!(admin.describe_acls(&AclFilter::default()).await.unwrap(), acls[1..2]);

    let untyped = Acl::allow("alice", Operation::Read, ResourceType::Topic, TOPIC);
    assert_mentions(
        &admin.create_acls(&[untyped]).await.unwrap_err().to_string(),
        &["Allow alice", "INVALID_REQUEST"],
    );
}

#[tokio::test]
async fn a_cluster_without_an_authorizer_says_how_to_get_one() {
    let (_node, client) = cluster(1).await;
    let error = Admin::new(&client).describe_acls(&AclFilter::default()).await.unwrap_err();
    assert_eq!(error.code(), Some(ErrorCode::SECURITY_DISABLED));
    assert_mentions(&error.to_string(), &["authorizer.class.name"]);
}

#[tokio::test]
async fn passwords_are_set_listed_and_deleted_by_mechanism() {
    let (_node, client) = cluster(1).await;
    let (admin, [weak, strong]) = (Admin::new(&client), [ScramMechanism::Sha256, ScramMechanism::Sha512]);
    let password = NewPassword::new(strong, "alice-secret").iterations(8192);
    assert!(!format!("{password:?}").contains("alice-secret"));
    admin.set_scram_password("alice", &password).await.unwrap();
    admin.set_scram_password("alice", &NewPassword::new(weak, "alice-secret")).await.unwrap();
    let listed = async || {
        let all = admin.list_scram_credentials().await.unwrap();
        Vec::from_iter(
            all.into_iter().map(|it| format!("{} {} {}", it.user, it.mechanism.name(), it.iterations)),
        )
    };
    assert_eq!(listed().await, ["alice SCRAM-SHA-256 4096", "alice SCRAM-SHA-512 8192"]);
    admin.delete_scram_credential("alice", weak).await.unwrap();
    assert_eq!(listed().await, ["alice SCRAM-SHA-512 8192"]);

    let again = admin.delete_scram_credential("alice", weak).await.unwrap_err();
    assert_eq!(again.code(), Some(ErrorCode::RESOURCE_NOT_FOUND));
    for bad in [password.iterations(u32::MAX), NewPassword::new(weak, "")] {
        assert!(matches!(admin.set_scram_password("bob", &bad).await, Err(Error::Usage(_))));
    }
}

#[tokio::test]
async fn quotas_are_kept_by_entity() {
    let (_node, client) = cluster(1).await;
    let admin = Admin::new(&client);
    let entities = [
        (QuotaEntity::new().ip("10.0.0.7"), "connection_creation_rate"),
        (QuotaEntity::new().user(QuotaName::Default), "request_percentage"),
        (QuotaEntity::new().user("alice"), "producer_byte_rate"),
        (QuotaEntity::new().user("alice").client_id("till"), "consumer_byte_rate"),
    ];
    for (entity, key) in &entities {
        admin.alter_quota(entity, &[QuotaChange::set(*key, 5000.0)]).await.unwrap();
    }
    let assert_finds = async |filter: &QuotaEntity, expected: &[(QuotaEntity, &str)]| {
        let found = admin.describe_quotas(filter).await.unwrap().into_iter().map(|it| (it.entity, it.limits));
        let expected =
            expected.iter().map(|(entity, key)| (entity.clone(), [(key.to_string(), 5000.0)].into()));
        assert_eq!(Vec::from_iter(found), Vec::from_iter(expected));
    };
    assert_finds(&QuotaEntity::new(), &entities).await;
    assert_finds(&entities[1].0, &entities[1..2]).await;
    assert_finds(&entities[2].0, &entities[2..]).await;
    admin.alter_quota(&entities[2].0, &[QuotaChange::remove("producer_byte_rate")]).await.unwrap();
    assert_finds(&entities[2].0, &entities[3..]).await;

    let error = admin.alter_quota(&entities[2].0, &[QuotaChange::set("speed", 1.0)]).await.unwrap_err();
    assert_mentions(&error.to_string(), &["user alice", "speed"]);
}
