//! The task that carries a connection's requests and responses.

use std::marker::PhantomData;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use bytes::Bytes;
use kasen_net::{FrameReader, FrameWriter};
use kasen_wire::{Message, Request};
use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, sleep_until, timeout, timeout_at};

use super::line::{Line, response_to};
use super::session::Session;
use super::{Address, decode};
use crate::{Error, Result};

pub(super) struct Outgoing {
    pub frame: Vec<u8>,
    pub correlation_id: i32,
    pub patience: Duration,
    pub reply: Reply,
}

pub(super) enum Reply {
    /// No response is coming.
    OnceWritten(oneshot::Sender<Result<()>>),
    OnceAnswered(Box<dyn Recipient>),
}

/// A caller who waits for a response of some type.
pub(super) trait Recipient: Send {
    fn has_left(&self) -> bool;
    /// Returns the response's throttle time.
    fn deliver(self: Box<Self>, frame: Result<Bytes>) -> Duration;
}

pub(super) struct Caller<R: Request> {
    pub version: i16,
    pub reply: oneshot::Sender<Result<R::Response>>,
    pub request: PhantomData<fn(R)>,
}

impl<R: Request> Recipient for Caller<R> {
    fn has_left(&self) -> bool {
        self.reply.is_closed()
    }

    fn deliver(self: Box<Self>, frame: Result<Bytes>) -> Duration {
        let response = frame.and_then(|frame| decode::<R>(frame, self.version));
        let throttle_ms = response.as_ref().map_or(0, Message::throttle_time_ms);
        let _ = self.reply.send(response);
        Duration::from_millis(throttle_ms.try_into().unwrap_or(0))
    }
}

struct Awaited {
    correlation_id: i32,
    patience: Duration,
    recipient: Box<dyn Recipient>,
}

/// The connection has ended. Callers that were not told why learn it when their replies are dropped.
struct Ended;

/// When a broker that has throttled the connection reads from it again (KIP-219).
struct Mute(Mutex<Instant>);

impl Mute {
    fn end(&self) -> Instant {
        *self.0.lock()
    }

    async fn wait(&self) {
        while self.end() > Instant::now() {
            sleep_until(self.end()).await;
        }
    }
}

pub(super) async fn run(
    mut line: Line,
    mut session: Option<Session>,
    mut queue: mpsc::UnboundedReceiver<Outgoing>,
    was_served: Arc<AtomicBool>,
) {
    let mute = Mute(Mutex::new(Instant::now()));
    let mut held = None;
    loop {
        let (sent, awaited) = mpsc::unbounded_channel();
        let renew_at = session.as_ref().map(|session| session.renew_at);
        // Side by side, since a broker may stop reading until its responses are taken.
        let drained = tokio::try_join!(
            biased;
            write_requests(&mut line.writer, held.take(), &mut queue, sent, &mute, renew_at),
            read_responses(&mut line.reader, awaited, &mute, &line.address, &was_served),
        );
        let (Ok((next, ())), Some(old)) = (drained, session) else { return };
        mute.wait().await;
        match Box::pin(old.renew(&mut line)).await {
            Ok(new) => (session, held) = (new, Some(next)),
            Err(error) => return give_up(next, queue, error, &line.address),
        }
    }
}

/// A new connection may succeed, with a token for another user say, so only its login gives the verdict.
fn give_up(next: Outgoing, mut queue: mpsc::UnboundedReceiver<Outgoing>, error: Error, address: &Address) {
    let error = match error {
        Error::Authentication { reason, .. } => address.failure(reason),
        other => other,
    };
    queue.close();
    for outgoing in std::iter::once(next).chain(std::iter::from_fn(|| queue.try_recv().ok())) {
        match outgoing.reply {
            Reply::OnceWritten(reply) => drop(reply.send(Err(error.clone()))),
            Reply::OnceAnswered(recipient) => drop(recipient.deliver(Err(error.clone()))),
        }
    }
}

/// Returns the first request that needs a renewed session. One that was `held` for that does not wait again.
async fn write_requests(
    writer: &mut FrameWriter,
    held: Option<Outgoing>,
    queue: &mut mpsc::UnboundedReceiver<Outgoing>,
    sent: mpsc::UnboundedSender<Awaited>,
    mute: &Mute,
    renew_at: Option<Instant>,
) -> std::result::Result<Outgoing, Ended> {
    if let Some(held) = held {
        write(writer, held, &sent).await?;
    }
    loop {
        let next = queue.recv().await.ok_or(Ended)?;
        mute.wait().await;
        if renew_at.is_some_and(|time| time <= Instant::now()) {
            return Ok(next);
        }
        write(writer, next, &sent).await?;
    }
}

async fn write(
    writer: &mut FrameWriter,
    Outgoing { frame, correlation_id, patience, reply }: Outgoing,
    sent: &mpsc::UnboundedSender<Awaited>,
) -> std::result::Result<(), Ended> {
    match reply {
        // A call that ran out of time during a mute should not take effect long after.
        Reply::OnceAnswered(recipient) if recipient.has_left() => {}
        Reply::OnceAnswered(recipient) => {
            sent.send(Awaited { correlation_id, patience, recipient }).map_err(|_| Ended)?;
            // The reader's timeout also covers a write that never ends.
            writer.write_all(&frame).await.map_err(|_| Ended)?;
        }
        Reply::OnceWritten(reply) => {
            let Ok(Ok(())) = timeout(patience, writer.write_all(&frame)).await else { return Err(Ended) };
            let _ = reply.send(Ok(()));
        }
    }
    Ok(())
}

/// Returns once the writer has paused, and all that it sent has been answered.
async fn read_responses(
    reader: &mut FrameReader,
    mut awaited: mpsc::UnboundedReceiver<Awaited>,
    mute: &Mute,
    address: &Address,
    was_served: &AtomicBool,
) -> std::result::Result<(), Ended> {
    loop {
        let next = tokio::select! {
            biased;
            next = awaited.recv() => next,
            // With nothing asked, this is the broker closing the connection.
            _ = reader.read_frame() => return Err(Ended),
        };
        let Some(Awaited { correlation_id, patience, recipient }) = next else { return Ok(()) };
        let response = match timeout_at(mute.end().max(Instant::now()) + patience, reader.read_frame()).await
        {
            Ok(read) => response_to(correlation_id, read, address),
            Err(_) => Err(address.failure(format_args!("no response within {patience:?}"))),
        };
        let has_failed = response.is_err();
        let throttle = recipient.deliver(response);
        if has_failed {
            return Err(Ended);
        }
        was_served.store(true, Ordering::Relaxed);
        if !throttle.is_zero() {
            tracing::debug!(%address, ?throttle, "a quota holds the connection back");
            let mut end = mute.0.lock();
            *end = (Instant::now() + throttle).max(*end);
        }
    }
}
