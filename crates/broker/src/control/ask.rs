//! Getting a request to the active controller, wherever that is.

use std::net::{Ipv4Addr, SocketAddr, SocketAddrV4};
use std::sync::Arc;
use std::time::Duration;

use kasen_metadata::{Endpoint, Leadership, MAX_QUORUM_MESSAGE_BYTES};
use kasen_net::Link;
use kasen_wire::{ApiError, ErrorCode};
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout_at};
use tokio_util::task::AbortOnDropHandle;

use super::protocol::{self, ControllerRequest, Reply};
use crate::Broker;

const PATIENCE: Duration = Duration::from_secs(10);
pub const FIRST_RETRY: Duration = Duration::from_millis(10);
const SLOWEST_RETRY: Duration = Duration::from_millis(500);
/// Each request in progress has a connection of its own, so that a slow one delays no other.
const MAX_IDLE_LINKS: usize = 4;
/// The peer of a request that never leaves the process.
pub const IN_PROCESS: SocketAddr = SocketAddr::V4(SocketAddrV4::new(Ipv4Addr::LOCALHOST, 0));

#[derive(Default)]
pub struct Links(Mutex<Vec<(Endpoint, Link)>>);

/// Where the quorum's leader is.
#[derive(Clone, PartialEq, Eq)]
pub enum Route {
    Here,
    At(Endpoint),
}

impl Broker {
    /// Retries through changes of controller. This node's image shows the outcome before it returns.
    pub(crate) async fn ask_controller<R: ControllerRequest>(
        &self,
        request: R,
    ) -> Result<R::Answer, ApiError> {
        let deadline = Instant::now() + PATIENCE;
        let Reply { index, outcome } = self.deliver(request, deadline).await?;
        let mut images = self.quorum.images();
        match timeout_at(deadline, images.wait_for(|image| image.index() >= index)).await {
            Ok(Ok(_)) => outcome,
            _ => Err(timed_out("The controller answered, but this node's metadata is behind".into())),
        }
    }

    pub(super) async fn deliver<R: ControllerRequest>(
        &self,
        request: R,
        deadline: Instant,
    ) -> Result<Reply<R::Answer>, ApiError> {
        let broker = self.this.upgrade().expect("a broker is borrowed from its Arc");
        let delivery = self.control.runtime.spawn(async move {
            let mut obstacle = None;
            let reply = timeout_at(deadline, broker.keep_trying(&request, deadline, &mut obstacle)).await;
            reply.map_err(|_| broker.explain_silence(obstacle))
        });
        AbortOnDropHandle::new(delivery)
            .await
            .unwrap_or_else(|_| Err(timed_out("This node is stopping".into())))
    }

    async fn keep_trying<R: ControllerRequest>(
        self: &Arc<Self>,
        request: &R,
        deadline: Instant,
        obstacle: &mut Option<ApiError>,
    ) -> Reply<R::Answer> {
        let mut leadership = self.quorum.leadership();
        let mut pause = FIRST_RETRY;
        loop {
            let route = self.next_route(&mut leadership, None).await;
            let reply = tokio::select! {
                biased;
                reply = self.try_once(&route, request, deadline) => reply,
                // A leader that has resigned still answers; one that was paused never may.
                _ = self.next_route(&mut leadership, Some(&route)), if route != Route::Here => continue,
            };
            match reply {
                Ok(Reply { outcome: Err(error), .. }) if is_passing(&error) => *obstacle = Some(error),
                Ok(reply) => return reply,
                Err(error) => *obstacle = Some(error),
            }
            tokio::select! {
                biased;
                Ok(()) = leadership.changed() => {}
                () = sleep(pause) => pause = (pause * 2).min(SLOWEST_RETRY),
            }
        }
    }

    async fn try_once<R: ControllerRequest>(
        self: &Arc<Self>,
        route: &Route,
        request: &R,
        deadline: Instant,
    ) -> Result<Reply<R::Answer>, ApiError> {
        let Route::At(address) = route else {
            protocol::check_active(self)?;
            return Ok(protocol::reply(self, IN_PROCESS, request).await);
        };
        let idle = self.control.links.0.lock().pop().filter(|(to, _)| to == address);
        let mut link = idle.map_or_else(|| self.link_to(address), |(_, link)| link);
        let reply = self.call(&mut link, request, deadline.saturating_duration_since(Instant::now())).await?;
        let mut idle = self.control.links.0.lock();
        if idle.len() < MAX_IDLE_LINKS {
            idle.push((address.clone(), link));
        }
        Ok(reply)
    }

    pub(crate) fn link_to(&self, address: &Endpoint) -> Link {
        Link::new(self.security.to_controllers.clone(), &address.host, address.port, MAX_QUORUM_MESSAGE_BYTES)
    }

    pub(super) async fn call<R: ControllerRequest>(
        &self,
        link: &mut Link,
        request: &R,
        timeout: Duration,
    ) -> Result<Reply<R::Answer>, ApiError> {
        let body = protocol::encode_request(self.quorum.image().founding_id(), request);
        let answer = link.call(protocol::API_KEY, protocol::VERSION, &body, timeout).await;
        answer.map(|body| protocol::decode_reply(&body)).map_err(|cause| {
            ApiError::new(
                ErrorCode::NETWORK_EXCEPTION,
                format!("The call to the controller failed: {cause}."),
            )
        })
    }

    /// Waits for a leader that is not at `known`. Losing sight of that one is no reason to give it up.
    pub(super) async fn next_route(
        &self,
        leadership: &mut watch::Receiver<Leadership>,
        known: Option<&Route>,
    ) -> Route {
        loop {
            let route = leadership.borrow_and_update().leader.clone().and_then(|leader| {
                if leader.id == self.node_id { Some(Route::Here) } else { leader.address.map(Route::At) }
            });
            if let Some(route) = route.filter(|route| Some(route) != known) {
                return route;
            }
            if leadership.changed().await.is_err() {
                std::future::pending().await
            }
        }
    }

    pub(super) fn explain_silence(&self, obstacle: Option<ApiError>) -> ApiError {
        let Some(leader) = self.quorum.leadership().borrow().leader.clone() else {
            return timed_out(
                "There is no quorum: a majority of the controllers must be up and in touch".into(),
            );
        };
        if self.quorum.leadership().borrow().is_active {
            return timed_out("The change was not committed in time".into());
        }
        let obstacle = obstacle.map(|error| format!(" ({})", error.message.trim_end_matches('.')));
        timed_out(format!(
            "The controller, node {}, did not answer in time{}; it may have no quorum",
            leader.id,
            obstacle.unwrap_or_default()
        ))
    }
}

/// Whether asking again may help.
pub fn is_passing(error: &ApiError) -> bool {
    matches!(error.code, ErrorCode::NOT_CONTROLLER | ErrorCode::REQUEST_TIMED_OUT)
}

fn timed_out(cause: String) -> ApiError {
    let message = format!("{cause}. A change may still take effect; check before retrying.");
    ApiError::new(ErrorCode::REQUEST_TIMED_OUT, message)
}
