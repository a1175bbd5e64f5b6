//! Where a listener finds its SCRAM users.
//!
//! Nodes must log in to each other before they can read the users, so a controller listener also takes
//! users from this node's settings. Every other listener knows only those that are stored.

use std::sync::{Arc, OnceLock, Weak};

use kasen_env::Env;
use kasen_metadata::Image;
use kasen_sasl::{ScramUsers, SetupError, scram};
use kasen_settings::Settings;
use kasen_wire::access::{ScramCredential, ScramMechanism};

use crate::Broker;

pub type User = (String, ScramMechanism, ScramCredential);

struct Source {
    node: Arc<OnceLock<Weak<Broker>>>,
    /// This node's login. No stored change overrides it, so nodes that share one always form a quorum.
    own: Option<User>,
    /// They stand in until the stored users can be read.
    initial: Vec<User>,
    /// For when the cluster's is not known.
    decoy_key: [u8; 16],
}

pub fn source(
    env: &Env,
    settings: &Settings,
    listener: &str,
    node: Arc<OnceLock<Weak<Broker>>>,
) -> Result<Arc<dyn ScramUsers>, SetupError> {
    let mut source = Source { node, own: None, initial: Vec::new(), decoy_key: env.random.bytes() };
    if settings.listeners.iter().any(|own| own.is_controller && own.name == listener) {
        let name = &settings.security.controller_mechanism;
        let values = settings.security_values(listener, Some(name)).into();
        let own = ScramMechanism::from_name(name).map(|mechanism| scram::own_user(env, mechanism, &values));
        source.own = own.transpose()?;
        source.initial = initial(env, settings)?;
    }
    Ok(Arc::new(source))
}

pub fn initial(env: &Env, settings: &Settings) -> Result<Vec<User>, SetupError> {
    scram::parse_users(env, settings.security.initial_users.expose())
}

impl Source {
    /// None while it could be out of date, or the first users have yet to be stored.
    fn image(&self) -> Option<Arc<Image>> {
        let quorum = &self.node.get()?.upgrade()?.quorum;
        Some(quorum.image()).filter(|image| quorum.is_caught_up(image) && image.users().has_had_any())
    }
}

impl ScramUsers for Source {
    fn credential(&self, user: &str, mechanism: ScramMechanism) -> Option<ScramCredential> {
        let among = |users: &[User]| {
            let found = users.iter().find(|(name, kind, _)| name == user && *kind == mechanism);
            found.map(|(_, _, credential)| credential.clone())
        };
        among(self.own.as_slice()).or_else(|| match self.image() {
            Some(image) => image.users().credential(user, mechanism).cloned(),
            None => among(&self.initial),
        })
    }

    fn sample(&self, mechanism: ScramMechanism, limit: usize) -> Vec<ScramCredential> {
        let Some(image) = self.image() else { return Vec::new() };
        image.users().with(mechanism).take(limit).map(|(_, credential)| credential.clone()).collect()
    }

    fn decoy_key(&self) -> [u8; 16] {
        self.image().and_then(|image| image.users().decoy_key()).map_or(self.decoy_key, |key| key.0)
    }
}
