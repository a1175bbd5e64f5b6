//! The record browser's routes.

mod choice;
mod export;
mod letters;
mod page;
mod scan;
mod sending;

use std::time::Duration;

use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use choice::Choice;
pub use export::export;
use kasen_client::{ConsumerConfig, Isolation};
pub use letters::resend;
use page::Room;
pub use sending::produce;

use crate::call::{Call, holding};
use crate::{Refusal, Result};

/// What one request may read.
pub const MAX_SCAN_RECORDS: usize = 100_000;
pub const MAX_SCAN_BYTES: usize = 64 << 20;
pub const MAX_SCAN_TIME: Duration = Duration::from_secs(5);

const ROOM: Room = Room { records: 1000, text_bytes: 16 << 20, part_bytes: 64 << 10 };

pub async fn browse(call: Call) -> Result<Response> {
    let place = call.begin_reading(1)?;
    let page = page::read(&call, Choice::read(&call, ROOM.records)?, ROOM).await?;
    Ok(([(CONTENT_TYPE, "application/json")], holding(place, export::json(&page))).into_response())
}

/// For reading up to an end that is known.
pub fn reading(call: &Call) -> Result<ConsumerConfig> {
    let mut config = ConsumerConfig::default();
    (config.fetch_max_bytes, config.partition_max_bytes) = (4 << 20, 256 << 10);
    // A fetch that waits at one partition's end holds up the next.
    config.fetch_max_wait = Duration::from_millis(10);
    config.isolation = match call.parameter("isolation") {
        None | Some("committed") => Isolation::ReadCommitted,
        Some("uncommitted") => Isolation::ReadUncommitted,
        Some(_) => return Err(Refusal::bad("isolation must be committed or uncommitted")),
    };
    Ok(config)
}
