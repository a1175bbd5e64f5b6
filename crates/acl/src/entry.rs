//! One ACL, and what makes it valid.

use kasen_wire::access::{CLUSTER_NAME, Operation, PatternType, Permission, ResourceType};
use kasen_wire::messages::create_acls_request::AclCreation;
use kasen_wire::{ApiError, ErrorCode};
use serde::{Deserialize, Serialize};

use crate::host::HostKey;

/// As a literal name or a host, it matches every one.
pub(crate) const WILDCARD: &str = "*";
/// Matches principals of every type.
pub(crate) const EVERYBODY: &str = "User:*";

/// Of a resource name, a principal or a host. It also bounds the depth of the index.
pub const MAX_FIELD_BYTES: usize = 1024;

/// Fields are stored by position.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Acl {
    pub principal: String,
    pub kind: ResourceType,
    pub name: String,
    pub pattern: PatternType,
    pub host: String,
    pub operation: Operation,
    pub permission: Permission,
}

impl Acl {
    pub fn parse(asked: &AclCreation) -> Result<Acl, ApiError> {
        let acl = Acl {
            kind: coded("resource type", asked.resource_type, ResourceType::from_code)?,
            pattern: coded("pattern type", asked.resource_pattern_type, PatternType::from_code)?,
            operation: coded("operation", asked.operation, Operation::from_code)?,
            permission: coded("permission type", asked.permission_type, Permission::from_code)?,
            name: asked.resource_name.clone(),
            principal: asked.principal.clone(),
            host: asked.host.clone(),
        };
        let Acl { name, principal, host, .. } = &acl;
        for (field, text) in [("resource name", name), ("principal", principal), ("host", host)] {
            if !(1..=MAX_FIELD_BYTES).contains(&text.len()) {
                return Err(invalid(format!("Give the ACL a {field} of 1 to {MAX_FIELD_BYTES} bytes.")));
            }
        }
        if acl.kind == ResourceType::Cluster && name != CLUSTER_NAME {
            Err(invalid(format!("The cluster is not called {name:?}; its only name is {CLUSTER_NAME}.")))
        } else if !principal.contains(':') {
            Err(invalid(format!("The principal {principal:?} has no type; write it as User:NAME.")))
        } else if host.contains('/') && HostKey::of_network(host).is_none() {
            Err(invalid(format!("{host:?} is not a network; give one such as 10.0.0.0/8 or 2001:db8::/32.")))
        } else {
            Ok(acl)
        }
    }

    pub(crate) fn text_bytes(&self) -> usize {
        self.name.len() + self.principal.len() + self.host.len()
    }

    pub(crate) fn is_for_every_name(&self) -> bool {
        self.pattern == PatternType::Literal && self.name == WILDCARD
    }

    pub(crate) fn names(&self, operation: Operation) -> bool {
        self.operation == operation || self.operation == Operation::All
    }

    /// An operation implies another only when it is allowed.
    pub(crate) fn decides(&self, operation: Operation) -> bool {
        use Operation::*;
        let is_implied = matches!(
            (self.operation, operation),
            (Read | Write | Delete | Alter, Describe) | (AlterConfigs, DescribeConfigs)
        );
        self.names(operation) || (is_implied && self.permission == Permission::Allow)
    }
}

pub(crate) fn coded<T>(field: &str, code: i8, from_code: fn(i8) -> Option<T>) -> Result<T, ApiError> {
    from_code(code)
        .ok_or_else(|| invalid(format!("{code} is not a valid {field} here; give a definite one.")))
}

pub(crate) fn invalid(message: String) -> ApiError {
    ApiError::new(ErrorCode::INVALID_REQUEST, message)
}
