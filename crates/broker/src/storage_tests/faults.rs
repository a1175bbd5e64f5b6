//! Which errors make a directory fail, and what follows.

use kasen_env::sim::{Crash, Operation};
use kasen_wire::ErrorCode;

use super::*;

fn working(broker: &Broker) -> Vec<bool> {
    broker.storage.disks().iter().map(|disk| disk.directory.is_some()).collect()
}

#[test]
fn a_directory_fails_while_its_disk_gives_errors_and_keeps_what_was_acknowledged() {
    for operation in [Operation::Open, Operation::Read, Operation::Write, Operation::Sync] {
        let machine = Machine::new(1);
        process(async {
            let broker = start(machine.env(), TWO_DIRECTORIES, 2, &[ALWAYS_FLUSH]).await;
            assert_eq!(produce(&broker, 1).await.unwrap(), 0);
            let epoch = replica(&broker, 1).leader_epoch().unwrap();

            machine.disk.fail_always(operation, "/second/");
            eventually("it has failed", || working(&broker) == [true, false]).await;
            assert_eq!(produce(&broker, 1).await.unwrap_err().code, ErrorCode::KAFKA_STORAGE_ERROR);
            assert_eq!(produce(&broker, 0).await.unwrap(), 0);

            machine.disk.heal();
            let leads_anew =
                || broker.view().replica(TOPIC, 1).is_ok_and(|it| it.leader_epoch() > Some(epoch));
            eventually("it leads in a new epoch", leads_anew).await;
            assert_eq!(produce(&broker, 1).await.unwrap(), 1, "{operation:?}");
        });
    }
}

#[tokio::test(start_paused = true)]
async fn neither_one_error_nor_a_full_disk_is_a_failure() {
    let machine = Machine::new(1);
    let broker = start(machine.env(), TWO_DIRECTORIES, 1, &[]).await;
    produce(&broker, 0).await.unwrap();
    let before = replica(&broker, 0);

    machine.disk.fail_next(Operation::Sync, "kasen.probe");
    sleep(MINUTE).await;
    assert_eq!(machine.disk.counters().injected_failures, 1);
    for _ in 0..3 {
        machine.disk.fill();
        produce(&broker, 0).await.expect_err("there is no room");
        sleep(MINUTE).await;
    }
    assert!(Arc::ptr_eq(&before, &replica(&broker, 0)));
}

#[test]
fn a_log_that_cannot_be_opened_holds_up_no_other_and_is_tried_again() {
    let machine = Machine::new(1);
    process(async {
        let broker = start(machine.env(), &[], 2, &[ALWAYS_FLUSH]).await;
        produce(&broker, 0).await.unwrap();
        machine.disk.crash(Crash::Kill);
    });
    process(async {
        machine.disk.fail_always(Operation::Read, "orders-0/");
        let broker = start(machine.env(), &[], 2, &[]).await;
        assert_eq!(broker.view().image.topic(TOPIC).unwrap().partitions[0].offline, [broker.node_id]);
        assert_eq!(produce(&broker, 1).await.unwrap(), 0);

        sleep(5 * MINUTE).await;
        machine.disk.heal();
        eventually("it leads", || {
            broker.view().replica(TOPIC, 0).is_ok_and(|it| it.leader_epoch().is_some())
        })
        .await;
        assert_eq!(produce(&broker, 0).await.unwrap(), 1);
    });
}

#[test]
fn the_torn_log_of_an_only_replica_costs_no_report() {
    let epochs = [false, true].map(|is_torn| {
        let machine = Machine::new(1);
        process(async {
            produce(&*start(machine.env(), &[], 1, &[]).await, 0).await.unwrap();
            machine.disk.crash(Crash::Kill);
        });
        if is_torn {
            machine.disk.flip_byte("/data/orders-0/00000000000000000000.log", 65);
        }
        process(async {
            let replica = replica(&*start(machine.env(), &[], 1, &[]).await, 0);
            assert_eq!(replica.log().was_cut(), is_torn);
            replica.leader_epoch().unwrap()
        })
    });
    assert_eq!(epochs[0], epochs[1]);
}
