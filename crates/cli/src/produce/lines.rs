//! Reading input as lines, on a thread, since files and terminals block.

use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use kasen_formats::files::{self, Encoding};
use tokio::sync::mpsc;

use super::{Feed, Item};
use crate::format::Format;

const READ_BYTES: usize = 64 << 10;

/// What makes a record of a line.
pub struct Layout {
    pub format: Format,
    pub key_separator: Option<String>,
    pub null_marker: Option<String>,
    pub skip_empty: bool,
}

pub fn read(
    layout: Layout,
    encoding: Option<&'static Encoding>,
    file: Option<&Path>,
    max_line_bytes: usize,
) -> Result<Feed> {
    let format = layout.format;
    ensure!(
        format != Format::Raw || encoding.is_none(),
        "--format raw sends bytes as they are; leave out --encoding"
    );
    let (name, mut input) = super::open(file)?;
    if format != Format::Raw {
        input = Box::new(files::decoded(input, encoding));
    }
    let (sender, receiver) = mpsc::channel(4);
    std::thread::spawn(move || {
        let (mut input, mut items) = (BufReader::with_capacity(READ_BYTES, input), Vec::new());
        for number in 1.. {
            let line = next_line(&mut input, number, format, max_line_bytes);
            let Some(line) = line.with_context(|| format!("cannot read line {number} of {name}")).transpose()
            else {
                return;
            };
            match line.and_then(|line| layout.item(number, &line).with_context(|| format!("line {number}"))) {
                Ok(item) => items.extend(item),
                Err(error) => {
                    let _ = sender.blocking_send(Ok(items));
                    let _ = sender.blocking_send(Err(error));
                    return;
                }
            }
            // What has been read goes out before a read that may have to wait.
            if !input.buffer().contains(&b'\n')
                && sender.blocking_send(Ok(std::mem::take(&mut items))).is_err()
            {
                return;
            }
        }
    });
    Ok(receiver)
}

impl Layout {
    fn item(&self, number: u64, line: &[u8]) -> Result<Option<Item>> {
        let Layout { format, key_separator, null_marker, skip_empty } = self;
        // With keys, an empty line cannot be a record.
        if line.is_empty() && (*skip_empty || key_separator.is_some()) {
            return Ok(None);
        }
        let (key, value) = match key_separator {
            Some(separator) => {
                let at = line.windows(separator.len()).position(|window| window == separator.as_bytes());
                let at = at.with_context(|| {
                    format!("it has no {separator:?}; add a key, or change --key-separator")
                })?;
                (Some(&line[..at]), &line[at + separator.len()..])
            }
            None => (None, line),
        };
        let is_set = |field: &&[u8]| null_marker.as_ref().is_none_or(|marker| marker.as_bytes() != *field);
        let read =
            |field: Option<&[u8]>| field.filter(is_set).map(|it| format.read(it).map(Vec::from)).transpose();
        Ok(Some(Item { line: number, key: read(key)?, value: read(Some(value))? }))
    }
}

fn next_line(
    input: &mut impl BufRead,
    number: u64,
    format: Format,
    max_bytes: usize,
) -> Result<Option<Vec<u8>>> {
    let mut line = Vec::new();
    if input.take((max_bytes as u64).saturating_add(1)).read_until(b'\n', &mut line)? == 0 {
        return Ok(None);
    }
    ensure!(
        line.len() <= max_bytes,
        "it is too long for a record; raise max.request.size in --command-config"
    );
    let ended = line.pop_if(|byte| *byte == b'\n').is_some();
    if format != Format::Raw {
        ensure!(
            ended || number > 1 || !line.contains(&b'\r'),
            "the input has carriage returns but no line feed; save it with LF or CRLF, or use --format raw"
        );
        line.pop_if(|byte| *byte == b'\r');
    }
    Ok(Some(line))
}
