//! The users that a cluster keeps for SCRAM.

use std::fmt;

use kasen_sasl::scram;
use kasen_wire::messages::alter_user_scram_credentials_request::{
    ScramCredentialDeletion, ScramCredentialUpsertion,
};
use kasen_wire::messages::{AlterUserScramCredentialsRequest, DescribeUserScramCredentialsRequest};

use super::{Admin, only};
use crate::config::require_short;
use crate::error::check;
use crate::{Error, Result, ScramMechanism};

/// A password to store for one mechanism. Only a salted hash of it is sent.
#[derive(Clone)]
pub struct NewPassword {
    mechanism: ScramMechanism,
    password: String,
    iterations: u32,
}

impl NewPassword {
    /// With 4096 iterations.
    pub fn new(mechanism: ScramMechanism, password: impl Into<String>) -> NewPassword {
        NewPassword { mechanism, password: password.into(), iterations: *scram::ITERATIONS.start() }
    }

    /// Sets how often it is hashed: from 4096 to 16384 times.
    pub fn iterations(self, iterations: u32) -> NewPassword {
        NewPassword { iterations, ..self }
    }
}

impl fmt::Debug for NewPassword {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("NewPassword").field("mechanism", &self.mechanism).finish_non_exhaustive()
    }
}

/// That a user has a password for one mechanism.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub struct ScramCredential {
    /// The name to log in with.
    pub user: String,
    /// The mechanism to log in by.
    pub mechanism: ScramMechanism,
    /// How often the password was hashed.
    pub iterations: u32,
}

impl Admin {
    /// Sets or replaces a user's password for one mechanism. A user exists while it has any.
    pub async fn set_scram_password(&self, user: &str, password: &NewPassword) -> Result<()> {
        let NewPassword { mechanism, ref password, iterations } = *password;
        if !scram::ITERATIONS.contains(&iterations) {
            let (least, most) = scram::ITERATIONS.into_inner();
            return Err(Error::Usage(format!(
                "a password cannot have {iterations} iterations; choose from {least} to {most}"
            )));
        }
        if password.is_empty() || password.contains('\0') {
            return Err(Error::Usage(
                "nobody could log in with a password that is empty or has a NUL; choose another".into(),
            ));
        }
        let salt = scram::new_salt(self.client.env());
        let upsertion = ScramCredentialUpsertion {
            name: user.into(),
            mechanism: mechanism.code(),
            iterations: iterations as i32,
            salted_password: scram::salt_password(mechanism, password, &salt, iterations).into(),
            salt: salt.into(),
        };
        self.alter_user(
            user,
            AlterUserScramCredentialsRequest { upsertions: vec![upsertion], ..Default::default() },
        )
        .await
    }

    /// Removes a user's password for one mechanism. Its ACLs, quotas and open connections stay.
    pub async fn delete_scram_credential(&self, user: &str, mechanism: ScramMechanism) -> Result<()> {
        let deletions = vec![ScramCredentialDeletion { name: user.into(), mechanism: mechanism.code() }];
        self.alter_user(user, AlterUserScramCredentialsRequest { deletions, ..Default::default() }).await
    }

    /// Those of every user, by name.
    pub async fn list_scram_credentials(&self) -> Result<Vec<ScramCredential>> {
        let request = DescribeUserScramCredentialsRequest { users: None };
        let attempt = || async {
            let response = self.client.send_any(&request, ..).await?;
            check("the users", response.error_code, response.error_message.as_deref())?;
            Ok(response.results)
        };
        let mut credentials = Vec::new();
        for answer in self.client.retry(attempt).await? {
            check(format_args!("user {}", answer.user), answer.error_code, answer.error_message.as_deref())?;
            for it in answer.credential_infos {
                let mechanism = ScramMechanism::from_code(it.mechanism).ok_or_else(|| {
                    Error::Protocol(
                        "the cluster has a SCRAM mechanism that this client does not know; upgrade it".into(),
                    )
                })?;
                credentials.push(ScramCredential {
                    user: answer.user.clone(),
                    mechanism,
                    iterations: it.iterations.unsigned_abs(),
                });
            }
        }
        credentials.sort();
        Ok(credentials)
    }

    /// On a connection that is open already, since the change may be to this client's own password.
    async fn alter_user(&self, user: &str, request: AlterUserScramCredentialsRequest) -> Result<()> {
        require_short("a user's name", user)?;
        let attempt = || async {
            let answer = only(self.client.send_any(&request, ..).await?.results)?;
            check(format_args!("user {user}"), answer.error_code, answer.error_message.as_deref())
        };
        self.client.retry(attempt).await
    }
}
