//! Asking a URL again and again.

use std::sync::Arc;
use std::time::Duration;

use kasen_connect::convert::STRING;
use kasen_connect::data::{Data, Record, Value};
use kasen_connect::plugin::{About, Error, Explain, Result, Setting, Settings, Source};
use kasen_connect::{Outbox, fail};
use kasen_formats::Type;
use reqwest::Method;
use serde_json::json;

use super::{Endpoint, body, failure};
use crate::template::{encoded, url_part};
use crate::{TO_TOPIC, tls};

pub struct Poll {
    endpoint: Endpoint,
    topic: Arc<str>,
    interval: Duration,
}

impl Source for Poll {
    const ABOUT: About = About {
        name: "http-source",
        classes: &["io.confluent.connect.http.HttpSourceConnector"],
        summary: "Asks a URL for JSON at intervals, and makes a record of the answer or of each item in it.",
        is_exactly_once: true,
        settings: &[
            TO_TOPIC,
            &[
                Setting::text("url", "What to get. `${offset}` stands for the offset.").required(),
                Setting::number(
                    "request.interval.ms",
                    1..=i64::MAX,
                    "The pause after an answer that does not move the offset.",
                )
                .default("60000"),
                Setting::text(
                    "http.response.data.json.pointer",
                    "Where in the answer the records are, such as `/items`.",
                ),
                Setting::text("http.offset.json.pointer", "Where in the last record the next offset is."),
                Setting::text(
                    "http.next.page.json.pointer",
                    "Or else where in the answer. A page that names no next one is asked for again, and only \
                 its further records count.",
                ),
                Setting::text("http.initial.offset", "The first offset."),
                Setting::text("http.key.json.pointer", "Where in a record its key is."),
                Setting::text("key.converter", "How keys are stored.").default(STRING),
                Setting::text("value.converter", "How values are stored.").default(STRING),
            ],
            super::SETTINGS,
            tls::SETTINGS,
        ],
    };

    fn configure(settings: &Settings) -> Result<Poll> {
        let endpoint = Endpoint::new(settings, "url", &["offset"])?;
        let pointers = [
            "http.offset.json.pointer",
            "http.next.page.json.pointer",
            "http.response.data.json.pointer",
            "http.key.json.pointer",
        ];
        if let Some(key) =
            pointers.iter().find(|key| settings.optional(key).is_some_and(|it| !it.starts_with('/')))
        {
            return Err(settings.fault(key, "a JSON pointer begins with /"));
        } else if pointers[..2].iter().filter(|key| settings.optional(key).is_some()).count()
            != usize::from(endpoint.url.has_places())
        {
            return Err(settings.fault(
                "url",
                format_args!("${{offset}} in it goes with either {} or {}", pointers[0], pointers[1]),
            ));
        }
        if !endpoint.url.has_places() {
            crate::may_repeat(settings, "without ${offset} in the URL, every answer is sent whole")?;
        }
        Ok(Poll {
            endpoint,
            topic: settings.topic("kafka.topic")?,
            interval: settings.millis("request.interval.ms").expect("it has a default"),
        })
    }

    async fn run(self, outbox: &mut Outbox) -> Result<()> {
        let (settings, partition) = (&self.endpoint.settings, json!({ "source": "http" }));
        let stored = outbox.position(&partition).cloned().unwrap_or_default();
        let mut offset = stored["offset"].as_str().unwrap_or(settings.text("http.initial.offset")).to_owned();
        // How many records of the page at that offset, or with that offset, have been sent.
        let mut seen = stored["seen"].as_u64().unwrap_or(0) as usize;
        loop {
            let answer = self.fetch(&offset).await?;
            let items = match pointed(&answer, settings.text("http.response.data.json.pointer")) {
                Some(Value::Array(items)) => &items[..],
                Some(Value::Null) => &[],
                Some(one) => std::slice::from_ref(one),
                None if answer == Value::Null => &[],
                None => fail!("the answer has nothing at http.response.data.json.pointer"),
            };
            let text_at = |value, key| {
                settings.optional(key).and_then(|it| pointed(value, it)?.spelling()).map(|it| it.into_owned())
            };
            let mut next = text_at(&answer, "http.next.page.json.pointer").filter(|it| !it.is_empty());
            let places_of = |offset: &str| {
                Vec::from_iter((0..items.len()).filter(|place| {
                    text_at(&items[*place], "http.offset.json.pointer").is_some_and(|it| it == offset)
                }))
            };
            // A server that takes the offset to mean "from" gives the records that have it again.
            let repeats = places_of(&offset).into_iter().take(seen.max(1)).next_back();
            let is_paged = settings.optional("http.next.page.json.pointer").is_some();
            for item in items.iter().skip(repeats.map_or(if is_paged { seen } else { 0 }, |place| place + 1))
            {
                if settings.optional("http.offset.json.pointer").is_some() {
                    next = Some(
                        text_at(item, "http.offset.json.pointer")
                            .ok_or_else(|| Error::new("a record has nothing at http.offset.json.pointer"))?,
                    );
                }
                let key = text_at(item, "http.key.json.pointer").map_or(Data::NULL, Data::from);
                outbox.send(Record::new(self.topic.clone(), item.clone()).key(key)).await?;
            }
            let next = next.filter(|it| *it != offset);
            seen = match &next {
                Some(next) => places_of(next).len(),
                None if is_paged => items.len().max(seen),
                None => places_of(&offset).len().max(seen),
            };
            let has_moved = next.map(|next| offset = next).is_some();
            if self.endpoint.url.has_places() {
                outbox.advance(&partition, json!({ "offset": offset, "seen": seen }));
            }
            outbox.commit().await?;
            if !has_moved {
                tokio::time::sleep(self.interval).await;
            }
        }
    }
}

impl Poll {
    async fn fetch(&self, offset: &str) -> Result<Value> {
        let url = self
            .endpoint
            .url
            .fill(|_| if offset.is_empty() { Ok(encoded(offset)) } else { url_part(offset) })
            .within("the offset")?;
        let response = self.endpoint.request(Method::GET, &url).send().await.map_err(failure)?;
        if !response.status().is_success() {
            fail!("the server answers {}", response.status());
        }
        let bytes = body(response).await?;
        match bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).trim_ascii() {
            b"" => Ok(Value::Null),
            text => kasen_formats::json::decode(text, &Type::Any).within("the answer"),
        }
    }
}

fn pointed<'a>(value: &'a Value, pointer: &str) -> Option<&'a Value> {
    pointer.split('/').skip(1).try_fold(value, |value, step| match value {
        Value::Array(items) => items.get(step.parse::<usize>().ok()?),
        _ => value.get(&step.replace("~1", "/").replace("~0", "~")),
    })
}
