//! The audit log: who logged in, who was denied, and who changed what.

mod changes;

use std::time::Duration;

pub use changes::{Change, is_change};
use kasen_wire::Request;
use kasen_wire::access::{Operation, ResourceType};
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::api::Caller;

/// What the audit log's events have as their `tracing` target.
pub const AUDIT_TARGET: &str = "kasen::audit";

/// Of any text that a caller chose.
const MAX_TEXT_BYTES: usize = 1024;
/// On one connection. Further ones are only counted, since one small request can name thousands of topics.
const MAX_DENIALS_A_SECOND: u32 = 100;

macro_rules! record {
    ($caller:expr, $event:literal $(, $($field:tt)+)?) => {
        tracing::info!(
            target: AUDIT_TARGET,
            event = $event,
            principal = clip($caller.principal().as_str()),
            peer = %$caller.peer,
            listener = &*$caller.listener,
            client_id = clip(&$caller.client_id),
            $($($field)+,)?
            "audit"
        )
    };
}

fn clip(text: &str) -> &str {
    &text[..text.floor_char_boundary(MAX_TEXT_BYTES)]
}

pub fn logged_in(caller: &Caller, mechanism: &str) {
    record!(caller, "login", mechanism);
}

/// `user` is whom the caller claimed to be.
pub fn login_failed(caller: &Caller, mechanism: &str, user: Option<&str>, reason: &str) {
    record!(
        caller,
        "login_failed",
        mechanism = clip(mechanism),
        user = user.map(clip),
        reason = clip(reason)
    );
}

pub fn denied(caller: &Caller, operation: Operation, kind: ResourceType, name: &str) {
    if let Some(omitted) = caller.identity.denials.count() {
        let (resource, omitted) = (format!("{kind}:{}", clip(name)), (omitted > 0).then_some(omitted));
        record!(caller, "denied", operation = %operation, resource, omitted);
    }
}

/// Records each thing that an admin request named, with its outcome.
pub fn changed<R: Request>(caller: &Caller, request: &R, response: &R::Response) {
    changes::visit(request, response, &mut |change| note_change(caller, R::KEY.name(), change));
}

pub fn note_change(caller: &Caller, request: &str, change: Change) {
    // A refused request costs its sender next to nothing, so it counts as a denial does.
    let omitted = if change.outcome.is_error() { caller.identity.denials.count() } else { Some(0) };
    let Some(omitted) = omitted else { return };
    record!(
        caller,
        "change",
        request,
        resource = clip(&change.resource),
        detail = clip(&change.detail),
        outcome = change.outcome.name(),
        omitted = (omitted > 0).then_some(omitted)
    );
}

/// How many denials one connection has had lately.
#[derive(Default)]
pub struct Denials(Mutex<Second>);

#[derive(Default)]
struct Second {
    ends: Option<Instant>,
    recorded: u32,
    omitted: u64,
}

impl Denials {
    /// None if this one is to be omitted, or else how many were since the last that was not.
    fn count(&self) -> Option<u64> {
        let (mut second, now) = (self.0.lock(), Instant::now());
        if second.ends.is_none_or(|ends| ends <= now) {
            (second.ends, second.recorded) = (Some(now + Duration::from_secs(1)), 0);
        }
        if second.recorded == MAX_DENIALS_A_SECOND {
            second.omitted += 1;
            return None;
        }
        second.recorded += 1;
        Some(std::mem::take(&mut second.omitted))
    }
}
