//! The cluster's ACLs, indexed by resource type, principal, name and host. So a check meets no other
//! principal's ACLs.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use imbl::OrdSet;
use kasen_wire::access::ResourceType;
use kasen_wire::{ApiError, ErrorCode};

use crate::entry::invalid;
use crate::host::HostKey;
use crate::patterns::Patterns;
use crate::trie::Trie;
use crate::{Acl, Filter};

pub const MAX_ACLS: usize = 100_000;
/// Of all names, principals and hosts together, which keeps a snapshot small enough to send.
const MAX_TEXT_BYTES: usize = 32 << 20;
/// What the filters of one request may look at, and may find. Every other change waits meanwhile.
const MAX_COMPARISONS: usize = 10_000_000;
const MAX_FOUND: usize = MAX_ACLS;

pub(crate) type ByHost = Trie<Vec<Arc<Acl>>>;

/// Of one resource type.
#[derive(Clone, Default)]
struct Index {
    by_principal: Trie<Patterns<ByHost>>,
    /// How many ACLs each pattern has.
    counts: Patterns<i32>,
}

/// Cheap to clone, and a change copies only what it touches.
#[derive(Clone, Default)]
pub struct Acls {
    all: OrdSet<Arc<Acl>>,
    index: Arc<BTreeMap<ResourceType, Index>>,
    text_bytes: usize,
}

impl Acls {
    pub fn insert(&mut self, acl: &Arc<Acl>) {
        if self.all.insert(acl.clone()).is_none() {
            self.text_bytes += acl.text_bytes();
            self.update_index(acl, 1, |siblings| siblings.push(acl.clone()));
        }
    }

    pub fn remove(&mut self, acl: &Acl) {
        if self.all.remove(acl).is_some() {
            self.text_bytes -= acl.text_bytes();
            self.update_index(acl, -1, |siblings| siblings.retain(|other| **other != *acl));
        }
    }

    fn update_index(&mut self, acl: &Acl, growth: i32, change: impl FnOnce(&mut Vec<Arc<Acl>>)) {
        let index = Arc::make_mut(&mut self.index).entry(acl.kind).or_default();
        index.counts.update(acl, |count| {
            *count += growth;
            *count > 0
        });
        index.by_principal.update(acl.principal.as_bytes(), |patterns| {
            patterns.update(acl, |hosts| {
                hosts.update(HostKey::of_pattern(&acl.host).as_bytes(), |siblings| {
                    change(siblings);
                    !siblings.is_empty()
                });
                !hosts.is_empty()
            });
            !patterns.is_empty()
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
        let Some(principal) = &filter.principal else { return Box::new(self.all.iter()) };
        let own = ResourceType::ALL.iter().filter_map(|&kind| self.of_principal(kind, principal));
        match &filter.name {
            Some(name) => Box::new(own.flat_map(|own| own.covering(name)).flat_map(Trie::values).flatten()),
            None => Box::new(own.flat_map(Patterns::values).flat_map(Trie::values).flatten()),
        }
    }

    pub(crate) fn of_principal(&self, kind: ResourceType, principal: &str) -> Option<&Patterns<ByHost>> {
        self.index.get(&kind)?.by_principal.get(principal.as_bytes())
    }

    /// Whether any ACL, of any principal, applies to this resource.
    pub(crate) fn is_guarded(&self, kind: ResourceType, name: &str) -> bool {
        self.index.get(&kind).is_some_and(|index| index.counts.covering(name).next().is_some())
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
