//! DescribeClientQuotas (key 48), versions 0-1.

use kasen_wire::access::Operation;
use kasen_wire::messages::{DescribeClientQuotasRequest, DescribeClientQuotasResponse};
use kasen_wire::{ApiError, ApiKey};

use crate::admin::code_and_message;
use crate::api::{Api, Caller};

pub const API: Api = Api::new(ApiKey::DescribeClientQuotas, 0..=1);

pub async fn handle(caller: &Caller, request: DescribeClientQuotasRequest) -> DescribeClientQuotasResponse {
    let permit = caller.require_on_cluster(Operation::DescribeConfigs).map_err(ApiError::from);
    let outcome = permit.and_then(|()| caller.broker.view().image.quotas().describe(&request));
    let (error_code, error_message) = code_and_message(&outcome);
    DescribeClientQuotasResponse { error_code, error_message, entries: outcome.ok(), throttle_time_ms: 0 }
}
