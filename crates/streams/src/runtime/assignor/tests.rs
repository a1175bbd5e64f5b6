use proptest::prelude::*;

use super::*;

/// Does as instances would, until nobody asks for another round. Returns how many tasks changed hands.
fn settle(reports: &mut [Report]) -> usize {
    let owner = |reports: &[Report], task| {
        reports.iter().position(|it| it.holdings.get(&task) == Some(&Holding::Active))
    };
    let before = reports.to_vec();
    for _ in 0..40 {
        let (shares, earlier, mut is_settled) = (assign(reports), reports.to_vec(), true);
        for (member, (report, share)) in reports.iter_mut().zip(&shares).enumerate() {
            for task in &share.active {
                assert!(
                    owner(&earlier, *task).is_none_or(|owner| owner == member),
                    "{task:?} is taken while it runs"
                );
                let is_warm = |report: &Report| report.holdings.get(task) >= Some(&Holding::Ready);
                let has_state = report.stages[task.stage].is_stateful && earlier.iter().any(is_warm);
                assert!(!has_state || is_warm(report), "{task:?} would have to be restored");
            }
            let lets_go = report
                .holdings
                .iter()
                .any(|(task, it)| *it == Holding::Active && !share.active.contains(task));
            is_settled &= share.warming.is_empty() && !lets_go;
            report.holdings.retain(|task, _| report.stages[task.stage].is_stateful);
            report.holdings.values_mut().for_each(|holding| *holding = Holding::Stale);
            report.holdings.extend(share.standby.iter().map(|task| (*task, Holding::Ready)));
            report.holdings.extend(share.active.iter().map(|task| (*task, Holding::Active)));
        }
        if is_settled {
            let tasks = Vec::from_iter(shares.iter().flat_map(|share| &share.active));
            assert_eq!(tasks.len() as i32, reports[0].stages.iter().map(|stage| stage.tasks).sum::<i32>());
            for task in tasks.iter().filter(|task| reports[0].stages[task.stage].is_stateful) {
                let copies = shares.iter().filter(|share| share.standby.contains(task)).count();
                assert_eq!(copies, reports[0].standbys.min(reports.len() - 1));
            }
            return tasks
                .iter()
                .filter(|task| {
                    owner(&before, ***task).is_some_and(|old| Some(old) != owner(reports, ***task))
                })
                .count();
        }
    }
    panic!("the group never settles");
}

fn active(report: &Report) -> impl Iterator<Item = &TaskId> {
    report.holdings.iter().filter(|(_, holding)| **holding == Holding::Active).map(|(task, _)| task)
}

fn member(stages: &[(i32, bool)], threads: usize, standbys: usize) -> Report {
    let stage = |&(tasks, is_stateful)| StageReport { tasks, is_stateful, inputs: Vec::new() };
    Report { stages: stages.iter().map(stage).collect(), threads, standbys, ..Report::default() }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 200, rng_seed: prop::test_runner::RngSeed::Fixed(9), ..Default::default() })]

    #[test]
    fn instances_come_and_go(
        stages in prop::collection::vec((1..9, any::<bool>()), 1..4),
        standbys in 0..3usize,
        events in prop::collection::vec(any::<Option<prop::sample::Index>>(), 1..10),
    ) {
        let mut reports = vec![member(&stages, 2, standbys)];
        settle(&mut reports);
        for event in events {
            match event.filter(|_| reports.len() > 1) {
                Some(leaver) => drop(reports.remove(leaver.index(reports.len()))),
                None => reports.push(member(&stages, 2, standbys)),
            }
            settle(&mut reports);
            for stage in (0..stages.len()).map(Some).chain([None]) {
                let counts = reports.iter().map(|it| active(it).filter(|task| stage.is_none_or(|it| it == task.stage)).count());
                prop_assert!(counts.clone().max() <= counts.min().map(|least| least + 1), "{stage:?} is uneven: {reports:?}");
            }
            prop_assert_eq!(settle(&mut reports), 0, "a settled group moves nothing");
        }
    }
}

#[test]
fn a_newcomer_takes_its_part_and_nothing_else_moves() {
    let mut reports = vec![member(&[(12, true), (12, false)], 1, 0); 3];
    settle(&mut reports);
    reports.push(member(&[(12, true), (12, false)], 1, 0));
    assert_eq!(settle(&mut reports), 6);
    assert_eq!(active(&reports[3]).count(), 6);
}

#[test]
fn work_follows_the_threads() {
    let mut reports = [1, 3].map(|threads| member(&[(8, true)], threads, 0));
    settle(&mut reports);
    assert_eq!(reports.each_ref().map(|report| active(report).count()), [2, 6]);
}

#[test]
fn a_later_layout_waits_until_the_earlier_has_let_go() {
    let mut reports = vec![member(&[(2, false)], 1, 0)];
    settle(&mut reports);
    reports.push(Report { revision: 1, ..member(&[(2, false)], 1, 0) });
    let shares = assign(&reports);
    assert!(shares[0].is_superseded && shares[1].active.is_empty());
    reports[0].holdings.clear();
    assert_eq!(assign(&reports)[1].active.len(), 2);
}
