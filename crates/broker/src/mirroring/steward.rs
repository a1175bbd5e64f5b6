//! Carrying over what is not records: topics, their settings, ACLs and groups' offsets.

use std::sync::Arc;
use std::time::Duration;

use kasen_metadata::controller::{Amendment, MAX_NEW_PARTITIONS};
use kasen_metadata::{Configs, Image, Mirror};
use kasen_mirror::{Plan, Source, Surroundings};
use kasen_wire::ApiError;
use kasen_wire::service_topics::SCHEMAS_TOPIC;
use tokio::time::sleep;

use super::ChangeMirror;
use crate::Broker;
use crate::admin::configs::check_topic_configs;
use crate::admin::topics::initial_configs;

const MAX_NOTES: usize = 1000;
/// In one decision, counted as partitions.
const WEIGHT_OF_AMENDMENT: usize = 20;

pub async fn run(broker: Arc<Broker>, mirror: Arc<Mirror>) {
    let mut source = Source::new(&mirror, &broker.env);
    loop {
        let round = async {
            let source = source.as_ref().map_err(Clone::clone)?;
            let mut plan = broker.follow_source(source, &mirror).await?;
            let notes = broker.carry_groups(source, &mirror, &plan.topics, None).await?;
            plan.notes.extend(notes);
            Ok::<_, ApiError>(plan.notes)
        };
        let notes = round.await.unwrap_or_else(|error| vec![error.message]);
        broker.mirroring.notes.lock().insert(mirror.name.clone(), abridged(notes));
        sleep(Duration::from_millis(mirror.interval_ms)).await;
        // A certificate that was missing may have been put in place.
        source = source.or_else(|_| Source::new(&mirror, &broker.env));
    }
}

pub fn abridged(mut notes: Vec<String>) -> Vec<String> {
    if notes.len() > MAX_NOTES {
        let more = notes.split_off(MAX_NOTES).len();
        notes.push(format!("And {more} more"));
    }
    notes
}

impl Broker {
    pub(super) async fn plan_mirror(
        &self,
        source: &Source,
        mirror: &Mirror,
        image: impl Fn() -> Image,
    ) -> Result<Plan, ApiError> {
        let settings = self.live_settings();
        let check_settings = |configs: &Configs| check_topic_configs(&settings, "", configs);
        let here = Surroundings {
            env: &self.env,
            default_replication_factor: settings.topics.default_replication_factor,
            has_authorizer: settings.security.authorizer.is_some(),
            check_settings: &check_settings,
            schemas_settings: initial_configs(SCHEMAS_TOPIC, &settings),
        };
        Plan::make(source, mirror, image, &here).await
    }

    /// Returns the plan that it has carried out.
    pub(super) async fn follow_source(&self, source: &Source, mirror: &Mirror) -> Result<Plan, ApiError> {
        let mut plan = self.plan_mirror(source, mirror, || Image::clone(&self.quorum.image())).await?;
        let mut rest = &std::mem::take(&mut plan.amendments)[..];
        while !rest.is_empty() {
            let mut weight = 0;
            let fitting = rest.iter().take_while(|amendment| {
                let partitions =
                    if let Amendment::Topic(topic) = amendment { topic.partitions as usize } else { 0 };
                weight += WEIGHT_OF_AMENDMENT + partitions;
                weight <= MAX_NEW_PARTITIONS
            });
            let amendments;
            (amendments, rest) = rest.split_at(fitting.count().max(1));
            let (name, cluster) = (mirror.name.clone(), mirror.source_cluster.clone());
            let request = ChangeMirror::Amend { name, cluster, amendments: amendments.to_vec() };
            for (amendment, outcome) in amendments.iter().zip(self.ask_controller(request).await?) {
                outcome.unwrap_or_else(|error| plan.note_refusal(amendment, &error));
            }
        }
        Ok(plan)
    }
}
