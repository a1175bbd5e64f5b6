//! `LIKE`, as a regular expression that needs no backtracking.

use std::borrow::Cow;

use fancy_regex::Regex;

use super::{Code, code};
use crate::Value;
use crate::error::{Flaw, Outcome, flaw};
use crate::functions::{COMPILING_EFFORT, regex};

pub fn compile(escape: Option<char>, [text, pattern]: [Code; 2], constant: Option<&Value>) -> Code {
    let known = constant.filter(|it| !it.is_null()).and_then(|it| translate(it.text(), escape).ok());
    code(move |frame| {
        let (Value::String(text), Value::String(pattern)) = (text(frame)?, pattern(frame)?) else {
            return Ok(false.into());
        };
        frame.spend(if known.is_some() { 0 } else { COMPILING_EFFORT })?;
        let regex = known
            .as_ref()
            .map_or_else(|| translate(&pattern, escape).map(Cow::Owned), |it| Ok(Cow::Borrowed(it)))?;
        regex.is_match(text.as_str()).map(Value::from).map_err(Flaw::new)
    })
}

fn translate(pattern: &str, escape: Option<char>) -> Outcome<Regex> {
    let (mut translated, mut characters) = (String::from(r"(?s)\A"), pattern.chars());
    while let Some(character) = characters.next() {
        let plain = |character: char| fancy_regex::escape(&character.to_string()).into_owned();
        translated += &match character {
            _ if Some(character) == escape => match characters.next() {
                Some(escaped) => plain(escaped),
                None => flaw!("the pattern of LIKE ends with its escape character"),
            },
            '%' => ".*".to_owned(),
            '_' => ".".to_owned(),
            other => plain(other),
        };
    }
    regex(&(translated + r"\z"))
}
