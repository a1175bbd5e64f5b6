//! Checks a bare password, as HTTP's Basic scheme sends it, against SCRAM credentials.

use std::collections::BTreeMap;
use std::sync::Arc;

use kasen_env::{Blocking, Env};
use kasen_wire::access::{ScramCredential, ScramMechanism};
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use super::decoy::look_up;
use super::{ScramUsers, credential, is_same_secret, salt_password, sign};
use crate::plain::bad_password;
use crate::{Login, Refusal};

const THREADS: usize = 2;
const MAX_REMEMBERED_USERS: usize = 10_000;

pub(crate) struct Passwords {
    users: Arc<dyn ScramUsers>,
    pool: Blocking,
    /// Callers wait here and not in the pool, so that one who gives up leaves no work behind.
    turns: Arc<Semaphore>,
    receipt_key: [u8; 32],
    /// For each user, the [`Passwords::receipt`] of the last check that passed.
    receipts: Mutex<BTreeMap<String, Vec<u8>>>,
}

impl Passwords {
    pub fn new(env: &Env, users: Arc<dyn ScramUsers>) -> Passwords {
        Passwords {
            users,
            pool: env.scheduler.blocking_pool("kasen-password", THREADS),
            turns: Arc::new(Semaphore::new(THREADS)),
            receipt_key: env.random.bytes(),
            receipts: Mutex::default(),
        }
    }

    /// A failure has always paid for one derivation in each of `mechanisms`.
    pub async fn check(
        &self,
        mechanisms: &[ScramMechanism],
        user: &str,
        password: &str,
    ) -> Result<Login, Refusal> {
        let remembered = self.receipts.lock().get(user).cloned().unwrap_or_default();
        for mechanism in mechanisms {
            let stored = self.users.credential(user, *mechanism);
            if is_same_secret(&self.receipt(stored.as_ref(), password), &remembered) {
                return Ok(Login::lasting(user));
            }
        }
        let mut exists = false;
        for mechanism in mechanisms {
            let account = look_up(&*self.users, user, *mechanism);
            exists |= account.exists;
            let stored = Some(&account.credential);
            // It is looked up again, since it may have changed during the wait.
            if self.matches(*mechanism, account.credential.clone(), password).await
                && self.users.credential(user, *mechanism).as_ref() == stored
            {
                self.remember(user, self.receipt(stored, password));
                return Ok(Login::lasting(user));
            }
        }
        Err(bad_password(user, exists))
    }

    /// Covers the stored key, so that it is void once the credential changes.
    fn receipt(&self, stored: Option<&ScramCredential>, password: &str) -> Vec<u8> {
        let stored_key = stored.map(|stored| &stored.stored_key[..]).unwrap_or_default();
        let key = sign(ScramMechanism::Sha512, &self.receipt_key, stored_key);
        sign(ScramMechanism::Sha256, &key, password.as_bytes())
    }

    fn remember(&self, user: &str, receipt: Vec<u8>) {
        let mut receipts = self.receipts.lock();
        if receipts.len() >= MAX_REMEMBERED_USERS {
            receipts.pop_first();
        }
        receipts.insert(user.to_owned(), receipt);
    }

    async fn matches(&self, mechanism: ScramMechanism, stored: ScramCredential, password: &str) -> bool {
        let turn = self.turns.clone().acquire_owned().await;
        let password = password.to_owned();
        let derive = move || {
            let _turn = turn;
            let salted = salt_password(mechanism, &password, &stored.salt, stored.iterations);
            let derived = credential(mechanism, &stored.salt, stored.iterations, &salted);
            is_same_secret(&derived.stored_key, &stored.stored_key)
        };
        self.pool.run(derive).await
    }
}
