//! The options that spell ACLs, and what they mean to each action.

use std::collections::BTreeSet;
use std::net::IpAddr;

use anyhow::{Result, bail, ensure};
use clap::builder::NonEmptyStringValueParser as NonEmpty;
use kasen_client::Operation::{self, *};
use kasen_client::ResourceType::{self, *};
use kasen_client::{Acl, AclFilter, PatternFilter, PatternType, Permission};

use crate::output::commas;
use crate::user_name;

#[derive(clap::Args)]
pub struct Selection {
    /// A user's name, or * for everyone (repeatable)
    #[arg(short, long = "user", value_name = "NAME", value_parser = user_name)]
    users: Vec<String>,
    /// The same with its type, as in User:alice (repeatable)
    #[arg(long = "principal", value_name = "TYPE:NAME", value_parser = principal)]
    principals: Vec<String>,
    /// The caller's IP address (repeatable) [default: any]
    #[arg(long = "host", value_name = "ADDRESS", value_parser = NonEmpty::new())]
    hosts: Vec<String>,

    /// Such as read, write, create, delete, alter, describe or all (repeatable)
    #[arg(short, long = "operation", value_name = "NAME", value_delimiter = ',', value_parser = operation)]
    operations: Vec<Operation>,
    /// What a producer needs on the topics and transactional ids
    #[arg(long, requires = "topics", conflicts_with_all = ["operations", "cluster"])]
    producer: bool,
    /// What a consumer needs on the topics and groups
    #[arg(long, requires_all = ["topics", "groups"], conflicts_with_all = ["operations", "cluster"])]
    consumer: bool,
    /// Denials, which outweigh every allowance
    #[arg(long)]
    deny: bool,

    /// A topic, or * for all (repeatable)
    #[arg(short, long = "topic", value_name = "NAME", value_parser = NonEmpty::new())]
    topics: Vec<String>,
    /// A group, or * for all (repeatable)
    #[arg(short, long = "group", value_name = "NAME", value_parser = NonEmpty::new())]
    groups: Vec<String>,
    /// A transactional id, or * for all (repeatable)
    #[arg(long = "transactional-id", value_name = "ID", value_parser = NonEmpty::new())]
    transactional_ids: Vec<String>,
    /// The cluster itself
    #[arg(long)]
    cluster: bool,
    /// The names are prefixes
    #[arg(long)]
    prefix: bool,
}

type Resource<'a> = (ResourceType, &'a str, PatternType);

fn principal(text: &str) -> Result<String, &'static str> {
    let is_whole = text.split_once(':').is_some_and(|(kind, name)| !kind.is_empty() && !name.is_empty());
    is_whole.then(|| text.to_owned()).ok_or("write it as User:NAME, or use --user")
}

/// Takes `describe-configs`, `DescribeConfigs` and `DESCRIBE_CONFIGS`.
fn operation(name: &str) -> Result<Operation, String> {
    let bare = name.replace(['-', '_'], "");
    let found = Operation::ALL.iter().find(|known| known.to_string().eq_ignore_ascii_case(&bare));
    found.copied().ok_or_else(|| format!("choose from {}", commas(Operation::ALL)))
}

/// Those that some request is checked for.
fn operations_on(kind: ResourceType) -> &'static [Operation] {
    match kind {
        Topic => &[All, Read, Write, Create, Delete, Alter, Describe, DescribeConfigs, AlterConfigs],
        Group => &[All, Read, Delete, Describe, DescribeConfigs, AlterConfigs],
        Cluster => {
            &[All, Create, Alter, Describe, ClusterAction, DescribeConfigs, AlterConfigs, IdempotentWrite]
        }
        TransactionalId => &[All, Write, Describe, TwoPhaseCommit],
        _ => Operation::ALL,
    }
}

/// As Java prints an address, since Kafka compares the texts.
fn java_form(host: &str) -> String {
    match host.parse().map(|address: IpAddr| address.to_canonical()) {
        Ok(IpAddr::V6(address)) => address.segments().map(|segment| format!("{segment:x}")).join(":"),
        Ok(address) => address.to_string(),
        Err(_) => host.to_owned(),
    }
}

/// Each of `values`, or one that stands for any.
fn or_any<T>(values: impl IntoIterator<Item = T>) -> Vec<Option<T>> {
    let values = Vec::from_iter(values.into_iter().map(Some));
    if values.is_empty() { vec![None] } else { values }
}

