//! Two clusters: west mirrors east, is promoted, and may then be mirrored by east in turn.

mod audit;
mod commands;
mod consoles;
mod contents;
mod course;
mod errand;
mod faults;
mod impostors;
mod lookout;
mod traffic;

use std::rc::Rc;
use std::time::Duration;

use kasen_client::{Admin, NewTopic, TopicPartition};
use kasen_env::Env;
use kasen_metadata::CopyState;

pub use self::consoles::Consoles;
pub use self::course::{Course, Loss};
use self::faults::Weather;
use self::impostors::Impostors;
pub use self::lookout::Lookout;
use self::traffic::Traffic;
use crate::clients::{self, Topic, persist};
use crate::node::Node;
use crate::run::{Run, Site};
use crate::story::{BROKEN, Event, Phase, Story};
use crate::transactions::{self, SOURCE, Workshop};
use crate::workers::hire;

/// The transactional id of the transaction that is left open.
const IDLER: &str = "idler";

/// The partition without transactions.
fn plain() -> TopicPartition {
    TopicPartition::new(Topic::Plain.name(), 0)
}

fn partitions() -> Vec<TopicPartition> {
    transactions::partitions(SOURCE).chain([plain()]).collect()
}

/// One cluster, and what its clients were told.
struct Side {
    story: Rc<Story>,
    workshop: Rc<Workshop>,
    traffic: Rc<Traffic>,
}

impl Side {
    fn new(story: &Rc<Story>) -> Side {
        let workshop = Workshop::new(story, transactions::partitions(SOURCE));
        Side { story: story.clone(), workshop, traffic: Traffic::new(story) }
    }

    /// The internal topics need three live brokers, so they are created before the faults.
    async fn prepare(&self, env: &Env) -> Admin {
        let client = clients::connect(env, self.story.plan, "setup");
        let admin = Admin::new(&client);
        persist(async || admin.group_offsets("nobody").await).await.unwrap();
        self.workshop.producer(&client, "first", Duration::from_secs(1)).await;
        admin
    }
}

struct Pair {
    course: Course,
    east: Side,
    west: Side,
    /// Over west's copies.
    lookout: Rc<Lookout>,
    impostors: Impostors,
}

impl Pair {
    async fn set_up(&self, env: &Env) {
        let (admin, _) = tokio::join!(self.east.prepare(env), self.west.prepare(env));
        for (name, count) in [(SOURCE, 2), (Topic::Plain.name(), 1)] {
            let segment_bytes = self.east.story.pick(&["2000", "1000000"]);
            let topic = NewTopic::new(name).partitions(count).config("internal.segment.bytes", segment_bytes);
            clients::create(&admin, &topic).await;
        }
        commands::create(&self.west.story, &self.east.story, false).await;
    }
}

impl Run {
    pub fn follow(&mut self, course: Course) {
        let (east, west) = (self.story.clone(), Rc::new(Story::new(self.story.plan.of_mirror())));
        let nodes = west.plan.nodes().map(|id| Node::new(id, &mut self.world, &west)).collect();
        self.other = Some(Site { nodes, workers: Vec::new(), story: west.clone(), has_wiped: false });
        let pair = Rc::new(Pair {
            course,
            east: Side::new(&east),
            west: Side::new(&west),
            lookout: Lookout::new(&west, &east),
            impostors: Impostors::default(),
        });
        let weather = Weather::new(self, [&east, &west]);
        weather.await_health(self);
        self.perform("setup", &pair, Pair::set_up);
        self.lookout = Some(pair.lookout.clone());

        let watcher = self.begin_as_client(&pair, Pair::watch_offsets);
        self.copy(&pair, &weather);
        self.promote(&pair, &weather);
        self.cancel(watcher);
        self.carry_on(&pair, &weather);
        if course.goes_back {
            self.go_back(&pair, &weather);
        }
        west.events.take().into_iter().for_each(|(event, times)| east.count(event, times));
    }

