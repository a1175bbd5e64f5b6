//! The usual faults on both clusters, those between them, and one that goes beyond the promise.

use std::rc::Rc;
use std::time::Duration;

use kasen_client::messages::ElectLeadersRequest;
use kasen_client::messages::elect_leaders_request::TopicPartitions;
use kasen_env::Env;
use kasen_env::sim::{Crash, Route};
use kasen_metadata::TRANSACTIONS_TOPIC;
use kasen_wire::{NodeId, TopicPartition};

use super::errand::Errand;
use super::{Loss, Pair, Side, plain};
use crate::faults::Fault;
use crate::plan::DATA_PORT;
use crate::plots::{LONG, REACTION};
use crate::run::Run;
use crate::story::{Event, Story};
use crate::transactions::Verdict;
use crate::{audit, clients};

/// How long a command has to contend with faults.
const ORDEAL: Duration = Duration::from_secs(4);
const UNCLEAN_ELECTION: i8 = 1;

/// Each cluster, with the kinds of fault that it gets.
pub struct Weather([(Rc<Story>, Vec<Fault>); 2]);

impl Weather {
    pub fn new(run: &mut Run, stories: [&Rc<Story>; 2]) -> Weather {
        Weather(stories.map(|story| {
            run.turn_to(story);
            (story.clone(), run.choose_faults())
        }))
    }

    /// The opening plot of one cluster, or of both.
    pub fn open(&self, run: &mut Run) {
        run.wait(300..900);
        let story = run.story.clone();
        for (story, _) in story.shuffled(&self.0).into_iter().take(story.pick(&[1, 1, 2])) {
            run.turn_to(story);
            story.plan.opening.into_iter().for_each(|plot| run.stage(plot));
        }
    }

    pub fn rage(&self, run: &mut Run, duration: Duration, is_over: impl Fn() -> bool) {
        let end = run.world.elapsed() + duration;
        while run.world.elapsed() < end && !is_over() {
            let (story, kinds) = &self.0[run.story.random.below(2) as usize];
            run.turn_to(story);
            if story.random.one_in(8) {
                run.sever(story.millis(100..2000));
            } else {
                run.strike(kinds);
            }
            run.wait_until(story.millis(0..600), |_| is_over());
        }
    }

    /// The faults go on while the errand does, but not for ever.
    pub fn see_through(&self, run: &mut Run, errand: Errand) {
        self.rage(run, ORDEAL, || errand.is_done());
        if !errand.is_done() {
            self.clear(run);
        }
        run.finish(errand);
    }

    fn clear(&self, run: &mut Run) {
        tracing::info!("the faults end");
        for (story, _) in &self.0 {
            run.turn_to(story);
            run.mend();
        }
    }

    pub fn await_health(&self, run: &mut Run) {
        self.clear(run);
        for (story, _) in &self.0 {
            run.turn_to(story);
            run.expect("every replica to be in sync", Run::is_healthy);
        }
    }
}

impl Run {
    /// Nothing gets from this cluster to the other.
    fn sever(&self, duration: Duration) {
        tracing::info!(from = self.story.plan.site, ?duration, "the clusters are severed");
        self.story.count(Event::SitesSevered, 1);
        for there in self.other.iter().flat_map(|site| &site.nodes) {
            for here in &self.nodes {
                self.world.network.cut(Route::new(&here.host, &there.host), duration);
            }
        }
    }

    /// The source's coordinator acknowledges a commit, and cannot tell one of its partitions.
    pub(super) fn delay_markers(&mut self, pair: &Pair) {
        let Side { story, workshop, .. } = &pair.east;
        self.turn_to(story);
        let (entries, first) = (&workshop.ledger.0, workshop.ledger.0.borrow().len());
        let coordinator = || story.partition(&TopicPartition::new(TRANSACTIONS_TOPIC, 0)).leader;
        let find_commit = || {
            let entries = entries.borrow();
            let mut asked =
                (first..entries.len()).filter(|&number| entries[number].verdict == Verdict::InDoubt);
            asked.find_map(|number| {
                // A write that is still on its way would need the coordinator.
                let writes =
                    Some(&entries[number].writes).filter(|all| all.iter().all(|it| it.offset.is_some()))?;
                let mut leaders = writes.iter().map(|write| story.partition(&write.partition).leader);
                Some((number, leaders.find(|leader| ![coordinator(), NodeId::NONE].contains(leader))?))
            })
        };
        self.wait_until(2 * REACTION, |_| find_commit().is_some());
        let Some((number, leader)) = find_commit().filter(|_| coordinator() != NodeId::NONE) else { return };
        tracing::info!(number, %leader, "a commit's markers are held up");
        self.world.network.cut(self.route(coordinator(), leader).port(DATA_PORT), 2 * ORDEAL);
        self.wait_until(REACTION, |_| entries.borrow()[number].verdict != Verdict::InDoubt);
        story.count(Event::MarkersDelayed, (entries.borrow()[number].verdict == Verdict::Committed).into());
    }

    /// A replica of the source that has long been away is made the leader.
    pub(super) fn lose_records(&mut self, pair: &Rc<Pair>, loss: Loss) {
        let story = &pair.east.story;
        self.turn_to(story);
        let laggard = story.pick(&story.focus().replicas);
        tracing::info!(%laggard, ?loss, "the source is to lose records");
        self.crash(laggard, Crash::Kill, LONG);
        let kept = audit::segments(self.node(laggard).disk(), &plain()).len();
        self.wait_until(3 * REACTION, |_| pair.lookout.most_copied(&plain()) > kept);
        self.await_focus(|state| !state.isr.contains(&laggard));
        self.wait(0..300);
        if loss == Loss::Unseen {
            self.turn_to(&pair.west.story);
            self.sever(LONG);
            self.turn_to(story);
        }

        story.forfeited.replace(Some(plain()));
        let others = Vec::from_iter(story.plan.brokers().filter(|id| *id != laggard));
        for &id in &others {
            self.crash(id, Crash::Kill, LONG);
            pair.lookout.note_lost_log(&audit::segments(self.node(id).disk(), &plain()));
        }
        self.node(laggard).start_at(self.world.elapsed());
        self.perform("elector", pair, async move |pair, env| pair.elect_uncleanly(env, laggard).await);
        others.iter().for_each(|id| self.node(*id).start_at(self.world.elapsed()));
        if loss == Loss::Unseen {
            self.wait_until(3 * REACTION, |_| pair.lookout.has_outgrown_copy(&plain()));
            self.world.network.heal();
        }
    }
}

impl Pair {
    async fn elect_uncleanly(&self, env: &Env, laggard: NodeId) {
        let story = &self.east.story;
        let client = clients::connect(env, story.plan, "elector");
        let request = ElectLeadersRequest {
            election_type: UNCLEAN_ELECTION,
            topic_partitions: Some(vec![TopicPartitions {
                topic: plain().topic.to_string(),
                partitions: vec![0],
            }]),
            timeout_ms: 800,
        };
        while story.focus().leader != laggard {
            let outcome = client.send_any(&request, ..).await;
            tracing::debug!(?outcome, "asked for an unclean election");
            story.pause(50..100).await;
        }
    }
}
