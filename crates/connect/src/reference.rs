//! The manual's page of connectors' settings.

use itertools::Itertools;

use crate::blueprint::{COMMON, OF_SINKS, OF_SOURCES};
use crate::convert::FORMATS;
use crate::plugin::{Plugin, Setting, SettingKind};
use crate::transform::{self, PREDICATES};

const HEAD: &str = "# Connectors' settings

This page is generated from the code. [Connectors](connectors.md) says how to use them. A class may be given without its
package, and `kasen connector plugins NAME` prints the same from a node.
";

pub fn reference(plugins: &[Plugin]) -> String {
    let mut page = HEAD.to_owned();
    for (heading, settings) in
        [("Every connector", COMMON), ("Every source", OF_SOURCES), ("Every sink", OF_SINKS)]
    {
        page += &format!("\n## {heading}\n{}", table(&[settings]));
    }
    for Plugin { about, .. } in plugins {
        let classes = about.classes.iter().map(|it| format!("`{it}`")).join(", ");
        let also = if classes.is_empty() { String::new() } else { format!(" Also: {classes}.") };
        page += &format!("\n## {}\n\n{}{also}\n{}", about.name, about.summary, table(about.settings));
    }
    page += "\n## Converters\n\nTheir settings follow `key.converter.` or `value.converter.`.\n";
    FORMATS.iter().for_each(|it| page += &helper(it.class, it.summary, it.settings));
    page += "\n## Transforms\n\nTheir settings follow `transforms.NAME.`. Each has these:\n";
    page += &table(&[transform::COMMON]);
    transform::all().for_each(|it| page += &helper(&it.classes().join("`, `"), it.summary, it.settings));
    page += "\n## Predicates\n\nTheir settings follow `predicates.NAME.`, where `type` is the class.\n";
    PREDICATES.iter().for_each(|it| page += &helper(it.class, it.summary, it.settings));
    page
}

fn helper(classes: &str, summary: &str, settings: &[Setting]) -> String {
    let name = classes.rsplit('.').next().and_then(|it| it.split('$').next()).unwrap_or_default();
    format!("\n### {name}\n\n{summary} `{classes}`\n{}", table(&[settings]))
}

fn table(groups: &[&[Setting]]) -> String {
    let row = |it: &Setting| {
        let code = |text: &str| format!("`{}`", text.replace('|', r"\|"));
        let default =
            if it.is_required { "needed".to_owned() } else { it.default.map(code).unwrap_or_default() };
        let more = match it.kind {
            _ if it.choices.len() > 1 => {
                format!(" One of {}.", it.choices.iter().map(|it| code(it)).join(", "))
            }
            _ if it.choices.len() == 1 => " It takes no other value.".to_owned(),
            SettingKind::Secret => " A secret.".to_owned(),
            _ => String::new(),
        };
        format!("| `{}` | {default} | {}{more} |\n", it.key, it.about)
    };
    let all = groups.iter().copied().flatten().unique_by(|it| it.key);
    let rows = String::from_iter(all.filter(|it| it.kind != SettingKind::Refused).map(row));
    if rows.is_empty() { rows } else { format!("\n| Setting | Default | Meaning |\n|---|---|---|\n{rows}") }
}
