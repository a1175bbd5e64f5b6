//! A subject has the ACLs of the topic that it is named after. `security::http` has a row for each route.

use kasen_wire::access::Operation;
use kasen_wire::messages::DeleteTopicsRequest;

use super::*;
use crate::security::{allow, log_in, node_with};

#[test]
fn a_caller_sees_and_refers_to_only_the_subjects_that_it_may_describe() {
    let node = node_with(&[]);
    let money = of_type("AVRO", r#"{"type":"fixed","name":"Money","size":8}"#);
    for (subject, request) in
        [("shop-key", record(&[])), ("shop-value", record(&["a"])), ("bank.Money", money)]
    {
        ok(&node, post(&format!("/subjects/{subject}/versions"), request).by("admin"));
    }
    let mut admin = log_in(&node.address(), "admin");
    allow(&mut admin, "alice", Operation::Write, "Topic:shop");
    allow(&mut admin, "alice", Operation::Write, "Topic:till");

    assert_eq!(
        ["alice", "bob"].map(|user| ok(&node, get("/subjects").by(user))),
        [json!(["shop-key", "shop-value"]), json!([])]
    );
    assert_eq!(ok(&node, get("/schemas").by("alice")).as_array().unwrap().len(), 2);
    assert!(!refused(&node, get("/schemas/ids/3").by("alice"), 40301).contains("bank"));
    // Whether the subject exists makes no difference.
    for subject in ["bank.Money", "bank.Nothing"] {
        refused(&node, get(&format!("/subjects/{subject}/versions")).by("alice"), 40301);
    }
    let reference = json!([{ "name": "Money", "subject": "bank.Money", "version": 1 }]);
    let borrowing =
        post("/subjects/till-value/versions", with(of_type("AVRO", "\"Money\""), "references", reference))
            .by("alice");
    assert_mentions(&refused(&node, borrowing.clone(), 40301), &["Describe on the topic bank.Money"]);
    allow(&mut admin, "alice", Operation::Describe, "Topic:bank.Money");
    ok(&node, borrowing);

    allow(&mut admin, "alice", Operation::AlterConfigs, "Topic:till");
    let importing = put("/mode/till-key", json!({ "mode": "IMPORT" })).by("alice");
    assert_mentions(&refused(&node, importing, 40301), &["AlterConfigs on the cluster"]);
    let forged = log_in(&node.address(), "alice").try_produce("_schemas", 0, batch(&["forged"]));
    assert_eq!(forged.error_code, kasen_wire::ErrorCode::TOPIC_AUTHORIZATION_FAILED);
    let deletion = DeleteTopicsRequest { topic_names: vec!["_schemas".into()], ..Default::default() };
    let answer = log_in(&node.address(), "alice").call(5, &deletion);
    assert_eq!(answer.responses[0].error_code, kasen_wire::ErrorCode::TOPIC_AUTHORIZATION_FAILED);
}
