//! How keys and values are spelled in a line.

use std::borrow::Cow;

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    /// As they are. Input may have a byte-order mark and CRLF line ends, which are not sent
    Text,
    /// As they are. Every byte of input but the line feeds is sent
    Raw,
    /// Base64, which can carry any bytes, line feeds too
    Base64,
}

impl Format {
    pub fn read(self, field: &[u8]) -> Result<Cow<'_, [u8]>> {
        match self {
            Format::Text | Format::Raw => Ok(field.into()),
            Format::Base64 => Ok(BASE64_STANDARD
                .decode(field)
                .ok()
                .context("it is not base64; correct it, or change --format")?
                .into()),
        }
    }

    pub fn write(self, bytes: &[u8]) -> Cow<'_, [u8]> {
        match self {
            Format::Text | Format::Raw => bytes.into(),
            Format::Base64 => BASE64_STANDARD.encode(bytes).into_bytes().into(),
        }
    }
}

/// Reads a `--key-separator`. A tab is hard to type, so `\t` stands for one.
pub fn separator(text: &str) -> Result<String, &'static str> {
    if text.is_empty() { Err("it cannot be empty") } else { Ok(text.replace("\\t", "\t")) }
}
