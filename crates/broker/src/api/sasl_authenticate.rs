//! SaslAuthenticate (key 36), versions 0-2.
//!
//! Logins are in `security::login`. A token comes here only if no handshake asked for it.

use kasen_wire::messages::{SaslAuthenticateRequest, SaslAuthenticateResponse};
use kasen_wire::{ApiKey, ErrorCode};

use crate::api::{Api, Caller};

pub const API: Api = Api::new(ApiKey::SaslAuthenticate, 0..=2);

pub async fn handle(_: &Caller, _: SaslAuthenticateRequest) -> SaslAuthenticateResponse {
    SaslAuthenticateResponse {
        error_code: ErrorCode::ILLEGAL_SASL_STATE,
        error_message: Some("No login is under way on this connection.".into()),
        ..Default::default()
    }
}
