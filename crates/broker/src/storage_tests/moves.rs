//! Moves between directories that a crash or an error interrupts.

use std::cell::Cell;

use kasen_env::sim::{Crash, Operation};

use super::*;

const CONFIGS: &[(&str, &str)] = &[ALWAYS_FLUSH, ("internal.segment.bytes", "200")];

/// Starts a move to the second directory, and produces meanwhile. Returns the end of what was acknowledged.
async fn move_under_load(broker: &Broker, arrange_fault: impl FnOnce()) -> i64 {
    let end = Cell::new(0);
    let send = async |count| {
        for _ in 0..count {
            if let Ok(offset) = produce(broker, 0).await {
                assert!(offset >= end.replace(offset + 1), "offset {offset} was acknowledged twice");
            }
            sleep(SECOND / 50).await;
        }
    };
    send(3).await;
    arrange_fault();
    broker.storage.move_replicas(vec![(replica(broker, 0).key(), 1)]).await;
    send(6).await;
    sleep(SECOND).await;
    send(1).await;
    end.get()
}

/// Starts the node again, and checks that one copy is left, which has every record below `end`.
fn check_after_restart(machine: &Machine, end: i64, case: &str) -> usize {
    process(async {
        let broker = start(machine.env(), TWO_DIRECTORIES, 1, CONFIGS).await;
        sleep(5 * SECOND).await;
        let (replica, home) = (replica(&broker, 0), home(&broker, TOPIC, 0).unwrap());
        assert!(replica.high_watermark().0 >= end, "{case}");
        for offset in (0..end).map(kasen_wire::Offset) {
            assert!(!replica.log().read_bytes(offset, offset + 1, 1).await.expect(case).is_empty(), "{case}");
        }
        assert_eq!(holders(machine), [["/first", "/second"][home]], "{case}");
        home
    })
}

#[test]
fn a_crash_at_any_step_of_a_move_leaves_one_whole_copy() {
    for crash in [Crash::Kill, Crash::PowerLoss] {
        let mut homes = Vec::new();
        for steps in 0.. {
            let machine = Machine::new(steps);
            let (end, has_crashed) = process(async {
                let broker = start(machine.env(), TWO_DIRECTORIES, 1, CONFIGS).await;
                let end = move_under_load(&broker, || machine.disk.crash_after(steps, crash)).await;
                let has_crashed = machine.disk.counters().crashes > 0;
                machine.disk.crash(crash);
                (end, has_crashed)
            });
            homes.push(check_after_restart(&machine, end, &format!("{crash:?} after {steps} steps")));
            if !has_crashed {
                break;
            }
        }
        assert!(homes.len() > 50 && (homes[0], homes[homes.len() - 1]) == (0, 1), "{homes:?}");
    }
}

#[test]
fn an_error_in_a_move_leaves_the_replica_where_it_was() {
    let cases = [
        (Operation::Write, ".future/"),
        (Operation::Sync, "kasen.stamp"),
        (Operation::Rename, ".future"),
        // The copy is in place by now, and must not win against records that the original takes later.
        (Operation::Read, "/second/orders-0/"),
    ];
    for (operation, path) in cases {
        let (machine, case) = (Machine::new(1), format!("{operation:?} of {path}"));
        let end = process(async {
            let broker = start(machine.env(), TWO_DIRECTORIES, 1, CONFIGS).await;
            let end = move_under_load(&broker, || machine.disk.fail_next(operation, path)).await;
            assert_eq!(
                (machine.disk.counters().injected_failures, home(&broker, TOPIC, 0)),
                (1, Some(0)),
                "{case}"
            );
            assert_eq!(produce(&broker, 0).await.unwrap(), end, "{case}");
            machine.disk.crash(Crash::PowerLoss);
            end + 1
        });
        assert_eq!(check_after_restart(&machine, end, &case), 0);
    }
}
