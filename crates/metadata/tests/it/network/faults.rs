//! Random faults, under which no block of producer ids may be handed out twice or forgotten.

use std::collections::BTreeSet;

use kasen_env::sim::SimRandom;

use super::*;

/// Returns the number of acknowledged decisions.
fn run_with_faults(cluster: &mut Cluster, seed: u64) -> usize {
    let random = SimRandom::new(seed);
    cluster.add_broker(4);
    cluster.start(4);
    cluster.world.network.set_max_latency(Duration::from_millis(20));
    let mut decisions = Vec::new();
    let pick = || random.below(4) as i32 + 1;
    for _ in 0..8 {
        let leader = (1..=3).find(|&number| cluster.is_active(number));
        let victim = leader.filter(|_| random.one_in(2)).unwrap_or_else(pick);
        let duration = Duration::from_millis(random.below(3000));
        match random.below(6) {
            0 => cluster.kill(victim),
            1 => cluster.crash(victim, Crash::PowerLoss),
            2 => cluster.world.pause(&cluster.host(victim)),
            3 => cluster.cut(victim, pick(), duration * 2),
            4 => (1..=4)
                .filter(|other| *other != victim)
                .for_each(|other| cluster.cut(other, victim, duration)),
            _ => {
                // Only one disk may be lost at a time.
                cluster.settle_voters(&[1, 2, 3]);
                cluster.wipe(victim);
            }
        }
        let end = cluster.world.elapsed() + duration;
        while cluster.world.elapsed() < end {
            for number in (1..=3).filter(|&number| cluster.is_active(number)) {
                decisions.push(cluster.submit(number, async |quorum| {
                    quorum.decide(|image| controller::allocate_producer_ids(image, &[].into())).await
                }));
            }
            cluster.run_for(Duration::from_millis(random.below(100)));
        }
        cluster.world.resume(&cluster.host(victim));
        if cluster.nodes[&victim].process.is_none() {
            cluster.start(victim);
        }
    }
    cluster.settle_voters(&[1, 2, 3]);
    let leader = cluster.settle(&[1, 2, 3, 4]);
    let blocks: Vec<i64> = decisions.iter().filter_map(|outcome| Some(outcome.take()?.ok()?.end)).collect();
    assert_eq!(BTreeSet::from_iter(&blocks).len(), blocks.len(), "seed {seed}: a block was given twice");
    let next = cluster.image(leader).next_producer_id().0;
    assert!(blocks.iter().all(|end| *end <= next), "seed {seed}: a block was forgotten");
    blocks.len()
}

#[test]
fn acknowledged_decisions_survive_random_faults() {
    let acknowledged: usize = (0..4).map(|seed| run_with_faults(&mut Cluster::of_three(seed), seed)).sum();
    assert!(acknowledged > 200, "only {acknowledged} decisions were made");
}

#[test]
fn one_seed_gives_one_run() {
    let [first, second] = [(); 2].map(|()| {
        let trace = Trace::recording();
        let mut cluster = Cluster::traced(7, &trace).with_three_voters();
        run_with_faults(&mut cluster, 7);
        trace.lines()
    });
    let shared = first.iter().zip(&second).take_while(|(one, other)| one == other).count();
    let around =
        |lines: &[String]| Vec::from_iter(lines.iter().skip(shared.saturating_sub(12)).take(18).cloned());
    assert!(first == second, "{:#?}\nand then\n{:#?}", around(&first), around(&second));
    assert!(shared > 0);
}
