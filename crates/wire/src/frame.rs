//! Whole requests and responses: a size, a header and a message.

use bytes::Bytes;

use crate::codec::{Field, Format, read_tagged, write_tagged};
use crate::{ApiKey, DecodeError, Decoder, Encoder, ErrorCode, Message, Request};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RequestHeader {
    pub api_key: i16,
    pub api_version: i16,
    pub correlation_id: i32,
    pub client_id: Option<String>,
}

impl RequestHeader {
    /// Succeeds for unknown keys and versions too, so that the caller can name them.
    pub fn decode(input: &mut Decoder) -> Result<RequestHeader, DecodeError> {
        let mut header = RequestHeader {
            api_key: i16::from_be_bytes(input.array()?),
            api_version: i16::from_be_bytes(input.array()?),
            correlation_id: i32::from_be_bytes(input.array()?),
            client_id: None,
        };
        // The client id keeps its old encoding, so that any broker can read any ApiVersions request.
        header.client_id.read(input, Format::new(0, false).nullable(true))?;
        if ApiKey::from_i16(header.api_key).is_some_and(|key| key.is_flexible(header.api_version)) {
            read_tagged(input, &mut [])?;
        }
        Ok(header)
    }
}

/// Reads the message that follows a [`RequestHeader`].
pub fn decode_request<R: Request>(input: &mut Decoder, version: i16) -> Result<R, DecodeError> {
    if !R::VERSIONS.contains(&version) {
        return Err(DecodeError::UnsupportedVersion(version));
    }
    R::decode(input, version)
}

/// Appends one frame, size included.
pub fn encode_request<R: Request>(
    out: &mut Encoder,
    correlation_id: i32,
    version: i16,
    client_id: &str,
    request: &R,
) {
    out.frame(|out| {
        out.put(&R::KEY.code().to_be_bytes());
        out.put(&version.to_be_bytes());
        out.put(&correlation_id.to_be_bytes());
        out.string(client_id, false);
        if R::is_flexible(version) {
            write_tagged(out, &[]);
        }
        request.encode(out, version);
    });
}

/// Appends one frame, size included.
pub fn encode_response<R: Request>(
    out: &mut Encoder,
    correlation_id: i32,
    version: i16,
    response: &R::Response,
) {
    out.frame(|out| {
        out.put(&correlation_id.to_be_bytes());
        if response_header_has_tags(R::KEY, version) {
            write_tagged(out, &[]);
        }
        response.encode(out, version);
    });
}

/// Reads the correlation id and the response from a frame whose size has been removed.
pub fn decode_response<R: Request>(frame: Bytes, version: i16) -> Result<(i32, R::Response), DecodeError> {
    let input = &mut Decoder::new(frame);
    let correlation_id = i32::from_be_bytes(input.array()?);
    if response_header_has_tags(R::KEY, version) {
        read_tagged(input, &mut [])?;
    }
    // A broker that does not know our version of ApiVersions answers in version 0 (KIP-511).
    let refused = R::KEY == ApiKey::ApiVersions
        && input.remaining().starts_with(&ErrorCode::UNSUPPORTED_VERSION.0.to_be_bytes());
    Ok((correlation_id, R::Response::decode(input, if refused { 0 } else { version })?))
}

/// A client must be able to read the header of ApiVersions before it knows what the broker speaks.
fn response_header_has_tags(key: ApiKey, version: i16) -> bool {
    key != ApiKey::ApiVersions && key.is_flexible(version)
}
