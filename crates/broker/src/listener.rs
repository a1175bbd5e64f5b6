//! Accepting connections, within the limits on their number and rate.

use std::sync::Arc;
use std::time::Duration;

use kasen_env::Env;
use kasen_env::net::Incoming;

use crate::api::Caller;
use crate::quotas::Pace;
use crate::{Broker, StartError, connection};

/// Accepting fails when descriptors run out, which does not pass at once.
const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(200);

/// Where clients are told to find a listener.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Endpoint {
    pub listener: String,
    pub host: String,
    pub port: u16,
}

impl Endpoint {
    pub(crate) fn address(&self) -> kasen_metadata::Endpoint {
        kasen_metadata::Endpoint { host: self.host.clone(), port: self.port }
    }
}

pub struct BoundListener {
    pub endpoint: Endpoint,
    is_controller: bool,
    name: Arc<str>,
    socket: Box<dyn kasen_env::Listener>,
}

impl BoundListener {
    pub async fn bind(env: &Env, listener: &kasen_settings::Listener) -> Result<BoundListener, StartError> {
        let (bind, advertised) = (&listener.bind, &listener.advertised);
        let socket = env.net.listen(&bind.host, bind.port).await;
        let socket = socket.and_then(|socket| socket.set_backlog(listener.backlog).map(|()| socket));
        let socket = socket.map_err(|cause| StartError::Listen { address: bind.clone(), cause })?;
        let endpoint = Endpoint {
            listener: listener.name.clone(),
            host: if advertised.host.is_empty() { env.net.host_name() } else { advertised.host.clone() },
            port: if advertised.port == 0 { socket.port() } else { advertised.port },
        };
        Ok(BoundListener {
            endpoint,
            is_controller: listener.is_controller,
            name: listener.name.as_str().into(),
            socket,
        })
    }

    pub fn start(self, broker: &Arc<Broker>) {
        let closing = if self.is_controller { &broker.left_quorum } else { &broker.draining };
        tokio::spawn(closing.clone().run_until_cancelled_owned(self.accept_connections(broker.clone())));
    }

    async fn accept_connections(self, broker: Arc<Broker>) {
        loop {
            match self.socket.accept().await {
                Ok(incoming) => wait(self.admit(&broker, incoming)).await,
                Err(error) => {
                    tracing::warn!(listener = %self.name, %error, "cannot accept a connection");
                    tokio::time::sleep(PAUSE_AFTER_FAILURE).await;
                }
            }
        }
    }

    /// Returns how long to wait before accepting another.
    fn admit(&self, broker: &Arc<Broker>, Incoming { peer, attach }: Incoming) -> Duration {
        let view = broker.view();
        let settings = view.settings.clone();
        let admitted = broker.admissions.admit(&settings, &self.name, peer.ip().to_canonical());
        let paced = admitted.and_then(|it| Ok((broker.pace(&view, &self.name, it.address())?, it)));
        let (Pace { delay, pause }, admission) = match paced {
            Ok(paced) => paced,
            Err(limit) => {
                tracing::info!(%peer, limit, "refused a connection that is over a limit");
                return Duration::ZERO;
            }
        };
        let caller = Caller::new(broker, self.name.clone(), peer);
        let serve = async move {
            let _admission = admission;
            wait(delay).await;
            let network = &settings.network;
            let socket = attach().and_then(|socket| {
                socket
                    .set_buffer_sizes(network.send_buffer_bytes, network.receive_buffer_bytes)
                    .map(|()| socket)
            });
            match socket {
                Ok(socket) => connection::serve(socket, caller, network).await,
                Err(error) => tracing::debug!(%peer, %error, "lost a connection before its first request"),
            }
        };
        if self.is_controller {
            // It stays on this thread, with Raft, away from the event loops that move records.
            let broker = broker.clone();
            tokio::spawn(broker.left_quorum.child_token().run_until_cancelled_owned(async move {
                serve.await;
                broker.control.liveness.line_closed(peer);
            }));
        } else {
            broker.env.scheduler.spawn_io(Box::pin(broker.until_stopped(broker.clients.track_future(serve))));
        }
        pause
    }
}

/// Even a sleep of zero lasts until the timer's next tick.
async fn wait(time: Duration) {
    if !time.is_zero() {
        tokio::time::sleep(time).await;
    }
}
