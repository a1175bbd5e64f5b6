//! A query's answer as it arrives: its items, and a table that grows with them.

use std::io::{self, BufWriter, Stdout, Write};

use anyhow::{Result, bail, ensure};
use console::{Alignment, Term, measure_text_width, pad_str};
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::Output;
use crate::output::{count, visible, write_error};

const MAX_ITEM_BYTES: usize = 64 << 20;
const GAP: &str = "  ";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Item {
    #[serde(rename_all = "camelCase")]
    Header {
        column_names: Vec<String>,
    },
    /// Numbers keep their digits.
    Row {
        columns: Vec<Box<RawValue>>,
        #[serde(default)]
        tombstone: bool,
    },
    FinalMessage(#[expect(dead_code, reason = "the count of rows says enough")] String),
    ErrorMessage {
        message: String,
    },
}

/// Takes apart a JSON array that comes in pieces.
#[derive(Default)]
pub struct Items {
    pending: Vec<u8>,
}

impl Items {
    pub fn take(&mut self, chunk: &[u8]) -> Result<Vec<Item>> {
        self.pending.extend_from_slice(chunk);
        let (mut items, mut used) = (Vec::new(), 0);
        loop {
            used += self.pending[used..].iter().take_while(|byte| b"[,\n ".contains(byte)).count();
            let mut rest = serde_json::Deserializer::from_slice(&self.pending[used..]).into_iter();
            match rest.next() {
                Some(Ok(item)) => items.push(item),
                Some(Err(error)) if !error.is_eof() && self.pending[used] != b']' => {
                    bail!("cannot read the query's answer: {error}; give --url a node of this version")
                }
                _ => break,
            }
            used += rest.byte_offset();
        }
        self.pending.drain(..used);
        ensure!(self.pending.len() <= MAX_ITEM_BYTES, "a row has more than 64 MiB; select less");
        Ok(items)
    }

    pub fn is_closed(&self) -> bool {
        self.pending.starts_with(b"]")
    }
}

/// Columns are as wide as what has been seen. When they widen on a terminal, the heading is printed again.
pub struct LiveTable {
    output: Output,
    names: Vec<String>,
    widths: Vec<usize>,
    waiting: Vec<Vec<String>>,
    count: u64,
    out: BufWriter<Stdout>,
}

impl LiveTable {
    pub fn new(output: Output) -> LiveTable {
        LiveTable {
            output,
            names: Vec::new(),
            widths: Vec::new(),
            waiting: Vec::new(),
            count: 0,
            out: BufWriter::new(io::stdout()),
        }
    }

    pub fn show(&mut self, item: Item) -> Result<()> {
        match item {
            Item::Header { column_names } => self.names = column_names,
            Item::Row { columns, tombstone } if self.output.json => {
                let members = self
                    .names
                    .iter()
                    .zip(&columns)
                    .map(|(name, it)| format!("{}:{it}", serde_json::json!(name)));
                let members = members.chain(tombstone.then(|| r#""@tombstone":true"#.to_owned()));
                writeln!(self.out, "{{{}}}", Vec::from_iter(members).join(",")).map_err(write_error)?;
            }
            Item::Row { columns, tombstone } => {
                self.waiting.push(columns.iter().map(|it| cell(it, tombstone)).collect());
                self.count += 1;
            }
            Item::FinalMessage(_) => {}
            Item::ErrorMessage { message } => {
                self.flush()?;
                bail!("{}", visible(message))
            }
        }
        Ok(())
    }

    pub fn flush(&mut self) -> Result<()> {
        let rows = std::mem::take(&mut self.waiting);
        if !rows.is_empty() {
            self.write(&rows).map_err(write_error)?;
        }
        self.out.flush().map_err(write_error)
    }

    pub fn finish(mut self) -> Result<()> {
        if !self.output.json {
            self.write(&[])
                .and_then(|()| writeln!(self.out, "({})", count(self.count, "row")))
                .map_err(write_error)?;
        }
        self.flush()
    }

    fn write(&mut self, rows: &[Vec<String>]) -> io::Result<()> {
        let heading = Vec::from_iter(self.names.iter().cloned().map(visible));
        let width = |index: usize| {
            let cells = rows.iter().chain([&heading]).filter_map(|row| row.get(index));
            cells.map(|it| measure_text_width(it)).chain(self.widths.get(index).copied()).max().unwrap_or(0)
        };
        let widths = Vec::from_iter((0..heading.len()).map(width));
        let has_heading = self.widths.is_empty() || (widths != self.widths && Term::stdout().is_term());
        self.widths = widths;
        for row in has_heading.then_some(&heading).into_iter().chain(rows) {
            let cells =
                row.iter().zip(&self.widths).map(|(it, width)| pad_str(it, *width, Alignment::Left, None));
            writeln!(self.out, "{}", Vec::from_iter(cells).join(GAP).trim_end())?;
        }
        Ok(())
    }
}

fn cell(value: &RawValue, is_tombstone: bool) -> String {
    match value.get() {
        "null" if is_tombstone => "<TOMBSTONE>".to_owned(),
        json => visible(serde_json::from_str(json).unwrap_or_else(|_| json.to_owned())),
    }
}
