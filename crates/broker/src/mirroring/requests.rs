//! What is asked of the controller about mirrors.

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::sync::Arc;

use kasen_metadata::controller::{self, Amendment, CopyChange};
use kasen_metadata::{Decision, Image, Mirror};
use kasen_wire::{ApiError, Offset, TopicId};
use serde::{Deserialize, Serialize};

use crate::Broker;
use crate::control::ControllerRequest;

#[derive(Serialize, Deserialize)]
pub enum ChangeMirror {
    Create(Mirror),
    Alter(Mirror),
    Delete { name: String, with_topics: bool },
    Amend { name: String, cluster: String, amendments: Vec<Amendment> },
    Report(Vec<CopyChange>),
    Promote { name: String, topics: BTreeSet<TopicId>, is_whole: bool },
    Cut { name: String, tails: Vec<(String, i32, Offset, Offset)> },
}

impl ChangeMirror {
    fn decide(&self, image: &Image) -> Decision<Vec<Result<(), ApiError>>> {
        let (records, ()) = match self {
            Self::Create(mirror) => controller::create_mirror(image, mirror),
            Self::Alter(mirror) => controller::alter_mirror(image, mirror),
            Self::Delete { name, with_topics } => controller::delete_mirror(image, name, *with_topics),
            Self::Amend { name, cluster, amendments } => {
                return controller::amend_mirror(image, name, cluster, amendments);
            }
            Self::Report(changes) => controller::report_copies(image, changes),
            Self::Promote { name, topics, is_whole } => {
                controller::begin_promotion(image, name, topics, *is_whole)
            }
            Self::Cut { name, tails } => controller::cut_tails(image, name, tails),
        }?;
        Ok((records, Vec::new()))
    }
}

impl ControllerRequest for ChangeMirror {
    /// The outcome of each amendment.
    type Answer = Vec<Result<(), ApiError>>;

    async fn serve(&self, broker: &Arc<Broker>, _: SocketAddr) -> Result<Self::Answer, ApiError> {
        broker.quorum.decide(|image| self.decide(image)).await
    }
}
