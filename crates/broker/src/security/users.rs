//! Where a listener finds its SCRAM users.

use std::sync::{Arc, OnceLock, Weak};

use kasen_env::Env;
use kasen_metadata::Image;
use kasen_sasl::scram::NodeUsers;
use kasen_sasl::{ScramUsers, SetupError};
use kasen_settings::Settings;
use kasen_wire::access::{ScramCredential, ScramMechanism};

use crate::Broker;

/// Nodes must log in to each other before they can read the stored users, so a controller listener also
/// takes those of its JAAS line.
pub fn source(
    env: &Env,
    settings: &Settings,
    listener: &str,
    node: Arc<OnceLock<Weak<Broker>>>,
) -> Result<Arc<dyn ScramUsers>, SetupError> {
    let stored = Arc::new(Stored { node, decoy_key: env.random.bytes() });
    let is_for_controllers = settings.listeners.iter().any(|own| own.is_controller && own.name == listener);
    match ScramMechanism::from_name(&settings.security.controller_mechanism) {
        Some(mechanism) if is_for_controllers => {
            let values = settings.security_values(listener, Some(mechanism.name())).into();
            Ok(Arc::new(NodeUsers::new(env, mechanism, &values, stored)?))
        }
        _ => Ok(stored),
    }
}

struct Stored {
    node: Arc<OnceLock<Weak<Broker>>>,
    /// For when the cluster's is not known.
    decoy_key: [u8; 16],
}

impl Stored {
    /// None while it could hold a user who has been deleted.
    fn image(&self) -> Option<Arc<Image>> {
        let quorum = &self.node.get()?.upgrade()?.quorum;
        Some(quorum.image()).filter(|image| quorum.is_caught_up(image))
    }
}

impl ScramUsers for Stored {
    fn credential(&self, user: &str, mechanism: ScramMechanism) -> Option<ScramCredential> {
        self.image()?.users().credential(user, mechanism).cloned()
    }

    fn sample(&self, mechanism: ScramMechanism, limit: usize) -> Vec<ScramCredential> {
        let Some(image) = self.image() else { return Vec::new() };
        image.users().with(mechanism).take(limit).map(|(_, credential)| credential.clone()).collect()
    }

    fn decoy_key(&self) -> [u8; 16] {
        self.image().and_then(|image| image.users().decoy_key()).map_or(self.decoy_key, |key| key.0)
    }
}
