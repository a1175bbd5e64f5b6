//! The persistent queries, for the console's graph.

use kasen_http::Visitor;
use kasen_service::{Stage, StageKind, Stages};
use kasen_sql::Result;
use kasen_wire::service_topics::SQL_TOPIC;

use super::describe::Survey;
use crate::Service;

impl Service {
    /// It shows what `SHOW QUERIES` does, and does not start a service that is unused.
    pub async fn stages(&self, visitor: Visitor) -> Stages {
        self.list_stages(visitor).await.map_err(|error| error.to_string())
    }

    async fn list_stages(&self, visitor: Visitor) -> Result<Vec<Stage>> {
        if !self.attached()?.1.has_topic(SQL_TOPIC) {
            return Ok(Vec::new());
        }
        let session = self.session(visitor)?;
        let survey = Survey::take(&session).await?;
        let stages = survey.queries().map(|query| Stage {
            state: survey.summary(query)["state"].as_str().map(String::from),
            reads: query.plan.root.reads().into_iter().map(|it| it.topic.name.to_string()).collect(),
            writes: query.plan.sink.iter().map(|it| it.topic.name.to_string()).collect(),
            group: Some(query.application.clone()),
            ..Stage::new(StageKind::Query, query.id.clone())
        });
        Ok(stages.collect())
    }
}
