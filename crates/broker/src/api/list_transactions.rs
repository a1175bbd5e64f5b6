//! ListTransactions (key 66), versions 0-2.
//!
//! Each broker lists the ids that it coordinates. An id must pass every filter that is given.

use std::collections::BTreeSet;

use kasen_coordinator::Pattern;
use kasen_coordinator::transactions::State;
use kasen_wire::access::{Operation, ResourceType};
use kasen_wire::messages::list_transactions_response::TransactionState;
use kasen_wire::messages::{ListTransactionsRequest, ListTransactionsResponse};
use kasen_wire::{ApiKey, ErrorCode};

use crate::api::{Api, Caller};
use crate::transactions::Summary;

pub const API: Api = Api::new(ApiKey::ListTransactions, 0..=2);

/// Kafka's clients know these too, but no id is ever seen in them.
const PASSING_STATES: [&str; 2] = ["Dead", "PrepareEpochFence"];

pub async fn handle(caller: &Caller, request: ListTransactionsRequest) -> ListTransactionsResponse {
    list(caller, request)
        .await
        .unwrap_or_else(|error_code| ListTransactionsResponse { error_code, ..Default::default() })
}

async fn list(
    caller: &Caller,
    request: ListTransactionsRequest,
) -> Result<ListTransactionsResponse, ErrorCode> {
    let pattern = request.transactional_id_pattern.as_deref().filter(|pattern| !pattern.is_empty());
    let pattern = pattern.map(Pattern::new).transpose().map_err(|_| ErrorCode::INVALID_REGULAR_EXPRESSION)?;
    let producer_ids = BTreeSet::from_iter(request.producer_id_filters);
    let states = BTreeSet::from_iter(request.state_filters);
    let now = caller.broker.now();
    let passes = |it: &Summary| {
        (producer_ids.is_empty() || producer_ids.contains(&it.producer_id.0))
            && (states.is_empty() || states.contains(it.state.name()))
            && (request.duration_filter < 0
                || now.0.saturating_sub(it.started_at.0) > request.duration_filter)
            && pattern.as_ref().is_none_or(|pattern| pattern.matches(&it.id))
            && caller.may_quietly(Operation::Describe, ResourceType::TransactionalId, &it.id)
    };
    let listed =
        caller.broker.transactions.list().await?.into_iter().filter(passes).map(|it| TransactionState {
            transactional_id: it.id.to_string(),
            producer_id: it.producer_id.0,
            transaction_state: it.state.name().into(),
        });
    let is_known = |name: &str| State::ALL.map(State::name).contains(&name) || PASSING_STATES.contains(&name);
    Ok(ListTransactionsResponse {
        transaction_states: listed.collect(),
        unknown_state_filters: states.iter().filter(|name| !is_known(name)).cloned().collect(),
        ..Default::default()
    })
}
