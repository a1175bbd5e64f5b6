//! The GSSAPI mechanism (RFC 4752): Kerberos proves who is calling, and protects no later traffic.
//!
//! The client shows a ticket, and the server proves itself if it is asked to. Then the server signs an offer
//! of security layers, and the client signs its choice and whom it acts as.

mod acceptor;
mod gss;
mod initiator;
mod names;
mod settings;
#[cfg(test)]
mod tests;

pub use acceptor::{Acceptor, Exchange};
pub use initiator::Initiator;
pub use names::NameRules;

const MECHANISM: &str = "GSSAPI";

/// The bit that stands for no security layer, in the first byte of an offer or a choice.
const NO_LAYER: u8 = 1;
/// That layer alone, with a message size of zero.
const ONLY_NO_LAYER: [u8; 4] = [NO_LAYER, 0, 0, 0];
