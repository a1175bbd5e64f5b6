//! Groups and their offsets.

use kasen_wire::ErrorCode;
use kasen_wire::access::Operation::*;
use kasen_wire::messages::*;

use super::records::only_describe;
use crate::fixtures::*;
use crate::requests::*;
use crate::row::*;

pub fn rows() -> Vec<Row> {
    let list = |_: &Scene| ListGroupsRequest::default();
    let name = |scene: &Scene| scene.group.clone();
    let offset = |_: &Scene| "committed_offset: 42".to_owned();
    vec![
        row(find_group, &[group(Describe)]),
        row(join, &[group(Read)]).versions(..4).given(&[a_coordinator]).changes(describe_group),
        row(join, &[group(Read)])
            .versions(4..=4)
            .given(&[a_coordinator])
            .then_fails_with(ErrorCode::MEMBER_ID_REQUIRED),
        row(join, &[group(Read)]).versions(5..).given(&[a_coordinator]).changes(describe_group),
        row(sync, &[group(Read)]).given(&[a_joiner]).changes(describe_group),
        row(heartbeat, &[group(Read)]).given(&[a_member]),
        row(leave, &[group(Read)]).given(&[a_member]).changes(describe_group),
        row(describe_group, &[group(Describe)]).given(&[a_member]).shows(|scene| scene.member.clone()),
        row(describe_group, &[group(Describe)]).versions(3..).given(&[a_member]).shows(only_describe),
        row(list, &[group(Describe).filters()]).given(&[a_member]).shows(name),
        row(list, &[cluster(Describe).filters()]).given(&[a_member]).shows(name),
        row(delete_group, &[group(Delete)]).given(&[a_topic, an_offset]).changes(fetch_offset),
        row(subscribe, &[group(Read), topic(Describe)])
            .given(&[a_topic, a_coordinator])
            .changes(describe_consumers),
        row(describe_consumers, &[group(Describe), topic(Describe)])
            .given(&[a_topic, a_consumer])
            .shows(only_describe),
        row(commit_offset, &[group(Read), topic(Read)])
            .given(&[a_topic, a_coordinator])
            .changes(fetch_offset),
        row(fetch_offset, &[group(Describe), topic(Describe)]).given(&[a_topic, an_offset]).shows(offset),
        row(all_offsets, &[group(Describe), topic(Describe).filters()])
            .versions(2..)
            .given(&[a_topic, an_offset])
            .shows(offset),
        row(delete_offset, &[group(Delete), topic(Read)]).given(&[a_topic, an_offset]).changes(fetch_offset),
    ]
}
