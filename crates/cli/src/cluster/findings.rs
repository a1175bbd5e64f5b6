//! What a Kasen cluster has found wrong with itself. It tells that over HTTP.

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::Target;
use crate::output::visible;

#[derive(Default, Serialize)]
pub struct Findings {
    findings: Option<Vec<Finding>>,
    /// Why there is no list.
    findings_unknown: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct Finding {
    kind: String,
    severity: String,
    subject: Value,
    title: String,
    evidence: Vec<String>,
    remedy: String,
}

/// The rest of the status is worth having without them.
pub async fn gather(target: &Target, cluster: Option<&str>) -> Findings {
    match ask(target, cluster).await {
        Ok(findings) => Findings { findings: Some(findings), findings_unknown: None },
        Err(error) => Findings { findings: None, findings_unknown: Some(error.to_string()) },
    }
}

async fn ask(target: &Target, cluster: Option<&str>) -> Result<Vec<Finding>> {
    ensure!(target.has_url()?, "they need the HTTP address of a Kasen node; name it with --url");
    let api = target.api()?;
    let found = api.get::<Value>("whoami").await?;
    ensure!(found["cluster"].as_str() == cluster, "--url leads to another cluster");
    Ok(serde_json::from_value(api.get::<Value>("findings").await?["findings"].take())?)
}

impl Findings {
    /// In paragraphs.
    pub fn render(&self) -> Vec<String> {
        let paragraph = |finding: &Finding| {
            let heading = format!("{}: {}", finding.severity.to_uppercase(), finding.title);
            let evidence = finding.evidence.iter().map(|line| format!("  {line}"));
            let lines =
                [heading].into_iter().chain(evidence).chain([format!("  Remedy: {}", finding.remedy)]);
            Vec::from_iter(lines.map(visible)).join("\n")
        };
        match self.findings.as_deref() {
            Some([]) => vec!["No findings".to_owned()],
            Some(findings) => findings.iter().map(paragraph).collect(),
            None => Vec::from_iter(
                self.findings_unknown.iter().map(|cause| format!("Findings are not shown: {cause}")),
            ),
        }
    }
}
