//! What others post.

use std::sync::Arc;

use kasen_connect::data::{Data, Header, Record};
use kasen_connect::plugin::{About, Result, Setting, Settings, Source};
use kasen_connect::{Outbox, Request};

use crate::{AS_THEY_ARE, TO_TOPIC};

const BATCH: usize = 64;

pub struct Webhook {
    topic: Arc<str>,
    key_header: String,
    kept_headers: Vec<String>,
}

impl Source for Webhook {
    const ABOUT: About = About {
        name: "http-webhook",
        classes: &[],
        summary: "Makes a record of each body that is posted to `/connectors/NAME/webhook`, and answers \
                 once that is committed.",
        is_exactly_once: false,
        settings: &[
            TO_TOPIC,
            &[
                Setting::text("key.header", "The request's header that is the key."),
                Setting::list("record.headers", "Those that the record gets.").default("content-type"),
            ],
            AS_THEY_ARE,
        ],
    };

    fn configure(settings: &Settings) -> Result<Webhook> {
        let kept_headers = settings.list("record.headers").iter().map(|it| it.to_lowercase()).collect();
        Ok(Webhook {
            topic: settings.topic("kafka.topic")?,
            key_header: settings.text("key.header").to_lowercase(),
            kept_headers,
        })
    }

    async fn run(self, outbox: &mut Outbox) -> Result<()> {
        let (mut requests, mut batch) = (outbox.requests(), Vec::new());
        while requests.recv_many(&mut batch, BATCH).await > 0 {
            let mut taken = Vec::new();
            for mut request in batch.drain(..) {
                // Its sender is there to be told, so a bad one never stops the task.
                match outbox.offer(self.record(&mut request)).await {
                    Ok(()) => taken.push(request),
                    Err(cause) if cause.is_of_record() => request.answer(Err(cause)),
                    Err(cause) => return Err(cause),
                }
            }
            outbox.commit().await?;
            taken.into_iter().for_each(|request| request.answer(Ok(())));
        }
        Ok(())
    }
}

impl Webhook {
    fn record(&self, request: &mut Request) -> Record {
        let key = request
            .headers
            .iter()
            .find(|(name, _)| *name == self.key_header)
            .map_or(Data::NULL, |(_, value)| value.clone().into());
        let mut record = Record::new(self.topic.clone(), std::mem::take(&mut request.body)).key(key);
        let kept = request.headers.drain(..).filter(|(name, _)| self.kept_headers.contains(name));
        record.headers = kept.map(|(name, value)| Header::new(name, value)).collect();
        record
    }
}
