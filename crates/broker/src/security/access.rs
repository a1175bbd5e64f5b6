//! Permission checks.

use kasen_settings::Settings;
use kasen_wire::access::{CLUSTER_NAME, Operation, Principal, ResourceType};
use serde::{Deserialize, Serialize};

use super::audit;
use crate::api::Caller;

/// What a node's settings say about one principal. It travels with a forwarded request.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Policy {
    pub is_super_user: bool,
    pub allow_if_no_acl: bool,
}

pub struct Identity {
    pub principal: Principal,
    /// None if nothing is checked.
    pub policy: Option<Policy>,
    pub denials: audit::Denials,
}

impl Identity {
    pub fn new(principal: Principal, _settings: &Settings) -> Identity {
        Identity::with_policy(principal, None)
    }

    pub fn with_policy(principal: Principal, policy: Option<Policy>) -> Identity {
        Identity { principal, policy, denials: Default::default() }
    }
}

impl Caller {
    /// A denial is audited.
    pub fn may(&self, operation: Operation, kind: ResourceType, name: &str) -> bool {
        let allowed = self.may_quietly(operation, kind, name);
        if !allowed {
            audit::denied(self, operation, kind, name);
        }
        allowed
    }

    /// For filtering what the caller did not ask for by name.
    pub fn may_quietly(&self, _operation: Operation, _kind: ResourceType, _name: &str) -> bool {
        self.identity.policy.is_none_or(|policy| policy.is_super_user)
    }

    pub fn may_on_cluster(&self, operation: Operation) -> bool {
        self.may(operation, ResourceType::Cluster, CLUSTER_NAME)
    }

    pub fn may_on_some(&self, operation: Operation, kind: ResourceType) -> bool {
        self.may_quietly(operation, kind, "")
    }

    /// A bit for each of Kafka's operation codes.
    pub fn allowed_operations(&self, kind: ResourceType, name: &str) -> i32 {
        use Operation::*;
        let known: &[Operation] = match kind {
            ResourceType::Topic => {
                &[Read, Write, Create, Delete, Alter, Describe, DescribeConfigs, AlterConfigs]
            }
            ResourceType::Group => &[Read, Delete, Describe, DescribeConfigs, AlterConfigs],
            _ => &[Create, Alter, Describe, ClusterAction, DescribeConfigs, AlterConfigs, IdempotentWrite],
        };
        let allowed = known.iter().filter(|&&operation| self.may_quietly(operation, kind, name));
        allowed.fold(0, |bits, operation| bits | 1 << operation.code())
    }
}
