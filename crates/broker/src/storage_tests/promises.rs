//! What a topic's settings promise about its records.

use kasen_env::sim::Crash;
use kasen_wire::Offset;

use super::hangs::Stalls;
use super::*;

#[test]
fn flush_ms_makes_records_survive_a_power_loss() {
    for (configs, is_safe) in [(&[("flush.ms", "1000")][..], true), (&[], false)] {
        let ends = Vec::from_iter((0..8).map(|seed| {
            let machine = Machine::new(seed);
            process(async {
                let broker = start(machine.env(), &[], 1, configs).await;
                produce(&broker, 0).await.unwrap();
                sleep(2 * SECOND).await;
                machine.disk.crash(Crash::PowerLoss);
            });
            process(async { replica(&*start(machine.env(), &[], 1, configs).await, 0).high_watermark() })
        }));
        assert_eq!(ends == [Offset(1); 8], is_safe, "{configs:?}: {ends:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn retention_never_passes_the_high_watermark() {
    let (stalls, env) = Stalls::around(Machine::new(1).env());
    let eager = [("log.initial.task.delay.ms", "0"), ("log.retention.check.interval.ms", "100")];
    let broker = start(env, &eager, 1, &[ALWAYS_FLUSH, ("retention.bytes", "0")]).await;
    let replica = replica(&broker, 0);
    sleep(SECOND).await;

    let commit = append(&broker, 0).await.unwrap().commit.expect("the record waits for its sync");
    stalls.hold(0, 1);
    sleep(10 * SECOND).await;
    assert_eq!((replica.log().offsets().start, replica.high_watermark()), (Offset(0), Offset(0)));

    stalls.release();
    commit.await.unwrap();
    sleep(SECOND).await;
    assert_eq!((replica.log().offsets().start, replica.high_watermark()), (Offset(1), Offset(1)));
}
