//! Who may do what.

use std::fmt;

use kasen_wire::access::{ANY, CLUSTER_NAME, MATCH};
use kasen_wire::messages::create_acls_request::AclCreation;
use kasen_wire::messages::delete_acls_request::DeleteAclsFilter;
use kasen_wire::messages::{CreateAclsRequest, DeleteAclsRequest, DescribeAclsRequest};

use super::Admin;
use crate::config::require_short;
use crate::error::check;
use crate::{Error, Operation, PatternType, Permission, ResourceType, Result};

/// One rule. A denial outweighs every allowance.
///
/// ```
/// # use kasen_client::{Acl, Operation, ResourceType};
/// let acl = Acl::allow("User:billing", Operation::Read, ResourceType::Topic, "orders.").prefixed();
/// assert_eq!(acl.to_string(), "Allow User:billing from * to Read Topic orders. (Prefixed)");
/// ```
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub struct Acl {
    /// The kind of thing that it guards.
    pub resource_type: ResourceType,
    /// A name, the start of one, or `*` for all.
    pub resource_name: String,
    /// Whether the name is whole.
    pub pattern_type: PatternType,
    /// As in `User:alice`, or `User:*` for everyone.
    pub principal: String,
    /// The caller's IP address, or `*`.
    pub host: String,
    /// What it allows or denies.
    pub operation: Operation,
    /// Which of the two.
    pub permission: Permission,
}

impl Acl {
    /// The resource name of [`ResourceType::Cluster`].
    pub const CLUSTER: &str = CLUSTER_NAME;

    /// Allows an operation on the resource of exactly this name, from any host.
    pub fn allow(principal: &str, operation: Operation, resource_type: ResourceType, name: &str) -> Acl {
        Acl {
            resource_type,
            resource_name: name.into(),
            pattern_type: PatternType::Literal,
            principal: principal.into(),
            host: "*".into(),
            operation,
            permission: Permission::Allow,
        }
    }

    /// The opposite of [`allow`](Self::allow).
    pub fn deny(principal: &str, operation: Operation, resource_type: ResourceType, name: &str) -> Acl {
        Acl { permission: Permission::Deny, ..Acl::allow(principal, operation, resource_type, name) }
    }

    /// Extends it to every resource whose name begins so.
    pub fn prefixed(self) -> Acl {
        Acl { pattern_type: PatternType::Prefixed, ..self }
    }

    /// Confines it to callers at one IP address.
    pub fn host(self, address: &str) -> Acl {
        Acl { host: address.into(), ..self }
    }

    fn to_wire(&self) -> AclCreation {
        AclCreation {
            resource_type: self.resource_type.code(),
            resource_name: self.resource_name.clone(),
            resource_pattern_type: self.pattern_type.code(),
            principal: self.principal.clone(),
            host: self.host.clone(),
            operation: self.operation.code(),
            permission_type: self.permission.code(),
        }
    }

    /// Each response spells the same fields as a type of its own.
    fn from_wire(codes: [i8; 4], [resource_name, principal, host]: [String; 3]) -> Result<Acl> {
        let [resource_type, pattern_type, operation, permission] = codes;
        let unknown = || {
            Error::Protocol("the cluster has a kind of ACL that this client does not know; upgrade it".into())
        };
        Ok(Acl {
            resource_type: ResourceType::from_code(resource_type).ok_or_else(unknown)?,
            resource_name,
            pattern_type: PatternType::from_code(pattern_type).ok_or_else(unknown)?,
            principal,
            host,
            operation: Operation::from_code(operation).ok_or_else(unknown)?,
            permission: Permission::from_code(permission).ok_or_else(unknown)?,
        })
    }
}

impl fmt::Display for Acl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Acl { resource_type, resource_name, pattern_type, principal, host, operation, permission } = self;
        write!(
            f,
            "{permission} {principal} from {host} to {operation} {resource_type} {resource_name} ({pattern_type})"
        )
    }
}

/// Finds the ACLs whose fields equal those that are set. The default finds all.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct AclFilter {
    /// As in [`Acl`].
    pub resource_type: Option<ResourceType>,
    /// Compared as `pattern` says.
    pub resource_name: Option<String>,
    /// Which ACLs a resource name finds.
    pub pattern: PatternFilter,
    /// `User:*` finds only the ACLs that are for everyone.
    pub principal: Option<String>,
    /// `*` finds only the ACLs that are for every host.
    pub host: Option<String>,
    /// [`Operation::All`] finds only the ACLs that say so.
    pub operation: Option<Operation>,
    /// As in [`Acl`].
    pub permission: Option<Permission>,
}

