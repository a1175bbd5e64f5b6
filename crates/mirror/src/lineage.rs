//! How a cluster tells another where a topic or an ACL came from: as settings that are listed only when asked for by name.
//! Each value is JSON, to which later versions may add.

use kasen_metadata::{CopyState, Image, Seam, Stage, Topic};
use kasen_wire::TopicId;
use serde::{Deserialize, Serialize};

pub const LINEAGE_KEY: &str = "kasen.mirror.origin";

#[derive(Serialize, Deserialize)]
pub struct Lineage {
    pub cluster: String,
    pub topic: TopicId,
    pub generation: u32,
    pub is_promoted: bool,
    /// Each has an entry of its own, since a value's size is limited.
    #[serde(skip)]
    pub seams: Vec<Seam>,
}

fn json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("it is plain data")
}

/// Among the settings of the cluster.
pub fn acl_lineage_entries(image: &Image) -> Vec<(String, String)> {
    image
        .carried_acls()
        .enumerate()
        .map(|(index, acl)| (format!("{LINEAGE_KEY}.{index}"), json(&acl)))
        .collect()
}

pub fn lineage_entries(image: &Image, topic: &Topic) -> Vec<(String, String)> {
    let Some(origin) = image.origin(topic.id) else { return Vec::new() };
    let lineage = Lineage {
        cluster: origin.cluster.clone(),
        topic: origin.topic,
        generation: origin.generation,
        is_promoted: origin.stage == Stage::Promoted,
        seams: Vec::new(),
    };
    let seams = image.copy_states(topic).filter_map(|(index, state)| match state {
        CopyState::Sealed(seam) => Some((format!("{LINEAGE_KEY}.{index}"), json(seam))),
        _ => None,
    });
    [(LINEAGE_KEY.to_owned(), json(&lineage))].into_iter().chain(seams).collect()
}

impl Lineage {
    pub(crate) fn read<'a>(value: impl Fn(&str) -> Option<&'a str>) -> Option<Lineage> {
        let lineage = serde_json::from_str(value(LINEAGE_KEY)?).ok()?;
        let seams =
            (0..).map_while(|index| serde_json::from_str(value(&format!("{LINEAGE_KEY}.{index}"))?).ok());
        Some(Lineage { seams: seams.collect(), ..lineage })
    }
}
