//! One connection's share in its caller's quotas (KIP-219).
//!
//! A request is served and charged, its response names the wait, and the connection is muted for that long.
//! A throttled fetch must be empty, so there the wait is passed on to the connection's next fetch.

use std::future::poll_fn;
use std::pin::Pin;
use std::time::Duration;

use kasen_acl::quota::{Key, Quotas};
use kasen_wire::access::{Operation, Principal};
use tokio::time::{Instant, timeout_at};

use super::{Account, throttle_time_ms};
use crate::api::Caller;

/// A consumer that has used up its burst gets this much time's worth of bytes in one response. Small
/// portions keep many connections close to their common quota.
const FETCH_PORTION: Duration = Duration::from_millis(50);
/// How often a connection that found no room for its meters looks again.
const LOOK_AGAIN_AFTER: Duration = Duration::from_secs(1);

/// What a request has used, besides time.
#[derive(Clone, Copy)]
pub enum Usage {
    Produced(usize),
    Fetched(usize),
    Nothing,
    /// A request that nodes send. It is free for a caller that may act as one.
    OfNode,
}

#[derive(Default)]
pub struct Throttle {
    /// What `accounts` were found in.
    quotas: Quotas,
    /// None while the cluster has no quotas.
    accounts: Option<Box<Accounts>>,
    muted_until: Option<Instant>,
}

struct Accounts {
    principal: Principal,
    client_id: String,
    produce: Option<Account>,
    fetch: Option<Account>,
    time: Option<Account>,
    /// Set while one of them is an overflow.
    look_again_at: Option<Instant>,
    /// When the debt up to the last fetch is paid. Without one, the whole debt is waited for.
    next_fetch: Option<(Instant, Key)>,
}

impl Throttle {
    /// Call it before each request.
    pub fn refresh(&mut self, caller: &Caller) {
        let changed = caller.broker.views.peek(|view| {
            let quotas = view.image.quotas();
            (!quotas.is_clone_of(&self.quotas)).then(|| quotas.clone())
        });
        let is_of_another =
            |own: &Accounts| own.client_id != caller.client_id || own.principal != *caller.principal();
        if let Some(quotas) = changed {
            self.quotas = quotas;
        } else if !self.accounts.as_deref().is_some_and(is_of_another) {
            if let Some(own) = self.accounts.as_deref_mut()
                && own.look_again_at.is_some_and(|at| at <= Instant::now())
            {
                *own = Accounts { next_fetch: own.next_fetch, ..Accounts::find(&self.quotas, caller) };
            }
            return;
        }
        self.accounts = (!self.quotas.is_empty()).then(|| Box::new(Accounts::find(&self.quotas, caller)));
    }

    /// Whether requests should be [`timed`]. The next one may bring a client id that has a limit on time.
    pub fn is_active(&self) -> bool {
        self.accounts.is_some()
    }

    pub fn limits_produces(&self) -> bool {
        self.limits_time() || self.accounts.as_ref().is_some_and(|accounts| accounts.produce.is_some())
    }

    /// Whether the caller pays for the time that its requests take.
    pub fn limits_time(&self) -> bool {
        self.accounts.as_ref().is_some_and(|accounts| accounts.time.is_some())
    }

    /// Whether this consumer's fetch must be answered with nothing. If so, the connection is muted.
    pub fn holds_fetch(&mut self, caller: &Caller) -> bool {
        let Some(accounts) = &mut self.accounts else { return false };
        let now = Instant::now();
        let (wait, key) = match accounts.next_fetch {
            Some((at, key)) => (at.saturating_duration_since(now), key),
            None => accounts.longest_wait(caller, &[Key::ConsumerBytes, Key::RequestTime]),
        };
        accounts.next_fetch = Some((now + wait, key));
        caller.broker.quotas.count_throttle(key, wait);
        self.mute(wait);
        self.is_muted()
    }

    /// How many bytes of records a consumer may get now. A first batch is sent whole anyway.
    pub fn fetch_allowance(&self) -> usize {
        let account = self.accounts.as_ref().and_then(|accounts| accounts.fetch.as_ref());
        account.map_or(usize::MAX, |account| account.allowance(FETCH_PORTION) as usize)
    }

