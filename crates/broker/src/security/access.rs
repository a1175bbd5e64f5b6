//! Permission checks.

use std::net::IpAddr;

use kasen_acl::{Acls, Subject};
use kasen_settings::Settings;
use kasen_wire::access::{CLUSTER_NAME, Operation, Principal, ResourceType};
use kasen_wire::{ApiError, ErrorCode};
use serde::{Deserialize, Serialize};

use super::audit;
use crate::api::Caller;
use crate::view::View;

/// A node's services, as they call that node. No login can give it, since those all give a `User`.
pub const OWN_SERVICES: &str = "Kasen:services";

/// What a node's settings say about one principal. It travels with a forwarded request.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Policy {
    pub is_super_user: bool,
    pub allow_if_no_acl: bool,
}

impl Policy {
    fn of(principal: &Principal, settings: &Settings) -> Option<Policy> {
        settings.security.authorizer.as_ref().map(|authorizer| Policy {
            is_super_user: principal.as_str() == OWN_SERVICES
                || authorizer.super_users.iter().any(|user| user == principal.as_str()),
            allow_if_no_acl: authorizer.allow_if_no_acl,
        })
    }
}

/// None for a principal that may do everything.
fn subject(principal: &Principal, address: IpAddr, policy: Option<Policy>) -> Option<Subject<'_>> {
    let allow_if_no_acl = policy.filter(|policy| !policy.is_super_user)?.allow_if_no_acl;
    Some(Subject { principal: principal.as_str(), address, allow_if_no_acl })
}

/// For work that outlasts its request, on a node that has joined. A denial is not audited.
pub fn is_allowed(
    view: &View,
    principal: &Principal,
    address: IpAddr,
    operation: Operation,
    kind: ResourceType,
    name: &str,
) -> bool {
    subject(principal, address, Policy::of(principal, &view.settings))
        .is_none_or(|who| view.image.acls().allows(who, operation, kind, name))
}

pub struct Identity {
    pub principal: Principal,
    /// None if nothing is checked.
    pub policy: Option<Policy>,
    pub denials: audit::Denials,
}

impl Identity {
    pub fn new(principal: Principal, settings: &Settings) -> Identity {
        let policy = Policy::of(&principal, settings);
        Identity::with_policy(principal, policy)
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
    pub fn may_quietly(&self, operation: Operation, kind: ResourceType, name: &str) -> bool {
        self.consult(|acls, who| acls.allows(who, operation, kind, name))
    }

    /// ACLs from before this node's start may have been revoked since, so they allow nothing.
    fn consult(&self, question: impl FnOnce(&Acls, Subject<'_>) -> bool) -> bool {
        let Some(who) = subject(self.principal(), self.peer.ip(), self.identity.policy) else { return true };
        let broker = &self.broker;
        broker.views.peek(|view| broker.quorum.is_caught_up(&view.image) && question(view.image.acls(), who))
    }

    /// For the requests that are about ACLs, which would have no effect without an authorizer.
    pub fn require_for_acls(&self, operation: Operation) -> Result<(), ApiError> {
        if self.identity.policy.is_none() {
            let message = "No authorizer is configured; set authorizer.class.name to \
                           org.apache.kafka.metadata.authorizer.StandardAuthorizer on every node.";
            return Err(ApiError::new(ErrorCode::SECURITY_DISABLED, message));
        }
        Ok(self.require_on_cluster(operation)?)
    }

    pub fn may_on_cluster(&self, operation: Operation) -> bool {
        self.may(operation, ResourceType::Cluster, CLUSTER_NAME)
    }

    /// Whether there is any resource of this type on which it may. A denial is not audited.
    pub fn may_on_some(&self, operation: Operation, kind: ResourceType) -> bool {
        self.consult(|acls, who| acls.allows_some(who, operation, kind))
    }

    /// A bit for each of Kafka's operation codes.
    pub fn allowed_operations(&self, kind: ResourceType, name: &str) -> i32 {
        use Operation::*;
        let known: &[Operation] = match kind {
            ResourceType::Topic => {
                &[Read, Write, Create, Delete, Alter, Describe, DescribeConfigs, AlterConfigs]
            }
            ResourceType::Group => &[Read, Delete, Describe, DescribeConfigs, AlterConfigs],
            ResourceType::TransactionalId => &[Write, Describe, TwoPhaseCommit],
            _ => &[Create, Alter, Describe, ClusterAction, DescribeConfigs, AlterConfigs, IdempotentWrite],
        };
        let allowed = known.iter().filter(|&&operation| self.may_quietly(operation, kind, name));
        allowed.fold(0, |bits, operation| bits | 1 << operation.code())
    }
}
