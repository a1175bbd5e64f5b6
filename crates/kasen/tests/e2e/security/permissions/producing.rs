//! Idempotent and transactional producers.

use kasen_wire::access::{Permission, ResourceType};

use super::*;

#[test]
fn an_idempotent_producer_needs_only_write_on_some_topic() {
    let mut site = Site::start();
    let events = missing("events");
    let init = |site: &mut Site| site.alice.call(5, &init_idempotence(&events)).error_code;
    site.allow_topic("alice", Read, &events);
    assert_eq!(init(&mut site), CLUSTER_DENIED);
    site.allow_topic("alice", Write, &events);
    assert_eq!(init(&mut site), OK);

    site.topic("events");
    let id = site.alice.call(5, &init_idempotence(&events)).producer_id;
    let sequenced = TestBatch::of([TestRecord::new("second")]).producer(id, 0, 0).build();
    assert_eq!(site.alice.produce("events", 0, sequenced), 1);

    let mut denial = create_acl(&events);
    let acl = &mut denial.creations[0];
    (acl.resource_type, acl.resource_name) = (ResourceType::Topic.code(), "events".into());
    (acl.principal, acl.operation) = ("User:alice".into(), Write.code());
    acl.permission_type = Permission::Deny.code();
    assert_eq!(site.admin.call(3, &denial).results[0].error_code, OK);
    assert_eq!(init(&mut site), CLUSTER_DENIED);
}

#[test]
fn a_denied_partition_never_joins_the_transaction() {
    let mut site = Site::start();
    let (mut own, mut other) = (site.topic("own"), site.topic("other"));
    site.init_producer(&mut own);
    other.producer = own.producer;
    site.allow_topic("alice", Write, &own);
    allow(&mut site.admin, "alice", Write, &format!("TransactionalId:{}", own.transactional_id));
    let enrolled = |site: &mut Site| {
        let topics = site.admin.call(0, &describe_transaction(&own)).transaction_states.remove(0).topics;
        Vec::from_iter(topics.into_iter().map(|topic| topic.topic))
    };

    let mut request = add_partition(&own);
    request.v3_and_below_topics.extend(add_partition(&other).v3_and_below_topics);
    let results = site.alice.call(3, &request).results_by_topic_v3_and_below;
    let codes =
        Vec::from_iter(results.iter().map(|topic| topic.results_by_partition[0].partition_error_code));
    assert_eq!(codes, [ErrorCode::OPERATION_NOT_ATTEMPTED, TOPIC_DENIED]);
    assert_eq!(enrolled(&mut site), [""; 0]);

    let mut request = produce_in_transaction(&other);
    request.topic_data.extend(produce_in_transaction(&own).topic_data);
    let results = site.alice.call(12, &request).responses;
    let codes = Vec::from_iter(results.iter().map(|topic| topic.partition_responses[0].error_code));
    assert_eq!(codes, [TOPIC_DENIED, OK]);
    assert_eq!(enrolled(&mut site), ["own"]);
    assert_eq!(values(&site.admin.fetch_all("other", 0)), ["first"]);
}

#[test]
fn a_pending_offset_does_not_show_through_a_denial() {
    let mut site = Site::start();
    let mut payroll = site.topic("payroll");
    site.wait_for_groups(&payroll);
    site.init_producer(&mut payroll);
    let committed = site.admin.call(5, &commit_offset_in_transaction(&payroll));
    assert_eq!(committed.topics[0].partitions[0].error_code, OK);
    site.allow_group("alice", Describe, &payroll);

    let code = |user: &mut Connection| {
        user.call(9, &fetch_offset(&payroll)).groups[0].topics[0].partitions[0].error_code
    };
    assert_eq!(code(&mut site.admin), ErrorCode::UNSTABLE_OFFSET_COMMIT);
    assert_eq!(code(&mut site.alice), TOPIC_DENIED);
}

#[test]
fn a_denied_producer_that_wants_no_answer_is_disconnected() {
    let mut site = Site::start();
    let events = site.topic("events");
    site.alice.send(12, &ProduceRequest { acks: 0, ..produce(&events) });
    site.alice.expect_close();
    assert_eq!(values(&site.admin.fetch_all("events", 0)), ["first"]);
}
