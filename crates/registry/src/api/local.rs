//! What the node's other services ask of the registry. Changes go the way of the routes, with their checks and their
//! audit.

use std::sync::Arc;

use kasen_formats::{Schema, SchemaType};
use kasen_http::Visitor;
use kasen_wire::access::Operation;
use serde_json::{Value, json};

use super::reading::uses;
use super::{Answer, Call, Work, deletion, perform, registration};
use crate::error::Code;
use crate::model::Version;
use crate::state::State;
use crate::{Error, Registry, Result, on_worker};

impl Registry {
    /// Without a visitor, it is for the node itself.
    pub async fn schema(&self, visitor: Option<Visitor>, id: i32) -> Result<Option<Arc<Schema>>> {
        self.run(async move |store| {
            let known = store.known().filter(|state| state.with_id(id).next().is_some());
            let state = if let Some(known) = known { known } else { store.newest().await? };
            if let Some(visitor) = visitor.filter(|_| state.with_id(id).next().is_some()) {
                uses(
                    &state,
                    &Call::new(visitor, [("id".to_owned(), id.to_string())].into(), "", Default::default())?,
                )?;
            }
            on_worker(move || state.with_id(id).next().map(|version| compiled(&state, version)).transpose())
                .await
        })
        .await
    }

    /// The ids of a subject's versions, the latest last.
    pub async fn ids(&self, subject: &str) -> Result<Vec<i32>> {
        let subject = subject.into();
        self.run(async move |store| {
            Ok(store.newest().await?.versions_of(&subject).filter(|it| !it.deleted).map(|it| it.id).collect())
        })
        .await
    }

    pub async fn register(
        &self,
        visitor: Visitor,
        subject: &str,
        kind: SchemaType,
        text: &str,
    ) -> Result<i32> {
        self.add(visitor, subject, json!({ "schemaType": kind, "schema": text })).await
    }

    /// Makes the schema with that id a version of the subject, unless it is one.
    pub async fn adopt(&self, visitor: Visitor, subject: &str, id: i32) -> Result<()> {
        if self.ids(subject).await?.contains(&id) {
            return Ok(());
        }
        let state = self.run(async |store| Ok(store.newest().await?)).await?;
        let version =
            state.with_id(id).next().ok_or_else(|| Code::SchemaNotFound.because("Schema not found"))?;
        self.add(visitor, subject, json!(version.definition)).await.map(drop)
    }

    /// Softly, and only if it is there.
    pub async fn delete_subject(&self, visitor: Visitor, subject: &str) -> Result<()> {
        if !self.ids(subject).await?.is_empty() {
            let work = Work::Change("DeleteSubject", deletion::subject);
            self.call(visitor, subject, Operation::Delete, work, Value::Null).await?;
        }
        Ok(())
    }

    async fn add(&self, visitor: Visitor, subject: &str, definition: Value) -> Result<i32> {
        let work = Work::Change("RegisterSchema", registration::register);
        match self.call(visitor, subject, Operation::Write, work, definition).await? {
            Answer::Json(answer) if let Some(id) = answer["id"].as_i64() => Ok(id as i32),
            _ => unreachable!("a registration is answered with its id"),
        }
    }

    async fn call(
        &self,
        visitor: Visitor,
        subject: &str,
        operation: Operation,
        work: Work,
        body: Value,
    ) -> Result<Answer> {
        let call = Call::new(
            visitor,
            [("subject".to_owned(), subject.to_owned())].into(),
            "",
            body.to_string().into(),
        )?;
        call.require(operation, subject)?;
        self.run(|store| perform(store, work, Arc::new(call))).await
    }
}

fn compiled(state: &State, version: &Version) -> Result<Arc<Schema>> {
    if let Some(schema) = version.compiled.get() {
        return Ok(schema.clone());
    }
    let schema = state.compile(&version.definition).map_err(Error::invalid_schema)?;
    Ok(version.compiled.get_or_init(|| Arc::new(schema)).clone())
}
