//! What can go wrong, in words that say what to change.

use std::io;

use rustls::{AlertDescription, CertificateError, Error, OtherError};

/// Its text never holds a password or a key.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct TlsError {
    kind: Kind,
    message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    Refusal,
    Hangup,
    Other,
}

impl TlsError {
    /// Whether one side judged the other's certificate, so that trying again will not help.
    pub fn is_refusal(&self) -> bool {
        self.kind == Kind::Refusal
    }

    /// Whether the connection ended during the handshake, as it does after a port check.
    pub fn is_hangup(&self) -> bool {
        self.kind == Kind::Hangup
    }

    /// The cause of a failed read. In TLS 1.3 a client learns only then that its certificate was refused.
    pub fn of(error: &io::Error) -> Option<&TlsError> {
        error.get_ref()?.downcast_ref()
    }

    pub(crate) fn new(message: impl Into<String>) -> TlsError {
        TlsError { kind: Kind::Other, message: message.into() }
    }

    pub(crate) fn refusal(message: impl Into<String>) -> TlsError {
        TlsError { kind: Kind::Refusal, message: message.into() }
    }

    pub(crate) fn hangup(cause: &io::Error) -> TlsError {
        let message = format!(
            "the peer closed the connection during the TLS handshake ({}); check that both ends use TLS \
             (security.protocol SSL or SASL_SSL)",
            cause.kind()
        );
        TlsError { kind: Kind::Hangup, message }
    }

    /// For a verifier to return. `From<rustls::Error>` unwraps it again.
    pub(crate) fn into_verdict(self) -> Error {
        CertificateError::Other(OtherError(std::sync::Arc::new(self))).into()
    }
}

impl From<Error> for TlsError {
    fn from(error: Error) -> TlsError {
        use AlertDescription::*;
        match error {
            Error::InvalidCertificate(CertificateError::Other(cause)) => TlsError::refusal(cause.to_string()),
            Error::InvalidCertificate(cause) => {
                TlsError::refusal(format!("the peer's certificate is refused ({cause}); issue it anew"))
            }
            Error::NoCertificatesPresented => TlsError::refusal(
                "the client sent no certificate and ssl.client.auth is required; give it a key store with a \
                 certificate from an authority in this listener's trust store",
            ),
            Error::AlertReceived(CertificateRequired) => TlsError::refusal(
                "the server requires a client certificate; set ssl.keystore.location to a key store that has one",
            ),
            Error::AlertReceived(
                alert @ (BadCertificate
                | UnsupportedCertificate
                | CertificateRevoked
                | CertificateExpired
                | CertificateUnknown
                | UnknownCA
                | AccessDenied
                | DecryptError),
            ) => TlsError::refusal(format!(
                "the peer refused this side's certificate ({alert:?}); check that it has not expired, that it \
                 names this host, and that the peer's trust store holds its authority"
            )),
            Error::PeerIncompatible(_) | Error::AlertReceived(HandshakeFailure | ProtocolVersion) => {
                TlsError::new(format!(
                    "the two ends cannot agree on TLS ({error}); compare their ssl.enabled.protocols, \
                     ssl.cipher.suites and ssl.client.auth"
                ))
            }
            Error::InvalidMessage(_) => TlsError::new(format!(
                "the peer does not speak TLS ({error}); check that both ends use it (security.protocol SSL or \
                 SASL_SSL, or an https:// address)"
            )),
            _ => TlsError::new(format!("TLS failed: {error}")),
        }
    }
}

impl From<TlsError> for io::Error {
    fn from(error: TlsError) -> io::Error {
        let kind = match error.kind {
            Kind::Refusal => io::ErrorKind::PermissionDenied,
            Kind::Hangup => io::ErrorKind::ConnectionAborted,
            Kind::Other => io::ErrorKind::InvalidData,
        };
        io::Error::new(kind, error)
    }
}
