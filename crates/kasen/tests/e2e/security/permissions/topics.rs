//! What a caller learns of topics that it may not describe, and who may create them.

use kasen_wire::Request;

use super::*;

#[test]
fn asking_by_name_reveals_neither_existence_nor_id() {
    #[track_caller]
    fn check<R: Request>(site: &mut Site, version: i16, real: &Scene, request: impl Fn(&Scene) -> R) {
        let mut answer = |scene: &Scene| {
            format!("{:?}", site.alice.call(version, &request(scene))).replace(&scene.topic, "NAME")
        };
        let seen = answer(real);
        assert_eq!(seen, answer(&missing("absent")));
        assert!(
            seen.contains("TOPIC_AUTHORIZATION_FAILED") && !seen.contains(&real.topic_id.to_string()),
            "{seen}"
        );
    }
    let site = &mut Site::start();
    let payroll = site.topic("payroll");
    site.wait_for_groups(&payroll);
    site.allow_group("alice", All, &payroll);

    check(site, 13, &payroll, metadata);
    check(site, 13, &payroll, first_use);
    check(site, 0, &payroll, describe_partitions);
    check(site, 12, &payroll, produce);
    check(site, 12, &payroll, fetch);
    check(site, 11, &payroll, end_offset);
    check(site, 7, &payroll, create_topic);
    check(site, 6, &payroll, delete_topic);
    check(site, 3, &payroll, grow_topic);
    check(site, 4, &payroll, describe_setting(Owner::Topic));
    check(site, 9, &payroll, commit_offset);
    check(site, 9, &payroll, fetch_offset);
    check(site, 1, &payroll, subscribe);
}

#[test]
fn asking_by_id_hides_only_the_name() {
    let mut site = Site::start();
    let (payroll, absent) = (site.topic("payroll"), missing("absent"));
    for (scene, code) in [(&payroll, TOPIC_DENIED), (&absent, ErrorCode::UNKNOWN_TOPIC_ID)] {
        let described = site.alice.call(13, &metadata_by_id(scene)).topics.remove(0);
        assert_eq!((described.error_code, described.name, described.topic_id), (code, None, scene.topic_id));
        let deleted = site.alice.call(6, &delete_topic_by_id(scene)).responses.remove(0);
        assert_eq!((deleted.error_code, deleted.name, deleted.topic_id), (code, None, scene.topic_id));
        assert_eq!(site.alice.call(13, &produce(scene)).responses[0].partition_responses[0].error_code, code);
        assert_eq!(site.alice.call(17, &fetch(scene)).responses[0].partitions[0].error_code, code);
    }

    site.allow_topic("alice", Describe, &payroll);
    let deleted = site.alice.call(6, &delete_topic_by_id(&payroll)).responses.remove(0);
    assert_eq!((deleted.error_code, deleted.name.as_deref()), (TOPIC_DENIED, Some("payroll")));
}

#[test]
fn a_guessed_name_beside_an_id_is_not_confirmed_as_a_repeat() {
    let mut site = Site::start();
    let payroll = site.topic("payroll");
    let mut request = delete_topic(&payroll);
    request.topics.extend(delete_topic_by_id(&payroll).topics);
    let responses = site.alice.call(6, &request).responses;
    assert_eq!(Vec::from_iter(responses.iter().map(|topic| topic.error_code)), [TOPIC_DENIED; 2]);
}

#[test]
fn a_page_of_topics_never_points_at_a_hidden_one() {
    let mut site = Site::start();
    let [first, _, last] = ["a", "b-hidden", "c"].map(|name| site.topic(name));
    site.allow_topic("alice", Read, &first);
    site.allow_topic("alice", Read, &last);
    let page = site
        .alice
        .call(0, &DescribeTopicPartitionsRequest { response_partition_limit: 1, ..Default::default() });
    assert_eq!(page.topics[0].topic_authorized_operations, 1 << Read.code() | 1 << Describe.code());
    assert_eq!(page.next_cursor.unwrap().topic_name, "c");
}

#[test]
fn a_denied_topic_does_not_spoil_the_others_of_its_request() {
    let mut site = Site::start();
    let (own, other) = (missing("own"), missing("other"));
    site.allow_topic("alice", Create, &own);
    let mut request = create_topic(&other);
    request.topics[0].num_partitions = i32::MAX;
    request.topics.extend(create_topic(&own).topics);
    let results = site.alice.call(7, &request).topics;
    assert_eq!((results[0].error_code, results[1].error_code), (TOPIC_DENIED, OK));
    assert_eq!(site.topic_names(), ["own"]);
}

#[test]
fn the_broker_creates_its_own_topics_but_a_client_needs_create() {
    let mut site = Site::start();
    let offsets = missing("__consumer_offsets");
    site.allow_topic("alice", Describe, &offsets);
    assert_eq!(site.alice.call(12, &first_use(&offsets)).topics[0].error_code, TOPIC_DENIED);
    let denied = site.alice.call(4, &find_group(&offsets)).coordinators.remove(0);
    assert_eq!(denied.error_code, ErrorCode::GROUP_AUTHORIZATION_FAILED);
    assert_eq!(site.topic_names(), [""; 0]);

    site.allow_group("alice", Describe, &offsets);
    assert_eq!(site.alice.call(4, &find_group(&offsets)).coordinators[0].error_code, OK);
    assert_eq!(site.topic_names(), ["__consumer_offsets"]);
}
