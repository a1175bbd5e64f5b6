//! The users who log in by SCRAM.

use std::fmt;
use std::sync::Arc;

use imbl::OrdMap;
use kasen_wire::access::{ScramCredential, ScramMechanism};
use serde::{Deserialize, Serialize};

/// The secret from which every node makes the same salt for a user who does not exist.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct DecoyKey(pub [u8; 16]);

impl fmt::Debug for DecoyKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("DecoyKey(..)")
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Users {
    credentials: OrdMap<ScramMechanism, OrdMap<Arc<str>, Arc<ScramCredential>>>,
    pub(crate) decoy_key: Option<DecoyKey>,
}

impl Users {
    pub fn credential(&self, user: &str, mechanism: ScramMechanism) -> Option<&ScramCredential> {
        self.credentials.get(&mechanism)?.get(user).map(Arc::as_ref)
    }

    /// In the order of their names.
    pub fn with(&self, mechanism: ScramMechanism) -> impl Iterator<Item = (&str, &ScramCredential)> {
        self.credentials.get(&mechanism).into_iter().flatten().map(|(user, stored)| (&**user, &**stored))
    }

    /// It is chosen with the first user, and stays when the last is deleted.
    pub fn decoy_key(&self) -> Option<DecoyKey> {
        self.decoy_key
    }

    pub fn has_had_any(&self) -> bool {
        self.decoy_key.is_some()
    }

    pub(crate) fn credential_count(&self) -> usize {
        self.credentials.values().map(OrdMap::len).sum()
    }

    pub(crate) fn set(&mut self, user: &str, mechanism: ScramMechanism, next: Option<&ScramCredential>) {
        let mut users = self.credentials.remove(&mechanism).unwrap_or_default();
        match next {
            Some(credential) => users.insert(user.into(), Arc::new(credential.clone())),
            None => users.remove(user),
        };
        if !users.is_empty() {
            self.credentials.insert(mechanism, users);
        }
    }
}