    /// Mutes the connection if that puts the caller over a quota.
    pub fn charge(&mut self, caller: &Caller, usage: Usage, spent: Duration) {
        let Some(accounts) = &mut self.accounts else { return };
        let bytes = match usage {
            Usage::OfNode if caller.has_on_cluster(Operation::ClusterAction) => return,
            // It was held, and has its wait.
            Usage::Fetched(_) if self.muted_until.is_some() => {
                accounts.charge_time(caller, spent);
                return;
            }
            Usage::Produced(bytes) => accounts.charge(Key::ProducerBytes, bytes),
            Usage::Fetched(bytes) => accounts.charge(Key::ConsumerBytes, bytes),
            Usage::Nothing | Usage::OfNode => (Duration::ZERO, Key::RequestTime),
        };
        let (wait, key) = bytes.max((accounts.charge_time(caller, spent), Key::RequestTime));
        if let Usage::Fetched(_) = usage {
            accounts.next_fetch = Some((Instant::now() + wait, key));
        } else {
            caller.broker.quotas.count_throttle(key, wait);
            self.mute(wait);
        }
    }

    /// Never shortens a mute.
    pub fn mute(&mut self, wait: Duration) {
        if !wait.is_zero() {
            self.muted_until = self.muted_until.max(Some(Instant::now() + wait));
        }
    }

    pub fn is_muted(&self) -> bool {
        self.muted_until.is_some()
    }

    /// What is left of the mute.
    pub fn throttle_time_ms(&self) -> i32 {
        self.muted_until.map_or(0, |until| throttle_time_ms(until.saturating_duration_since(Instant::now())))
    }

    /// Waits for the end of the mute, which a raised or removed quota brings forward. Cancel-safe.
    pub async fn unmuted(&mut self, caller: &Caller) {
        let mut views = caller.broker.views.subscribe();
        while let Some(until) = self.muted_until {
            let changed = views.wait_for(|view| !view.image.quotas().is_clone_of(&self.quotas));
            if timeout_at(until, changed).await.is_err() {
                break;
            }
            self.refresh(caller);
            let keys = [Key::ProducerBytes, Key::ConsumerBytes, Key::RequestTime];
            let left = self.accounts.as_ref().map_or(Duration::ZERO, |own| own.longest_wait(caller, &keys).0);
            self.muted_until = Some(until.min(Instant::now() + left));
        }
        self.muted_until = None;
    }
}

impl Accounts {
    fn find(quotas: &Quotas, caller: &Caller) -> Accounts {
        let [produce, fetch, time] =
            [Key::ProducerBytes, Key::ConsumerBytes, Key::RequestTime].map(|key| caller.account(quotas, key));
        let has_overflow = [&produce, &fetch, &time].into_iter().flatten().any(|account| account.is_overflow);
        Accounts {
            principal: caller.principal().clone(),
            client_id: caller.client_id.clone(),
            produce,
            fetch,
            time,
            look_again_at: has_overflow.then(|| Instant::now() + LOOK_AGAIN_AFTER),
            next_fetch: None,
        }
    }

    fn account(&self, key: Key) -> Option<&Account> {
        match key {
            Key::ProducerBytes => self.produce.as_ref(),
            Key::ConsumerBytes => self.fetch.as_ref(),
            Key::RequestTime => self.time.as_ref(),
            Key::ControllerMutation | Key::ConnectionCreation => None,
        }
    }

    fn longest_wait(&self, caller: &Caller, keys: &[Key]) -> (Duration, Key) {
        let waits = keys.iter().filter_map(|&key| {
            let longest =
                if key == Key::RequestTime { caller.broker.settings.quotas.window } else { Duration::MAX };
            Some((self.account(key)?.wait().min(longest), key))
        });
        waits.max().unwrap_or((Duration::ZERO, Key::RequestTime))
    }

    fn charge(&self, key: Key, bytes: usize) -> (Duration, Key) {
        let wait = self.account(key).map(|account| account.charge(bytes as f64));
        (wait.unwrap_or_default(), key)
    }

    /// As in Kafka the wait is one window at most, so that a pause of the machine costs no group its member.
    fn charge_time(&self, caller: &Caller, spent: Duration) -> Duration {
        let Some(account) = &self.time else { return Duration::ZERO };
        let settings = &caller.broker.settings.quotas;
        let wait = account.charge(spent.as_secs_f64() * 100.0);
        account.forgive(settings.window.saturating_mul(settings.windows));
        wait.min(settings.window)
    }
}

/// Also returns how long `work` kept its thread busy, which leaves out all waiting. Zero unless `is_wanted`.
pub async fn timed<F: Future>(is_wanted: bool, mut work: Pin<&mut F>) -> (F::Output, Duration) {
    let mut spent = Duration::ZERO;
    let output = poll_fn(|context| {
        let start = is_wanted.then(Instant::now);
        let poll = work.as_mut().poll(context);
        spent += start.map_or(Duration::ZERO, |start| start.elapsed());
        poll
    })
    .await;
    (output, spent)
}
