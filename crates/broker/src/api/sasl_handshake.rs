//! SaslHandshake (key 17), versions 0-1.
//!
//! Logins are in `security::login`. A handshake comes here only if there is no session to begin or renew.

use kasen_wire::messages::{SaslHandshakeRequest, SaslHandshakeResponse};
use kasen_wire::{ApiKey, ErrorCode};

use crate::api::{Api, Caller};

pub const API: Api = Api::new(ApiKey::SaslHandshake, 0..=1);

pub async fn handle(_: &Caller, _: SaslHandshakeRequest) -> SaslHandshakeResponse {
    SaslHandshakeResponse { error_code: ErrorCode::ILLEGAL_SASL_STATE, ..Default::default() }
}
