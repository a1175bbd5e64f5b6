//! The cluster's ACLs, indexed by resource, then principal, then host.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use imbl::OrdSet;
use kasen_wire::access::{Operation, PatternType, Permission, ResourceType};
use kasen_wire::{ApiError, ErrorCode};

use crate::entry::{WILDCARD, invalid};
use crate::host::HostKey;
use crate::trie::Trie;
use crate::{Acl, Filter};

pub const MAX_ACLS: usize = 100_000;
/// Of all names, principals and hosts together, which keeps a snapshot small enough to send.
const MAX_TEXT_BYTES: usize = 32 << 20;
/// What the filters of one request may look at, and may find. Every other change waits meanwhile.
const MAX_COMPARISONS: usize = 10_000_000;
const MAX_FOUND: usize = MAX_ACLS;

pub(crate) type ByHost = Trie<Vec<Arc<Acl>>>;
pub(crate) type ByPrincipal = Trie<ByHost>;

#[derive(Clone, Default)]
struct ByName {
    literal: Trie<ByPrincipal>,
    prefixed: Trie<ByPrincipal>,
}

/// Cheap to clone, and a change copies only what it touches.
#[derive(Clone, Default)]
pub struct Acls {
    all: OrdSet<Arc<Acl>>,
    index: Arc<BTreeMap<ResourceType, ByName>>,
    text_bytes: usize,
}

impl Acls {
    pub fn insert(&mut self, acl: &Arc<Acl>) {
        if self.all.insert(acl.clone()).is_none() {
            self.text_bytes += acl.text_bytes();
            self.update_index(acl, |siblings| siblings.push(acl.clone()));
        }
    }

    pub fn remove(&mut self, acl: &Acl) {
        if self.all.remove(acl).is_some() {
            self.text_bytes -= acl.text_bytes();
            self.update_index(acl, |siblings| siblings.retain(|other| **other != *acl));
        }
    }

    fn update_index(&mut self, acl: &Acl, change: impl FnOnce(&mut Vec<Arc<Acl>>)) {
        let names = Arc::make_mut(&mut self.index).entry(acl.kind).or_default();
        let names =
            if acl.pattern == PatternType::Prefixed { &mut names.prefixed } else { &mut names.literal };
        names.update(acl.name.as_bytes(), |principals| {
            principals.update(acl.principal.as_bytes(), |hosts| {
                hosts.update(HostKey::of_pattern(&acl.host).as_bytes(), |siblings| {
                    change(siblings);
                    !siblings.is_empty()
                });
                !hosts.is_empty()
            });
            !principals.is_empty()
        });
    }

    pub fn contains(&self, acl: &Acl) -> bool {
        self.all.contains(acl)
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = &Arc<Acl>> {
        self.all.iter()
    }

    /// Whether one is an unchanged clone of the other. It takes constant time.
    pub fn is_clone_of(&self, other: &Acls) -> bool {
        Arc::ptr_eq(&self.index, &other.index)
    }

    pub fn check_room_for(&self, acl: &Acl) -> Result<(), ApiError> {
        if self.all.len() < MAX_ACLS && self.text_bytes + acl.text_bytes() <= MAX_TEXT_BYTES {
            return Ok(());
        }
        let message = format!(
            "A cluster keeps {MAX_ACLS} ACLs with {} MiB of text; delete some, or use prefixes.",
            MAX_TEXT_BYTES >> 20
        );
        Err(ApiError::new(ErrorCode::POLICY_VIOLATION, message))
    }

    /// What each filter matches. A single filter never fails.
    pub fn find<'a>(
        &self,
        filters: impl IntoIterator<Item = &'a Filter>,
    ) -> Result<Vec<Vec<Arc<Acl>>>, ApiError> {
        let (mut compared, mut found) = (0, 0);
        let search = |filter: &Filter| {
            let candidates = self.candidates(filter).inspect(|_| compared += 1);
            let matches: Vec<_> = candidates.filter(|acl| filter.matches(acl)).cloned().collect();
            found += matches.len();
            if compared > MAX_COMPARISONS || found > MAX_FOUND {
                return Err(invalid("These filters cover too many ACLs; send fewer, or narrow them.".into()));
            }
            Ok(matches)
        };
        filters.into_iter().map(search).collect()
    }

    fn candidates<'a>(&'a self, filter: &'a Filter) -> Box<dyn Iterator<Item = &'a Arc<Acl>> + 'a> {
        let on = |name: &'a str| ResourceType::ALL.iter().flat_map(move |&kind| self.applying_to(kind, name));
        match (filter.name.as_deref(), filter.principal.as_deref()) {
            (Some(name), Some(principal)) => Box::new(
                on(name).filter_map(|all| all.get(principal.as_bytes())).flat_map(Trie::values).flatten(),
            ),
            (Some(name), None) => Box::new(on(name).flat_map(Trie::values).flat_map(Trie::values).flatten()),
            (None, Some(principal)) => Box::new(self.of_principal(principal)),
            (None, None) => Box::new(self.all.iter()),
        }
    }

    /// The ACLs of each pattern that covers this resource.
    pub(crate) fn applying_to<'a>(
        &'a self,
        kind: ResourceType,
        name: &'a str,
    ) -> impl Iterator<Item = &'a ByPrincipal> {
        self.index.get(&kind).into_iter().flat_map(move |names| {
            let wildcard = names.literal.get(WILDCARD.as_bytes()).filter(|_| name != WILDCARD);
            let prefixes = names.prefixed.along(name.as_bytes()).map(|(principals, _)| principals);
            names.literal.get(name.as_bytes()).into_iter().chain(wildcard).chain(prefixes)
        })
    }

    pub(crate) fn of_principal<'a>(&'a self, principal: &'a str) -> impl Iterator<Item = &'a Arc<Acl>> {
        // It sorts before every ACL of this principal, as those have names.
        let least = Acl {
            principal: principal.into(),
            kind: ResourceType::ALL[0],
            name: String::new(),
            pattern: PatternType::Literal,
            host: String::new(),
            operation: Operation::All,
            permission: Permission::Deny,
        };
        self.all.range(Arc::new(least)..).take_while(move |acl| acl.principal == principal)
    }
}

impl PartialEq for Acls {
    fn eq(&self, other: &Acls) -> bool {
        self.all == other.all
    }
}

impl fmt::Debug for Acls {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.all.fmt(f)
    }
}
