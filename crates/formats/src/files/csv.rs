//! CSV. The start of the file shows its delimiter and its header, or else the user is asked.

use std::collections::HashSet;
use std::io::{BufRead, BufReader, Read};
use std::rc::Rc;
use std::sync::Arc;

use csv_core::{ReadFieldResult, Reader, ReaderBuilder};

use super::{NOT_UTF_8, Options, Sink, Source, on_line};
use crate::error::{fail, shortened};
use crate::{Error, Result, Value};

const SAMPLE_BYTES: u64 = 64 << 10;
const DELIMITERS: [u8; 4] = *b",;\t|";

struct Row {
    line: u64,
    cells: Vec<String>,
}

impl Row {
    fn filled(&self) -> usize {
        self.cells.iter().filter(|cell| !cell.trim().is_empty()).count()
    }
}

struct Rows<R> {
    source: Source<R>,
    parser: Reader,
}

pub(super) fn read(input: &mut Source<impl Read>, options: &Options, sink: Sink<'_>) -> Result<()> {
    let mut sample = Vec::new();
    input.input.by_ref().take(SAMPLE_BYTES).read_to_end(&mut sample).map_err(Error::new)?;
    let layout = Layout::find(&sample, options)?;
    let mut rows = Rows::new(sample.chain(&mut input.input), layout.delimiter);
    let mut names = None;
    while let Some(row) = rows.next()? {
        match &names {
            None if row.line < layout.header_line => {}
            None => names = Some(header(&row)?),
            Some(names) if sink(row.line, record(names, row)?) => {}
            Some(_) => break,
        }
    }
    Ok(())
}

impl<R: Read> Rows<R> {
    fn new(input: R, delimiter: u8) -> Rows<R> {
        let source = Source { input: BufReader::new(input), place: Rc::default() };
        Rows { source, parser: ReaderBuilder::new().delimiter(delimiter).build() }
    }

    /// Leaves out rows that have nothing in them.
    fn next(&mut self) -> Result<Option<Row>> {
        loop {
            while let Some(b'\r' | b'\n') = self.source.fill_buf().map_err(Error::new)?.first() {
                self.source.consume(1);
            }
            self.source.place.begin_record();
            let line = self.source.place.line();
            match self.cells().map_err(|error| on_line(line, error))?.map(|cells| Row { line, cells }) {
                Some(row) if row.filled() == 0 => {}
                row => return Ok(row),
            }
        }
    }

    fn cells(&mut self) -> Result<Option<Vec<String>>> {
        let (mut cells, mut cell, mut piece) = (Vec::new(), Vec::new(), [0; 1024]);
        let (mut first_byte, mut quotes, mut last_bytes) = (None, 0, [0; 2]);
        loop {
            let input = self.source.fill_buf().map_err(Error::new)?;
            let (outcome, read, written) = self.parser.read_field(input, &mut piece);
            first_byte = first_byte.or(input.first().copied());
            quotes += input[..read].iter().filter(|byte| **byte == b'"').count();
            last_bytes = input[..read].iter().fold(last_bytes, |[_, last], byte| [last, *byte]);
            // Unless the file ends there, a cell is read with what ends it.
            let is_closed = quotes % 2 == 0 && last_bytes[usize::from(read == 0)] == b'"';
            self.source.consume(read);
            cell.extend(&piece[..written]);
            match outcome {
                ReadFieldResult::InputEmpty | ReadFieldResult::OutputFull => {}
                // The parser would take the rest of the file for the cell.
                ReadFieldResult::Field { .. } if first_byte == Some(b'"') && !is_closed => {
                    fail!(
                        "a quote is never closed, or not at the end of its cell; within quotes, write a quote twice"
                    )
                }
                ReadFieldResult::Field { record_end } => {
                    let text =
                        String::from_utf8(std::mem::take(&mut cell)).map_err(|_| Error::new(NOT_UTF_8))?;
                    // How a line break within a cell is saved depends on the system.
                    cells.push(if text.contains('\r') {
                        text.replace("\r\n", "\n").replace('\r', "\n")
                    } else {
                        text
                    });
                    (first_byte, quotes) = (None, 0);
                    if record_end {
                        return Ok(Some(cells));
                    }
                }
                ReadFieldResult::End => return Ok(None),
            }
        }
    }
}

struct Layout {
    delimiter: u8,
    header_line: u64,
}

/// How the sample looks under one delimiter.
struct Reading {
    delimiter: u8,
    rows: Vec<Row>,
    /// The commonest number of cells, leaving out rows of one if there are any others.
    width: usize,
}

impl Reading {
    fn of(sample: &[u8], delimiter: u8, from_line: u64) -> Reading {
        let mut parser = Rows::new(sample, delimiter);
        let mut rows =
            Vec::from_iter(std::iter::from_fn(|| parser.next().ok()?).filter(|row| row.line >= from_line));
        if sample.len() as u64 == SAMPLE_BYTES && rows.len() > 1 {
            rows.pop();
        }
        let mut widths = Vec::from_iter(rows.iter().map(|row| row.cells.len()).filter(|width| *width > 1));
        widths.sort_unstable();
        let width = widths.chunk_by(|a, b| a == b).max_by_key(|run| run.len()).map_or(1, |run| run[0]);
        Reading { delimiter, rows, width }
    }

