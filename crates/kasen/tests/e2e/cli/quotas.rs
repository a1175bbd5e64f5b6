//! `kasen quota`.

use serde_json::json;

use super::*;

#[test]
fn quotas_are_set_listed_and_removed() {
    let shell = Shell::new(1);
    assert_eq!(
        shell.text("quota set -u alice producer_byte_rate=1048576 request_percentage=12.5"),
        "Set producer_byte_rate=1048576, request_percentage=12.5 for user alice\n"
    );
    shell.text("quota set -u alice --default-client-id consumer_byte_rate=2048");
    shell.text("quota set --client-id till controller_mutation_rate=5");
    shell.text("quota set --default-ip connection_creation_rate=500");
    assert_eq!(
        shell.text("quota list"),
        "USER   CLIENT-ID  IP         KEY                       LIMIT\n\
         -      -          <default>  connection_creation_rate  500\n\
         -      till       -          controller_mutation_rate  5\n\
         alice  -          -          producer_byte_rate        1048576\n\
         alice  -          -          request_percentage        12.5\n\
         alice  <default>  -          consumer_byte_rate        2048\n"
    );
    assert_eq!(
        shell.text("quota remove -u alice request_percentage"),
        "Removed request_percentage=12.5 for user alice\n"
    );
    assert_eq!(
        shell.json("quota remove -u alice")["removed"]["limits"],
        json!({ "producer_byte_rate": 1048576.0 })
    );
    assert_eq!(
        shell.json("quota list -u alice"),
        json!([{ "entity": { "user": "alice", "client_id": null }, "limits": { "consumer_byte_rate": 2048.0 } }])
    );
    shell.fails("quota remove -u alice", b"", &["user alice has no such limit"]);
    shell.text("quota remove -u alice --if-exists");
}

#[test]
fn a_quota_that_makes_no_sense_is_refused() {
    let shell = Shell::new(1);
    shell.fails("quota set producer_byte_rate=1", b"", &["--user"]);
    shell.fails("quota remove", b"", &["--user"]);
    shell.fails("quota set --ip 10.0.0.7 producer_byte_rate=1", b"", &["ip 10.0.0.7", "producer_byte_rate"]);
    for arguments in
        ["speed=1", "producer_byte_rate=1MB", "producer_byte_rate=NaN", "--default-ip request_percentage=1"]
    {
        assert_eq!(
            shell.run(&format!("quota set -u alice {arguments}"), b"").status.code(),
            Some(2),
            "{arguments}"
        );
    }
    assert_eq!(shell.json("quota list"), json!([]));
}
