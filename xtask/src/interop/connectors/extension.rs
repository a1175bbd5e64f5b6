//! The example that builds Kasen with a connector and a SQL function of its own.

use anyhow::{Result, anyhow};
use reqwest::Method;
use serde_json::json;

use super::{Lab, Session};
use crate::broker::Broker;
use crate::connectors::Site;
use crate::rest::Rest;
use crate::workspace;

pub fn run(session: &mut Session) -> Result<()> {
    let example = workspace::dev_binary("kasen")?.with_file_name("examples/extended");
    let node = Broker::kasen(&example, &[])?.start()?;
    let mut lab = Lab { site: Site::of(&node)?, node };
    lab.check(session, "its connector is exactly once, and its function reads what that writes", |lab| {
        const COUNT: i64 = 30_000;
        lab.api.put("squares", json!({ "connector.class": "squares", "topic": "squares", "count": COUNT, "value.converter": "StringConverter" }))?;
        lab.expect(|| Ok(lab.records("squares")?.is_empty()), false)?;
        lab.crash()?;
        lab.expect(|| Ok(lab.texts("squares")? == Vec::from_iter((1..=COUNT).map(|it| (it * it).to_string()))), true)?;
        let rest = Rest::new(lab.node.http)?;
        let ask = |path, statement| rest.call(Method::POST, path, &json!({ "ksql": statement }))?.map_err(|it| anyhow!("{it}"));
        ask("/ksql", "CREATE STREAM squares (n STRING) WITH (KAFKA_TOPIC = 'squares', VALUE_FORMAT = 'KAFKA');")?;
        let answer = ask("/query", "SELECT DIGIT_SUM(n), digit_sum(n + 'x') FROM squares WHERE n = '169';")?;
        super::same(&answer[1]["row"]["columns"], &json!([16, null]))
    });
    Ok(())
}
