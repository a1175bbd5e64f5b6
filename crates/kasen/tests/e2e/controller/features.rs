//! The cluster-wide feature level.

use kasen_wire::ErrorCode;
use kasen_wire::messages::update_features_request::FeatureUpdateKey;
use kasen_wire::messages::{ApiVersionsRequest, UpdateFeaturesRequest};

use super::*;

const VERSION: &str = "kasen.version";
const UNSAFE_DOWNGRADE: i8 = 3;

#[test]
fn every_node_shows_the_level_and_none_lets_it_pass_what_the_nodes_support() {
    let cluster = with_brokers(&[1, 2]).start();
    let (client_software_name, client_software_version) = ("test".into(), "1".into());
    let describe = ApiVersionsRequest { client_software_name, client_software_version, ..Default::default() };
    for address in [cluster[1].address(), cluster[2].address(), cluster[CONTROLLER].controller_address()] {
        let mut connection = Connection::open(&address);
        let mut update = |max_version_level| {
            let (feature, upgrade_type) = (VERSION.into(), UNSAFE_DOWNGRADE);
            let key = FeatureUpdateKey { feature, max_version_level, upgrade_type, ..Default::default() };
            connection.call(2, &UpdateFeaturesRequest { feature_updates: vec![key], ..Default::default() })
        };
        assert_eq!(update(2).error_code, ErrorCode::NONE);
        for refused in [1, 3].map(update) {
            assert_eq!(refused.error_code, ErrorCode::INVALID_UPDATE_VERSION);
            assert_mentions(&refused.error_message.unwrap(), &["node 100 supports levels 2 to 2"]);
        }
        let shown = connection.call(4, &describe);
        let finalized =
            Vec::from_iter(shown.finalized_features.iter().map(|it| (&*it.name, it.max_version_level)));
        let supported = Vec::from_iter(shown.supported_features.iter().map(|it| (&*it.name, it.max_version)));
        assert_eq!((finalized, supported), (vec![(VERSION, 2)], vec![(VERSION, 2)]));
    }
}
