//! Subscriptions by regular expression, which the coordinator resolves.

use std::collections::BTreeSet;

use kasen_wire::Uuid;
use kasen_wire::messages::consumer_group_heartbeat_request::TopicPartitions;

use super::*;

/// Subscribes to every topic, and takes up or gives up partitions as soon as it is told.
struct Member {
    connection: Connection,
    request: ConsumerGroupHeartbeatRequest,
}

impl Member {
    fn new(site: &Site, user: &str) -> Member {
        let request = ConsumerGroupHeartbeatRequest {
            member_id: user.into(),
            subscribed_topic_names: None,
            subscribed_topic_regex: Some(".*".into()),
            ..subscribe(&missing(""))
        };
        Member { connection: log_in(&site.node.address(), user), request }
    }

    #[track_caller]
    fn beat(&mut self) -> BTreeSet<Uuid> {
        let response = self.connection.call(1, &self.request);
        assert_eq!(response.error_code, OK, "{response:?}");
        self.request.member_epoch = response.member_epoch;
        let assigned = response.assignment.unwrap().topic_partitions.into_iter();
        let owned =
            assigned.map(|topic| TopicPartitions { topic_id: topic.topic_id, partitions: topic.partitions });
        self.request.topic_partitions.insert(owned.collect()).iter().map(|topic| topic.topic_id).collect()
    }
}

fn ids(scenes: &[&Scene]) -> BTreeSet<Uuid> {
    scenes.iter().map(|scene| scene.topic_id).collect()
}

#[test]
fn a_pattern_follows_what_its_member_may_describe() {
    let mut site = Site::start();
    let [own, later] = ["own", "later"].map(|name| site.topic(name));
    site.wait_for_groups(&own);
    site.allow_group("alice", Read, &own);
    site.allow_topic("alice", Read, &own);
    let mut alice = Member::new(&site, "alice");
    assert_eq!(alice.beat(), ids(&[&own]));

    site.allow_topic("alice", Describe, &later);
    assert_eq!(alice.beat(), ids(&[&own, &later]));

    revoke_all(&mut site.admin, "alice");
    site.allow_group("alice", Read, &own);
    site.allow_topic("alice", Read, &later);
    assert_eq!(alice.beat(), ids(&[&later]));
}

#[test]
fn members_with_one_pattern_keep_their_own_rights_through_a_restart() {
    let mut site = Site::start();
    let [own, second, third, fourth] = ["own", "second", "third", "fourth"].map(|name| site.topic(name));
    site.wait_for_groups(&own);
    for user in ["alice", "bob"] {
        site.allow_group(user, Read, &own);
    }
    site.allow_topic("alice", Read, &own);
    [&second, &third, &fourth].into_iter().for_each(|scene| site.allow_topic("bob", Read, scene));
    let (mut alice, mut bob) = (Member::new(&site, "alice"), Member::new(&site, "bob"));
    let bobs = ids(&[&second, &third, &fourth]);
    assert_eq!(bob.beat(), bobs);
    assert_eq!(alice.beat(), ids(&[&own]));
    assert_eq!(bob.beat(), bobs);
    let described = site.alice.call(1, &describe_consumers(&own)).groups.remove(0);
    assert_eq!((described.error_code, described.members.len()), (TOPIC_DENIED, 0));

    site.node.restart();
    site.admin = log_in(&site.node.address(), "admin");
    site.wait_for_groups(&own);
    let epoch = bob.request.member_epoch;
    // The coordinator has not heard from Alice since it loaded, and an even share would give her more.
    bob.connection = log_in(&site.node.address(), "bob");
    assert_eq!((bob.beat(), bob.request.member_epoch), (bobs, epoch));
}
