//! AlterUserScramCredentials (key 51), version 0.
//!
//! Each user gets one result, and may be named once. Sessions that a user already has go on.

use kasen_metadata::{Decision, DecoyKey, Image, controller};
use kasen_sasl::scram;
use kasen_wire::access::{Operation, ScramCredential, ScramMechanism};
use kasen_wire::messages::alter_user_scram_credentials_request::ScramCredentialUpsertion;
use kasen_wire::messages::alter_user_scram_credentials_response::AlterUserScramCredentialsResult;
use kasen_wire::messages::{AlterUserScramCredentialsRequest, AlterUserScramCredentialsResponse};
use kasen_wire::{ApiError, ApiKey, ErrorCode};

use crate::admin::{Terms, code_and_message, drop_repeats};
use crate::api::{Api, Caller};
use crate::control::Forwarded;

pub const API: Api = Api::new(ApiKey::AlterUserScramCredentials, 0..=0);

struct Change<'a> {
    user: &'a str,
    mechanism: i8,
    /// None for a deletion.
    upsertion: Option<&'a ScramCredentialUpsertion>,
}

pub async fn handle(
    caller: &Caller,
    request: AlterUserScramCredentialsRequest,
) -> AlterUserScramCredentialsResponse {
    if let Err(denial) = caller.require_on_cluster(Operation::Alter) {
        return request.refuse(&denial.into());
    }
    let deletions = request.deletions.iter().map(|it| Change {
        user: &it.name,
        mechanism: it.mechanism,
        upsertion: None,
    });
    let upsertions = request.upsertions.iter().map(|it| Change {
        user: &it.name,
        mechanism: it.mechanism,
        upsertion: Some(it),
    });
    let mut changes: Vec<_> = deletions.chain(upsertions).collect();
    let repeats = drop_repeats(&mut changes, |change| change.user);
    let key = DecoyKey(caller.broker.env.random.bytes());
    let outcomes = caller.broker.change_each(
        Terms::default(),
        &changes,
        |_| Ok(()),
        |image, change| {
            // As in Kafka, a fault in a user's first change is told before the fact that there is a second.
            let decision = decide(image, change, key)?;
            if repeats.contains(change.user) {
                let message = "The user is named twice; make each change in a request of its own.";
                return Err(ApiError::new(ErrorCode::DUPLICATE_RESOURCE, message));
            }
            Ok(decision)
        },
    );
    let results = outcomes.await.into_iter().zip(&changes).map(|(outcome, change)| {
        let (error_code, error_message) = code_and_message(&outcome);
        AlterUserScramCredentialsResult { user: change.user.into(), error_code, error_message }
    });
    AlterUserScramCredentialsResponse { results: results.collect(), throttle_time_ms: 0 }
}

fn decide(image: &Image, change: &Change<'_>, key: DecoyKey) -> Decision<()> {
    let mechanism = ScramMechanism::from_code(change.mechanism).ok_or_else(|| {
        let message = "The mechanism is unknown; use SCRAM-SHA-256 or SCRAM-SHA-512.";
        ApiError::new(ErrorCode::UNSUPPORTED_SASL_MECHANISM, message)
    })?;
    let credential = change.upsertion.map(|asked| credential(mechanism, asked)).transpose()?;
    controller::set_credential(image, change.user, mechanism, credential, key)
}

fn credential(
    mechanism: ScramMechanism,
    asked: &ScramCredentialUpsertion,
) -> Result<ScramCredential, ApiError> {
    let unacceptable = |message: String| ApiError::new(ErrorCode::UNACCEPTABLE_CREDENTIAL, message);
    let (least, most) = scram::ITERATIONS.into_inner();
    let iterations = u32::try_from(asked.iterations).ok().filter(|count| scram::ITERATIONS.contains(count));
    let iterations = iterations.ok_or_else(|| unacceptable(format!("Use {least} to {most} iterations.")))?;
    if asked.salted_password.is_empty() {
        return Err(unacceptable("The salted password is empty; derive one from the password.".into()));
    }
    Ok(scram::credential(mechanism, &asked.salt, iterations, &asked.salted_password))
}
