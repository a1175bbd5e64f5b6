//! Between bytes, text and numbers.

use base64::prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD, Engine};

use super::Pattern::*;
use super::{Function, function};
use crate::Value;
use crate::error::{Flaw, Outcome, flaw, shortened};

pub fn all() -> Vec<Function> {
    let ordered = [Bytes, Optional(&Text)];
    vec![
        function(
            "BIGINT_FROM_BYTES",
            "The number in 8 bytes, which are `'BIG_ENDIAN'` or `'LITTLE_ENDIAN'`.",
        )
        .plain(&ordered, Bigint, |a| Ok(i64::from_be_bytes(big_endian(a)?).into())),
        function(
            "DOUBLE_FROM_BYTES",
            "The number in 8 bytes, which are `'BIG_ENDIAN'` or `'LITTLE_ENDIAN'`.",
        )
        .plain(&ordered, Double, |a| Ok(f64::from_be_bytes(big_endian(a)?).into())),
        function(
            "ENCODE",
            "Text in the first encoding, written in the second: `'hex'`, `'utf8'`, `'ascii'` or `'base64'`.",
        )
        .plain(
            &[Text; 3],
            Text,
            |a| Ok(spell(&read(a[0].text(), a[1].text())?, a[2].text())?.into()),
        ),
        function(
            "FROM_BYTES",
            "The bytes as text in that encoding. Its hexadecimal digits are in upper case.",
        )
        .plain(&[Bytes, Text], Text, |a| {
            let text = spell(a[0].bytes(), a[1].text())?;
            Ok(if a[1].text().eq_ignore_ascii_case("hex") { text.to_uppercase() } else { text }.into())
        }),
        function("INT_FROM_BYTES", "The number in 4 bytes, which are `'BIG_ENDIAN'` or `'LITTLE_ENDIAN'`.")
            .plain(&ordered, Int, |a| Ok(i32::from_be_bytes(big_endian(a)?).into())),
        function("TO_BYTES", "The bytes that the text stands for in that encoding.").plain(
            &[Text; 2],
            Bytes,
            |a| Ok(read(a[0].text(), a[1].text())?.as_slice().into()),
        ),
    ]
}

fn big_endian<const N: usize>(a: &[Value]) -> Outcome<[u8; N]> {
    let Ok(mut bytes) = <[u8; N]>::try_from(a[0].bytes()) else {
        flaw!("it takes {N} bytes, not {}", a[0].bytes().len())
    };
    match &*a.get(1).map_or("BIG_ENDIAN", Value::text).to_uppercase() {
        "BIG_ENDIAN" => {}
        "LITTLE_ENDIAN" => bytes.reverse(),
        _ => flaw!("the order is 'BIG_ENDIAN' or 'LITTLE_ENDIAN'"),
    }
    Ok(bytes)
}

fn unknown(encoding: &str) -> Flaw {
    Flaw::new(format_args!(
        "the encoding is 'hex', 'utf8', 'ascii' or 'base64', not '{}'",
        shortened(encoding)
    ))
}

fn read(text: &str, encoding: &str) -> Outcome<Vec<u8>> {
    match &*encoding.to_lowercase() {
        "utf8" => Ok(text.into()),
        "ascii" => Ok(text.chars().map(|it| if it.is_ascii() { it as u8 } else { b'?' }).collect()),
        "base64" => BASE64_STANDARD_NO_PAD.decode(text.trim_end_matches('=')).map_err(Flaw::new),
        "hex" => match (
            text.strip_prefix("0x"),
            text.strip_prefix(['x', 'X']).and_then(|it| it.strip_prefix('\'')),
        ) {
            (Some(digits), _) => hex::decode(format!("{}{digits}", "0".repeat(digits.len() % 2))),
            (_, Some(quoted)) => hex::decode(quoted.strip_suffix('\'').unwrap_or(text)),
            _ => hex::decode(text),
        }
        .map_err(Flaw::new),
        other => Err(unknown(other)),
    }
}

fn spell(bytes: &[u8], encoding: &str) -> Outcome<String> {
    Ok(match &*encoding.to_lowercase() {
        "utf8" => String::from_utf8_lossy(bytes).into_owned(),
        "ascii" => bytes
            .iter()
            .map(|it| if it.is_ascii() { char::from(*it) } else { char::REPLACEMENT_CHARACTER })
            .collect(),
        "base64" => BASE64_STANDARD.encode(bytes),
        "hex" => hex::encode(bytes),
        other => return Err(unknown(other)),
    })
}
