//! Sending records to a URL.

use kasen_connect::data::Record;
use kasen_connect::plugin::{About, Error, Result, Setting, Settings, Sink};
use kasen_connect::{Inbox, fail, reject};
use kasen_formats::Type;
use reqwest::header::CONTENT_TYPE;
use reqwest::{Method, StatusCode};
use tokio::time::{Duration, Instant};

use super::{Endpoint, body, failure};
use crate::template::{Template, url_part};
use crate::{AS_THEY_ARE, tls};

/// So that a slow server is not sent a whole poll again after a failure.
const COMMIT_EVERY: Duration = Duration::from_secs(1);

pub struct Post {
    endpoint: Endpoint,
    method: Method,
    is_json: bool,
    batch_size: usize,
}

struct Call<'a> {
    record: &'a Record,
    method: Method,
    url: String,
    body: Vec<u8>,
}

impl Sink for Post {
    const ABOUT: About = About {
        name: "http-sink",
        classes: &["io.confluent.connect.http.HttpSinkConnector"],
        summary: "Sends values to a URL, in order.",
        is_exactly_once: false,
        settings: &[
            &[
                Setting::text(
                    "http.api.url",
                    "Where to. `${topic}`, `${key}` and `${value.FIELD}` stand for the record's.",
                )
                .required(),
                Setting::text("request.method", "With which method.").one_of(&["POST", "PUT", "PATCH"]),
                Setting::text(
                    "request.body.format",
                    "`string` sends values as they are, a line for each. `json` sends an array of them.",
                )
                .one_of(&["string", "json"]),
                Setting::number("batch.max.size", 1..=10_000, "How many values one request may have.")
                    .default("1"),
                Setting::flag(
                    "batch.json.as.array",
                    "Whether a JSON value that is alone is in an array too.",
                )
                .default("true"),
                Setting::text(
                    "behavior.on.null.values",
                    "A tombstone is passed over, sent as `DELETE`, or a bad record.",
                )
                .one_of(&["ignore", "delete", "fail"]),
            ],
            super::SETTINGS,
            tls::SETTINGS,
            AS_THEY_ARE,
        ],
    };

    fn configure(settings: &Settings) -> Result<Post> {
        let batch_size = settings.number("batch.max.size") as usize;
        if batch_size > 1 && !settings.flag("batch.json.as.array") {
            return Err(settings.fault("batch.json.as.array", "it can be false only with batch.max.size=1"));
        }
        let endpoint = Endpoint::new(settings, "http.api.url", Template::OF_RECORDS)?;
        Ok(Post {
            endpoint,
            method: settings.text("request.method").parse()?,
            is_json: settings.text("request.body.format") == "json",
            batch_size,
        })
    }

    async fn run(self, inbox: &mut Inbox) -> Result<()> {
        loop {
            let (records, mut calls) = (inbox.receive().await?, Vec::new());
            for record in &records {
                match self.prepare(record) {
                    Ok(call) => calls.extend(call),
                    Err(cause) => inbox.reject(record, cause).await?,
                }
            }
            let alike = calls
                .chunk_by(|a, b| (&a.method, &a.url) == (&b.method, &b.url) && a.method != Method::DELETE);
            let (mut sent, mut committed_at) = (0, Instant::now());
            for batch in alike.flat_map(|it| it.chunks(self.batch_size)) {
                let outcome = self.deliver(inbox, batch).await;
                sent += if outcome.is_ok() { batch.len() } else { 0 };
                if outcome.is_err() || committed_at.elapsed() > COMMIT_EVERY {
                    inbox.commit_up_to(calls[sent..].iter().map(|it| it.record)).await?;
                    committed_at = Instant::now();
                }
                outcome?;
            }
            inbox.commit().await?;
        }
    }
}

impl Post {
    fn prepare<'a>(&self, record: &'a Record) -> Result<Option<Call<'a>>> {
        let method = match self.endpoint.settings.text("behavior.on.null.values") {
            _ if !record.value.is_null() => self.method.clone(),
            "delete" => Method::DELETE,
            "ignore" => return Ok(None),
            _ => reject!("it is a tombstone"),
        };
        let mut body = record.value.payload()?;
        // Text that is no JSON must not pass for some, or for the end of the array.
        if self.is_json && method != Method::DELETE && kasen_formats::json::decode(&body, &Type::Any).is_err()
        {
            body = serde_json::to_vec(
                str::from_utf8(&body).map_err(|_| Error::record("it is neither JSON nor text"))?,
            )?;
        }
        if !self.is_json && self.batch_size > 1 && body.contains(&b'\n') {
            reject!("it has a line break, and would pass for several records of a batch");
        }
        Ok(Some(Call { record, method, url: self.endpoint.url.for_record(record, url_part)?, body }))
    }

    /// A batch that is refused is sent again one by one, to find which are to blame.
    async fn deliver(&self, inbox: &mut Inbox, batch: &[Call<'_>]) -> Result<()> {
        match (self.send(batch).await, batch) {
            (Err(cause), [only]) => inbox.reject(only.record, cause).await,
            (Err(cause), _) if cause.is_of_record() => {
                for call in batch.chunks(1) {
                    Box::pin(self.deliver(inbox, call)).await?;
                }
                Ok(())
            }
            (outcome, _) => outcome,
        }
    }

    async fn send(&self, batch: &[Call<'_>]) -> Result<()> {
        let (Call { method, url, .. }, bodies) =
            (&batch[0], Vec::from_iter(batch.iter().map(|it| &it.body[..])));
        let mut request = self.endpoint.request(method.clone(), url);
        if *method != Method::DELETE {
            let is_array = self.is_json && self.endpoint.settings.flag("batch.json.as.array");
            request = request.body(if is_array {
                [b"[", &bodies.join(&b',')[..], b"]"].concat()
            } else {
                bodies.join(&b'\n')
            });
            if !self.endpoint.headers.contains_key(CONTENT_TYPE) {
                request = request.header(
                    CONTENT_TYPE,
                    if self.is_json { "application/json" } else { "text/plain; charset=utf-8" },
                );
            }
        }
        let response = request.send().await.map_err(failure)?;
        let (status, answer) = (response.status(), body(response).await?);
        let said = String::from_utf8_lossy(&answer[..answer.len().min(200)]).replace(char::is_control, " ");
        match status.as_u16() {
            _ if status.is_success() || (*method == Method::DELETE && status == StatusCode::NOT_FOUND) => {
                Ok(())
            }
            // Any other status may be the fault of the server or of the settings, and would pass over every record.
            400 | 409 | 413 | 422 => reject!("the server answers {status}: {said}"),
            _ => fail!("the server answers {status}: {said}"),
        }
    }
}
