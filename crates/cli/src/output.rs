//! Tables for people, JSON for scripts, and progress for whoever is watching.

use std::fmt::Display;
use std::io::{self, Write};
use std::time::Duration;

use anyhow::{Error, Result, anyhow};
use comfy_table::{Table, presets};
use indicatif::{HumanBytes, ProgressBar, ProgressFinish, ProgressStyle};
use serde::Serialize;

/// Standard output is a pipe whose reader has had enough, as `head` does. That is no failure.
#[derive(Debug)]
pub struct ReaderLeft;

impl Display for ReaderLeft {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("standard output was closed")
    }
}

pub fn write_error(error: io::Error) -> Error {
    match error.kind() {
        io::ErrorKind::BrokenPipe => anyhow!(ReaderLeft),
        _ => anyhow!("cannot write to standard output: {error}"),
    }
}

#[derive(Clone, Copy, clap::Args)]
pub struct Output {
    /// Print JSON, for scripts
    #[arg(long, global = true)]
    pub json: bool,
}

impl Output {
    pub fn print<T: Serialize>(self, report: &T, for_people: impl FnOnce(&T) -> String) -> Result<()> {
        let text = if self.json { serde_json::to_string(report)? } else { for_people(report) };
        writeln!(io::stdout(), "{text}").map_err(write_error)
    }
}

pub fn table<const N: usize>(headings: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let mut table = Table::new();
    let rows = rows.into_iter().map(|row| row.map(visible));
    table.load_style(presets::NOTHING).set_header(headings).add_rows(rows);
    for column in table.column_iter_mut() {
        column.set_padding((0, 2));
    }
    table.trim_fmt()
}

/// Other people choose names, which must not steer the terminal or pass for further rows.
pub fn visible(cell: String) -> String {
    cell.chars().map(|c| if c.is_control() { c.escape_debug().to_string() } else { c.into() }).collect()
}

pub fn or_dash(value: Option<impl Display>) -> String {
    value.map_or("-".into(), |value| value.to_string())
}

pub fn size(bytes: Option<u64>) -> String {
    or_dash(bytes.map(HumanBytes))
}

pub fn commas(items: &[impl ToString]) -> String {
    or_dash((!items.is_empty()).then(|| Vec::from_iter(items.iter().map(ToString::to_string)).join(",")))
}

/// `1 record`, `2 records`.
pub fn count(number: impl Display, noun: &str) -> String {
    let number = number.to_string();
    format!("{number} {noun}{}", if number == "1" { "" } else { "s" })
}

/// A count of records, shown on standard error if that is a terminal, and gone once dropped.
pub fn progress(verb: &'static str, total: Option<u64>) -> ProgressBar {
    let (bar, template) = match total {
        Some(total) => {
            (ProgressBar::new(total), "{msg} {human_pos} of {human_len} records {wide_bar} {eta} left")
        }
        None => (ProgressBar::no_length(), "{spinner} {msg} {human_pos} records in {elapsed}"),
    };
    let style = ProgressStyle::with_template(template).expect("the templates are well formed");
    let bar = bar.with_style(style).with_message(verb).with_finish(ProgressFinish::AndClear);
    if !bar.is_hidden() {
        bar.enable_steady_tick(Duration::from_millis(200));
    }
    bar
}
