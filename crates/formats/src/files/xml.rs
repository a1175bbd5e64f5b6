//! XML, a record at a time however large the file.

use std::io::Read;
use std::sync::Arc;

use super::{NOT_UTF_8, Place, Sink, Source, on_line};
use crate::Result;
use crate::error::{deeper, fail, shortened};
use crate::xml::{Document, Piece};

pub(super) fn read(source: Source<impl Read>, element: Option<&str>, sink: Sink<'_>) -> Result<()> {
    let place = source.place.clone();
    records(&mut Document::new(source), &place, element, sink).map_err(|error| match error.to_string() {
        cause if cause.ends_with("it is not UTF-8") => on_line(place.line(), NOT_UTF_8),
        cause => on_line(place.line(), cause),
    })
}

fn records(
    document: &mut Document<Source<impl Read>>,
    place: &Place,
    element: Option<&str>,
    sink: Sink<'_>,
) -> Result<()> {
    let (mut piece, mut depth) = (Piece::Start(document.root()?), 0);
    let mut found: Option<Arc<str>> = None;
    loop {
        match piece {
            Piece::Start(tag) if element.map_or(depth == 1, |name| *name == *tag.name) => {
                let (line, first) = (place.line(), found.get_or_insert_with(|| tag.name.clone()));
                let (first, name) = (shortened(first), shortened(&tag.name));
                let value = document.element(tag, 0)?;
                if first != name {
                    fail!("<{name}> follows <{first}>; name the element that is a record with --element");
                } else if element.is_none() && value.as_str().is_some() {
                    fail!("<{name}> has no fields; name the element that is a record with --element");
                } else if !sink(line, value) {
                    return Ok(());
                }
            }
            Piece::Start(_) => depth = deeper(depth)?,
            Piece::End => depth -= 1,
            Piece::Text(_) => {}
            Piece::Eof => fail!("it is not XML: the file ends within an element"),
        }
        if depth == 0 {
            break;
        }
        place.begin_record();
        piece = document.next()?;
    }
    if let (Some(name), None) = (element, found) {
        fail!("the file has no <{}>; correct --element", shortened(name));
    }
    document.finish()
}
