//! Whether the ACLs allow something, by the rules of Kafka's StandardAuthorizer.

use std::cell::LazyCell;
use std::net::IpAddr;
use std::sync::Arc;

use kasen_wire::access::{Operation, PatternType, Permission, ResourceType};

use crate::entry::EVERYBODY;
use crate::host::HostKey;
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

impl Acls {
    /// It allocates nothing, and its time depends on the length of the names and not the number of ACLs.
    pub fn allows(&self, who: Subject<'_>, operation: Operation, kind: ResourceType, name: &str) -> bool {
        let mut is_allowed = false;
        let is_denied = self.any_applying(who, kind, name, |acl| {
            is_allowed |= acl.decides(operation);
            acl.permission == Permission::Deny && acl.decides(operation)
        });
        !is_denied && (is_allowed || (who.allow_if_no_acl && !self.is_guarded(kind, name)))
    }

    /// Whether some grant on this type of resource is not wholly undone by a denial. As in Kafka, implied
    /// operations do not count here.
    pub fn allows_some(&self, who: Subject<'_>, operation: Operation, kind: ResourceType) -> bool {
        let stands = |grant: &Acl| {
            let undoes = |denial: &Acl| match denial.pattern {
                PatternType::Prefixed => !grant.is_for_every_name(),
                _ => denial.is_for_every_name() || grant.pattern == PatternType::Literal,
            };
            !self.any_applying(who, kind, &grant.name, |acl| {
                acl.permission == Permission::Deny && acl.names(operation) && undoes(acl)
            })
        };
        let address = HostKey::of_address(who.address);
        let own = [who.principal, EVERYBODY].into_iter().filter_map(|it| self.of_principal(kind, it));
        let own =
            own.flat_map(|patterns| patterns.values()).flat_map(|hosts| hosts.along(address.as_bytes()));
        self.allows(who, operation, kind, PROBE_NAME)
            || own
                .flat_map(|(acls, _)| acls)
                .any(|acl| acl.permission == Permission::Allow && acl.names(operation) && stands(acl))
    }

    /// Tries `test` on the ACLs that are about this caller and this resource.
    fn any_applying(
        &self,
        who: Subject<'_>,
        kind: ResourceType,
        name: &str,
        mut test: impl FnMut(&Acl) -> bool,
    ) -> bool {
        let address = LazyCell::new(|| HostKey::of_address(who.address));
        let mut any_of = |acls: &[Arc<Acl>]| acls.iter().any(|acl| test(acl));
        [who.principal, EVERYBODY].into_iter().filter_map(|it| self.of_principal(kind, it)).any(|patterns| {
            patterns.covering(name).any(|hosts| match hosts.sole_root() {
                Some(from_anywhere) => any_of(from_anywhere),
                None => hosts.along(address.as_bytes()).any(|(acls, _)| any_of(acls)),
            })
        })
    }
}