impl Selection {
    /// Refuses those that could never apply, since a denial among them would be a false comfort.
    pub fn to_add(&self) -> Result<Vec<Acl>> {
        let (principals, resources) = (self.all_principals(), self.resources());
        ensure!(!principals.is_empty(), "the ACL is for nobody; add --user or --principal");
        ensure!(
            !resources.is_empty(),
            "the ACL guards nothing; add --topic, --group, --transactional-id or --cluster"
        );
        for host in self.hosts.iter().filter(|host| *host != "*") {
            let address = host.split_once('/').map_or(&**host, |(address, _)| address);
            ensure!(address.parse::<IpAddr>().is_ok(), "--host {host} would never match; give an IP address");
        }
        let hosts = or_any(self.hosts.iter().map(|host| java_form(host)));
        let mut acls = BTreeSet::new();
        for (kind, name, pattern_type) in resources {
            let is_wildcard = name == "*" && pattern_type == PatternType::Literal;
            ensure!(
                is_wildcard || !name.ends_with('*'),
                "in {name:?} the * would be part of the name; leave it out, and use --prefix"
            );
            let operations = self.operations_for(kind)?;
            ensure!(
                !operations.is_empty(),
                "the ACL has no operation; add --operation, --producer or --consumer"
            );
            for operation in operations {
                let known = operations_on(kind);
                ensure!(
                    known.contains(&operation),
                    "{operation} does not apply to a {kind}; choose from {}",
                    commas(known)
                );
                for principal in &principals {
                    let mut acl = Acl::allow(principal, operation, kind, name);
                    (acl.pattern_type, acl.permission) = (pattern_type, self.permission());
                    acls.extend(hosts.iter().map(|host| acl.clone().host(host.as_deref().unwrap_or("*"))));
                }
            }
        }
        Ok(Vec::from_iter(acls))
    }

    /// A whole name also finds the prefixes and wildcards that apply to it.
    pub fn to_list(&self) -> Result<Vec<AclFilter>> {
        let mut filters = self.filters()?;
        for filter in &mut filters {
            filter.permission.take_if(|_| !self.deny);
            if filter.pattern == PatternFilter::Only(PatternType::Literal) {
                filter.pattern = PatternFilter::Applying;
            }
        }
        Ok(filters)
    }

    pub fn to_remove(&self) -> Result<Vec<AclFilter>> {
        ensure!(
            !self.all_principals().is_empty() || !self.resources().is_empty(),
            "that would remove the ACLs of everyone on everything; name a user or a resource"
        );
        self.filters()
    }

    /// Names are exact, and denials are found only when asked for, since removing one widens access.
    fn filters(&self) -> Result<Vec<AclFilter>> {
        let principals = or_any(self.all_principals());
        let hosts =
            or_any(BTreeSet::from_iter(self.hosts.iter().flat_map(|host| [host.clone(), java_form(host)])));
        let mut filters = Vec::new();
        for resource in or_any(self.resources()) {
            let mut filter = AclFilter::default();
            filter.permission = Some(self.permission());
            let mut operations = self.operations.clone();
            if let Some((kind, name, pattern_type)) = resource {
                (filter.resource_type, filter.resource_name) = (Some(kind), Some(name.to_owned()));
                (filter.pattern, operations) =
                    (PatternFilter::Only(pattern_type), self.operations_for(kind)?);
            } else if self.prefix {
                filter.pattern = PatternFilter::Only(PatternType::Prefixed);
            }
            for operation in or_any(operations) {
                for (principal, host) in
                    principals.iter().flat_map(|who| hosts.iter().map(move |host| (who, host)))
                {
                    (filter.operation, filter.principal, filter.host) =
                        (operation, principal.clone(), host.clone());
                    filters.push(filter.clone());
                }
            }
        }
        Ok(filters)
    }

    fn permission(&self) -> Permission {
        if self.deny { Permission::Deny } else { Permission::Allow }
    }

    fn all_principals(&self) -> Vec<String> {
        self.users.iter().map(|user| format!("User:{user}")).chain(self.principals.iter().cloned()).collect()
    }

    fn resources(&self) -> Vec<Resource<'_>> {
        let pattern_type = if self.prefix { PatternType::Prefixed } else { PatternType::Literal };
        let named =
            [(Topic, &self.topics), (Group, &self.groups), (TransactionalId, &self.transactional_ids)];
        let named = named
            .into_iter()
            .flat_map(|(kind, names)| names.iter().map(move |name| (kind, &**name, pattern_type)));
        named.chain(self.cluster.then_some((Cluster, Acl::CLUSTER, PatternType::Literal))).collect()
    }

    fn operations_for(&self, kind: ResourceType) -> Result<Vec<Operation>> {
        let mut operations = match (kind, self.producer, self.consumer) {
            (_, false, false) => return Ok(self.operations.clone()),
            (Topic, true, true) => vec![Read, Write, Create, Describe],
            (Topic, true, false) => vec![Write, Create, Describe],
            (Topic, false, true) => vec![Read, Describe],
            (Group, _, true) => vec![Read],
            (TransactionalId, true, _) => vec![Write, Describe],
            (Group, ..) => bail!("--producer says nothing about a group; add --consumer, or use --operation"),
            _ => {
                bail!("--consumer says nothing about a transactional id; add --producer, or use --operation")
            }
        };
        // Denying it would stop the other role too.
        operations.retain(|operation| !self.deny || *operation != Describe);
        Ok(operations)
    }
}
