//! Inodes, the names that lead to them, and which names a power loss would keep.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, ErrorKind};
use std::path::{Component, Path, PathBuf};

use super::contents::{Contents, Luck};
use crate::sim::SimRandom;

pub type Inode = usize;
const ROOT: Inode = 0;

/// A name in a directory.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Entry {
    dir: Inode,
    name: String,
}

type Names = BTreeMap<Entry, Inode>;

/// Names set or removed together. A rename has two, and a crash never parts them.
struct Change(Vec<(Entry, Option<Inode>)>);

impl Change {
    fn apply(&self, names: &mut Names) {
        for (entry, inode) in &self.0 {
            match inode {
                Some(inode) => names.insert(entry.clone(), *inode),
                None => names.remove(entry),
            };
        }
    }

    fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.0.iter().map(|(entry, _)| entry)
    }
}

#[derive(Default)]
pub struct Tree {
    /// Every inode that is not here is a directory.
    pub files: BTreeMap<Inode, Contents>,
    last_inode: Inode,
    names: Names,
    durable_names: Names,
    unsynced: Vec<Change>,
}

impl Tree {
    pub fn find(&self, path: &Path) -> io::Result<Inode> {
        path.components().try_fold(ROOT, |dir, component| match component {
            Component::RootDir | Component::CurDir => Ok(dir),
            _ if self.files.contains_key(&dir) => Err(ErrorKind::NotADirectory.into()),
            name => {
                let entry = Entry { dir, name: name.as_os_str().to_string_lossy().into_owned() };
                self.get(&entry).ok_or(ErrorKind::NotFound.into())
            }
        })
    }

    pub fn find_dir(&self, path: &Path) -> io::Result<Inode> {
        let inode = self.find(path)?;
        if self.is_dir(inode) { Ok(inode) } else { Err(ErrorKind::NotADirectory.into()) }
    }

    pub fn find_file(&self, path: &Path) -> io::Result<Inode> {
        let inode = self.find(path)?;
        if self.is_dir(inode) { Err(ErrorKind::IsADirectory.into()) } else { Ok(inode) }
    }

    /// Where `path` is, or would be.
    pub fn entry(&self, path: &Path) -> io::Result<Entry> {
        let (parent, name) = path.parent().zip(path.file_name()).ok_or(ErrorKind::InvalidInput)?;
        Ok(Entry { dir: self.find_dir(parent)?, name: name.to_string_lossy().into_owned() })
    }

    pub fn get(&self, entry: &Entry) -> Option<Inode> {
        self.names.get(entry).copied()
    }

    pub fn is_dir(&self, inode: Inode) -> bool {
        !self.files.contains_key(&inode)
    }

    pub fn file(&mut self, inode: Inode) -> &mut Contents {
        self.files.get_mut(&inode).expect("an open file keeps its inode")
    }

    pub fn children(&self, dir: Inode) -> impl Iterator<Item = (&str, Inode)> {
        let from_first = self.names.range(Entry { dir, name: String::new() }..);
        from_first.take_while(move |(entry, _)| entry.dir == dir).map(|(entry, inode)| (&*entry.name, *inode))
    }

    /// Everything under `top`, and `top` itself, with each directory after what it holds.
    pub fn walk(&self, top: &Path) -> io::Result<Vec<(PathBuf, Inode)>> {
        let inode = self.find(top)?;
        let mut found = Vec::new();
        for (name, _) in self.children(inode) {
            found.extend(self.walk(&top.join(name))?);
        }
        found.push((top.to_owned(), inode));
        Ok(found)
    }

    pub fn named_inodes(&self) -> impl Iterator<Item = Inode> {
        self.names.values().copied()
    }

    pub fn create_dir(&mut self, entry: Entry) -> Inode {
        self.last_inode += 1;
        self.change(Change(vec![(entry, Some(self.last_inode))]));
        self.last_inode
    }

    pub fn create_file(&mut self, entry: Entry) -> Inode {
        let inode = self.create_dir(entry);
        self.files.insert(inode, Contents::default());
        inode
    }

    pub fn remove(&mut self, entry: Entry) {
        self.change(Change(vec![(entry, None)]));
    }

    pub fn rename(&mut self, from: Entry, to: Entry) -> io::Result<()> {
        let moved = self.get(&from).ok_or(ErrorKind::NotFound)?;
        if let Some(replaced) = self.get(&to).filter(|replaced| *replaced != moved) {
            match (self.is_dir(moved), self.is_dir(replaced)) {
                (false, true) => return Err(ErrorKind::IsADirectory.into()),
                (true, false) => return Err(ErrorKind::NotADirectory.into()),
                _ if self.children(replaced).next().is_some() => {
                    return Err(ErrorKind::DirectoryNotEmpty.into());
                }
                _ => {}
            }
        }
        self.change(Change(vec![(from, None), (to, Some(moved))]));
        Ok(())
    }

    fn change(&mut self, change: Change) {
        change.apply(&mut self.names);
        self.unsynced.push(change);
    }

    pub fn sync_dir(&mut self, dir: Inode) {
        // A rename between directories takes with it what went before in both.
        let mut dirs = BTreeSet::from([dir]);
        let (mut synced, mut left) = (Vec::new(), Vec::new());
        while let Some(change) = self.unsynced.pop() {
            if change.entries().any(|entry| dirs.contains(&entry.dir)) {
                dirs.extend(change.entries().map(|entry| entry.dir));
                synced.push(change);
            } else {
                left.push(change);
            }
        }
        synced.iter().rev().for_each(|change| change.apply(&mut self.durable_names));
        self.unsynced.extend(left.into_iter().rev());
    }

    /// Returns how many changes of name were lost.
    pub fn lose_power(&mut self, random: &SimRandom) -> u64 {
        let survivors = Luck::draw(random).survivors(self.unsynced.len(), random);
        // Changes to one name keep their order: once one is lost, so are the later ones.
        let mut stale = BTreeSet::new();
        let mut lost = 0;
        for (change, survives) in self.unsynced.drain(..).zip(survivors) {
            if survives && !change.entries().any(|entry| stale.contains(entry)) {
                change.apply(&mut self.durable_names);
            } else {
                stale.extend(change.entries().cloned());
                lost += 1;
            }
        }
        self.names.clone_from(&self.durable_names);

        let everything = self.walk(Path::new("/")).expect("the root always exists");
        let reachable: BTreeSet<Inode> = everything.into_iter().map(|(_, inode)| inode).collect();
        self.files.retain(|inode, _| reachable.contains(inode));
        self.names.retain(|entry, _| reachable.contains(&entry.dir));
        self.durable_names.clone_from(&self.names);
        lost
    }
}
