//! PostgreSQL's text for arrays.

use kasen_connect::plugin::Result;
use kasen_connect::reject;

pub fn split(text: &str) -> Result<Vec<Option<String>>> {
    let Some(inner) =
        text.strip_prefix('{').and_then(|it| it.strip_suffix('}')).filter(|it| !it.starts_with('{'))
    else {
        reject!("an array must have one dimension, and begin at 1")
    };
    let (mut items, mut item, mut was_quoted, mut is_quoted) = (Vec::new(), String::new(), false, false);
    let mut characters = inner.chars().chain((!inner.is_empty()).then_some(','));
    while let Some(character) = characters.next() {
        match character {
            '\\' => item.extend(characters.next()),
            '"' => (was_quoted, is_quoted) = (true, !is_quoted),
            ',' if !is_quoted => {
                let (item, was_quoted) = (std::mem::take(&mut item), std::mem::take(&mut was_quoted));
                items.push((was_quoted || item != "NULL").then_some(item));
            }
            other => item.push(other),
        }
    }
    Ok(items)
}

pub fn join(items: impl Iterator<Item = Option<String>>) -> String {
    let quoted = |item: String| format!("\"{}\"", item.replace('\\', r"\\").replace('"', "\\\""));
    format!("{{{}}}", Vec::from_iter(items.map(|it| it.map_or("NULL".to_owned(), quoted))).join(","))
}
