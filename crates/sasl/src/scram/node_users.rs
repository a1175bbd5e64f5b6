//! The logins that nodes use with each other, which must work before any stored user can be read.

use std::collections::BTreeMap;
use std::sync::Arc;

use kasen_env::Env;
use kasen_wire::access::{Properties, ScramCredential, ScramMechanism};
use parking_lot::Mutex;

use super::decoy::decoy;
use super::{ScramUsers, credential, salt_password};
use crate::SetupError;
use crate::client::user_and_password;
use crate::jaas::{Jaas, Module};
use crate::mechanism::Mechanism;

/// Puts the users of a node's JAAS line before the stored ones, so that no stored change locks nodes out.
pub struct NodeUsers {
    mechanism: ScramMechanism,
    passwords: BTreeMap<String, String>,
    derived: Mutex<BTreeMap<String, ScramCredential>>,
    stored: Arc<dyn ScramUsers>,
}

impl NodeUsers {
    /// Takes the node's own login, and each `user_NAME` option.
    pub fn new(
        env: &Env,
        mechanism: ScramMechanism,
        values: &Properties,
        stored: Arc<dyn ScramUsers>,
    ) -> Result<NodeUsers, SetupError> {
        let mut passwords = BTreeMap::from([user_and_password(env, Mechanism::Scram(mechanism), values)?]);
        if let Some(jaas) = Jaas::find(env, values, Module::Scram)? {
            for (user, password) in jaas.prefixed("user_") {
                if password.is_empty() || passwords.entry(user.into()).or_insert(password.into()) != password
                {
                    return Err(jaas.error("a user_NAME option is empty, or gives a user a second password"));
                }
            }
        }
        Ok(NodeUsers { mechanism, passwords, derived: Mutex::default(), stored })
    }
}

impl ScramUsers for NodeUsers {
    fn credential(&self, user: &str, mechanism: ScramMechanism) -> Option<ScramCredential> {
        if mechanism != self.mechanism {
            return self.stored.credential(user, mechanism);
        }
        // Each has the salt that its name would have if it did not exist. All are renewed whichever name is
        // asked for, so that the time does not tell either.
        let mut derived = self.derived.lock();
        for (name, password) in &self.passwords {
            let ScramCredential { salt, iterations, .. } = decoy(&*self.stored, name, mechanism);
            if derived.get(name).is_none_or(|last| (&last.salt, last.iterations) != (&salt, iterations)) {
                let salted = salt_password(mechanism, password, &salt, iterations);
                derived.insert(name.clone(), credential(mechanism, &salt, iterations, &salted));
            }
        }
        derived.get(user).cloned().or_else(|| self.stored.credential(user, mechanism))
    }

    /// A new salt is not a new password.
    fn is_current(&self, user: &str, mechanism: ScramMechanism, credential: &ScramCredential) -> bool {
        (mechanism == self.mechanism && self.passwords.contains_key(user))
            || self.stored.is_current(user, mechanism, credential)
    }

    fn has_jaas_users(&self, mechanism: ScramMechanism) -> bool {
        mechanism == self.mechanism
    }

    fn sample(&self, mechanism: ScramMechanism, limit: usize) -> Vec<ScramCredential> {
        self.stored.sample(mechanism, limit)
    }

    fn decoy_key(&self) -> [u8; 16] {
        self.stored.decoy_key()
    }
}