/// Which ACLs a filter's resource name finds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum PatternFilter {
    /// Those with that name, whether it is whole or a prefix.
    #[default]
    Any,
    /// Those with that name and this pattern type.
    Only(PatternType),
    /// Those that apply to a resource of that name: by the name, a prefix of it, or `*`.
    Applying,
}

impl AclFilter {
    fn to_wire(&self) -> DeleteAclsFilter {
        DeleteAclsFilter {
            resource_type_filter: self.resource_type.map_or(ANY, ResourceType::code),
            resource_name_filter: self.resource_name.clone(),
            pattern_type_filter: match self.pattern {
                PatternFilter::Any => ANY,
                PatternFilter::Only(pattern_type) => pattern_type.code(),
                PatternFilter::Applying => MATCH,
            },
            principal_filter: self.principal.clone(),
            host_filter: self.host.clone(),
            operation: self.operation.map_or(ANY, Operation::code),
            permission_type: self.permission.map_or(ANY, Permission::code),
        }
    }
}

/// The filter that finds only this ACL.
impl From<Acl> for AclFilter {
    fn from(acl: Acl) -> AclFilter {
        AclFilter {
            resource_type: Some(acl.resource_type),
            resource_name: Some(acl.resource_name),
            pattern: PatternFilter::Only(acl.pattern_type),
            principal: Some(acl.principal),
            host: Some(acl.host),
            operation: Some(acl.operation),
            permission: Some(acl.permission),
        }
    }
}

impl Admin {
    /// Adds ACLs, of which some may exist already. If one is refused, the others may have been added.
    pub async fn create_acls(&self, acls: &[Acl]) -> Result<()> {
        for text in acls.iter().flat_map(|acl| [&acl.resource_name, &acl.principal, &acl.host]) {
            require_short("each name in an ACL", text)?;
        }
        let request = CreateAclsRequest { creations: acls.iter().map(Acl::to_wire).collect() };
        let attempt = || async {
            let mut answers = self.client.send_any(&request, ..).await?.results.into_iter();
            acls.iter().try_for_each(|acl| {
                let answer = answers.next().ok_or_else(|| Error::unanswered(acl))?;
                check(format_args!("the ACL \"{acl}\""), answer.error_code, answer.error_message.as_deref())
            })
        };
        self.client.retry(attempt).await
    }

    /// The ACLs that `filter` finds, by resource.
    pub async fn describe_acls(&self, filter: &AclFilter) -> Result<Vec<Acl>> {
        let filter = filter.to_wire();
        let request = DescribeAclsRequest {
            resource_type_filter: filter.resource_type_filter,
            resource_name_filter: filter.resource_name_filter,
            pattern_type_filter: filter.pattern_type_filter,
            principal_filter: filter.principal_filter,
            host_filter: filter.host_filter,
            operation: filter.operation,
            permission_type: filter.permission_type,
        };
        let attempt = || async {
            let response = self.client.send_any(&request, ..).await?;
            check("the ACLs", response.error_code, response.error_message.as_deref())?;
            Ok(response.resources)
        };
        let mut acls = Vec::new();
        for resource in self.client.retry(attempt).await? {
            for it in resource.acls {
                let codes = [resource.resource_type, resource.pattern_type, it.operation, it.permission_type];
                acls.push(Acl::from_wire(codes, [resource.resource_name.clone(), it.principal, it.host])?);
            }
        }
        acls.sort();
        Ok(acls)
    }

    /// Removes every ACL that one of `filters` finds, and returns them by resource. After a lost response,
    /// those that the first attempt removed are left out.
    pub async fn delete_acls(&self, filters: &[AclFilter]) -> Result<Vec<Acl>> {
        let request = DeleteAclsRequest { filters: filters.iter().map(AclFilter::to_wire).collect() };
        let attempt = || async {
            let mut acls = Vec::new();
            for answer in self.client.send_any(&request, ..).await?.filter_results {
                check("the ACLs", answer.error_code, answer.error_message.as_deref())?;
                for it in answer.matching_acls {
                    let codes = [it.resource_type, it.pattern_type, it.operation, it.permission_type];
                    let acl = Acl::from_wire(codes, [it.resource_name, it.principal, it.host])?;
                    check(format_args!("the ACL \"{acl}\""), it.error_code, it.error_message.as_deref())?;
                    acls.push(acl);
                }
            }
            Ok(acls)
        };
        let mut acls = self.client.retry(attempt).await?;
        acls.sort();
        acls.dedup();
        Ok(acls)
    }
}
