//! What the console's graph needs from the broker and the other services.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use kasen_broker::{Broker, MirrorStatus};
use kasen_http::Visitor;
use kasen_service::{Stage, StageKind, Stages};
use kasen_wire::access::{CLUSTER_NAME, Operation, ResourceType};

pub struct Surroundings {
    pub broker: Arc<Broker>,
    pub connect: Option<Arc<kasen_connect::Service>>,
    pub sql: Option<Arc<kasen_queries::Service>>,
}

impl kasen_console::Surroundings for Surroundings {
    fn stages(&self, visitor: Visitor) -> Vec<(&'static str, BoxFuture<'_, Stages>)> {
        let mut parts: Vec<(_, BoxFuture<_>)> = vec![("mirrors", Box::pin(self.mirrors(visitor.clone())))];
        if let Some(connect) = &self.connect {
            parts.push(("connectors", Box::pin(connect.stages(visitor.clone()))));
        }
        if let Some(sql) = &self.sql {
            parts.push(("queries", Box::pin(sql.stages(visitor))));
        }
        parts
    }

    fn group_topics(&self) -> BoxFuture<'_, Vec<(String, Vec<String>)>> {
        Box::pin(self.broker.group_topics())
    }
}

impl Surroundings {
    async fn mirrors(&self, visitor: Visitor) -> Stages {
        if !visitor.may_quietly(Operation::Describe, ResourceType::Cluster, CLUSTER_NAME) {
            return Ok(Vec::new());
        }
        let stage = |mirror: MirrorStatus| Stage {
            state: Some(mirror.state.to_owned()),
            writes: mirror
                .partitions
                .iter()
                .filter(|it| it.state != "promoted")
                .map(|it| it.topic.to_string())
                .collect(),
            ..Stage::new(StageKind::Mirror, mirror.name)
        };
        Ok(self.broker.list_mirrors().await.into_iter().map(stage).collect())
    }
}
