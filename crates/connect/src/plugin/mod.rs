//! What a connector is written against.

mod error;
mod roots;
mod settings;

use std::panic::AssertUnwindSafe;

pub use error::{Error, Explain, Result};
use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
pub use roots::{Confined, Roots};
pub(crate) use settings::Reader;
pub use settings::{Setting, SettingKind, Settings};

use crate::task::Task;
use crate::{Inbox, Outbox};

/// A connector's entry in the catalogue.
#[derive(Clone, Copy, Debug)]
pub struct About {
    /// What `connector.class` names it by, such as `postgres-cdc`.
    pub name: &'static str,
    /// Java classes that mean it too, with or without their packages and a last `Connector`.
    pub classes: &'static [&'static str],
    /// One sentence.
    pub summary: &'static str,
    /// Whether a failure repeats no record.
    pub is_exactly_once: bool,
    /// Any other setting is refused. One with the key of a common setting takes its place.
    pub settings: &'static [&'static [Setting]],
}

/// Brings records into topics.
///
/// Each task has a thread and a tokio runtime of its own. A task is stopped by dropping its future, and after a
/// failure or a panic it is configured and run again.
pub trait Source: Sized + 'static {
    /// Its name and its settings.
    const ABOUT: About;

    /// Reads the settings, and reaches nothing.
    fn configure(settings: &Settings) -> Result<Self>;

    /// How many tasks can share the work. `tasks.max` may allow fewer.
    fn most_tasks(&self) -> usize {
        1
    }

    /// Tries the other side before the configuration is stored, and changes nothing there.
    fn check(&self) -> impl Future<Output = Result<()>> {
        async { Ok(()) }
    }

    /// Goes on from the outbox's positions. It returns only when nothing more will come.
    fn run(self, outbox: &mut Outbox) -> impl Future<Output = Result<()>>;
}

/// Takes records out of topics. Its tasks run as a [`Source`]'s do, and share the partitions.
pub trait Sink: Sized + 'static {
    /// Its name and its settings.
    const ABOUT: About;

    /// Reads the settings, and reaches nothing.
    fn configure(settings: &Settings) -> Result<Self>;

    /// How many tasks can share the work. `tasks.max` may allow fewer.
    fn most_tasks(&self) -> usize {
        usize::MAX
    }

    /// Tries the other side before the configuration is stored, and changes nothing there.
    fn check(&self) -> impl Future<Output = Result<()>> {
        async { Ok(()) }
    }

    /// Receives records, makes them safe, and then commits.
    fn run(self, inbox: &mut Inbox) -> impl Future<Output = Result<()>>;
}

#[derive(Clone, Copy)]
pub struct Plugin {
    pub about: About,
    pub is_source: bool,
    pub(crate) configure: fn(&Settings) -> Result<Box<dyn Configured>>,
}

pub(crate) trait Configured {
    fn most_tasks(&self) -> usize;

    fn check(&self) -> LocalBoxFuture<'_, Result<()>>;

    fn run(self: Box<Self>, task: Task) -> LocalBoxFuture<'static, Result<()>>;
}

struct AsSource<S>(S);
struct AsSink<S>(S);

impl Plugin {
    pub fn source<S: Source>() -> Plugin {
        Plugin { about: S::ABOUT, is_source: true, configure: |it| Ok(Box::new(AsSource(S::configure(it)?))) }
    }

    pub fn sink<S: Sink>() -> Plugin {
        Plugin { about: S::ABOUT, is_source: false, configure: |it| Ok(Box::new(AsSink(S::configure(it)?))) }
    }

    pub fn answers_to(&self, class: &str) -> bool {
        self.about.name == class || self.about.classes.iter().any(|it| names_class(class, it, "Connector"))
    }

    pub(crate) fn kind(&self) -> &'static str {
        if self.is_source { "source" } else { "sink" }
    }
}

/// Kafka Connect takes a class without its package, and then also without what all of its kind end in.
pub(crate) fn names_class(given: &str, class: &str, ending: &str) -> bool {
    let simple = class.rsplit('.').next().unwrap_or(class);
    given == class || given == simple || simple.strip_suffix(ending) == Some(given)
}

pub(crate) async fn surviving_panics<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let panicked = |_| Err(Error::new("the connector met a bug; the node's log says where"));
    AssertUnwindSafe(work).catch_unwind().await.unwrap_or_else(panicked)
}

impl<S: Source> Configured for AsSource<S> {
    fn most_tasks(&self) -> usize {
        self.0.most_tasks()
    }

    fn check(&self) -> LocalBoxFuture<'_, Result<()>> {
        self.0.check().boxed_local()
    }

    fn run(self: Box<Self>, task: Task) -> LocalBoxFuture<'static, Result<()>> {
        Box::pin(async move {
            let mut outbox = Outbox::open(task).await?;
            self.0.run(&mut outbox).await?;
            outbox.commit().await
        })
    }
}

impl<S: Sink> Configured for AsSink<S> {
    fn most_tasks(&self) -> usize {
        self.0.most_tasks()
    }

    fn check(&self) -> LocalBoxFuture<'_, Result<()>> {
        self.0.check().boxed_local()
    }

    fn run(self: Box<Self>, task: Task) -> LocalBoxFuture<'static, Result<()>> {
        Box::pin(async move { self.0.run(&mut Inbox::open(task).await?).await })
    }
}
