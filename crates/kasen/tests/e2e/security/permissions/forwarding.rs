//! Admin requests on three nodes, two of which pass them on to the controller.

use super::*;

#[test]
fn no_node_lends_its_own_rights_to_a_request_that_it_forwards() {
    let cluster = secured_cluster();
    cluster.create_topic("events", &[&[1]], &[]);
    let mut events = missing("events");
    events.node = 2;
    let state = || {
        let features = cluster.call(
            4,
            &ApiVersionsRequest {
                client_software_name: "e2e".into(),
                client_software_version: "1".into(),
                ..Default::default()
            },
        );
        let described = cluster.call(12, &MetadataRequest { topics: None, ..Default::default() });
        let voters = cluster.call(2, &describe_quorum(&events)).nodes;
        (features.finalized_features, described.brokers, described.topics, voters)
    };
    let before = state();
    let voter = cluster.call(2, &describe_quorum(&events)).topics[0].partitions[0].current_voters[0].clone();
    let removal = RemoveRaftVoterRequest {
        cluster_id: None,
        voter_id: voter.replica_id,
        voter_directory_id: voter.replica_directory_id,
    };

    for id in cluster.ids() {
        let altered = log_in(&cluster[id].address(), "alice").call(1, &change_setting(Owner::Topic)(&events));
        assert_eq!(altered.responses[0].error_code, TOPIC_DENIED);
        for address in [cluster[id].address(), cluster[id].controller_address()] {
            let mut alice = log_in(&address, "alice");
            assert_eq!(alice.call(7, &create_topic(&missing("new"))).topics[0].error_code, TOPIC_DENIED);
            assert_eq!(alice.call(6, &delete_topic(&events)).responses[0].error_code, TOPIC_DENIED);
            assert_eq!(alice.call(1, &reassign(&events)).error_code, CLUSTER_DENIED);
            assert_eq!(alice.call(2, &set_group_version(0)).error_code, CLUSTER_DENIED);
            assert_eq!(alice.call(0, &UnregisterBrokerRequest { broker_id: 3 }).error_code, CLUSTER_DENIED);
            assert_eq!(alice.call(0, &removal).error_code, CLUSTER_DENIED);
        }
    }
    assert_eq!(state(), before);

    for id in cluster.ids() {
        let own = missing(&format!("through-{id}"));
        let (mut admin, mut alice) = (cluster[id].connect(), log_in(&cluster[id].address(), "alice"));
        allow(&mut admin, "alice", Describe, &format!("Topic:{}", own.topic));
        assert_eq!(alice.call(12, &first_use(&own)).topics[0].error_code, TOPIC_DENIED);
        allow(&mut admin, "alice", Create, &format!("Topic:{}", own.topic));
        assert_eq!(alice.call(12, &first_use(&own)).topics[0].error_code, OK);
    }
}
