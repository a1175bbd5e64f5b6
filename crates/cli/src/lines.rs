//! Reading input as lines, on a thread, since files and terminals block.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use encoding_rs_io::DecodeReaderBytesBuilder;
use tokio::sync::mpsc;

use crate::format::Format;

const READ_BYTES: usize = 64 << 10;

pub struct Line {
    /// From 1.
    pub number: u64,
    pub bytes: Vec<u8>,
}

/// Yields the lines of `path`, or of standard input, as they become available, and ends after an error.
pub fn read(
    path: Option<&Path>,
    format: Format,
    max_line_bytes: usize,
) -> Result<mpsc::Receiver<Result<Vec<Line>>>> {
    let name = path.map_or("standard input".into(), |path| path.display().to_string());
    let mut input: Box<dyn Read + Send> = match path {
        Some(path) => Box::new(File::open(path).with_context(|| format!("cannot read {name}"))?),
        None => Box::new(io::stdin()),
    };
    if format != Format::Raw {
        input = Box::new(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(input));
    }
    let (sender, receiver) = mpsc::channel(4);
    std::thread::spawn(move || {
        let mut input = BufReader::with_capacity(READ_BYTES, input);
        let mut lines = Vec::new();
        for number in 1.. {
            match next_line(&mut input, number, format, max_line_bytes) {
                Ok(Some(bytes)) => lines.push(Line { number, bytes }),
                Ok(None) => return,
                Err(error) => {
                    let _ = sender.blocking_send(Ok(lines));
                    let _ = sender
                        .blocking_send(Err(error.context(format!("cannot read line {number} of {name}"))));
                    return;
                }
            }
            // What has been read goes out before a read that may have to wait.
            if !input.buffer().contains(&b'\n')
                && sender.blocking_send(Ok(std::mem::take(&mut lines))).is_err()
            {
                return;
            }
        }
    });
    Ok(receiver)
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
