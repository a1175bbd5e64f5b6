//! Checking the records of a produced batch against the schemas that they name.

use std::pin::Pin;
use std::sync::Arc;

use bytes::Bytes;
use kasen_formats::{Schema, SchemaType, framing};
use kasen_wire::records::{Batch, BatchError, Compression};
use kasen_wire::validation::{Depth, Judge, Rejection, Rule, Strategy, Validation};
use kasen_wire::{ApiError, ErrorCode};

use crate::model::Version;
use crate::state::State;
use crate::store::Store;
use crate::{Registry, on_worker};

/// The rest of the batch is not looked at.
const MAX_NAMED_RECORDS: usize = 100;
/// Of one batch, whose lookups are remembered.
const MAX_KNOWN_IDS: usize = 16;

impl Judge for Registry {
    fn judge<'a>(
        &'a self,
        topic: &'a Arc<str>,
        rules: Validation,
        batch: &'a Bytes,
    ) -> Pin<Box<dyn Future<Output = Result<(), Rejection>> + Send + 'a>> {
        Box::pin(async move {
            let known = self.running().ok().and_then(|running| running.store.known());
            if known.is_some_and(|state| {
                Trial { state: &state, topic, is_hasty: true }.batch(rules, batch).is_ok()
            }) {
                return Ok(());
            }
            let (topic, batch) = (topic.clone(), batch.clone());
            self.run(|store| thoroughly(store, topic, rules, batch)).await.unwrap_or_else(|error| {
                // Every client retries this one.
                let message = format!("the records cannot be validated now: {}", error.message);
                Err(ApiError::new(ErrorCode::NOT_ENOUGH_REPLICAS, message).into())
            })
        })
    }
}

async fn thoroughly(
    store: Arc<Store>,
    topic: Arc<str>,
    rules: Validation,
    batch: Bytes,
) -> crate::Result<Result<(), Rejection>> {
    let attempt = |state: Arc<State>| {
        let (topic, batch) = (topic.clone(), batch.clone());
        on_worker(move || {
            crate::Result::Ok(Trial { state: &state, topic: &topic, is_hasty: false }.batch(rules, &batch))
        })
    };
    if let Some(state) = store.known()
        && attempt(state).await?.is_ok()
    {
        return Ok(Ok(()));
    }
    // The schema may have been registered through another node a moment ago.
    attempt(store.newest().await?).await
}

struct Trial<'a> {
    state: &'a State,
    topic: &'a str,
    /// On the broker's own thread. It does only what is quick, and a failure says nothing.
    is_hasty: bool,
}

/// The keys of a batch, or its values.
struct Side<'a> {
    name: &'static str,
    rule: Rule,
    /// Each with the schema, if more than the id is looked at.
    known: Vec<(i32, Option<&'a Schema>)>,
}

impl<'a> Trial<'a> {
    fn batch(&self, rules: Validation, bytes: &[u8]) -> Result<(), Rejection> {
        let broken = |error: BatchError| Rejection::from(ApiError::from(error));
        let batch = Batch::parse(bytes).map_err(broken)?;
        if self.is_hasty && batch.compression() != Compression::None {
            return Err(ApiError::from(ErrorCode::NOT_ENOUGH_REPLICAS).into());
        } else if !self.is_hasty {
            // Damage on the way is worth a retry, and an invalid record is not.
            batch.verify_checksum().map_err(broken)?;
        }
        let side = |name, rule: Option<Rule>| rule.map(|rule| Side { name, rule, known: Vec::new() });
        let mut sides = [side("key", rules.key), side("value", rules.value)];
        let (mut faults, mut scratch) = (Vec::new(), Vec::new());
        for (index, record) in (0..).zip(batch.records(&mut scratch).map_err(broken)?) {
            let record = record.map_err(broken)?;
            for (side, bytes) in sides.iter_mut().zip([record.key, record.value]) {
                if let Some((side, bytes)) = side.as_mut().zip(bytes)
                    && let Err(cause) = self.field(side, bytes)
                {
                    faults.push((index, format!("its {} {cause}", side.name)));
                    break;
                }
            }
            if faults.len() >= if self.is_hasty { 1 } else { MAX_NAMED_RECORDS } {
                break;
            }
        }
        let Some((index, cause)) = faults.first() else { return Ok(()) };
        let message =
            format!("record {index} of the batch is refused by the topic's schema validation: {cause}");
        Err(Rejection { error: ApiError::new(ErrorCode::INVALID_RECORD, message), records: faults })
    }

    fn field(&self, side: &mut Side<'a>, bytes: &[u8]) -> Result<(), String> {
        let (id, framed) = framing::split(bytes).map_err(|error| format!("is unfit: {error}"))?;
        let schema = match side.known.iter().find(|(known, _)| *known == id) {
            Some((_, schema)) => *schema,
            None => {
                let schema = self.look_up(side, id)?;
                side.known.truncate(MAX_KNOWN_IDS - 1);
                side.known.push((id, schema));
                schema
            }
        };
        let Some(schema) = schema else { return Ok(()) };
        let unfit = |error| format!("does not fit schema {id}: {error}");
        let (message, payload) = schema.open(framed).map_err(unfit)?;
        let record_name =
            || schema.record_name(message).ok_or_else(|| format!("has schema {id}, which names no record"));
        match side.rule.strategy {
            Strategy::TopicName => {}
            Strategy::RecordName => _ = self.in_subject(id, record_name()?)?,
            Strategy::TopicRecordName => {
                _ = self.in_subject(id, &format!("{}-{}", self.topic, record_name()?))?
            }
        }
        if side.rule.depth == Depth::Full { schema.validate(message, payload).map_err(unfit) } else { Ok(()) }
    }

    fn look_up(&self, side: &Side<'a>, id: i32) -> Result<Option<&'a Schema>, String> {
        let mut version =
            self.state.with_id(id).next().ok_or_else(|| format!("has the unknown schema id {id}"))?;
        if side.rule.strategy == Strategy::TopicName {
            version = self.in_subject(id, &format!("{}-{}", self.topic, side.name))?;
            if side.rule.depth == Depth::Id {
                return Ok(None);
            }
        }
        if self.is_hasty
            && (version.compiled.get().is_none() || version.definition.schema_type != SchemaType::Avro)
        {
            return Err(String::new());
        }
        if let Some(schema) = version.compiled.get() {
            return Ok(Some(schema));
        }
        // A failure is not kept, since a copy of the topic may bring a reference later.
        let compiled = self.state.compile(&version.definition);
        let schema =
            compiled.map_err(|cause| format!("has schema {id}, which cannot be compiled: {cause}"))?;
        Ok(Some(version.compiled.get_or_init(|| Arc::new(schema))))
    }

    fn in_subject(&self, id: i32, subject: &str) -> Result<&'a Arc<Version>, String> {
        let found = self.state.with_id_in(id, subject);
        found.ok_or_else(|| format!("has schema {id}, which is not registered under the subject {subject}"))
    }
}
