//! The options that say how a file of records is laid out.

use std::path::Path;

use anyhow::{Result, ensure};
use kasen_formats::files::{Encoding, Kind, Options};

#[derive(clap::Args, Default, PartialEq)]
pub struct Shape {
    /// What the input is [default: by the file's extension, and otherwise jsonl]
    #[arg(long, value_enum, value_name = "KIND")]
    pub input: Option<Input>,

    /// What parts a CSV file's cells (\t for a tab) [default: whichever of , ; | or a tab does]
    #[arg(long, value_name = "CHARACTER", value_parser = delimiter)]
    delimiter: Option<u8>,

    /// The line of a CSV file's header [default: the first that is more than a title]
    #[arg(long, value_name = "NUMBER", value_parser = clap::value_parser!(u64).range(1..))]
    header_line: Option<u64>,

    /// The name of an XML file's records [default: the children of the root]
    #[arg(long, value_name = "NAME")]
    element: Option<String>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Input {
    /// With a header row
    Csv,
    /// An array of records, or one record after another
    Json,
    /// One record after another, which may be arrays
    Jsonl,
    Xml,
}

pub fn encoding(label: &str) -> Result<&'static Encoding, &'static str> {
    Encoding::for_label_no_replacement(label.as_bytes())
        .ok_or("name an encoding such as shift_jis, windows-1252 or utf-16le")
}

fn delimiter(text: &str) -> Result<u8, &'static str> {
    match text.replace("\\t", "\t").as_bytes() {
        [byte] if !b"\"\r\n".contains(byte) => Ok(*byte),
        _ => Err("give one ASCII character, other than a quote or a line end"),
    }
}

impl Shape {
    pub fn options(&self, encoding: Option<&'static Encoding>) -> Options {
        Options {
            encoding,
            element: self.element.clone(),
            delimiter: self.delimiter,
            header_line: self.header_line,
        }
    }

    pub fn kind(&self, file: Option<&Path>) -> Result<Kind> {
        let extension = file.and_then(Path::extension).unwrap_or_default().to_string_lossy().to_lowercase();
        let kind = match (self.input, &*extension) {
            (Some(Input::Csv), _) | (None, "csv" | "tsv") => Kind::Csv,
            (Some(Input::Json), _) | (None, "json") => Kind::Json,
            (Some(Input::Xml), _) | (None, "xml") => Kind::Xml,
            _ => Kind::JsonLines,
        };
        let is_for_csv = self.delimiter.is_some() || self.header_line.is_some();
        ensure!(
            kind == Kind::Csv || !is_for_csv,
            "--delimiter and --header-line are for CSV; add --input csv"
        );
        ensure!(kind == Kind::Xml || self.element.is_none(), "--element is for XML; add --input xml");
        Ok(kind)
    }
}
