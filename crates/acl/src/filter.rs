//! Choosing ACLs to describe or delete.

use kasen_wire::ApiError;
use kasen_wire::access::{ANY, MATCH, Operation, PatternType, Permission, ResourceType};
use kasen_wire::messages::DescribeAclsRequest;
use kasen_wire::messages::delete_acls_request::DeleteAclsFilter;

use crate::Acl;
use crate::entry::coded;

/// A field that is `None` matches anything. Texts are compared as they are, so `User:*` finds only itself.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    pub kind: Option<ResourceType>,
    pub name: Option<String>,
    pub pattern: PatternFilter,
    pub principal: Option<String>,
    pub host: Option<String>,
    pub operation: Option<Operation>,
    pub permission: Option<Permission>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum PatternFilter {
    #[default]
    Any,
    /// Every pattern that applies to the filter's name.
    Match,
    Only(PatternType),
}

impl Filter {
    pub fn matches(&self, acl: &Acl) -> bool {
        let fits_name = |name: &String| match (self.pattern, acl.pattern) {
            (PatternFilter::Match, PatternType::Prefixed) => name.starts_with(&acl.name),
            (PatternFilter::Match, _) => *name == acl.name || acl.is_for_every_name(),
            _ => *name == acl.name,
        };
        self.kind.is_none_or(|kind| kind == acl.kind)
            && self.operation.is_none_or(|operation| operation == acl.operation)
            && self.permission.is_none_or(|permission| permission == acl.permission)
            && !matches!(self.pattern, PatternFilter::Only(pattern) if pattern != acl.pattern)
            && self.name.as_ref().is_none_or(fits_name)
            && self.principal.as_ref().is_none_or(|principal| *principal == acl.principal)
            && self.host.as_ref().is_none_or(|host| *host == acl.host)
    }
}

fn any_or<T>(field: &str, code: i8, from_code: fn(i8) -> Option<T>) -> Result<Option<T>, ApiError> {
    (code != ANY).then(|| coded(field, code, from_code)).transpose()
}

macro_rules! filter_from {
    ($($message:ty),*) => {$(
        impl TryFrom<&$message> for Filter {
            type Error = ApiError;

            fn try_from(asked: &$message) -> Result<Filter, ApiError> {
                Ok(Filter {
                    kind: any_or("resource type", asked.resource_type_filter, ResourceType::from_code)?,
                    name: asked.resource_name_filter.clone(),
                    pattern: match asked.pattern_type_filter {
                        ANY => PatternFilter::Any,
                        MATCH => PatternFilter::Match,
                        code => PatternFilter::Only(coded("pattern type", code, PatternType::from_code)?),
                    },
                    principal: asked.principal_filter.clone(),
                    host: asked.host_filter.clone(),
                    operation: any_or("operation", asked.operation, Operation::from_code)?,
                    permission: any_or("permission type", asked.permission_type, Permission::from_code)?,
                })
            }
        }
    )*};
}

filter_from!(DescribeAclsRequest, DeleteAclsFilter);
