//! Calls to a schema registry: Kasen's, or any other with Confluent's API.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use kasen_formats::framing::SchemaSource;
use kasen_formats::{Dependency, MAX_SCHEMA_BYTES, Schema, SchemaType, files};
use reqwest::Method;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::api::{Api, Refused};

const MAX_REFERENCES: usize = 1000;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Reference {
    pub name: String,
    pub subject: String,
    pub version: i32,
}

/// An answer by id has no subject, version or id.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Entry {
    #[serde(skip_serializing_if = "String::is_empty")]
    pub subject: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<i32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<i32>,
    pub schema_type: SchemaType,
    pub references: Vec<Reference>,
    #[serde(skip_serializing_if = "Value::is_null")]
    pub metadata: Value,
    #[serde(skip_serializing_if = "Value::is_null")]
    pub rule_set: Value,
    pub schema: String,
    pub deleted: bool,
}

impl Entry {
    pub fn from_file(path: &Path, schema_type: SchemaType) -> Result<Entry> {
        let read = || -> Result<String> {
            let text = std::io::read_to_string(std::io::Read::take(
                files::decoded(std::fs::File::open(path)?, None),
                MAX_SCHEMA_BYTES as u64 + 1,
            ))?;
            ensure!(text.len() <= MAX_SCHEMA_BYTES, "a schema may have at most {MAX_SCHEMA_BYTES} bytes");
            Ok(text)
        };
        Ok(Entry {
            schema_type,
            schema: read().with_context(|| format!("cannot read {}", path.display()))?,
            ..Entry::default()
        })
    }
}

#[derive(Clone)]
pub struct Registry(pub Arc<Api>);

impl Registry {
    pub async fn call<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &[&str],
        query: &[(&str, &str)],
        body: Option<Value>,
    ) -> Result<T> {
        self.0.send(method, self.0.locate(path, query)?, body.as_ref()).await
    }

    pub async fn get<T: DeserializeOwned>(&self, path: &[&str], query: &[(&str, &str)]) -> Result<T> {
        self.call(Method::GET, path, query, None).await
    }

    pub async fn version(&self, subject: &str, version: &str) -> Result<Entry> {
        self.get(
            &["subjects", subject, "versions", version],
            &[("deleted", &(version != "latest").to_string())],
        )
        .await
    }

    pub async fn by_id(&self, id: i32) -> Result<Entry> {
        Ok(Entry { id: Some(id), ..self.get(&["schemas", "ids", &id.to_string()], &[]).await? })
    }

    /// Older registries answer with the id alone.
    pub async fn register(&self, subject: &str, entry: &Entry, normalize: bool) -> Result<Entry> {
        let query = [("normalize", &*normalize.to_string())];
        self.call(Method::POST, &["subjects", subject, "versions"], &query, Some(json!(entry))).await
    }

    pub async fn compile(&self, entry: &Entry) -> Result<Schema> {
        let (mut dependencies, mut seen) = (Vec::new(), BTreeSet::new());
        self.gather(entry, &mut seen, &mut dependencies).await?;
        Schema::parse(entry.schema_type, &entry.schema, &dependencies)
            .context("the registry's schema cannot be used")
    }

    async fn gather(
        &self,
        entry: &Entry,
        seen: &mut BTreeSet<String>,
        all: &mut Vec<Dependency>,
    ) -> Result<()> {
        for Reference { name, subject, version } in &entry.references {
            ensure!(seen.len() < MAX_REFERENCES, "the schema has more than {MAX_REFERENCES} references");
            if seen.insert(name.clone()) {
                let target = self.version(subject, &version.to_string()).await?;
                Box::pin(self.gather(&target, seen, all)).await?;
                all.push(Dependency { name: name.clone(), text: target.schema });
            }
        }
        Ok(())
    }
}

impl SchemaSource for Registry {
    type Error = anyhow::Error;

    async fn schema(&self, id: i32) -> Result<Arc<Schema>> {
        self.compile(&self.by_id(id).await?).await.map(Arc::new)
    }
}

/// `None` where the registry says that there is no such thing.
pub fn if_found<T>(outcome: Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(error) if error.downcast_ref().is_some_and(|refused: &Refused| refused.status == 404) => Ok(None),
        outcome => outcome.map(Some),
    }
}
