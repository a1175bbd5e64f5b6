//! Whether a topology would read another's state rightly.

use super::{Layout, Stored};
use crate::{Error, Result};

/// How a new topology takes over.
#[derive(Clone, Copy)]
pub(crate) enum Change<'a> {
    /// It is simply started, and finds everything where it was.
    InPlace,
    /// State is copied from a savepoint to where it now belongs, but for what is named here.
    Resume { discard: &'a [&'a str] },
}

const BY_SAVEPOINT: &str = "take a savepoint and resume from it";

impl Layout {
    pub fn check_successor(&self, new: &Layout, change: Change<'_>) -> Result<()> {
        let states = self.states.iter().map(|(name, old)| (name, old, new.states.get(name)));
        let successor = |name: &String| new.inputs.get(name).and_then(|input| input.repartition.as_ref());
        let repartitions = self.repartitions().map(|(name, old)| (name, old, successor(name)));
        let is_same = self.structure == new.structure;
        let mut reasons = Vec::from_iter(states.chain(repartitions).filter_map(|(name, old, new)| {
            Some(format!("{name} {}", objection(name, old, new, is_same, change)?))
        }));
        if let (Change::InPlace, true) = (change, reasons.is_empty()) {
            // The old stage's tasks would not be fenced by the new one's.
            let moved = self
                .inputs
                .iter()
                .filter(|(name, old)| new.inputs.get(*name).is_some_and(|new| new.stage != old.stage));
            reasons.extend(
                moved.map(|(name, _)| format!("{name} is now read by another stage; {BY_SAVEPOINT}")),
            );
        }
        if reasons.is_empty() {
            return Ok(());
        }
        Err(Error::Incompatible(format!(
            "the topology does not fit the stored state: {}",
            reasons.join(". ")
        )))
    }
}

fn objection(
    name: &str,
    old: &Stored,
    new: Option<&Stored>,
    is_same_structure: bool,
    change: Change<'_>,
) -> Option<String> {
    let is_resumed = match change {
        Change::Resume { discard } if discard.contains(&name) => return None,
        change => matches!(change, Change::Resume { .. }),
    };
    let discard = if is_resumed { "discard it" } else { "resume from a savepoint and discard it" };
    let Some(new) = new else {
        return Some(format!("is stored, but no operator has that name; give it back, or {discard}"));
    };
    let (was, is) = (&old.contents, &new.contents);
    let changed = |what: String| Some(format!("{what}; undo that, or {discard}"));
    if was.kind != is.kind {
        changed(format!("was {}, and is now {}", was.kind, is.kind))
    } else if !is.key.finds(&was.key) {
        changed(format!("had keys of {}, and now has {}", was.key, is.key))
    } else if !is.value.reads(&was.value) {
        changed(format!("has values of {}, which cannot be read as {}", was.value, is.value))
    } else if was.placement != is.placement {
        changed(format!("was partitioned by {}, and now is by {}", was.placement, is.placement))
    } else if old.partitions != new.partitions && !(was.is_movable && is_resumed) {
        let what = format!(
            "lies in {} partitions, and would now be looked for in {}",
            old.partitions, new.partitions
        );
        if was.is_movable { Some(format!("{what}; {BY_SAVEPOINT}")) } else { changed(what) }
    } else if old.stage != new.stage && !is_resumed {
        Some(format!("has moved from stage {} to {}; {BY_SAVEPOINT}", old.stage, new.stage))
    } else if !new.is_named && !is_same_structure {
        Some("is only numbered, and operators have changed; confirm which one it is by giving its operator its name with named()".into())
    } else {
        None
    }
}
