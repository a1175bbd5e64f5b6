//! `PRINT`: a topic's records as lines of text.

use std::io::Write;

use kasen_client::ConsumerRecord;
use kasen_formats::{Selection, framing, json};
use kasen_sql::Result;
use kasen_sql::format::Registry;
use kasen_sql::syntax::ast::Print;

use super::Outlet;
use super::feed::{Feed, Input, Order};
use crate::cluster::Session;

pub async fn run(session: Session, print: Print, outlet: &mut Outlet) {
    if let Some(error) = lines(&session, &print, outlet).await.err().and_then(|error| outlet.refuse(error)) {
        writeln!(outlet.buffer, "error: {error}").expect("it is in memory");
    }
}

async fn lines(session: &Session, print: &Print, outlet: &mut Outlet) -> Result<()> {
    let input = Input {
        topic: print.topic.text.clone(),
        from_beginning: print.from_beginning,
        is_table: false,
        time_reader: None,
    };
    let (mut feed, mut seen, mut printed) =
        (Feed::open(session.clone(), vec![input], Order::Any, false).await?, 0, 0);
    outlet.start();
    while print.limit.is_none_or(|limit| printed < limit) && !outlet.is_closed() {
        let Some(ConsumerRecord { partition, timestamp, key, value, .. }) = feed.next() else {
            outlet.flush().await;
            feed.fetch().await?;
            continue;
        };
        if seen % print.interval == 0 {
            let time = kasen_sql::clock::civil(timestamp.0)
                .map_or("N/A".to_owned(), |it| it.strftime("%Y/%m/%d %H:%M:%S%.3f Z").to_string());
            let [key, value] =
                [key, value].map(|bytes| bytes.map_or("<null>".to_owned(), |bytes| shown(&bytes, session)));
            writeln!(
                outlet.buffer,
                "rowtime: {time}, key: {key}, value: {value}, partition: {}",
                partition.partition
            )
            .expect("it is in memory");
            printed += 1;
        }
        seen += 1;
        if outlet.is_full() {
            outlet.flush().await;
        }
    }
    Ok(())
}

/// A topic has no columns, so this is the first reading that fits: by a schema, as text, as a number, or as bytes.
fn shown(bytes: &[u8], registry: &dyn Registry) -> String {
    let by_schema = || {
        let (id, rest) = framing::split(bytes).ok().filter(|(id, _)| *id > 0)?;
        let schema = registry.by_id(id).ok()??;
        let (message, payload) = schema.open(rest).ok()?;
        schema.decode(message, payload, &Selection::ALL).ok().map(|value| json::encode(&value))
    };
    let as_text = || {
        let text = str::from_utf8(bytes)
            .ok()
            .filter(|text| !text.contains(|it: char| it.is_control() && !it.is_ascii_whitespace()))?;
        Some(text.replace('\n', "\\n").replace('\r', "\\r"))
    };
    let as_number = || {
        bytes
            .try_into()
            .map(i64::from_be_bytes)
            .or_else(|_| bytes.try_into().map(|it| i32::from_be_bytes(it).into()))
            .ok()
    };
    by_schema()
        .or_else(as_text)
        .or_else(|| as_number().map(|it| it.to_string()))
        .unwrap_or_else(|| bytes.escape_ascii().to_string())
}
