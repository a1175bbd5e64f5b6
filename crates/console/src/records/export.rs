//! Records as a file to download.

use axum::http::HeaderName;
use axum::http::header::{CONTENT_DISPOSITION, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use itertools::Itertools;

use super::choice::Choice;
use super::page::{self, Room, Row};
use crate::call::{Call, holding};
use crate::{Refusal, Result};

const ROOM: Room = Room { records: 10_000, text_bytes: 64 << 20, part_bytes: usize::MAX };
/// It holds as much memory as several pages.
const PLACES: u32 = 8;
/// The mark makes spreadsheets read it as UTF-8.
const CSV_HEAD: &str = "\u{feff}partition,offset,timestamp,key,value,headers,key_format,value_format\r\n";

pub async fn export(call: Call) -> Result<Response> {
    let places = call.begin_reading(PLACES)?;
    let extension = call.parameter("as").unwrap_or("csv");
    let (content_type, head, line): (_, _, fn(&Row) -> String) = match extension {
        "csv" => ("text/csv; charset=utf-8", CSV_HEAD, csv_line),
        "jsonl" => ("application/x-ndjson", "", |row| json(row) + "\n"),
        _ => return Err(Refusal::bad("as must be csv or jsonl")),
    };
    let page = page::read(&call, Choice::read(&call, ROOM.records)?, ROOM).await?;
    let headers = [
        (CONTENT_TYPE, content_type.to_owned()),
        // The topic exists, so its name needs no escaping.
        (CONTENT_DISPOSITION, format!("attachment; filename=\"{}.{extension}\"", call.topic)),
        (HeaderName::from_static("x-kasen-is-cut"), page.is_cut.to_string()),
    ];
    let body = page.records.into_iter().fold(head.to_owned(), |body, row| body + &line(&row));
    Ok((headers, holding(places, body)).into_response())
}

pub fn json(value: &impl serde::Serialize) -> String {
    serde_json::to_string(value).expect("a row has only text and numbers")
}

fn csv_line(row: &Row) -> String {
    let parts = [&row.key, &row.value].map(Option::as_ref);
    let texts = parts.iter().map(|part| part.map_or_else(String::new, |it| cell(&it.text))).join(",");
    let formats = parts.iter().map(|part| part.map_or("", |it| it.format)).join(",");
    let headers = if row.headers.is_empty() { String::new() } else { cell(&json(&row.headers)) };
    format!("{},{},{},{texts},{headers},{formats}\r\n", row.partition, row.offset, row.timestamp.0)
}

/// An apostrophe keeps a spreadsheet from taking text for a formula. It also goes after each semicolon, tab and line
/// break, where one that expects other separators begins a cell. One that is there already gets another, so that a
/// program can always take the first away.
fn cell(text: &str) -> String {
    let guarded = text.split_inclusive([';', '\t', '\r', '\n']).enumerate().flat_map(|(index, piece)| {
        let start =
            piece.trim_start_matches(|letter: char| letter.is_whitespace() || (index > 0 && letter == '"'));
        let is_formula = start.starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']);
        let needs_guard =
            is_formula || piece.starts_with('\'') || (index == 0 && piece.starts_with(['\t', '\r', '\n']));
        [if needs_guard { "'" } else { "" }, piece]
    });
    format!("\"{}\"", String::from_iter(guarded).replace('"', "\"\""))
}
