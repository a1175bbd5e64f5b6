//! The topic `_schemas`.

use kasen_client::ConsumerRecord;
use kasen_service::{Contents, Ledger};
use kasen_wire::service_topics::SCHEMAS_TOPIC;

use crate::model::Change;
use crate::state::State;
use crate::{Result, layout};

pub type Store = Ledger<State>;
/// What to store, and what to answer once it is.
pub type Decision<T> = Result<(Vec<Change>, T)>;

impl Contents for State {
    const TOPIC: &str = SCHEMAS_TOPIC;
    const NAME: &str = "kasen-registry";
    const HOLDS: &str = "schemas";

    type Change = Change;

    fn take_in(&mut self, record: &ConsumerRecord) {
        change_of(record).into_iter().for_each(|change| self.apply(change));
    }

    fn encode(change: &Change) -> (Vec<u8>, Option<Vec<u8>>) {
        layout::encode(change)
    }
}

fn change_of(record: &ConsumerRecord) -> Option<Change> {
    let offset = record.offset;
    let change = layout::decode(record.key.as_deref().unwrap_or_default(), record.value.as_deref());
    let change = change.unwrap_or_else(|cause| {
        tracing::warn!(%offset, cause, "passing over a record of _schemas");
        layout::stray_id(record.value.as_deref())
    })?;
    if let Change::Config(subject, Some(config)) = &change
        && let Some(setting) = config.unsupported()
    {
        tracing::warn!(
            subject = subject.as_deref(),
            setting,
            "_schemas holds a setting that Kasen's registry does not have"
        );
    }
    Some(change)
}
