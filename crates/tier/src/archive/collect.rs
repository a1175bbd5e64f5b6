//! Deleting the objects that the committed manifest does not reach.
//!
//! Nothing goes while an uncommitted object has a greater name than the committed root. So the root with the
//! greatest name, which a restore takes, is always whole, and so is a draft whose commit is in doubt.

use std::collections::BTreeMap;
use std::mem::take;
use std::time::Duration;

use kasen_env::planted::{self, Bug};
use tokio::time::Instant;

use super::Archive;
use crate::TierError;
use crate::format::{Kind, Name};
use crate::tier::MAX_DELETES;

/// A later listing finds the rest.
const MAX_KNOWN: usize = 100_000;
/// A deposed leader that was paused may write at any time, so a home is listed again after this many graces.
const GRACES_BETWEEN_LISTINGS: u32 = 100;
const LEAST_BETWEEN_LISTINGS: Duration = Duration::from_secs(10);

pub(super) struct Garbage {
    /// With the time since which no new reader can have found it.
    known: BTreeMap<Name, Instant>,
    /// There may be more, which has been garbage since then or longer.
    suspected: Option<Instant>,
    listed: Instant,
    /// A write that failed then may land after a short grace has had its name deleted.
    doubted: Option<Instant>,
}

impl Garbage {
    pub fn new() -> Garbage {
        let now = Instant::now();
        Garbage { known: BTreeMap::new(), suspected: Some(now), listed: now, doubted: Some(now) }
    }

    pub fn add(&mut self, names: impl IntoIterator<Item = Name>) {
        let now = Instant::now();
        for name in names {
            if self.is_too_much(1) {
                return self.suspect_more();
            }
            self.known.insert(name, now);
        }
    }

    pub fn is_too_much(&self, more: usize) -> bool {
        self.known.len() + more > MAX_KNOWN
    }

    pub fn suspect_more(&mut self) {
        self.suspected = Some(Instant::now());
    }

    pub fn note_failed_write(&mut self) {
        self.doubted = Some(Instant::now());
    }

    fn have_writes_landed(&self) -> bool {
        self.doubted.is_some_and(|since| since.elapsed() >= LEAST_BETWEEN_LISTINGS)
    }

    /// If a listing is due, the time since which all that it can find has been garbage.
    fn listing_due(&self, grace: Duration) -> Option<Instant> {
        let pause = grace.saturating_mul(GRACES_BETWEEN_LISTINGS).max(LEAST_BETWEEN_LISTINGS);
        match self.suspected {
            Some(since) => (since.elapsed() >= grace && !self.is_too_much(1)).then_some(since),
            None if grace < LEAST_BETWEEN_LISTINGS && self.have_writes_landed() => Some(self.listed),
            None => (self.listed.elapsed() >= pause).then_some(self.listed),
        }
    }
}

impl Archive {
    /// Deletes what has been garbage for `grace`, and returns true once none is known or suspected.
    /// Any draft that was not accepted counts as refused. With no manifest, all is garbage.
    pub async fn collect(&mut self, grace: Duration) -> Result<bool, TierError> {
        if self.copying.is_some() {
            return Ok(false);
        }
        self.contents.clear();
        self.garbage.add(take(&mut self.written));
        if let Some(since) = self.garbage.listing_due(grace) {
            self.find_strays(since).await?;
        }
        if self.is_outranked() {
            return Ok(false);
        }
        let due =
            self.garbage.known.iter().filter(|(_, since)| since.elapsed() >= grace).map(|(name, _)| *name);
        let (roots, mut others): (Vec<_>, Vec<_>) = due.partition(|name| name.kind == Kind::Root);
        self.delete(&roots).await?;
        // Without a committed root, one that is still in its grace is the newest, and must stay whole.
        if self.committed.is_none() && self.garbage.known.keys().any(|name| name.kind == Kind::Root) {
            others.clear();
        }
        self.delete(&others).await?;
        Ok(self.garbage.known.is_empty() && self.garbage.suspected.is_none())
    }

    /// If so, `trim` writes a newer root, even with nothing else to change.
    pub(super) fn is_outranked(&self) -> bool {
        let greatest = self.garbage.known.last_key_value().map(|(name, _)| *name);
        self.root_name().is_some_and(|root| greatest > Some(root))
    }

    pub(super) async fn delete(&mut self, names: &[Name]) -> Result<(), TierError> {
        for some in names.chunks(MAX_DELETES) {
            let paths = Vec::from_iter(some.iter().map(|name| self.home.path(*name).to_string()));
            self.tier.delete(&paths).await?;
            for name in some {
                self.garbage.known.remove(name);
            }
        }
        Ok(())
    }

    async fn find_strays(&mut self, since: Instant) -> Result<(), TierError> {
        let mut reached = Vec::from_iter(self.root_name());
        if let Some(root) = self.root() {
            reached.extend(root.names());
            for page in &root.pages {
                reached.extend(self.tier.load_page(&self.home, page).await?.names());
            }
        }
        reached.sort_unstable();

        let Archive { tier, home, epoch, sequence, garbage, .. } = self;
        let (mut is_complete, ends_doubt) = (true, garbage.have_writes_landed());
        let note = |path: String| {
            // A later leader's objects are reached by manifests that this one cannot know.
            let stray =
                home.name_of(&path).filter(|it| it.epoch <= *epoch && reached.binary_search(it).is_err());
            let Some(name) = stray.filter(|_| !planted::has(Bug::OverlookStrays)) else { return true };
            if name.epoch == *epoch {
                *sequence = name.sequence.max(*sequence);
            }
            // Roots are few, and no other object may go before them.
            if name.kind == Kind::Root || !garbage.is_too_much(1) {
                garbage.known.entry(name).or_insert(since);
            } else {
                is_complete = false;
            }
            true
        };
        tier.list(home.as_str(), note).await?;
        (garbage.suspected, garbage.listed) = ((!is_complete).then_some(since), Instant::now());
        garbage.doubted.take_if(|_| ends_doubt);
        Ok(())
    }
}
