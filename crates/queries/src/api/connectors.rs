//! Statements about connectors, which the connect service carries out as it does its own routes.

use kasen_connect::{Action, Refusal, Verb};
use kasen_sql::syntax::ast::AboutConnectors;
use kasen_sql::{Error, Reason, Result, refuse};
use serde_json::{Value, json};

use crate::cluster::Session;

/// A statement's text for a reply: that of a connector without its settings, among which may be secrets.
pub fn discreet(text: &str) -> String {
    let upper = text.to_ascii_uppercase();
    let words = Vec::from_iter(upper.split_whitespace());
    let creates = words.windows(3).any(|it| matches!(it, ["CREATE", "SOURCE" | "SINK", "CONNECTOR"]));
    match text.split_once('(').filter(|_| creates) {
        Some((head, _)) => format!("{head}({});", kasen_connect::HIDDEN),
        None => text.to_owned(),
    }
}

fn refusal(Refusal { status, message }: Refusal) -> Error {
    let reason = match status {
        403 => Reason::Denied,
        404 => Reason::UnknownSource,
        500.. => Reason::Unavailable,
        _ => Reason::Property,
    };
    reason.because(message)
}

fn warning(message: String) -> Value {
    json!({ "@type": "warning_entity", "message": message })
}

pub async fn run(session: &Session, statement: AboutConnectors) -> Result<Value> {
    let Some((service, visitor)) = session.node.connectors.as_ref().zip(session.visitor.as_ref()) else {
        refuse!(Unsupported, "this node's setting `services` leaves out connect; ask another")
    };
    let call = async |action| service.call(visitor.clone(), action).await.map(|(_, answer)| answer);
    let plugins = async || call(Action::Plugins { connectors_only: true }).await.map_err(refusal);
    Ok(match statement {
        AboutConnectors::Create { name, is_source, if_not_exists, config } => {
            let config = Value::from_iter(config.into_iter().map(|it| (it.key.text, it.value)));
            let class = config["connector.class"].as_str().unwrap_or_default();
            if service.is_source(class) == Some(!is_source) {
                refuse!(Property at name.at, "{class} is a {}", if is_source { "sink" } else { "source" });
            }
            match call(Action::Create(json!({ "name": name.text, "config": config }))).await {
                Err(it) if it.status == 409 && if_not_exists => warning(it.message),
                info => json!({ "@type": "connector_info", "info": info.map_err(refusal)? }),
            }
        }
        AboutConnectors::Drop { name, if_exists } => {
            match call(Action::On(name.text.clone(), Verb::Delete)).await {
                Err(it) if it.status == 404 && if_exists => warning(it.message),
                done => done
                    .map(|_| json!({ "@type": "drop_connector", "connectorName": name.text }))
                    .map_err(refusal)?,
            }
        }
        AboutConnectors::Describe(name) => {
            let ask = async |verb| call(Action::On(name.text.clone(), verb)).await.map_err(refusal);
            let (config, status, used) =
                (ask(Verb::Config).await?, ask(Verb::Status).await?, ask(Verb::Topics).await?);
            let (class, topics) = (&config["connector.class"], &used[&name.text]["topics"]);
            json!({
                "@type": "connector_description",
                "connectorClass": class,
                "status": status,
                "sources": [],
                "topics": topics,
            })
        }
        AboutConnectors::List { are_sources } => {
            let all = call(Action::List { with_status: true, with_info: true }).await.map_err(refusal)?;
            let chosen = all
                .as_object()
                .into_iter()
                .flatten()
                .filter(|(_, it)| are_sources.is_none_or(|are| are == (it["info"]["type"] == "source")));
            json!({ "@type": "connector_list", "connectors": Value::from_iter(chosen.map(|(_, it)| summary(it))) })
        }
        AboutConnectors::Plugins => {
            let entry = |it: &Value| json!({ "className": it["class"], "type": it["type"], "version": it["version"] });
            let all = Value::from_iter(plugins().await?.as_array().into_iter().flatten().map(entry));
            json!({ "@type": "connector_plugins_list", "connectorsPlugins": all })
        }
    })
}

fn summary(connector: &Value) -> Value {
    let (info, status) = (&connector["info"], &connector["status"]);
    let tasks = status["tasks"].as_array().map_or(&[][..], Vec::as_slice);
    let running = tasks.iter().filter(|it| it["state"] == "RUNNING").count();
    let state = match status["connector"]["state"].as_str().unwrap_or_default() {
        "RUNNING" if running == 0 => "WARNING",
        state => state,
    };
    let state = format!("{state} ({running}/{} tasks RUNNING)", tasks.len());
    json!({
        "name": info["name"],
        "type": info["type"],
        "className": info["config"]["connector.class"],
        "state": state,
    })
}
