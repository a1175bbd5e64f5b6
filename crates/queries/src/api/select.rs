//! `/query` and `/query-stream`.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use kasen_http::Tenure;
use kasen_sql::define::{Cluster, Need};
use kasen_sql::plan::{self, Pull, Purpose};
use kasen_sql::syntax::ast::{Print, Query, Statement};
use kasen_sql::{Reason, Result, Row};
use tokio::sync::mpsc;
use tokio::time::timeout;

use super::render::{Ending, Renderer, Style};
use super::request::Script;
use super::{error_body, refused};
use crate::book::Book;
use crate::cluster::Session;
use crate::pull::Puller;
use crate::push::query::Job;
use crate::push::{self, print};

/// How long a response may be silent.
const FILL_AFTER: Duration = Duration::from_secs(1);

enum Work {
    Print(Print, String),
    Push(Box<Job>, String),
    Pull(Box<Pulling>),
}

struct Pulling {
    session: Session,
    puller: Puller,
    renderer: Renderer,
    /// How many more rows may be sent.
    left: u64,
    buffer: Vec<u8>,
    has_rows: bool,
}

pub async fn answer(session: Session, script: Script, style: Style, tenure: Tenure) -> Response {
    let text = script.text.clone();
    run(session.clone(), script, style, tenure)
        .await
        .unwrap_or_else(|error| refused(error_body(&session.discreet(error), Some(&text))))
}

async fn run(session: Session, script: Script, style: Style, tenure: Tenure) -> Result<Response> {
    let attempt = |book: Arc<Book>, is_newest| {
        let (own, script) = (session.clone(), script.clone());
        session.node.blocking(move |_| prepare(own, script, &book, is_newest, style))
    };
    // A pull query that succeeds with what this node knows asks the cluster nothing.
    let hasty =
        if let Some(book) = session.node.ledger.known() { attempt(book, false).await.ok() } else { None };
    let work =
        if let Some(work) = hasty { work } else { attempt(session.node.newest().await?, true).await? };
    let (media_type, body) = match work {
        Work::Print(statement, text) => {
            let (id, own) = (push::new_id(&statement.topic.text), session.clone());
            let lines = push::launch(&session, id, &text, tenure.hold(), async move |outlet| {
                print::run(own, statement, outlet).await
            });
            ("text/plain; charset=utf-8", streamed(lines.await?, b"\n"))
        }
        Work::Push(job, text) => {
            let rows = push::launch(&session, job.id.clone(), &text, tenure.hold(), async move |outlet| {
                job.run(outlet).await
            });
            (style.media_type(), streamed(rows.await?, style.filler()))
        }
        Work::Pull(pulling) => (style.media_type(), pulling.body().await?),
    };
    Ok(([(CONTENT_TYPE, media_type)], body).into_response())
}

fn prepare(session: Session, mut script: Script, book: &Book, is_newest: bool, style: Style) -> Result<Work> {
    let (query, text) = match script.take_query()? {
        (Statement::Select(query), text) => (query, text),
        (Statement::Print(print), text) => {
            return session.require(Need::Read, &print.topic.text).map(|()| Work::Print(print, text));
        }
        _ => unreachable!("it is a query"),
    };
    let (catalog, settings, limit) = (&book.catalog, &script.settings, query.limit.map(|(limit, _)| limit));
    session.require(Need::Read, &catalog.source(&query.from.name)?.topic)?;
    let selection = match query.emit.is_none().then(|| plan::pull(catalog, settings, &query)).transpose()? {
        Some(Pull::Table { query, keys, lookup, columns }) => {
            let (renderer, mut buffer) = (Renderer::new(style, columns, &session)?, Vec::new());
            renderer.begin(&format!("query_{}", kasen_sql::clock::now()), &mut buffer);
            let (puller, rows) = Puller::start(&session.node, query, lookup, keys)?;
            let mut pulling = Pulling {
                session,
                puller,
                renderer,
                left: limit.unwrap_or(u64::MAX),
                buffer,
                has_rows: false,
            };
            return pulling.write(rows).map(|()| Work::Pull(pulling.into()));
        }
        _ if !is_newest => return Err(Reason::Unavailable.because("it needs the newest catalogue")),
        _ => transient(&session, book, &script, &query)?,
    };
    let renderer = Renderer::new(
        style,
        selection.values.iter().map(|field| (field.clone(), false)).collect(),
        &session,
    )?;
    let (id, has_end) = (push::new_id(&query.from.name.text), query.emit.is_none());
    Ok(Work::Push(
        Job { session, id, selection, settings: script.settings, limit, has_end, renderer }.into(),
        text,
    ))
}

fn transient(session: &Session, book: &Book, script: &Script, query: &Query) -> Result<plan::Selection> {
    session.with_context(&book.catalog, &script.settings, "", |cx| cx.select(query, Purpose::Transient))
}

fn streamed(chunks: mpsc::Receiver<Bytes>, filler: &'static [u8]) -> Body {
    Body::from_stream(stream::unfold(chunks, async move |mut chunks| {
        let chunk = timeout(FILL_AFTER, chunks.recv()).await.unwrap_or(Some(filler.into()))?;
        Some((Ok::<_, Infallible>(chunk), chunks))
    }))
}

impl Pulling {
    fn is_done(&self) -> bool {
        self.left == 0 || self.puller.is_done()
    }

    fn write(&mut self, rows: Vec<Row>) -> Result<()> {
        for row in rows.iter().take(self.left.try_into().unwrap_or(usize::MAX)) {
            self.renderer.row(row, false, &mut self.buffer)?;
            (self.left, self.has_rows) = (self.left - 1, true);
        }
        if self.is_done() {
            self.renderer.end(&Ending::Exhausted, &mut self.buffer);
        }
        Ok(())
    }

    /// An error comes with what is needed to tell the client of it.
    async fn advance(mut self: Box<Self>) -> Result<(Box<Pulling>, Result<()>)> {
        let (rows, node) = (self.puller.more().await, self.session.node.clone());
        node.blocking(move |_| {
            let outcome = rows.and_then(|rows| self.write(rows));
            Ok((self, outcome))
        })
        .await
    }

    /// Each turn is taken only when the client has read the last.
    async fn body(mut self: Box<Self>) -> Result<Body> {
        // Until the first row, a failure can still be the response's status.
        while !self.has_rows && !self.is_done() {
            let (pulling, outcome) = self.advance().await?;
            self = outcome.map(|()| pulling)?;
        }
        let first = Bytes::from(std::mem::take(&mut self.buffer));
        if self.is_done() {
            return Ok(first.into());
        }
        let rest = stream::try_unfold(Some(self), async |pulling| {
            let Some(pulling) = pulling else { return Result::Ok(None) };
            let (mut pulling, outcome) = pulling.advance().await?;
            let goes_on = outcome
                .map_err(|error| pulling.renderer.end(&Ending::Failed(error), &mut pulling.buffer))
                .is_ok();
            let chunk = Bytes::from(std::mem::take(&mut pulling.buffer));
            Ok(Some((chunk, Some(pulling).filter(|it| goes_on && !it.is_done()))))
        });
        Ok(Body::from_stream(stream::iter([Ok(first)]).chain(rest)))
    }
}
