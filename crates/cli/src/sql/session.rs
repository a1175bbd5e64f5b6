//! Runs statements one by one. The properties and variables live here, since a node keeps none.

use std::io::{self, Write};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use kasen_sql::settings::Settings;
use kasen_sql::syntax::ast::Statement;
use kasen_sql::syntax::{self, Piece, Variables};
use reqwest::Method;
use serde_json::{Value, json};

use super::entity;
use super::rows::{Items, LiveTable};
use crate::Output;
use crate::api::Api;
use crate::output::{visible, write_error};

/// Of scripts that run scripts.
const MAX_DEPTH: usize = 8;

pub struct Session {
    api: Api,
    settings: Settings,
    variables: Variables,
    output: Output,
}

impl Session {
    pub fn new(api: Api, variables: Variables, output: Output) -> Session {
        Session { api, settings: Settings::default(), variables, output }
    }

    pub async fn run_file(&mut self, path: &Path, depth: usize) -> Result<()> {
        ensure!(depth <= MAX_DEPTH, "scripts run each other more than {MAX_DEPTH} deep");
        let script = super::read_file(path)?;
        Box::pin(self.run(&script, depth)).await.with_context(|| format!("in {}", path.display()))
    }

    pub async fn run(&mut self, script: &str, depth: usize) -> Result<()> {
        let pieces = syntax::split(script);
        self.check(&pieces)?;
        for piece in pieces {
            let request = self.request(piece);
            match syntax::interpret(piece, &mut self.settings, &mut self.variables)?.0 {
                Statement::Set { .. } | Statement::Define { .. } => {}
                Statement::RunScript(path) => self.run_file(path.as_ref(), depth + 1).await?,
                Statement::Select(_) => self.select(&request).await?,
                Statement::Print(_) => self.print(&request).await?,
                _ => {
                    self.ask(&request).await?.iter().try_for_each(|it| self.output.print(it, entity::show))?
                }
            }
        }
        Ok(())
    }

    /// So that a slip of the pen at the end leaves nothing half done.
    fn check(&self, pieces: &[Piece<'_>]) -> Result<()> {
        let (mut settings, mut variables) = (self.settings.clone(), self.variables.clone());
        for piece in pieces {
            // Another script may define what the rest needs.
            if let (Statement::RunScript(_), _) = syntax::interpret(*piece, &mut settings, &mut variables)? {
                break;
            }
        }
        Ok(())
    }

    /// The statement keeps its place, so that an error's line and column are the script's.
    fn request(&self, Piece { text, at }: Piece<'_>) -> Value {
        let placed =
            ["\n".repeat(at.line as usize - 1), " ".repeat(at.column as usize - 1), text.into()].concat();
        json!({ "ksql": placed, "streamsProperties": self.settings.given(), "sessionVariables": self.variables })
    }

    async fn ask(&self, request: &Value) -> Result<Vec<Value>> {
        self.api.open(Method::POST, self.api.locate(&["ksql"], &[])?, Some(request), None).await?.json().await
    }

    /// Of the streams, the tables and their columns.
    pub async fn names(&self) -> Result<Vec<String>> {
        let entities = self.ask(&json!({ "ksql": "DESCRIBE STREAMS; DESCRIBE TABLES;" })).await?;
        let sources = entities.iter().flat_map(|it| entity::list(&it["sourceDescriptions"]));
        let named = sources.flat_map(|source| entity::list(&source["fields"]).iter().chain([source]));
        Ok(named.filter_map(|it| it["name"].as_str().map(str::to_owned)).collect())
    }

    async fn select(&self, request: &Value) -> Result<()> {
        let mut answer =
            self.api.open(Method::POST, self.api.locate(&["query"], &[])?, Some(request), None).await?;
        let (mut items, mut table) = (Items::default(), LiveTable::new(self.output));
        while let Some(chunk) = answer.chunk().await? {
            items.take(&chunk)?.into_iter().try_for_each(|item| table.show(item))?;
            table.flush()?;
        }
        if !items.is_closed() {
            bail!("the node ended the query early; run it again");
        }
        table.finish()
    }

    async fn print(&self, request: &Value) -> Result<()> {
        let mut answer =
            self.api.open(Method::POST, self.api.locate(&["query"], &[])?, Some(request), None).await?;
        let mut pending = Vec::new();
        while let Some(chunk) = answer.chunk().await? {
            pending.extend_from_slice(&chunk);
            let whole = pending.iter().rposition(|byte| *byte == b'\n').map_or(0, |end| end + 1);
            for line in
                String::from_utf8_lossy(pending.drain(..whole).as_slice()).lines().filter(|it| !it.is_empty())
            {
                let text = if self.output.json { json!(line).to_string() } else { visible(line.into()) };
                writeln!(io::stdout(), "{text}").map_err(write_error)?;
            }
        }
        Ok(())
    }
}
