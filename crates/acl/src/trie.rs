//! A radix tree whose clones share their nodes. It finds every prefix of a key in one walk.

use std::sync::Arc;

#[derive(Clone)]
pub struct Trie<T> {
    /// The part of the key between the parent and this node. Only a root's is empty.
    label: Box<[u8]>,
    value: Option<T>,
    /// Sorted by the first byte of their labels, which is repeated here to spare a search the pointers.
    children: Vec<(u8, Arc<Trie<T>>)>,
}

impl<T> Default for Trie<T> {
    fn default() -> Trie<T> {
        Trie { label: Box::default(), value: None, children: Vec::new() }
    }
}

impl<T> Trie<T> {
    pub fn is_empty(&self) -> bool {
        self.value.is_none() && self.children.is_empty()
    }

    /// The value under the empty key, if there is no other.
    pub fn sole_root(&self) -> Option<&T> {
        self.value.as_ref().filter(|_| self.children.is_empty())
    }

    pub fn get(&self, key: &[u8]) -> Option<&T> {
        self.along(key).find(|(_, is_whole)| *is_whole).map(|(value, _)| value)
    }

    /// The value of each prefix of `key`, and whether that is the whole key.
    pub fn along<'a>(&'a self, mut key: &[u8]) -> impl Iterator<Item = (&'a T, bool)> {
        let mut next = Some(self);
        std::iter::from_fn(move || {
            loop {
                let node = next.take()?;
                let is_whole = key.is_empty();
                if let Some(Ok(place)) = key.first().map(|&first| node.place_of(first))
                    && let child = &*node.children[place].1
                    && let Some(rest) = key.strip_prefix(&*child.label)
                {
                    (next, key) = (Some(child), rest);
                }
                if let Some(value) = &node.value {
                    return Some((value, is_whole));
                }
            }
        })
    }

    pub fn values(&self) -> impl Iterator<Item = &T> {
        let mut waiting = vec![self];
        let nodes = std::iter::from_fn(move || {
            let node = waiting.pop()?;
            waiting.extend(node.children.iter().rev().map(|(_, child)| &**child));
            Some(node)
        });
        nodes.filter_map(|node| node.value.as_ref())
    }

    fn place_of(&self, first: u8) -> Result<usize, usize> {
        self.children.binary_search_by_key(&first, |&(byte, _)| byte)
    }
}

impl<T: Clone + Default> Trie<T> {
    /// Edits the value under `key`, which starts as the default. `change` says whether to keep it.
    pub fn update(&mut self, key: &[u8], change: impl FnOnce(&mut T) -> bool) {
        let Some(&first) = key.first() else {
            if !change(self.value.get_or_insert_default()) {
                self.value = None;
            }
            return;
        };
        let place = self.place_of(first).unwrap_or_else(|place| {
            self.children.insert(place, (first, Arc::new(Trie { label: key.into(), ..Trie::default() })));
            place
        });
        let child = Arc::make_mut(&mut self.children[place].1);
        let shared = child.label.iter().zip(key).take_while(|(ours, theirs)| ours == theirs).count();
        if shared < child.label.len() {
            child.split(shared);
        }
        child.update(&key[shared..], change);
        match (&child.value, child.children.len()) {
            (None, 0) => drop(self.children.remove(place)),
            (None, 1) => child.merge(),
            _ => {}
        }
    }

    fn split(&mut self, at: usize) {
        let upper = Trie { label: self.label[..at].into(), ..Trie::default() };
        let mut lower = std::mem::replace(self, upper);
        lower.label = lower.label[at..].into();
        self.children = vec![(lower.label[0], Arc::new(lower))];
    }

    fn merge(&mut self) {
        let lower = Arc::unwrap_or_clone(self.children.remove(0).1);
        *self = Trie { label: [&*self.label, &*lower.label].concat().into(), ..lower };
    }
}
