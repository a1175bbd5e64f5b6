//! `/inserts-stream`: a line that names the target, and then a row on each line. Each is answered once it is stored.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, BodyDataStream};
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use bytes::{Bytes, BytesMut};
use futures_util::{StreamExt, stream};
use kasen_client::{Record, Timestamp};
use kasen_http::{Hold, Tenure};
use kasen_sql::define::{Cluster, Insertion, Need};
use kasen_sql::settings::Settings;
use kasen_sql::syntax::{self, Piece};
use kasen_sql::{Reason, Result, refuse};
use kasen_streams::RawRecord;
use serde::Deserialize;
use serde_json::json;
use tokio::sync::mpsc;
use tokio::time::timeout;

use super::error_code;
use super::render::Style;
use super::request::parse_json;
use crate::Node;
use crate::cluster::{Session, refusal};

const MAX_LINE_BYTES: usize = 2 << 20;
/// For a client that sends nothing, or reads nothing.
const STALL: Duration = Duration::from_mins(5);
/// Answers that wait for the client. Some send all their rows before they read any.
const WAITING_ANSWERS: usize = 1024;

#[derive(Deserialize)]
struct Head {
    target: String,
}

struct Lines {
    body: Option<BodyDataStream>,
    rest: BytesMut,
}

impl Lines {
    /// Whole lines, at least one. At the end there are none.
    async fn next(&mut self) -> Result<Vec<Bytes>> {
        loop {
            let whole = if self.body.is_none() {
                Some(self.rest.len())
            } else {
                self.rest.iter().rposition(|byte| *byte == b'\n')
            };
            let taken = self.rest.split_to(whole.unwrap_or(0)).freeze();
            let lines = Vec::from_iter(
                taken
                    .split(|byte| *byte == b'\n')
                    .filter(|it| !it.trim_ascii().is_empty())
                    .map(|it| taken.slice_ref(it)),
            );
            let Some(body) = self.body.as_mut().filter(|_| lines.is_empty()) else { return Ok(lines) };
            match timeout(STALL, body.next()).await {
                _ if self.rest.len() > MAX_LINE_BYTES => {
                    refuse!(Limit, "a line has more than {} MiB", MAX_LINE_BYTES >> 20)
                }
                Ok(Some(Ok(chunk))) => self.rest.extend_from_slice(&chunk),
                Ok(None) => self.body = None,
                Ok(Some(Err(_))) | Err(_) => refuse!(Limit, "the request is cut short"),
            }
        }
    }
}

impl Node {
    /// Says of each whether it is stored.
    pub async fn produce(&self, topic: &str, records: &[RawRecord]) -> Vec<Result<()>> {
        let mut deliveries = Vec::new();
        for RawRecord { key, value, time, .. } in records {
            let mut record = Record::new(topic).timestamp(Timestamp(*time));
            (record.key, record.value) = (key.as_deref(), value.as_deref());
            deliveries.push(self.producer.send(record).await);
        }
        let mut outcomes = Vec::new();
        for delivery in deliveries {
            outcomes.push(async { delivery?.await }.await.map(drop).map_err(refusal));
        }
        outcomes
    }
}

pub async fn answer(session: Session, body: Body, tenure: Tenure) -> Result<Response> {
    let mut lines = Lines { body: Some(body.into_data_stream()), rest: BytesMut::new() };
    let mut first = lines.next().await?;
    let Head { target } = parse_json(first.first().map_or(b"", |line| line))?;
    let (book, own) = (session.node.newest().await?, session.clone());
    let insertion = session.node.blocking(move |_| {
        let name = syntax::parse_name(Piece::whole(&target))?;
        own.with_context(&book.catalog, &Settings::default(), "", |cx| cx.insertion(&name))
    });
    let (insertion, (sender, answers)) =
        (Arc::new(insertion.await.map_err(|error| session.discreet(error))?), mpsc::channel(WAITING_ANSWERS));
    first.remove(0);
    session.node.runtime.clone().spawn(insert_all(session, insertion, (first, lines), sender, tenure.hold()));
    let body = stream::unfold(answers, async |mut answers| {
        Some((Ok::<_, Infallible>(answers.recv().await?), answers))
    });
    Ok(([(CONTENT_TYPE, Style::Lines.media_type())], Body::from_stream(body)).into_response())
}

/// It ends at the first row that fails.
async fn insert_all(
    session: Session,
    insertion: Arc<Insertion>,
    (mut batch, mut lines): (Vec<Bytes>, Lines),
    answers: mpsc::Sender<Bytes>,
    _hold: Hold,
) {
    let mut sequence = 0..;
    loop {
        let outcomes = async {
            if batch.is_empty() {
                batch = lines.next().await?;
            }
            insert(&session, &insertion, std::mem::take(&mut batch)).await
        };
        let outcomes = outcomes.await.unwrap_or_else(|error| vec![Err(error)]);
        let line = |(outcome, seq): (&Result<()>, u64)| match outcome {
            Ok(()) => format!("{}\n", json!({ "status": "ok", "seq": seq })),
            Err(error) => format!(
                "{}\n",
                json!({ "status": "error", "seq": seq, "error_code": error_code(error), "message": error.message })
            ),
        };
        let text: String = outcomes.iter().zip(&mut sequence).map(line).collect();
        if text.is_empty()
            || !matches!(timeout(STALL, answers.send(text.into())).await, Ok(Ok(())))
            || outcomes.iter().any(Result::is_err)
        {
            return;
        }
    }
}

async fn insert(session: &Session, insertion: &Arc<Insertion>, lines: Vec<Bytes>) -> Result<Vec<Result<()>>> {
    session.require(Need::Write, &insertion.topic)?;
    let own = insertion.clone();
    let (records, unfit) = session
        .node
        .blocking(move |_| {
            let mut records = Vec::new();
            let unfit =
                lines.iter().try_for_each(|line| own.of_json(line).map(|record| records.push(record)));
            Ok((records, unfit.err()))
        })
        .await?;
    let mut outcomes = session.node.produce(&insertion.topic, &records).await;
    outcomes.extend(unfit.map(|flaw| Err(Reason::Mismatch.because(flaw))));
    Ok(outcomes)
}
