//! Decisions about ACLs, users and quotas.

use std::collections::BTreeSet;
use std::sync::Arc;

use kasen_acl::{Acl, Filter};
use kasen_wire::access::{ScramCredential, ScramMechanism};
use kasen_wire::messages::alter_client_quotas_request::EntryData;
use kasen_wire::{ApiError, ErrorCode};

use super::Decision;
use super::features::check_level;
use crate::model::LEVEL_OF_SECURITY;
use crate::{DecoyKey, Image, MetadataRecord};

/// By one request, as in Kafka.
const MAX_DELETED_ACLS: usize = 10_000;
const MAX_CREDENTIALS: usize = 50_000;
const MAX_USER_NAME_BYTES: usize = 1000;
const MAX_SALT_BYTES: usize = 256;

/// Creating one that exists changes nothing.
pub fn create_acl(image: &Image, acl: Acl) -> Decision<()> {
    check_level(image, LEVEL_OF_SECURITY)?;
    if image.acls().contains(&acl) {
        return Ok((Vec::new(), ()));
    }
    image.acls().check_room_for(&acl)?;
    Ok((vec![MetadataRecord::AclCreated(Arc::new(acl))], ()))
}

/// Answers with what each filter matched. An ACL that two match is listed under both.
pub fn delete_acls<'a>(
    image: &Image,
    filters: impl IntoIterator<Item = &'a Filter>,
) -> Decision<Vec<Vec<Arc<Acl>>>> {
    check_level(image, LEVEL_OF_SECURITY)?;
    let matches = image.acls().find(filters)?;
    let doomed: BTreeSet<_> = matches.iter().flatten().cloned().collect();
    if doomed.len() > MAX_DELETED_ACLS {
        let message = format!("One request may delete {MAX_DELETED_ACLS} ACLs; narrow its filters.");
        return Err(ApiError::new(ErrorCode::INVALID_REQUEST, message));
    }
    Ok((doomed.into_iter().map(MetadataRecord::AclDeleted).collect(), matches))
}

/// `None` deletes. `fresh_key` is used if this is the cluster's first user.
pub fn set_credential(
    image: &Image,
    user: &str,
    mechanism: ScramMechanism,
    credential: Option<ScramCredential>,
    fresh_key: DecoyKey,
) -> Decision<()> {
    check_level(image, LEVEL_OF_SECURITY)?;
    let users = image.users();
    let exists = users.credential(user, mechanism).is_some();
    let refusal = match &credential {
        _ if !(1..=MAX_USER_NAME_BYTES).contains(&user.len()) => Some((
            ErrorCode::UNACCEPTABLE_CREDENTIAL,
            format!("Give the user a name of 1 to {MAX_USER_NAME_BYTES} bytes."),
        )),
        None if !exists => Some((
            ErrorCode::RESOURCE_NOT_FOUND,
            format!("This user has no {} credential to delete.", mechanism.name()),
        )),
        Some(new) if new.salt.len() > MAX_SALT_BYTES => Some((
            ErrorCode::UNACCEPTABLE_CREDENTIAL,
            format!("The salt is too long; give at most {MAX_SALT_BYTES} bytes."),
        )),
        Some(_) if !exists && users.credential_count() >= MAX_CREDENTIALS => Some((
            ErrorCode::POLICY_VIOLATION,
            format!("A cluster keeps {MAX_CREDENTIALS} SCRAM credentials; delete some first."),
        )),
        _ => None,
    };
    if let Some((code, message)) = refusal {
        return Err(ApiError::new(code, message));
    }
    let key = (!users.has_had_any()).then_some(MetadataRecord::DecoyKeyChosen(fresh_key));
    let change = MetadataRecord::CredentialSet { user: user.into(), mechanism, credential };
    Ok((key.into_iter().chain([change]).collect(), ()))
}

/// Does nothing in a cluster that has ever had a user, so that one who was deleted does not return.
pub fn create_first_users(
    image: &Image,
    users: &[(String, ScramMechanism, ScramCredential)],
    fresh_key: DecoyKey,
) -> Decision<()> {
    if image.users().has_had_any() {
        return Ok((Vec::new(), ()));
    }
    let (records, outcomes) = super::each(image, users, |image, (user, mechanism, credential)| {
        set_credential(image, user, *mechanism, Some(credential.clone()), fresh_key)
    })?;
    outcomes.into_iter().collect::<Result<(), _>>().map(|()| (records, ()))
}

pub fn alter_quotas(image: &Image, entry: &EntryData) -> Decision<()> {
    check_level(image, LEVEL_OF_SECURITY)?;
    Ok((image.quotas().alter(entry)?.into_iter().map(MetadataRecord::QuotaChanged).collect(), ()))
}
