//! CreateAcls, DescribeAcls and DeleteAcls. They run with an authorizer and without one.

use anyhow::Result;
use kasen_wire::access::{ANY, MATCH, Operation, PatternType, Permission, ResourceType};
use kasen_wire::messages::create_acls_request::AclCreation;
use kasen_wire::messages::delete_acls_request::DeleteAclsFilter;
use kasen_wire::messages::*;

use super::fixtures::with;
use crate::probe::Probe;

fn grant(probe: &Probe, name: &str) -> AclCreation {
    AclCreation {
        resource_type: ResourceType::Topic.code(),
        resource_name: probe.name(name),
        resource_pattern_type: PatternType::Literal.code(),
        principal: principal(probe),
        host: "*".into(),
        operation: Operation::Read.code(),
        permission_type: Permission::Allow.code(),
    }
}

fn principal(probe: &Probe) -> String {
    format!("User:{}", probe.name("alice"))
}

fn own(probe: &Probe) -> DeleteAclsFilter {
    DeleteAclsFilter {
        resource_type_filter: ANY,
        resource_name_filter: None,
        pattern_type_filter: ANY,
        principal_filter: Some(principal(probe)),
        host_filter: None,
        operation: ANY,
        permission_type: ANY,
    }
}

fn description(filter: DeleteAclsFilter) -> DescribeAclsRequest {
    DescribeAclsRequest {
        resource_type_filter: filter.resource_type_filter,
        resource_name_filter: filter.resource_name_filter,
        pattern_type_filter: filter.pattern_type_filter,
        principal_filter: filter.principal_filter,
        host_filter: filter.host_filter,
        operation: filter.operation,
        permission_type: filter.permission_type,
    }
}

/// One ACL for each name, since the order of ACLs within a name is each broker's own.
fn create_samples(probe: &mut Probe) -> Result<()> {
    let prefixed = |acl: &mut AclCreation| acl.resource_pattern_type = PatternType::Prefixed.code();
    let creations = vec![
        grant(probe, "orders"),
        with(&grant(probe, "ord"), prefixed),
        with(&grant(probe, "orders-eu"), prefixed),
        with(&grant(probe, "or"), |acl| acl.operation = Operation::All.code()),
        with(&grant(probe, ""), |acl| acl.resource_name = "*".into()),
        with(&grant(probe, "billing"), |acl| acl.resource_type = ResourceType::Group.code()),
        with(&grant(probe, "denied"), |acl| acl.permission_type = Permission::Deny.code()),
        with(&grant(probe, "network"), |acl| acl.host = "10.0.0.0/8".into()),
    ];
    let count = creations.len();
    probe.call(&CreateAclsRequest { creations })?;
    let all = description(own(probe));
    probe.call_until(&all, |found| found.error_code.is_error() || found.resources.len() == count).map(drop)
}

fn filters(probe: &Probe) -> Vec<(&'static str, DeleteAclsFilter)> {
    let own = own(probe);
    let named = |pattern_type_filter| DeleteAclsFilter {
        resource_name_filter: Some(probe.name("orders")),
        pattern_type_filter,
        ..own.clone()
    };
    vec![
        ("a literal", named(PatternType::Literal.code())),
        ("a prefix", named(PatternType::Prefixed.code())),
        ("any pattern with a name", named(ANY)),
        ("all that apply to a name", named(MATCH)),
        ("matching without a name", with(&own, |it| it.pattern_type_filter = MATCH)),
        ("every prefix", with(&own, |it| it.pattern_type_filter = PatternType::Prefixed.code())),
        ("an empty name", with(&own, |it| it.resource_name_filter = Some(String::new()))),
        ("groups", with(&own, |it| it.resource_type_filter = ResourceType::Group.code())),
        ("denials", with(&own, |it| it.permission_type = Permission::Deny.code())),
        ("the operation All", with(&own, |it| it.operation = Operation::All.code())),
        ("an implied operation", with(&own, |it| it.operation = Operation::Describe.code())),
        ("a network", with(&own, |it| it.host_filter = Some("10.0.0.0/8".into()))),
        ("an address in it", with(&own, |it| it.host_filter = Some("10.0.0.1".into()))),
        ("the wildcard principal", with(&own, |it| it.principal_filter = Some("User:*".into()))),
        ("an unknown operation", with(&own, |it| it.operation = 0)),
    ]
}

pub fn create(probe: &mut Probe) -> Result<()> {
    let good = grant(probe, "orders");
    let cluster = with(&good, |acl| acl.resource_type = ResourceType::Cluster.code());
    let mut cases = vec![
        ("a good one".to_owned(), vec![good.clone()]),
        ("again, twice".into(), vec![good.clone(), good.clone()]),
        ("none".into(), vec![]),
        ("the cluster".into(), vec![with(&cluster, |acl| acl.resource_name = "kafka-cluster".into())]),
        ("another cluster, and a good one".into(), vec![cluster, good.clone()]),
        ("no name".into(), vec![with(&good, |acl| acl.resource_name.clear())]),
        ("a principal without a type".into(), vec![with(&good, |acl| acl.principal = "alice".into())]),
        ("a principal without a name".into(), vec![with(&good, |acl| acl.principal = "Group:".into())]),
        ("an indefinite operation".into(), vec![with(&good, |acl| acl.operation = ANY)]),
        ("an indefinite pattern".into(), vec![with(&good, |acl| acl.resource_pattern_type = MATCH)]),
        ("an indefinite, unknown type".into(), vec![with(&good, |acl| acl.resource_type = 0)]),
    ];
    let hosts = "|::1|a.example|10.0.0.9/8|010.0.0.0/08|0.0.0.0/0|10.0.0.0/33|10.0.0/8|256.0.0.0/8|10.0.0.0/|\
                 2001:db8::/32|::/0|::/129|::ffff:10.0.0.0/104|1.2.3.4/8/8";
    let from = |host: &str| (format!("the host {host:?}"), vec![with(&good, |acl| acl.host = host.into())]);
    cases.extend(hosts.split('|').map(from));
    for (case, creations) in cases {
        probe.check(&case, &CreateAclsRequest { creations })?;
    }
    Ok(())
}

pub fn describe(probe: &mut Probe) -> Result<()> {
    create_samples(probe)?;
    filters(probe)
        .into_iter()
        .try_for_each(|(case, filter)| probe.check(case, &description(filter)).map(drop))
}

pub fn delete(probe: &mut Probe) -> Result<()> {
    for (case, filter) in filters(probe) {
        create_samples(probe)?;
        probe.check(case, &DeleteAclsRequest { filters: vec![filter] })?;
    }
    create_samples(probe)?;
    probe.check("two filters that overlap", &DeleteAclsRequest { filters: vec![own(probe); 2] })?;
    probe.check("again", &DeleteAclsRequest { filters: vec![own(probe)] })?;
    probe.check("no filter", &DeleteAclsRequest { filters: vec![] }).map(drop)
}
