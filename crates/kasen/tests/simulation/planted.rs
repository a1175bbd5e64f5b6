//! The simulation catches bugs that are planted in the shipped code.

use std::time::Duration;

use kasen_env::planted::Bug;
use kasen_env::sim;
use kasen_metadata::TRANSACTIONS_TOPIC;

use crate::mirror::{Course, Loss};
use crate::plan::{Plan, Work};
use crate::plots::Plot;
use crate::search::attempt;
use crate::story::BROKEN;
use crate::tiering::Activity;

const MAX_SEEDS: usize = 40;

/// Searches the seeds that open with `plot`.
fn check(bug: Bug, plot: Plot, flushes: bool) {
    search(
        bug,
        openings(Work::Records, move |plan| plan.opening == Some(plot) && plan.flushes == flushes),
        "",
    );
}

/// The clusters of `work` that `is_promising` picks, with no more faults than their opening.
fn openings(work: Work, is_promising: impl Fn(&Plan) -> bool) -> impl Iterator<Item = Plan> {
    let plans = (0..).map(move |seed| Plan { trouble: Duration::from_secs(3), ..Plan::of(work, seed) });
    plans.filter(move |plan| !plan.is_alone() && is_promising(plan))
}

/// The same with a bucket, and tiering on throughout. Each opens with `plot`.
fn tiered_openings(work: Work, plot: Plot) -> impl Iterator<Item = Plan> {
    let plans = (0..).map(move |seed| Plan::tiered(work, seed)).filter(|plan| !plan.is_alone());
    let trouble = Duration::from_secs(3);
    plans.map(move |plan| Plan { trouble, opening: Some(plot), has_switches: false, ..plan })
}

fn coordinator_failures() -> impl Iterator<Item = Plan> {
    openings(Work::Transactions, |plan| {
        plan.target == TRANSACTIONS_TOPIC && plan.opening == Some(Plot::BackToBackElections)
    })
}

/// Searches for a plan that breaks a promise with the bug, in these words, and none without.
fn search(bug: Bug, plans: impl Iterator<Item = Plan>, words: &str) {
    sim::plant(Some(bug));
    let caught = plans.take(MAX_SEEDS).enumerate().find_map(|(misses, plan)| {
        let reason =
            attempt(plan).err().filter(|reason| reason.contains(BROKEN) && reason.contains(words))?;
        println!("{bug:?} is caught after {misses} misses, by seed {}: {reason}", plan.seed);
        Some(plan)
    });
    sim::plant(None);
    let plan = caught.unwrap_or_else(|| panic!("{MAX_SEEDS} seeds did not catch {bug:?}"));
    assert_eq!(attempt(plan).err(), None, "seed {} fails without the bug too", plan.seed);
}

#[test]
fn truncating_to_the_high_watermark_is_caught() {
    check(Bug::TruncateToHighWatermark, Plot::BackToBackElections, false);
}

#[test]
fn committing_below_the_minimum_is_caught() {
    check(Bug::CommitBelowMinimum, Plot::LastReplicaStanding, false);
}

#[test]
fn trusting_an_unclean_restart_is_caught() {
    check(Bug::TrustUncleanRestart, Plot::LastReplicaStanding, false);
}

#[test]
fn acknowledging_before_followers_have_the_batch_is_caught() {
    check(Bug::AcknowledgeBeforeFollowers, Plot::DeposedLeader, false);
}

#[test]
fn acknowledging_before_followers_sync_is_caught() {
    check(Bug::ReportBeforeSync, Plot::Blackout, true);
}

#[test]
fn serving_uncommitted_records_is_caught() {
    check(Bug::ServeUncommitted, Plot::DeposedLeader, false);
}

#[test]
fn hiding_aborts_is_caught() {
    search(Bug::HideAborted, openings(Work::Transactions, |_| true), "an aborted read");
}

#[test]
fn serving_open_transactions_is_caught() {
    search(Bug::ServeUnstable, openings(Work::Transactions, |_| true), "an aborted read");
}

#[test]
fn aborting_a_decided_commit_is_caught() {
    search(Bug::AbortDecided, coordinator_failures(), "a committed transaction is");
}

#[test]
fn abandoning_a_decided_transaction_is_caught() {
    search(Bug::AbandonDecided, coordinator_failures(), "waited in vain");
}

#[test]
fn never_timing_out_is_caught() {
    search(Bug::NeverTimeOut, openings(Work::Transactions, |_| true), "the last stable offset");
}

#[test]
fn writing_unverified_is_caught() {
    search(Bug::SkipVerification, openings(Work::Transactions, |_| true), "hung");
}

#[test]
fn keeping_aborted_offsets_is_caught() {
    search(Bug::KeepAbortedOffsets, openings(Work::Transactions, |_| true), "was copied as");
}

#[test]
fn assigning_before_release_is_caught() {
    search(Bug::AssignBeforeRelease, openings(Work::Owners, |_| true), "two owners");
}

#[test]
fn forgetting_by_age_alone_is_caught() {
    search(
        Bug::ForgetByAge,
        openings(Work::Table, |plan| plan.opening == Some(Plot::LongAbsence)),
        "a deleted key is back",
    );
}

#[test]
fn keeping_a_log_that_was_passed_over_is_caught() {
    search(
        Bug::KeepPassedOver,
        openings(Work::Table, |plan| plan.opening == Some(Plot::PassedOver)),
        "a deleted key is back",
    );
}

#[test]
fn offloading_what_is_not_uploaded_is_caught() {
    search(Bug::OffloadUncopied, tiered_openings(Work::Records, Plot::DeposedLeader), "a gap");
}

#[test]
fn committing_a_deposed_leaders_manifest_is_caught() {
    search(Bug::CommitUnfenced, tiered_openings(Work::Records, Plot::Interrupted(Activity::Upload)), "");
}

#[test]
fn deleting_before_the_commit_is_caught() {
    let plans = tiered_openings(Work::Records, Plot::Interrupted(Activity::Deletion));
    search(Bug::DeleteBeforeCommit, plans, "a manifest dangles");
}

#[test]
fn overlooking_abandoned_objects_is_caught() {
    let plans = tiered_openings(Work::Table, Plot::Interrupted(Activity::Compaction));
    search(Bug::OverlookStrays, plans, "is leaked");
}

#[test]
fn hiding_aborts_in_the_bucket_is_caught() {
    search(
        Bug::HideRemoteAborted,
        tiered_openings(Work::Transactions, Plot::DeposedLeader),
        "an aborted read",
    );
}

/// The mirrors whose course `is_promising` picks, with no plots and few faults besides.
fn mirrors(is_promising: fn(Course) -> bool) -> impl Iterator<Item = Plan> {
    let plans = (0..).map(Plan::mirrored).filter(move |plan| plan.mirror.is_some_and(is_promising));
    plans.map(|plan| {
        let mirror = plan.mirror.map(|course| Course { goes_back: false, ..course });
        Plan { trouble: Duration::from_millis(500), opening: None, mirror, ..plan }
    })
}

#[test]
fn trusting_the_source_is_caught() {
    search(Bug::TrustTheSource, mirrors(|course| course.loss == Some(Loss::Unseen)), "copy of plain-0");
}

#[test]
fn promoting_with_open_transactions_is_caught() {
    let plans = mirrors(|course| course.leaves_open && course.loss.is_none());
    search(Bug::PromoteWithOpenTransactions, plans, "transaction");
}
