//! Connections to other brokers, each carrying one call at a time.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::FutureExt;
use kasen_metadata::Endpoint;
use kasen_net::Link;
use kasen_wire::{ApiError, ErrorCode, NodeId};
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use super::{API_KEY, VERSION};
use crate::Broker;

/// Of one kind, to one broker. Further calls wait.
const MAX_CALLS: usize = 64;
const MAX_ANSWER_BYTES: usize = 64 << 20;

struct Pool {
    endpoint: Endpoint,
    calls: Semaphore,
    idle: Mutex<Vec<Link>>,
}

/// Each kind of request has its own, because one kind may wait for another.
#[derive(Default)]
pub struct Links(Mutex<BTreeMap<(NodeId, u8), Arc<Pool>>>);

impl Links {
    pub(super) async fn call(
        &self,
        broker: &Broker,
        node: NodeId,
        kind: u8,
        body: &[u8],
        timeout: Duration,
    ) -> Result<Bytes, ApiError> {
        let unreachable = |cause: &dyn std::fmt::Display| {
            ApiError::new(ErrorCode::NETWORK_EXCEPTION, format!("Broker {node} cannot be reached: {cause}."))
        };
        let pool =
            self.pool(broker, node, kind).ok_or_else(|| unreachable(&"it has no inter-broker listener"))?;
        let call = async {
            let _place = pool.calls.acquire().await;
            let Endpoint { host, port } = &pool.endpoint;
            let idle = pool.idle.lock().pop();
            let mut link = idle.unwrap_or_else(|| {
                Link::new(broker.security.to_brokers.clone(), host, *port, MAX_ANSWER_BYTES)
            });
            // It connects again if the other end hung up while it lay idle.
            link.closed().now_or_never();
            let answer = link.call(API_KEY, VERSION, body, timeout).await;
            match answer {
                Ok(_) => pool.idle.lock().push(link),
                // The others would each take a timeout to find out.
                Err(_) => pool.idle.lock().clear(),
            }
            answer.map_err(|cause| unreachable(&cause))
        };
        let mut views = broker.views.subscribe();
        let fenced = views.wait_for(|view| view.image.broker(node).is_none_or(|peer| peer.fenced));
        tokio::select! {
            biased;
            answer = call => answer,
            () = fenced.map(drop) => {
                pool.idle.lock().clear();
                Err(unreachable(&"it is fenced"))
            }
        }
    }

    fn pool(&self, broker: &Broker, node: NodeId, kind: u8) -> Option<Arc<Pool>> {
        let view = broker.view();
        let listener = &broker.settings.replication.inter_broker_listener;
        let endpoint = view.image.broker(node)?.endpoints.get(listener)?;
        let mut pools = self.0.lock();
        if pools.get(&(node, kind)).is_none_or(|pool| pool.endpoint != *endpoint) {
            let pool =
                Pool { endpoint: endpoint.clone(), calls: Semaphore::new(MAX_CALLS), idle: Mutex::default() };
            pools.insert((node, kind), Arc::new(pool));
        }
        pools.get(&(node, kind)).cloned()
    }
}
