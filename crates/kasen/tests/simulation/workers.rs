//! Client programs on hosts of their own, which are killed and paused in the middle of their work.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use kasen_env::Env;
use kasen_env::sim::{Crash, Host, World};

use crate::logs;
use crate::story::{Event, Story};

/// What a worker runs from the beginning after each death, until it returns.
pub struct Job {
    name: &'static str,
    main: Box<dyn Fn(Env) -> LocalBoxFuture<'static, ()>>,
    is_done: Rc<Cell<bool>>,
}

/// Starts `main` on a new host, and resolves when it has returned.
pub async fn employ<S: 'static>(
    story: &Story,
    name: &'static str,
    shared: &Rc<S>,
    main: impl AsyncFn(&S, &Env, &'static str) + Copy + 'static,
) {
    let is_done = hire(story, name, shared, main);
    story.until(|| is_done.get()).await;
}

/// The same without waiting. The flag says when it has returned.
pub fn hire<S: 'static>(
    story: &Story,
    name: &'static str,
    shared: &Rc<S>,
    main: impl AsyncFn(&S, &Env, &'static str) + Copy + 'static,
) -> Rc<Cell<bool>> {
    let (shared, is_done) = (shared.clone(), Rc::new(Cell::new(false)));
    let main = Box::new(move |env| {
        let shared = shared.clone();
        async move { main(&shared, &env, name).await }.boxed_local()
    });
    story.vacancies.borrow_mut().push(Job { name, main, is_done: is_done.clone() });
    is_done
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Down,
    Running,
    Paused,
    Retired,
}

pub struct Worker {
    pub host: Host,
    job: Job,
    state: State,
    changes_at: Duration,
}

impl Worker {
    pub fn new(job: Job, world: &mut World) -> Worker {
        Worker { host: world.add_host(job.name), job, state: State::Down, changes_at: Duration::ZERO }
    }

    /// Ends it for good, in the middle of its work.
    pub fn dismiss(&mut self, world: &mut World) {
        world.crash(&self.host, Crash::Kill);
        self.state = State::Retired;
    }

    /// Runs after every tick.
    pub fn supervise(&mut self, world: &mut World, story: &Story) {
        let name = self.job.name;
        let (state, millis) = match self.state {
            State::Retired => return,
            State::Running if self.job.is_done.get() => {
                world.crash(&self.host, Crash::Kill);
                (State::Retired, 0..1)
            }
            _ if world.elapsed() < self.changes_at => return,
            State::Running if story.is_calm() => return,
            State::Running if story.random.one_in(3) => {
                tracing::info!(name, "a worker is paused");
                story.count(Event::WorkerPaused, 1);
                world.pause(&self.host);
                (State::Paused, 200..3000)
            }
            State::Running => {
                tracing::info!(name, "a worker dies");
                story.count(Event::WorkerKilled, 1);
                world.crash(&self.host, story.pick(&[Crash::Kill, Crash::PowerLoss]));
                (State::Down, 0..800)
            }
            State::Paused => {
                tracing::info!(name, "a worker resumes");
                world.resume(&self.host);
                (State::Running, 500..7000)
            }
            State::Down => {
                let (main, is_done) = ((self.job.main)(self.host.env()), self.job.is_done.clone());
                world.start(&self.host, async move {
                    logs::sign_as(name);
                    main.await;
                    is_done.set(true);
                });
                (State::Running, 500..7000)
            }
        };
        (self.state, self.changes_at) = (state, world.elapsed() + story.millis(millis));
    }
}
