//! The converters whose records name a schema of the registry.

use std::sync::Arc;
use std::time::Duration;

use kasen_formats::{SchemaType, Selection, framing};
use serde_json::Value as Json;
use tokio::time::Instant;

use super::outline::schema_of;
use super::{Recent, avro, json_schema, protobuf};
use crate::data::{Data, Schema};
use crate::plugin::{Error, Explain, Result, Settings};
use crate::task::Task;
use crate::{fail, reject};

/// How soon `use.latest.version` notices a new version.
const LATEST_LASTS: Duration = Duration::from_secs(10);

type Compiled = Arc<kasen_formats::Schema>;
type SubjectAndSchema = (String, Option<Arc<Schema>>);

pub struct Registered {
    kind: SchemaType,
    uses_latest: bool,
    written: Recent<SubjectAndSchema, (i32, Compiled)>,
    written_since: Instant,
    by_id: Recent<i32, Compiled>,
    /// By id and message.
    read: Recent<(i32, usize), Option<Arc<Schema>>>,
}

/// Only a schema that the registry finds at fault is the record's fault.
fn refusal(error: kasen_registry::Error) -> Error {
    let message = format!("the registry says: {}", error.message);
    if error.code.status() == 422 { Error::record(message) } else { Error::new(message) }
}

impl Registered {
    pub fn new(kind: SchemaType, settings: &Settings) -> Result<Registered> {
        let uses_latest = settings.flag("use.latest.version");
        if !uses_latest && !settings.flag("auto.register.schemas") {
            return Err(
                settings.fault("auto.register.schemas", "without it, use.latest.version must be true")
            );
        }
        let (written, by_id, read) = Default::default();
        Ok(Registered { kind, uses_latest, written, written_since: Instant::now(), by_id, read })
    }

    pub async fn encode(
        &mut self,
        task: &Task,
        subject: String,
        data: &Data,
        out: &mut Vec<u8>,
    ) -> Result<()> {
        let mut data = std::borrow::Cow::Borrowed(data);
        if self.uses_latest {
            data = std::borrow::Cow::Owned(data.meaning()?.into());
            if self.written_since.elapsed() > LATEST_LASTS {
                (self.written, self.written_since) = (Recent::default(), Instant::now());
            }
        } else if data.schema.is_none() {
            let (schema, value) = data.into_owned().typed()?;
            data = std::borrow::Cow::Owned(Data::new(schema, value));
        }
        let key = (subject, data.schema.clone());
        let (id, compiled) = match self.written.find(|it| *it == key) {
            Some(known) => known,
            None => {
                let found = self.look_up(task, &key.0, key.1.as_deref()).await?;
                self.written.add(key, found)
            }
        };
        out.extend(framing::head(*id, compiled, 0));
        match data.schema.as_ref().filter(|_| self.kind == SchemaType::Protobuf) {
            Some(schema) => compiled.encode(0, &schema.meaning(&data.value, protobuf::is_known)?, out),
            None => compiled.encode(0, &data.value, out),
        }
        .of_record()
    }

    async fn look_up(&self, task: &Task, subject: &str, schema: Option<&Schema>) -> Result<(i32, Compiled)> {
        let (registry, owner) = (&task.node.site.registry, task.owner.clone());
        let Some(schema) = schema else {
            let Some(id) = registry.ids(subject).await.map_err(refusal)?.pop() else {
                fail!("use.latest.version is set, and the subject {subject} has no schema")
            };
            return match registry.schema(Some(owner), id).await.map_err(refusal)? {
                Some(compiled) if compiled.kind() == self.kind => Ok((id, compiled)),
                _ => fail!("the latest schema of {subject} is not {}", self.kind),
            };
        };
        let text = match self.kind {
            SchemaType::Avro => avro::text(schema),
            SchemaType::Json => json_schema::text(schema),
            SchemaType::Protobuf => protobuf::text(schema)?,
        };
        let compiled =
            kasen_formats::Schema::parse(self.kind, &text, &[]).of_record().within("its schema")?;
        let id =
            registry.register(owner, subject, self.kind, &text).await.map_err(refusal).within(subject)?;
        Ok((id, compiled.into()))
    }

    pub async fn decode(&mut self, task: &Task, bytes: &[u8]) -> Result<Data> {
        let (id, rest) = framing::split(bytes).of_record()?;
        let compiled = match self.by_id.find(|it| *it == id) {
            Some(known) => known,
            None => {
                match task.node.site.registry.schema(Some(task.owner.clone()), id).await.map_err(refusal)? {
                    Some(compiled) if compiled.kind() == self.kind => self.by_id.add(id, compiled),
                    Some(compiled) => reject!(
                        "its schema {id} is {}, and the converter's are {}",
                        compiled.kind(),
                        self.kind
                    ),
                    None => reject!("the registry has no schema {id}"),
                }
            }
        };
        let (message, payload) = compiled.open(rest).of_record()?;
        let value = compiled.decode(message, payload, &Selection::ALL).of_record()?;
        let schema = match self.read.find(|it| *it == (id, message)) {
            Some(known) => known,
            None => self.read.add((id, message), translate(compiled, message).map(Arc::new)),
        };
        // What a connector's schema cannot say, such as a member that a JSON Schema leaves open, goes on without one.
        let typed =
            schema.as_ref().and_then(|it| Some(Data::new(it.clone(), it.conform(value.clone()).ok()?)));
        Ok(typed.unwrap_or_else(|| value.into()))
    }
}

fn translate(compiled: &kasen_formats::Schema, message: usize) -> Option<Schema> {
    let (outline, document) =
        (compiled.outline(message), || serde_json::from_str::<Json>(&compiled.text(false)).ok());
    match compiled.kind() {
        SchemaType::Avro => document().and_then(|it| schema_of(&outline, &it, &avro::Records::of(&it))),
        SchemaType::Json => schema_of(&outline, &document()?, &json_schema::Annotations),
        SchemaType::Protobuf => {
            Some(schema_of(&outline, &Json::Null, &protobuf::Bare)?.named(compiled.record_name(message)?))
        }
    }
}
