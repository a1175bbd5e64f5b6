//! What reads topics for one client, on a thread of its own: push queries, pull queries of streams, and `PRINT`.

mod feed;
pub mod print;
pub mod query;

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use kasen_http::Hold;
use kasen_sql::catalog::Owner;
use kasen_sql::define::Cluster;
use kasen_sql::{Result, refuse};
use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use crate::cluster::Session;
use crate::{Node, in_background, unavailable};

/// With the chunk in hand, this is all that a client which stops reading holds, besides one fetch.
const WAITING_CHUNKS: usize = 4;
const CHUNK_BYTES: usize = 64 << 10;

#[derive(Default)]
pub struct Pushes(Mutex<BTreeMap<String, Push>>);

struct Push {
    statement: String,
    owner: Owner,
    cancel: CancellationToken,
}

impl Pushes {
    pub fn list(&self) -> BTreeMap<String, (String, Owner)> {
        self.0
            .lock()
            .iter()
            .map(|(id, push)| (id.clone(), (push.statement.clone(), push.owner.clone())))
            .collect()
    }

    /// Says whether it was here.
    pub fn close(&self, id: &str, session: &Session) -> Result<bool> {
        let pushes = self.0.lock();
        let Some((id, push)) = pushes.iter().find(|(it, _)| it.eq_ignore_ascii_case(id)) else {
            return Ok(false);
        };
        session.require_control(&push.owner, id)?;
        push.cancel.cancel();
        Ok(true)
    }

    pub fn close_all(&self) {
        self.0.lock().values().for_each(|push| push.cancel.cancel());
    }
}

/// The response's end, as its query has it.
pub struct Outlet {
    pub buffer: Vec<u8>,
    /// It is dropped before `sender`, so that a query whose response has ended is listed no longer.
    registration: Registration,
    /// Hears whether the query has started. Until then, a failure is the response.
    started: Option<oneshot::Sender<Result<()>>>,
    sender: mpsc::Sender<Bytes>,
    cancel: CancellationToken,
    _hold: Hold,
}

/// Frees the query's place, however it ends.
struct Registration(Arc<Node>, String);

impl Drop for Registration {
    fn drop(&mut self) {
        self.0.pushes.0.lock().remove(&self.1);
    }
}

impl Outlet {
    /// From now on the client gets every record that is written.
    pub fn start(&mut self) {
        self.started.take().map(|started| started.send(Ok(())));
    }

    pub fn is_full(&self) -> bool {
        self.buffer.len() >= CHUNK_BYTES
    }

    /// Whether the client or somebody else has ended the query.
    pub fn is_closed(&self) -> bool {
        self.cancel.is_cancelled() || self.sender.is_closed()
    }

    pub async fn flush(&mut self) {
        if !self.buffer.is_empty() {
            let sending = timeout(self.registration.0.limits.push_stall, self.sender.reserve());
            // What there is room for is sent even after the end, so that the response is whole.
            let permit = tokio::select! {
                biased;
                permit = sending => permit.ok().and_then(std::result::Result::ok),
                () = self.cancel.cancelled() => None,
            };
            match permit {
                Some(permit) => permit.send(std::mem::take(&mut self.buffer).into()),
                None => self.cancel.cancel(),
            }
        }
    }

    /// Returns the error, unless it has become the response.
    pub fn refuse(&mut self, error: kasen_sql::Error) -> Option<kasen_sql::Error> {
        match self.started.take() {
            Some(started) => started.send(Err(error)).map_or(None, |()| None),
            None => Some(error),
        }
    }
}

pub fn new_id(source: &str) -> String {
    let plain = source.replace(|it: char| !it.is_ascii_alphanumeric(), "_");
    format!("transient_{plain}_{}", rand::random::<u64>() >> 1)
}

/// Returns the response's body, once the work has called [`Outlet::start`].
pub async fn launch(
    session: &Session,
    id: String,
    statement: &str,
    hold: Hold,
    work: impl AsyncFnOnce(&mut Outlet) + Send + 'static,
) -> Result<mpsc::Receiver<Bytes>> {
    let (node, cancel) = (&session.node, CancellationToken::new());
    {
        let (mut pushes, most) = (node.pushes.0.lock(), node.limits.max_push_queries);
        if pushes.len() >= most {
            refuse!(
                Limit,
                "this node runs {most} push queries, as many as sql.max.push.queries allows; end one, or \
                 ask another node"
            );
        }
        pushes.insert(
            id.clone(),
            Push { statement: statement.to_owned(), owner: session.owner(), cancel: cancel.clone() },
        );
    }
    let ((started, has_started), (sender, receiver)) = (oneshot::channel(), mpsc::channel(WAITING_CHUNKS));
    let registration = Registration(node.clone(), id);
    let mut outlet =
        Outlet { buffer: Vec::new(), started: Some(started), sender, cancel, registration, _hold: hold };
    in_background(async move || {
        work(&mut outlet).await;
        outlet.flush().await;
    })?;
    has_started
        .await
        .map_err(|_| unavailable("the query met a bug in Kasen; please report it"))?
        .map(|()| receiver)
}
