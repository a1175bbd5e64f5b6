//! Telling the active controller that this broker is alive, and how far its metadata has got.
//!
//! Heartbeats have a thread and a connection to themselves, so a busy broker is not taken for dead. A
//! broker that leads the quorum, as a lone node does, sends none once it is unfenced.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;

use futures_util::future::OptionFuture;
use kasen_metadata::{BrokerEpoch, controller};
use kasen_net::Link;
use kasen_wire::ApiError;
use serde::{Deserialize, Serialize};
use tokio::time::sleep;

use super::ask::{FIRST_RETRY, IN_PROCESS, Route};
use super::protocol::{ControllerRequest, check_active};
use super::requests::Sender;
use super::sessions::Beat;
use crate::Broker;
use crate::lifecycle::Phase;

#[derive(Serialize, Deserialize)]
pub struct Heartbeat {
    from: Sender,
    /// This is how a hung metadata disk, or a hung main thread, shows: the index stops moving.
    applied: u64,
    wants_to_serve: bool,
}

impl ControllerRequest for Heartbeat {
    type Answer = ();

    async fn serve(&self, broker: &Arc<Broker>, line: SocketAddr) -> Result<(), ApiError> {
        let (term, image) = (check_active(broker)?, broker.quorum.image());
        let Heartbeat { from: Sender { node, epoch }, applied, wants_to_serve } = *self;
        let is_fenced = controller::check_registration(&image, node, epoch)?.fenced;
        let liveness = &broker.control.liveness;
        liveness.with_sessions(term, |sessions| {
            sessions.grant((node, epoch)).hear(Beat { line, applied, wants_to_serve }, image.index());
        });
        if is_fenced {
            liveness.look_now();
        }
        Ok(())
    }
}

pub fn start(broker: &Arc<Broker>, epoch: BrokerEpoch) {
    let heartbeats = broker.until_stopped(follow_controller(broker.clone(), epoch));
    broker.env.scheduler.spawn_apart("kasen-heartbeat", Box::pin(heartbeats));
}

async fn follow_controller(broker: Arc<Broker>, epoch: BrokerEpoch) {
    let mut leadership = broker.quorum.leadership();
    let mut route = broker.next_route(&mut leadership, None).await;
    loop {
        let link = match &route {
            Route::Here => None,
            Route::At(address) => Some(broker.link_to(address)),
        };
        route = tokio::select! {
            biased;
            next = broker.next_route(&mut leadership, Some(&route)) => next,
            never = keep_beating(&broker, epoch, link) => match never {},
        };
    }
}

/// Refusals are left to the image, which says for certain whether this run has been superseded.
async fn keep_beating(broker: &Arc<Broker>, epoch: BrokerEpoch, mut link: Option<Link>) -> Infallible {
    let settings = &broker.settings.membership;
    let (mut views, mut phases) = (broker.views.subscribe(), broker.phase.subscribe());
    let (mut retry, mut is_failing) = (FIRST_RETRY, false);
    loop {
        let image = views.borrow_and_update().image.clone();
        let is_fenced = !broker.is_unfenced_in(&image);
        let heartbeat = Heartbeat {
            from: Sender { node: broker.node_id, epoch },
            applied: image.index(),
            wants_to_serve: matches!(*phases.borrow_and_update(), Phase::CatchingUp | Phase::Serving),
        };
        let outcome = match &mut link {
            Some(link) => {
                broker.call(link, &heartbeat, settings.session_timeout).await.and_then(|reply| reply.outcome)
            }
            None if is_fenced => heartbeat.serve(broker, IN_PROCESS).await,
            None => Ok(()),
        };
        if let Err(error) = outcome {
            // Not at the first failure, which every change of controller causes.
            if retry >= settings.heartbeat_interval && !std::mem::replace(&mut is_failing, true) {
                tracing::warn!(cause = error.message, "heartbeats are not reaching the controller");
            }
            sleep(retry).await;
            retry = retry.saturating_mul(2).min(settings.heartbeat_interval);
            continue;
        }
        (retry, is_failing) = (FIRST_RETRY, false);
        let is_here = link.is_none();
        tokio::select! {
            biased;
            Ok(()) = phases.changed() => {}
            Ok(()) = views.changed(), if is_fenced || is_here => {}
            Some(()) = OptionFuture::from(link.as_mut().map(Link::closed)) => {}
            () = sleep(settings.heartbeat_interval), if is_fenced || !is_here => {}
        }
    }
}
