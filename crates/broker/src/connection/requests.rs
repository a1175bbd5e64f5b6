//! Handing each kind of request to its handler.

use std::time::Duration;

use bytes::Bytes;
use kasen_net::Call;
use kasen_wire::access::Operation;
use kasen_wire::messages::ApiVersionsRequest;
use kasen_wire::messages::extended::FetchRequest;
use kasen_wire::{ApiKey, Decoder, RequestHeader, decode_request};
use tokio::time::{Instant, sleep, timeout};

use super::{Client, Hangup};
use crate::outbox::ReplyTo;
use crate::quotas::Usage;
use crate::security::{audit, login};
use crate::{api, control, peers};

/// Clients use the earlier versions of AddPartitionsToTxn.
const FIRST_VERIFICATION_BY_BROKERS: i16 = 4;

impl Client {
    pub(super) async fn dispatch(&mut self, frame: Bytes) -> Result<Usage, Hangup> {
        let bytes = frame.len();
        let mut body = Decoder::new(frame);
        let header = RequestHeader::decode(&mut body)?;
        let (key, version) = (header.api_key, header.api_version);
        let reply_to = ReplyTo { correlation_id: header.correlation_id, version };
        if !self.staged.is_empty() && (key, version) != (ApiKey::Produce.code(), self.caller.version) {
            Box::pin(self.append_staged()).await?;
        }
        self.caller.client_id = header.client_id.unwrap_or_default();
        self.caller.version = version;
        self.throttle.refresh(&self.caller);

        let api = api::served_to(&self.caller).find(|api| api.serves(key, version));
        match api.map(|api| api.key) {
            Some(ApiKey::Produce) => {
                self.produce(reply_to, decode_request(&mut body, version)?, bytes).await?;
                return Ok(Usage::Produced(bytes));
            }
            Some(ApiKey::Fetch) => {
                let request = decode_request::<FetchRequest>(&mut body, version)?;
                drop(body);
                return self.fetch(reply_to, request).await;
            }
            Some(ApiKey::SaslHandshake) if let Some(session) = self.session.take() => {
                let handshake = decode_request(&mut body, version)?;
                self.settle().await?;
                let Client { connection, caller, .. } = self;
                self.session =
                    Box::pin(login::renew(connection, caller, &session, reply_to, handshake)).await?;
            }
            Some(key) => return self.answer(key, reply_to, body).await,
            None if key == ApiKey::ApiVersions.code() => {
                self.settle().await?;
                let response = api::api_versions::unsupported_version();
                self.outbox.put::<ApiVersionsRequest>(ReplyTo { version: 0, ..reply_to }, &response);
            }
            None => return Err(Hangup::NotServed { key, version }),
        }
        Ok(Usage::Nothing)
    }

    async fn fetch(&mut self, reply_to: ReplyTo, request: FetchRequest) -> Result<Usage, Hangup> {
        self.settle().await?;
        let (is_from_follower, began) = (api::fetch::is_from_follower(&request), Instant::now());
        let Client { caller, connection, fetcher, throttle, outbox, .. } = self;
        let response = api::fetch::handle(caller, request, connection, fetcher, throttle, outbox);
        let response = Box::pin(response).await;
        self.outbox.put::<FetchRequest>(reply_to, &response);
        if !is_from_follower {
            self.note_latency(ApiKey::Fetch, began);
        }
        Ok(if is_from_follower { Usage::OfNode } else { Usage::Fetched(self.outbox.len()) })
    }

    async fn answer(&mut self, key: ApiKey, reply_to: ReplyTo, body: Decoder) -> Result<Usage, Hangup> {
        self.settle().await?;
        let began = Instant::now();
        let recalled = async {
            // A change may be committed already, and its handler must live to audit it.
            if audit::is_change(key) {
                match self.connection.spare_memory().await {}
            }
            self.connection.recalled().await
        };
        tokio::select! {
            biased;
            answered = api::answer(&self.caller, key, reply_to, body, &mut self.outbox) => answered?,
            error = recalled => return Err(error.into()),
        }
        self.note_latency(key, began);
        // The controller counts topic changes, and leaves the mute to this node.
        let throttle_ms = self.outbox.raise_throttle_time(0).unwrap_or(0);
        self.throttle.mute(Duration::from_millis(throttle_ms.unsigned_abs().into()));
        let is_of_nodes = key == ApiKey::WriteTxnMarkers
            || (key == ApiKey::AddPartitionsToTxn && reply_to.version >= FIRST_VERIFICATION_BY_BROKERS);
        Ok(if is_of_nodes { Usage::OfNode } else { Usage::Nothing })
    }

    pub(super) fn note_latency(&self, api: ApiKey, began: Instant) {
        self.caller.broker.monitor.latencies.of(api).observe(began.elapsed());
    }

    pub(super) fn is_from_node(&self, call: &Call) -> bool {
        match self.caller.on_controller_listener {
            true => control::is_private(call),
            false => peers::is_request(&self.caller, call),
        }
    }

    pub(super) async fn answer_node(&mut self, call: Call) -> Result<(), Hangup> {
        self.settle().await?;
        if !self.caller.may_on_cluster(Operation::ClusterAction) {
            sleep(self.caller.broker.settings.security.failed_login_delay).await;
            return Err(Hangup::NotANode(self.caller.principal().clone()));
        }
        let answer = call.answer(&match self.caller.on_controller_listener {
            true => Box::pin(control::answer(&self.caller, &call)).await,
            false => Box::pin(peers::answer(&self.caller.broker, &call)).await,
        });
        timeout(self.max_idle, self.connection.write_all(&answer)).await.map_err(|_| Hangup::Idle)??;
        self.note_activity();
        Ok(())
    }
}