    fn copy(&mut self, pair: &Rc<Pair>, weather: &Weather) {
        let Side { story, workshop, traffic } = &pair.east;
        hire(story, "writer-1", workshop, Workshop::write);
        hire(story, "writer-2", workshop, Workshop::write);
        hire(story, "producer", traffic, Traffic::produce);
        hire(story, "member", traffic, Traffic::consume);
        weather.open(self);
        if let Some(loss) = pair.course.loss {
            weather.await_health(self);
            self.lose_records(pair, loss);
        }
        let leaving = pair.course.leaves_open.then(|| {
            self.begin(IDLER, pair, async |pair, env| pair.east.workshop.leave_open(env, IDLER).await)
        });
        weather.rage(self, story.plan.trouble, || false);
        if pair.course.loss.is_some() {
            weather.await_health(self);
            let is_stuck = || !pair.lookout.has_faced_loss();
            self.await_none(|| {
                is_stuck().then(|| format!("the copy of {} neither stops nor goes on", plain()))
            });
            pair.lookout.verify_prefixes(&plain(), pair.lookout.copy(&plain()));
            let has_stopped = matches!(pair.lookout.state(&plain()), CopyState::Stopped(_));
            story.count(Event::CopyStopped, has_stopped.into());
        }
        leaving.into_iter().for_each(|errand| self.cancel(errand));
    }

    fn promote(&mut self, pair: &Rc<Pair>, weather: &Weather) {
        let Pair { course, east, west, .. } = &**pair;
        tracing::info!(?course, "the promotion begins");
        if course.delays_markers {
            weather.await_health(self);
            self.delay_markers(pair);
        }
        if !course.is_forced {
            self.dismiss_workers(&east.story);
        }
        let promotion = self.begin("promoter", pair, async |pair, _| {
            commands::promote(&pair.west.story, pair.course.is_forced).await
        });
        if course.delays_markers {
            // Another fault would hold the promotion up until the markers are there.
            self.wait_until(Duration::from_secs(2), |_| promotion.is_done());
        }
        weather.see_through(self, promotion);
        west.story.count(if course.is_forced { Event::ForcedPromotion } else { Event::CleanPromotion }, 1);
    }

    /// West has clients of its own, while east may go on unawares.
    fn carry_on(&mut self, pair: &Rc<Pair>, weather: &Weather) {
        let Side { story, workshop, .. } = &pair.west;
        let writer = hire(story, "writer-3", workshop, Workshop::write);
        let posing = self.begin("impostors", pair, Pair::pose_during_faults);
        weather.rage(self, story.plan.trouble / 2, || false);
        self.dismiss_workers(&pair.east.story);
        [&pair.east, &pair.west].iter().for_each(|side| side.story.phase.set(Phase::Calm));
        weather.await_health(self);
        self.finish(posing);
        self.expect("a transaction to commit after the promotion", |_| writer.get());

        self.turn_to(story);
        self.restart_cold();
        weather.await_health(self);
        self.perform("closer", pair, Pair::close_books);
        self.await_none(|| pair.lookout.first_dissent());
        self.perform("auditor", pair, Pair::audit);
    }

    fn go_back(&mut self, pair: &Rc<Pair>, weather: &Weather) {
        let Pair { east, west, .. } = &**pair;
        tracing::info!("the way back begins");
        let lookout = Lookout::new(&east.story, &west.story);
        self.lookout = Some(lookout.clone());
        hire(&west.story, "successor", &west.traffic, Traffic::produce);
        let reversal = self.begin("reverser", pair, async |pair, _| {
            commands::create(&pair.east.story, &pair.west.story, true).await;
            commands::cut_tails(&pair.east.story).await;
        });
        weather.see_through(self, reversal);
        weather.rage(self, east.story.plan.trouble / 4, || false);
        self.dismiss_workers(&west.story);
        weather.await_health(self);
        self.await_none(|| lookout.first_difference());
    }

    /// For what the last batches have yet to put right.
    fn await_none(&mut self, complaint: impl Fn() -> Option<String>) {
        for _ in 0..60 {
            self.wait(250..251);
            if complaint().is_none() {
                return;
            }
        }
        panic!("{BROKEN}: {}", complaint().unwrap_or_default());
    }

    fn dismiss_workers(&mut self, story: &Rc<Story>) {
        self.turn_to(story);
        story.vacancies.take();
        self.workers.iter_mut().for_each(|worker| worker.dismiss(&mut self.world));
    }
}
