//! The registry's contents at one offset of the topic. A copy costs nothing, so requests read without a lock.

use std::hash::{BuildHasher, Hash, RandomState};
use std::sync::{Arc, LazyLock};

use imbl::{OrdMap, OrdSet};

use crate::model::{Change, Config, Definition, Mode, Place, Subject, Version};

/// With a key that callers cannot know, so that they cannot make two collide.
pub fn digest(value: impl Hash) -> u64 {
    static KEY: LazyLock<RandomState> = LazyLock::new(RandomState::new);
    KEY.hash_one(value)
}

#[derive(Clone, Default)]
pub struct State {
    versions: OrdMap<Place, Arc<Version>>,
    by_id: OrdSet<(i32, Place)>,
    by_digest: OrdSet<(u64, Place)>,
    /// What is referred to, and from where.
    by_target: OrdSet<(Place, Place)>,
    pub configs: OrdMap<Option<Subject>, Config>,
    pub modes: OrdMap<Option<Subject>, Mode>,
    pub highest_id: i32,
    pub retired: OrdMap<i32, String>,
}

impl State {
    /// The only place where it changes.
    pub fn apply(&mut self, change: Change) {
        match change {
            Change::Version(place, version) => self.set(place, version),
            Change::Config(subject, Some(config)) => drop(self.configs.insert(subject, config)),
            Change::Config(subject, None) => drop(self.configs.remove(&subject)),
            Change::Mode(subject, Some(mode)) => drop(self.modes.insert(subject, mode)),
            Change::Mode(subject, None) => drop(self.modes.remove(&subject)),
            Change::HighestId(id) => self.highest_id = self.highest_id.max(id),
            Change::Retired(id, fingerprint) => drop(self.retired.insert(id, fingerprint)),
            Change::SubjectDeleted((subject, last)) => {
                for version in self.clone().versions_of(&subject).filter(|it| it.version <= last) {
                    self.set(
                        version.place(),
                        Some(Arc::new(Version { deleted: true, ..Version::clone(version) })),
                    );
                }
            }
            Change::SubjectCleared(subject) => {
                let is_meant = |it: &&Arc<Version>| {
                    it.deleted && subject.as_ref().is_none_or(|name| *name == it.subject)
                };
                self.clone().all().filter(is_meant).for_each(|version| self.set(version.place(), None));
            }
        }
    }

    fn set(&mut self, place: Place, version: Option<Arc<Version>>) {
        if let Some(old) = self.versions.remove(&place) {
            self.by_id.remove(&(old.id, place.clone()));
            self.by_digest.remove(&(digest(&old.definition), place.clone()));
            for reference in &old.definition.references {
                self.by_target.remove(&(reference.place(), place.clone()));
            }
        }
        let Some(new) = version else { return };
        self.highest_id = self.highest_id.max(new.id);
        self.by_id.insert((new.id, place.clone()));
        self.by_digest.insert((digest(&new.definition), place.clone()));
        self.by_target.extend(new.definition.references.iter().map(|it| (it.place(), place.clone())));
        self.versions.insert(place, new);
    }

    // All of these include versions that are softly deleted.

    pub fn all(&self) -> impl Iterator<Item = &Arc<Version>> {
        self.versions.values()
    }

    pub fn version(&self, place: &Place) -> Option<&Arc<Version>> {
        self.versions.get(place)
    }

    /// Oldest first.
    pub fn versions_of(&self, subject: &Subject) -> impl DoubleEndedIterator<Item = &Arc<Version>> + use<'_> {
        self.versions
            .range((subject.clone(), i32::MIN)..=(subject.clone(), i32::MAX))
            .map(|(_, version)| version)
    }

    pub fn with_id(&self, id: i32) -> impl Iterator<Item = &Arc<Version>> {
        self.indexed(&self.by_id, id)
    }

    pub fn with_id_in(&self, id: i32, subject: &str) -> Option<&Arc<Version>> {
        let (found, place) = self.by_id.get_next(&(id, (subject.into(), i32::MIN)))?;
        (*found == id && *place.0 == *subject).then(|| &self.versions[place])
    }

    pub fn with_definition(&self, definition: &Definition) -> Option<&Arc<Version>> {
        self.indexed(&self.by_digest, digest(definition)).find(|version| version.definition == *definition)
    }

    pub fn referring_to(&self, place: Place) -> impl Iterator<Item = &Arc<Version>> {
        self.indexed(&self.by_target, place)
    }

    fn indexed<'a, K: Ord + Clone>(
        &'a self,
        index: &'a OrdSet<(K, Place)>,
        key: K,
    ) -> impl Iterator<Item = &'a Arc<Version>> {
        let found = index.range((key.clone(), (Subject::default(), i32::MIN))..);
        found.take_while(move |(other, _)| *other == key).map(|(_, place)| &self.versions[place])
    }

    /// The newest that is not deleted.
    pub fn latest(&self, subject: &Subject) -> Option<&Arc<Version>> {
        self.versions_of(subject).rfind(|version| !version.deleted)
    }

    /// With the registry's settings and the defaults beneath it.
    pub fn config(&self, subject: Option<&Subject>) -> Config {
        let defaults = Config { compatibility_level: Some(Default::default()), ..Config::default() };
        [None, subject.cloned()]
            .iter()
            .filter_map(|scope| self.configs.get(scope))
            .fold(defaults, |below, it| it.over(&below))
    }

    pub fn mode(&self, subject: Option<&Subject>) -> Mode {
        match self.modes.get(&None).copied().unwrap_or_default() {
            Mode::ReadOnlyOverride => Mode::ReadOnlyOverride,
            global => self.modes.get(&subject.cloned()).copied().unwrap_or(global),
        }
    }
}
