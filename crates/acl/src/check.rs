//! Whether the ACLs allow something, by the rules of Kafka's StandardAuthorizer.

use std::net::IpAddr;
use std::ops::ControlFlow;

use kasen_wire::access::{Operation, PatternType, Permission, ResourceType};

use crate::entry::EVERYBODY;
use crate::host::HostKey;
use crate::table::ByPrincipal;
use crate::{Acl, Acls};

/// The name that Kafka tries first when it is asked about any resource of a type.
const PROBE_NAME: &str = "hardcode";

/// A caller that is no super user.
#[derive(Clone, Copy, Debug)]
pub struct Subject<'a> {
    /// As `TYPE:NAME`.
    pub principal: &'a str,
    pub address: IpAddr,
    /// Whether it may use a resource that no ACL at all applies to.
    pub allow_if_no_acl: bool,
}

impl Subject<'_> {
    /// Shows `visit` the ACLs that are about this caller.
    fn visit(&self, all: &ByPrincipal, mut visit: impl FnMut(&Acl) -> ControlFlow<()>) -> ControlFlow<()> {
        for principal in [self.principal, EVERYBODY] {
            let Some(hosts) = all.get(principal.as_bytes()) else { continue };
            if let Some(from_anywhere) = hosts.sole_root() {
                from_anywhere.iter().try_for_each(|acl| visit(acl))?;
            } else {
                let address = HostKey::of_address(self.address);
                hosts.along(address.as_bytes()).flat_map(|(acls, _)| acls).try_for_each(|acl| visit(acl))?;
            }
        }
        ControlFlow::Continue(())
    }
}

impl Acls {
    /// It allocates nothing, and its time depends on the length of the names and not the number of ACLs.
    pub fn allows(&self, who: Subject<'_>, operation: Operation, kind: ResourceType, name: &str) -> bool {
        let (mut is_guarded, mut is_allowed) = (false, false);
        let denial = self.applying_to(kind, name).try_for_each(|principals| {
            is_guarded = true;
            who.visit(principals, |acl| {
                if acl.decides(operation) {
                    if acl.permission == Permission::Deny {
                        return ControlFlow::Break(());
                    }
                    is_allowed = true;
                }
                ControlFlow::Continue(())
            })
        });
        denial.is_continue() && (is_allowed || (who.allow_if_no_acl && !is_guarded))
    }

    /// Whether some grant on this type of resource is not wholly undone by a denial. As in Kafka, implied
    /// operations do not count here.
    pub fn allows_some(&self, who: Subject<'_>, operation: Operation, kind: ResourceType) -> bool {
        let address = HostKey::of_address(who.address);
        let is_grant = |acl: &Acl| {
            acl.kind == kind
                && acl.permission == Permission::Allow
                && acl.names(operation)
                && address.as_bytes().starts_with(HostKey::of_pattern(&acl.host).as_bytes())
        };
        let is_undone = |grant: &Acl| {
            let undoes = |denial: &Acl| match denial.pattern {
                PatternType::Prefixed => !grant.is_for_every_name(),
                _ => denial.is_for_every_name() || grant.pattern == PatternType::Literal,
            };
            let look = |acl: &Acl| match acl.permission == Permission::Deny && acl.names(operation) {
                true if undoes(acl) => ControlFlow::Break(()),
                _ => ControlFlow::Continue(()),
            };
            self.applying_to(kind, &grant.name).any(|principals| who.visit(principals, look).is_break())
        };
        self.allows(who, operation, kind, PROBE_NAME)
            || [who.principal, EVERYBODY]
                .into_iter()
                .flat_map(|principal| self.of_principal(principal))
                .any(|acl| is_grant(acl) && !is_undone(acl))
    }
}
