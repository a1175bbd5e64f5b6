//! Writes the reference in docs/settings.md from the catalogue.

use std::fs;

use kasen_settings::catalogue::{BROKER, Catalogue, GROUP, Section, TOPIC};
use kasen_settings::{Allowed, Key, Kind, Support};

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/settings.md");
const MARKER: &str =
    "<!-- The rest is written by: UPDATE_DOCS=1 cargo test -p kasen-settings reference -->\n";

#[test]
fn the_page_is_current() {
    let page = fs::read_to_string(PAGE).unwrap();
    let (guide, _) = page.split_once(MARKER).expect("the page has the marker");
    let current = format!("{guide}{MARKER}{}", reference());
    if std::env::var_os("UPDATE_DOCS").is_some() {
        fs::write(PAGE, &current).unwrap();
    }
    assert!(fs::read_to_string(PAGE).unwrap() == current, "docs/settings.md is stale. {MARKER}");
}

fn sections(catalogue: &Catalogue, support: Support) -> impl Iterator<Item = &'static Section> {
    catalogue.sections().iter().copied().filter(move |section| section.support == support)
}

fn reference() -> String {
    let mut text = String::from("\n## Broker settings\n");
    let is_topic_default = |key: &Key| TOPIC.keys().any(|topic| topic.synonyms.contains(&key.name));
    for section in
        sections(&BROKER, Support::Honoured).filter(|section| !section.keys.iter().all(is_topic_default))
    {
        text += &format!("\n### {}\n\n| Key | Default | Meaning | Live |\n|---|---|---|---|\n", section.note);
        for key in section.keys {
            text += &row(key, if key.live.is_some() && !key.needs_restart() { "yes" } else { "" });
        }
    }
    text += "\n## Topic settings\n\nAll are live, and so is the first broker key of each.\n\n";
    text += "| Key | Default | Meaning | Broker keys for the default |\n|---|---|---|---|\n";
    for key in sections(&TOPIC, Support::Honoured).flat_map(|section| section.keys) {
        text += &row(key, &names(key.synonyms.iter().copied()));
    }
    text += "\n## Group settings\n\nAll are live. They apply to groups of the consumer protocol.\n\n";
    text += "| Key | Default | Meaning | Broker key for the default |\n|---|---|---|---|\n";
    for key in sections(&GROUP, Support::Honoured).flat_map(|section| section.keys) {
        text += &row(key, &names(key.synonyms.iter().copied()));
    }
    for (title, support, lead) in [
        ("Refused", Support::Refused, "Refused because"),
        ("Harmless", Support::Harmless, "Harmless because"),
    ] {
        for (owner, catalogue) in [("broker", &*BROKER), ("topic", &*TOPIC), ("group", &*GROUP)] {
            if sections(catalogue, support).next().is_none() {
                continue;
            }
            text += &format!("\n## {title} {owner} keys\n\n| {lead} | Keys |\n|---|---|\n");
            for section in sections(catalogue, support) {
                text +=
                    &format!("| {} | {} |\n", section.note, names(section.keys.iter().map(|key| key.name)));
            }
        }
    }
    text
}

fn row(key: &Key, last_column: &str) -> String {
    let default = match key.default {
        None | Some("") => "unset".to_owned(),
        Some("2147483647" | "9223372036854775807" | "1.7976931348623157E308") => "no limit".to_owned(),
        Some(value) => format!("`{value}`"),
    };
    let allowed = match (key.kind, key.allowed) {
        (_, Allowed::Any | Allowed::AtLeast(..=1)) => String::new(),
        (Kind::Int, Allowed::AtLeast(min)) => format!(" (at least {min})"),
        _ => format!(" ({})", key.expectation()),
    };
    format!("| `{}` | {default} | {}{allowed} | {last_column} |\n", key.name, key.note)
}

fn names<'a>(names: impl Iterator<Item = &'a str>) -> String {
    names.map(|name| format!("`{name}`")).collect::<Vec<_>>().join(", ")
}
