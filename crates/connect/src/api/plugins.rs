//! The catalogue of connectors, converters, transforms and predicates, and checking a configuration against it.

use std::sync::Arc;

use kasen_http::Visitor;
use serde_json::{Value as Json, json};

use super::definitions::{Verdict, examine, read_config};
use super::{Refusal, Result};
use crate::convert::FORMATS;
use crate::plugin::{Setting, SettingKind, names_class};
use crate::transform::{self, PREDICATES};
use crate::{Node, Site};

/// Its class, its type, its summary and its settings.
type Helper = (String, &'static str, &'static str, &'static [Setting]);

fn helpers() -> impl Iterator<Item = Helper> {
    let converters =
        FORMATS.into_iter().map(|it| (it.class.to_owned(), "converter", it.summary, it.settings));
    let transforms = transform::all().flat_map(|it| {
        it.classes().into_iter().map(|class| (class, "transformation", it.summary, it.settings))
    });
    converters
        .chain(transforms)
        .chain(PREDICATES.iter().map(|it| (it.class.to_owned(), "predicate", it.summary, it.settings)))
}

pub fn list(site: &Site, connectors_only: bool) -> Json {
    let version = env!("CARGO_PKG_VERSION");
    let connectors = site.plugins.iter().map(|plugin| {
        let (about, guarantee) =
            (plugin.about, if plugin.about.is_exactly_once { "exactly-once" } else { "at-least-once" });
        let class = about.classes.first().unwrap_or(&about.name);
        json!({
            "class": class,
            "type": plugin.kind(),
            "version": version,
            "name": about.name,
            "aliases": about.classes,
            "summary": about.summary,
            "guarantee": guarantee,
        })
    });
    let others = helpers().filter(|_| !connectors_only);
    connectors.chain(others.map(|(class, kind, summary, _)| json!({ "class": class, "type": kind, "version": version, "summary": summary }))).collect()
}

fn unknown(class: &str) -> Refusal {
    Refusal::new(404, format_args!("Unknown plugin {class}; GET /connector-plugins lists them"))
}

pub fn settings(site: &Site, class: &str) -> Result<Json> {
    let groups = match site.plugin(class) {
        Some(plugin) => plugin.all_settings(),
        None => {
            vec![helpers().find(|it| names_class(class, &it.0, "Converter")).ok_or_else(|| unknown(class))?.3]
        }
    };
    let all = itertools::Itertools::unique_by(groups.into_iter().flatten(), |it| it.key)
        .filter(|it| it.kind != SettingKind::Refused);
    Ok(all.enumerate().map(|(order, it)| definition(it.key, it, order)).collect())
}

fn definition(key: &str, setting: &Setting, order: usize) -> Json {
    let kind = match setting.kind {
        SettingKind::Secret => "PASSWORD",
        SettingKind::Number(..) => "LONG",
        SettingKind::Flag => "BOOLEAN",
        SettingKind::List => "LIST",
        SettingKind::Text | SettingKind::Refused => "STRING",
    };
    json!({
        "name": key,
        "type": kind,
        "required": setting.is_required,
        "default_value": setting.default,
        "importance": if setting.is_required { "HIGH" } else { "MEDIUM" },
        "documentation": setting.about,
        "group": "Common",
        "width": "NONE",
        "display_name": key,
        "dependents": [],
        "order": order,
        "choices": setting.choices,
    })
}

pub async fn validate(node: &Arc<Node>, visitor: &Visitor, class: &str, document: Json) -> Result<Json> {
    let (plugin, mut config) =
        (node.site.plugin(class).ok_or_else(|| unknown(class))?, read_config(document)?);
    let named = config.entry("connector.class".to_owned()).or_insert(class.to_owned()).clone();
    if !plugin.answers_to(named.trim()) {
        return Err(Refusal::invalid(format_args!(
            "connector.class: it is not {class}, which the path names"
        )));
    }
    let shown = node.site.masked(&config);
    let Verdict { shape, mut declared } = examine(node, visitor, config).await?;
    let faults = shape.err().unwrap_or_default();
    let blamed = |fault: &crate::plugin::Error| fault.key().unwrap_or("connector.class").to_owned();
    declared.retain(|_, it| it.kind != SettingKind::Refused);
    for fault in &faults {
        declared.entry(blamed(fault)).or_insert(Setting::text("", ""));
    }
    let configs = declared.iter().enumerate().map(|(order, (key, setting))| {
        let errors =
            Json::from_iter(faults.iter().filter(|it| blamed(it) == *key).map(|it| it.message.as_str()));
        let value = shown.get(key).map(String::as_str).or(setting.default);
        let value = json!({
            "name": key,
            "value": value,
            "recommended_values": setting.choices,
            "errors": errors,
            "visible": true,
        });
        json!({ "definition": definition(key, setting, order), "value": value })
    });
    Ok(json!({
        "name": named,
        "error_count": faults.len(),
        "groups": ["Common"],
        "configs": Json::from_iter(configs),
    }))
}
