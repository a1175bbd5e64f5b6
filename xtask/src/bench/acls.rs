//! What 10,000 ACLs add to the CPU of a produce request, for a caller that is not a super user.

use std::net::SocketAddr;

use anyhow::{Result, ensure};
use kasen_wire::ErrorCode;
use kasen_wire::access::{ANY, Operation, PatternType, Permission, ResourceType};
use kasen_wire::messages::create_acls_request::AclCreation;
use kasen_wire::messages::delete_acls_request::DeleteAclsFilter;
use kasen_wire::messages::metadata_request::MetadataRequestTopic;
use kasen_wire::messages::{CreateAclsRequest, DeleteAclsRequest, MetadataRequest};

use super::Bench;
use super::server::{Kind, Server};
use super::table::{Rounds, Table, Target};
use crate::ask::ask;

const ACLS: usize = 10_000;
const ACLS_PER_REQUEST: usize = 1_000;
const REQUESTS: u64 = 160_000;
const MOST_PERCENT_MORE: f64 = 5.0;

/// The load generator's topics begin with this.
const PREFIX: &str = "kasen-bench-";
const CALLER: &str = "User:ANONYMOUS";

/// Nobody is a super user. The cluster has no ACL and so stays open, but the topics have one.
const SETTINGS: &[(&str, &str)] = &[
    ("authorizer.class.name", "org.apache.kafka.metadata.authorizer.StandardAuthorizer"),
    ("allow.everyone.if.no.acl.found", "true"),
];

pub fn measure(bench: &Bench, table: &mut Table) -> Result<()> {
    let mut server = Server::kasen_with(bench, SETTINGS)?;
    let address: SocketAddr = server.address().parse()?;
    let mut microseconds_per_request = || {
        let report = bench.generator.run(&mut server, "single", bench.scaled(REQUESTS), &[])?;
        anyhow::Ok(report.broker_cpu_seconds * 1e6 / report.requests)
    };
    create(address, vec![AclCreation { operation: Operation::All.code(), ..grant(CALLER, PREFIX, true) }])?;
    microseconds_per_request()?;

    let (mut rounds, mut percents) = (Rounds::new(), Vec::new());
    for _ in 0..bench.rounds {
        let with_one = microseconds_per_request()?;
        add_crowd(address)?;
        let with_many = microseconds_per_request()?;
        remove_crowd(address)?;
        rounds.push(Kind::Kasen, (with_one, with_many));
        percents.push(100.0 * with_many / with_one);
    }
    table.row("acls", "CPU µs/request, 1 ACL", Target::None, &rounds, |it| it.0);
    table.row("acls", "CPU µs/request, 10,000 ACLs", Target::None, &rounds, |it| it.1);

    // One pair of rounds differs by more than the target through noise alone.
    percents.sort_by(f64::total_cmp);
    let mut median = Rounds::new();
    median.push(Kind::Kasen, percents[percents.len() / 2]);
    let target = Target::Always(100.0 + MOST_PERCENT_MORE);
    table.row("acls", "the second as % of the first, median pair", target, &median, |&percent| percent);
    Ok(())
}

fn grant(principal: &str, topic: &str, is_prefix: bool) -> AclCreation {
    AclCreation {
        resource_type: ResourceType::Topic.code(),
        resource_name: topic.into(),
        resource_pattern_type: if is_prefix { PatternType::Prefixed } else { PatternType::Literal }.code(),
        principal: principal.into(),
        host: "*".into(),
        operation: Operation::Write.code(),
        permission_type: Permission::Allow.code(),
    }
}

fn create(address: SocketAddr, creations: Vec<AclCreation>) -> Result<()> {
    let results = ask(address, &CreateAclsRequest { creations })?.results;
    let refusal = results.iter().find(|result| result.error_code.is_error());
    ensure!(refusal.is_none(), "an ACL was refused: {refusal:?}");
    Ok(())
}

/// They lie in the way of each look-up: on the same topics, on names that begin alike, or for the same caller.
fn add_crowd(address: SocketAddr) -> Result<()> {
    let acl = |number: usize| {
        let (other, alike) = (format!("User:team-{number}"), format!("{PREFIX}team-{number}"));
        match number % 5 {
            0 => grant(&other, "*", false),
            1 => grant(&other, &PREFIX[..1 + number % PREFIX.len()], true),
            2 => grant(&other, &alike, false),
            3 => grant(CALLER, &alike, true),
            _ => AclCreation { permission_type: Permission::Deny.code(), ..grant(CALLER, &alike, false) },
        }
    };
    let crowd: Vec<_> = (1..ACLS).map(acl).collect();
    crowd.chunks(ACLS_PER_REQUEST).try_for_each(|some| create(address, some.to_vec()))?;

    let topics = Some(vec![MetadataRequestTopic { name: Some("foreign".into()), ..Default::default() }]);
    let answer = ask(address, &MetadataRequest { topics, ..Default::default() })?.topics.remove(0).error_code;
    ensure!(answer == ErrorCode::TOPIC_AUTHORIZATION_FAILED, "the ACLs are not enforced: {answer}");
    Ok(())
}

fn remove_crowd(address: SocketAddr) -> Result<()> {
    let filter = DeleteAclsFilter {
        resource_type_filter: ANY,
        resource_name_filter: None,
        pattern_type_filter: ANY,
        principal_filter: None,
        host_filter: None,
        operation: Operation::Write.code(),
        permission_type: ANY,
    };
    let result = ask(address, &DeleteAclsRequest { filters: vec![filter] })?.filter_results.remove(0);
    let removed = result.matching_acls.len();
    ensure!(removed == ACLS - 1, "{removed} ACLs were removed: {:?}", result.error_message);
    Ok(())
}
