//! Security: tls.
