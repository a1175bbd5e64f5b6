//! Records from files as people save them: CSV, JSON, JSON Lines and XML.

mod csv;
mod json;
mod xml;

use std::cell::Cell;
use std::io::{self, BufRead, BufReader, Read};
use std::rc::Rc;

pub use encoding_rs::Encoding;
use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::{Error, Result, Value};

/// Of one record in its file.
pub const MAX_RECORD_BYTES: usize = 16 << 20;

const NOT_UTF_8: &str =
    "it is not UTF-8; name its encoding with --encoding, such as shift_jis or windows-1252";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// A header row names the fields.
    Csv,
    /// Values one after another, or one array of them.
    Json,
    /// Values one after another, arrays too.
    JsonLines,
    /// The children of the root.
    Xml,
}

/// Whatever is left open is taken from the file, where that is clear.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// A byte-order mark wins over it. Without either, the file is UTF-8.
    pub encoding: Option<&'static Encoding>,
    pub delimiter: Option<u8>,
    /// From 1.
    pub header_line: Option<u64>,
    /// The elements of this name are the records, at any depth.
    pub element: Option<String>,
}

/// Takes each record with the line on which it begins, and says whether to go on.
pub type Sink<'a> = &'a mut dyn FnMut(u64, Value) -> bool;

/// An error names its line, and the option that settles it if there is one.
pub fn read(input: impl Read, kind: Kind, options: &Options, sink: Sink<'_>) -> Result<()> {
    let mut source = Source { input: BufReader::new(decoded(input, options.encoding)), place: Rc::default() };
    match kind {
        Kind::Csv => csv::read(&mut source, options, sink),
        Kind::Json | Kind::JsonLines => json::read(source, kind == Kind::Json, sink),
        Kind::Xml => xml::read(source, options.element.as_deref(), sink),
    }
}

/// As UTF-8, without a byte-order mark.
pub fn decoded<R: Read>(input: R, encoding: Option<&'static Encoding>) -> impl Read + use<R> {
    let encoding = encoding.filter(|encoding| *encoding != encoding_rs::UTF_8);
    DecodeReaderBytesBuilder::new()
        .encoding(encoding)
        .bom_override(true)
        .utf8_passthru(true)
        .strip_bom(true)
        .build(input)
}

fn on_line(line: u64, cause: impl std::fmt::Display) -> Error {
    Error::new(format_args!("line {line}: {cause}"))
}

/// How far a parser has come, which it does not tell itself.
#[derive(Default)]
struct Place {
    line_ends: Cell<u64>,
    last_byte: Cell<u8>,
    record_bytes: Cell<usize>,
}

impl Place {
    fn line(&self) -> u64 {
        self.line_ends.get() + 1
    }

    fn begin_record(&self) {
        self.record_bytes.set(0);
    }
}

struct Source<R> {
    input: BufReader<R>,
    place: Rc<Place>,
}

impl<R: Read> BufRead for Source<R> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.place.record_bytes.get() > MAX_RECORD_BYTES {
            let limit = MAX_RECORD_BYTES >> 20;
            return Err(io::Error::other(format!(
                "a record is longer than {limit} MiB; is a quote left open?"
            )));
        }
        self.input.fill_buf()
    }

    fn consume(&mut self, count: usize) {
        let Place { line_ends, last_byte, record_bytes } = &*self.place;
        for byte in &self.input.buffer()[..count] {
            let was_after_return = last_byte.replace(*byte) == b'\r';
            line_ends.update(|ends| ends + u64::from(*byte == b'\r' || *byte == b'\n' && !was_after_return));
        }
        record_bytes.update(|bytes| bytes + count);
        self.input.consume(count);
    }
}

impl<R: Read> Read for Source<R> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let count = self.fill_buf()?.read(into)?;
        self.consume(count);
        Ok(count)
    }
}