    /// The first row that is more than a title.
    fn header(&self) -> Option<&Row> {
        self.rows.iter().find(|row| row.filled() > 1 || row.cells.len() > 1 && row.cells[0].trim().is_empty())
    }

    /// How many rows are as wide as the table, if the header is.
    fn support(&self) -> usize {
        let agreeing =
            self.rows.iter().filter(|row| row.cells.len() == self.width && row.filled() > 1).count();
        if self.header().is_some_and(|header| header.cells.len() == self.width) { agreeing } else { 0 }
    }
}

impl Layout {
    fn find(sample: &[u8], options: &Options) -> Result<Layout> {
        // Excel writes and obeys such a first line.
        let declared = match sample {
            [b's', b'e', b'p', b'=', delimiter, b'\r' | b'\n', ..] => Some(*delimiter),
            _ => None,
        };
        let from_line = options.header_line.unwrap_or(if declared.is_some() { 2 } else { 1 });
        let chosen = options.delimiter.or(declared);
        let candidates = chosen.map_or(DELIMITERS.to_vec(), |delimiter| vec![delimiter]);
        let mut readings = Vec::from_iter(candidates.iter().map(|it| Reading::of(sample, *it, from_line)));
        readings.sort_by_key(|reading| std::cmp::Reverse((reading.support(), reading.width)));
        let best = &readings[0];
        let Some(first) = best.rows.first() else {
            return Ok(Layout { delimiter: best.delimiter, header_line: from_line });
        };
        if let Some(rival) =
            readings.get(1).filter(|rival| best.support() > 0 && rival.support() == best.support())
        {
            let (one, other) = (char::from(best.delimiter), char::from(rival.delimiter));
            return Err(on_line(
                first.line,
                format_args!("both {one:?} and {other:?} may part the cells; choose with --delimiter"),
            ));
        }
        let header = if options.header_line.is_some() { first } else { best.sure_header(first)? };
        Ok(Layout { delimiter: best.delimiter, header_line: header.line })
    }
}

impl Reading {
    fn sure_header<'a>(&'a self, first: &'a Row) -> Result<&'a Row> {
        let unsure = |row: &Row, cause: &str| {
            on_line(row.line, format_args!("{cause}; name the header's line with --header-line"))
        };
        let Some(header) = self.header() else {
            return match self.rows.get(1) {
                Some(second) if second.line > first.line + 1 => {
                    Err(unsure(first, "it may be a title or the header"))
                }
                _ => Ok(first),
            };
        };
        let (titles, table) = self.rows.split_at(self.rows.partition_point(|row| row.line < header.line));
        // One column, in which a value happens to have this delimiter.
        if !titles.is_empty() && (table.len() == 1 || table.iter().any(|row| row.cells.len() == 1)) {
            return Err(unsure(
                header,
                "it may be the header below a title, or a record with too many cells",
            ));
        }
        if let [_, second, third, ..] = table
            && second.line > header.line + 1
            && third.line == second.line + 1
        {
            return Err(unsure(header, "a blank line follows it, so it may be a title or the header"));
        }
        if header.cells.len() != self.width {
            return Err(unsure(
                header,
                &format!("it has {} cells, and most rows {}", header.cells.len(), self.width),
            ));
        }
        Ok(header)
    }
}

/// `None` for a column without a name, which must be empty.
fn header(row: &Row) -> Result<Vec<Option<Arc<str>>>> {
    let mut seen = HashSet::new();
    let names = row.cells.iter().map(|cell| cell.trim()).map(|name| match name {
        "" => Ok(None),
        _ if seen.insert(name) => Ok(Some(name.into())),
        _ => Err(on_line(row.line, format_args!("the header has {:?} twice; rename one", shortened(name)))),
    });
    names.collect()
}

fn record(names: &[Option<Arc<str>>], row: Row) -> Result<Value> {
    let (line, width) = (row.line, names.iter().rposition(Option::is_some).map_or(0, |last| last + 1));
    if row.cells.len() < width {
        let cause = format!("it has {} cells and the header {width}; complete or remove it", row.cells.len());
        return Err(on_line(line, cause));
    } else if width > 1
        && names.iter().zip(&row.cells).all(|(name, cell)| name.as_deref().unwrap_or("") == cell.trim())
    {
        return Err(on_line(line, "it repeats the header; remove it"));
    }
    let mut members = Vec::with_capacity(width);
    for (index, cell) in row.cells.into_iter().enumerate() {
        match names.get(index).and_then(Option::as_ref) {
            Some(name) => members.push((name.clone(), Value::Text(cell))),
            None if cell.trim().is_empty() => {}
            None => {
                let remedy = "name the column, quote the cell before it, or use --header-line";
                return Err(on_line(
                    line,
                    format_args!("cell {} has no name in the header; {remedy}", index + 1),
                ));
            }
        }
    }
    Ok(Value::Struct(members))
}
