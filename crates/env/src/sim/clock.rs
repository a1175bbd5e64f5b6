use std::time::Duration;

use parking_lot::Mutex;

use crate::Clock;

/// A wall clock that stands still until it is set, or told to follow simulated time.
pub struct SimClock(Mutex<State>);

struct State {
    origin_ms: i64,
    elapsed: Box<dyn Fn() -> Duration + Send>,
}

impl State {
    fn elapsed_ms(&self) -> i64 {
        (self.elapsed)().as_millis() as i64
    }
}

impl SimClock {
    pub fn new(now_ms: i64) -> SimClock {
        SimClock(Mutex::new(State { origin_ms: now_ms, elapsed: Box::new(Duration::default) }))
    }

    pub fn set_ms(&self, now_ms: i64) {
        let mut state = self.0.lock();
        state.origin_ms = now_ms - state.elapsed_ms();
    }

    pub fn advance(&self, by: Duration) {
        self.0.lock().origin_ms += by.as_millis() as i64;
    }

    /// From now on the clock also moves with `tokio::time`.
    pub fn follow_tokio(&self) {
        let start = tokio::time::Instant::now();
        self.follow(move || start.elapsed());
    }

    pub(super) fn follow(&self, elapsed: impl Fn() -> Duration + Send + 'static) {
        let origin_ms = self.now_ms();
        *self.0.lock() = State { origin_ms, elapsed: Box::new(elapsed) };
    }
}

impl Clock for SimClock {
    fn now_ms(&self) -> i64 {
        let state = self.0.lock();
        state.origin_ms.saturating_add(state.elapsed_ms())
    }
}
