//! Calls into a node's own process, as its HTTP handlers make them.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use kasen_broker::Broker;
use kasen_wire::{ApiError, ErrorCode, NodeId};
use tokio::sync::{mpsc, oneshot};
use tokio::task::spawn_local;

type Call = Box<dyn FnOnce(Arc<Broker>) -> LocalBoxFuture<'static, ()>>;

#[derive(Default)]
pub struct Consoles(RefCell<BTreeMap<NodeId, mpsc::UnboundedSender<Call>>>);

impl Consoles {
    /// To be run by the node.
    pub fn attend(&self, node: NodeId, broker: Arc<Broker>) -> impl Future<Output = ()> + use<> {
        let (sender, mut calls) = mpsc::unbounded_channel::<Call>();
        self.0.borrow_mut().insert(node, sender);
        async move {
            while let Some(call) = calls.recv().await {
                spawn_local(call(broker.clone()));
            }
        }
    }

    /// Fails like a lost connection if the node is down, or dies meanwhile.
    pub async fn call<T: 'static>(
        &self,
        node: NodeId,
        call: impl AsyncFnOnce(Arc<Broker>) -> Result<T, ApiError> + 'static,
    ) -> Result<T, ApiError> {
        let (sender, answer) = oneshot::channel();
        let call: Call =
            Box::new(|broker| call(broker).map(|outcome| drop(sender.send(outcome))).boxed_local());
        drop(self.0.borrow().get(&node).map(move |console| console.send(call)));
        answer.await.unwrap_or_else(|_| Err(ErrorCode::NETWORK_EXCEPTION.into()))
    }
}
