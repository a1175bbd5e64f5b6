//! A value for each literal name and each prefix.

use kasen_wire::access::PatternType;

use crate::Acl;
use crate::entry::WILDCARD;
use crate::trie::Trie;

#[derive(Clone, Default)]
pub struct Patterns<T> {
    literal: Trie<T>,
    prefixed: Trie<T>,
}

impl<T: Clone + Default> Patterns<T> {
    pub fn is_empty(&self) -> bool {
        self.literal.is_empty() && self.prefixed.is_empty()
    }

    /// The value of each pattern that covers this name.
    pub fn covering<'a>(&'a self, name: &str) -> impl Iterator<Item = &'a T> {
        let wildcard = self.literal.get(WILDCARD.as_bytes()).filter(|_| name != WILDCARD);
        let prefixes = self.prefixed.along(name.as_bytes()).map(|(value, _)| value);
        self.literal.get(name.as_bytes()).into_iter().chain(wildcard).chain(prefixes)
    }

    pub fn values(&self) -> impl Iterator<Item = &T> {
        self.literal.values().chain(self.prefixed.values())
    }

    /// Like [`Trie::update`], for the pattern of this ACL.
    pub fn update(&mut self, acl: &Acl, change: impl FnOnce(&mut T) -> bool) {
        let trie = if acl.pattern == PatternType::Prefixed { &mut self.prefixed } else { &mut self.literal };
        trie.update(acl.name.as_bytes(), change);
    }
}
