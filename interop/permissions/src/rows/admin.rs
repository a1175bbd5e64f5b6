//! Topics, settings, nodes and users.

use kasen_wire::access::Operation::*;
use kasen_wire::messages::*;
use kasen_wire::{ErrorCode, Uuid};

use super::records::only_describe;
use crate::fixtures::*;
use crate::requests::*;
use crate::row::*;

const TOPIC_DENIED: ErrorCode = ErrorCode::TOPIC_AUTHORIZATION_FAILED;

pub fn topics() -> Vec<Row> {
    let try_creation = |scene: &Scene| CreateTopicsRequest { validate_only: true, ..create_topic(scene) };
    let rows = [
        row(create_topic, &[topic(Create)]).changes(metadata),
        row(create_topic, &[cluster(Create).denied_with(TOPIC_DENIED)]).changes(metadata),
        row(try_creation, &[topic(Create)])
            .versions(5..)
            .shows(|_| format!("configs: Some([]), topic_config_error_code: {TOPIC_DENIED:?}")),
        row(try_creation, &[topic(Create), topic(DescribeConfigs).filters()])
            .versions(5..)
            .shows(|_| "cleanup.policy".into()),
        row(delete_topic, &[topic(Delete)]).given(&[a_topic]).changes(metadata),
        row(delete_topic, &[cluster(All).denied_with(TOPIC_DENIED)]).given(&[a_topic]).changes(metadata),
        row(delete_topic_by_id, &[topic(Delete)]).versions(6..).given(&[a_topic]).changes(metadata),
        row(grow_topic, &[topic(Alter)]).given(&[a_topic]).changes(metadata),
        row(elect_leader, &[cluster(Alter)])
            .despite(topic(All))
            .given(&[a_topic])
            .then_fails_with(ErrorCode::ELECTION_NOT_NEEDED),
        row(reassign, &[cluster(Alter)]).despite(topic(All)).given(&[a_topic]),
        row(|_| ListPartitionReassignmentsRequest::default(), &[cluster(Describe)]),
    ];
    rows.map(Row::also_on_controllers).into()
}

pub fn settings() -> Vec<Row> {
    let rows = [Owner::Topic, Owner::Group, Owner::Cluster].into_iter().flat_map(|owner| {
        let (on, fixtures): (fn(_) -> Need, &[Fixture]) = match owner {
            Owner::Topic => (topic, &[a_topic]),
            Owner::Group => (group, &[]),
            Owner::Cluster => (cluster, &[]),
        };
        let rows = [
            row(describe_setting(owner), &[on(DescribeConfigs)]),
            row(replace_settings(owner), &[on(AlterConfigs)]).changes(describe_setting(owner)),
            row(change_setting(owner), &[on(AlterConfigs)]).changes(describe_setting(owner)),
        ];
        rows.map(|row| row.given(fixtures).also_on_controllers())
    });
    rows.chain([row(|_| ListConfigResourcesRequest::default(), &[cluster(DescribeConfigs)])]).collect()
}

pub fn nodes() -> Vec<Row> {
    let describe_cluster = |_: &Scene| DescribeClusterRequest {
        include_cluster_authorized_operations: true,
        ..Default::default()
    };
    let describe_controllers = |_: &Scene| DescribeClusterRequest { endpoint_type: 2, ..Default::default() };
    let describe_directories = |_: &Scene| DescribeLogDirsRequest { topics: None };
    let add_voter =
        |_: &Scene| AddRaftVoterRequest { cluster_id: Some("another".into()), ..Default::default() };
    let remove_voter = |_: &Scene| RemoveRaftVoterRequest {
        cluster_id: Some("another".into()),
        voter_id: STRANGER,
        voter_directory_id: Uuid([1; 16]),
    };
    let api_versions = |_: &Scene| ApiVersionsRequest {
        client_software_name: "permissions".into(),
        client_software_version: "1".into(),
        ..Default::default()
    };
    let on_both = [
        row(api_versions, &[]).open_before_login(),
        row(describe_quorum, &[cluster(Describe)]),
        row(|_| set_group_version(1), &[cluster(Alter)]),
        row(|_| UnregisterBrokerRequest { broker_id: STRANGER }, &[cluster(Alter)])
            .then_fails_with(ErrorCode::BROKER_ID_NOT_REGISTERED),
        row(|_| UnregisterControllerRequest { controller_id: STRANGER }, &[cluster(Alter)])
            .then_fails_with(ErrorCode::CONTROLLER_ID_NOT_REGISTERED),
        row(add_voter, &[cluster(Alter)]).then_fails_with(ErrorCode::INCONSISTENT_CLUSTER_ID),
        row(remove_voter, &[cluster(Alter)]).then_fails_with(ErrorCode::INCONSISTENT_CLUSTER_ID),
    ];
    let on_one = [
        row(|_| DescribeClusterRequest::default(), &[]),
        row(describe_cluster, &[cluster(Describe).filters()]).shows(only_describe),
        row(describe_controllers, &[cluster(Alter)]).only_on_controllers().versions(1..),
        row(describe_controllers, &[cluster(Alter)])
            .only_on_controllers()
            .versions(..1)
            .then_fails_with(ErrorCode::INVALID_REQUEST),
        // These versions have no place for the error.
        row(describe_directories, &[cluster(Describe).filters()]).versions(..3).shows(|_| "log_dir:".into()),
        row(describe_directories, &[cluster(Describe)]).versions(3..).shows(|_| "log_dir:".into()),
        row(move_to_directory, &[cluster(Alter)])
            .given(&[a_topic])
            .then_fails_with(ErrorCode::LOG_DIR_NOT_FOUND),
    ];
    on_both.map(Row::also_on_controllers).into_iter().chain(on_one).collect()
}

pub fn users() -> Vec<Row> {
    let on_both = [
        // Logging in needs no ACL. Whoever has done so, or need not, is told that it is out of turn.
        row(|_| SaslHandshakeRequest { mechanism: "PLAIN".into() }, &[])
            .open_before_login()
            .then_fails_with(ErrorCode::ILLEGAL_SASL_STATE),
        row(|_| SaslAuthenticateRequest::default(), &[]).then_fails_with(ErrorCode::ILLEGAL_SASL_STATE),
        row(describe_acl, &[cluster(Describe)]),
        row(create_acl, &[cluster(Alter)]).changes(describe_acl),
        row(delete_acls, &[cluster(Alter)]).given(&[an_acl]).changes(describe_acl),
        row(set_quota, &[cluster(AlterConfigs)]).changes(describe_quota),
        row(set_password, &[cluster(Alter)]).changes(describe_users),
    ];
    let on_brokers =
        [row(describe_quota, &[cluster(DescribeConfigs)]), row(describe_users, &[cluster(Describe)])];
    on_both.map(Row::also_on_controllers).into_iter().chain(on_brokers).collect()
}
