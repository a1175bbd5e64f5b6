//! `kasen acl`.

use serde_json::json;

use super::*;

/// One line for each ACL in a JSON list.
fn brief(acls: &Value) -> Vec<String> {
    let fields = ["principal", "host", "permission", "operation", "resource_name", "pattern_type"];
    let line = |acl: &Value| fields.map(|field| acl[field].as_str().unwrap()).join(" ");
    acls.as_array().unwrap().iter().map(line).collect()
}

#[test]
fn the_shorthands_give_producers_and_consumers_what_they_need_and_no_more() {
    let shell = Shell::secured();
    let run = |user: &str, arguments: &str| {
        let input = file_of(b"paid\n");
        let mut command = shell.as_user("PLAIN", user, &format!("{user}-secret"), arguments);
        command.stdin(input.reopen().unwrap()).output().unwrap()
    };
    let consume = "consume shop.orders --from-beginning --until-end -g shop.billing";
    assert_fails(run("alice", "produce shop.orders"), &["topic shop.orders", "ACL"]);
    assert_eq!(
        shell.text("acl add --user alice --producer --topic shop. --prefix"),
        "Added 3 ACLs\n\n\
         PRINCIPAL   HOST  PERMISSION  OPERATION  RESOURCE  NAME   PATTERN\n\
         User:alice  *     Allow       Write      Topic     shop.  Prefixed\n\
         User:alice  *     Allow       Create     Topic     shop.  Prefixed\n\
         User:alice  *     Allow       Describe   Topic     shop.  Prefixed\n"
    );
    shell.text("acl add --principal User:bob --consumer -t shop.orders -g shop.billing --host 127.0.0.1");
    assert!(run("alice", "produce shop.orders").status.success());
    assert_eq!(run("bob", consume).stdout, b"paid\n");
    assert_fails(run("alice", consume), &["group shop.billing"]);
    assert_fails(run("bob", "produce shop.orders"), &["shop.orders"]);
    assert_fails(run("bob", "acl add -u bob -o all --cluster"), &["ACL on the cluster"]);

    shell.text("acl add -u * --deny --producer -t shop.orders");
    assert_fails(run("alice", "produce shop.orders"), &["shop.orders"]);
    assert!(run("bob", consume).status.success());
}

#[test]
fn removal_takes_only_what_was_named_and_shows_it() {
    let shell = Shell::secured();
    shell.text("acl add -u alice -u bob -o read -t orders");
    shell.text("acl add -u alice -o DESCRIBE_CONFIGS -t ord --prefix");
    shell.text("acl add -u alice -o write -t * --deny --host ::1");
    let [denial, prefix, alice, bob] = [
        "User:alice 0:0:0:0:0:0:0:1 Deny Write * Literal",
        "User:alice * Allow DescribeConfigs ord Prefixed",
        "User:alice * Allow Read orders Literal",
        "User:bob * Allow Read orders Literal",
    ];
    assert_eq!(brief(&shell.json("acl list -t orders")), [denial, prefix, alice, bob]);
    assert_eq!(brief(&shell.json("acl list -t other")), [denial]);
    assert_eq!(brief(&shell.json("acl list --prefix")), [prefix]);

    for broad in ["acl remove", "acl remove --deny", "acl remove -o read", "acl remove --prefix --host *"] {
        shell.fails(broad, b"", &["everyone on everything"]);
    }
    shell.fails("acl remove -t ord", b"", &["no such ACL", "--prefix"]);
    assert_eq!(shell.json("acl remove -t ord --if-exists"), json!({ "removed": [] }));
    assert_eq!(brief(&shell.json("acl remove -t orders --dry-run")["would_remove"]), [alice, bob]);
    assert_eq!(brief(&shell.json("acl remove -u alice")["removed"]), [prefix, alice]);
    assert_eq!(brief(&shell.json("acl list")), [denial, bob]);
    assert_mentions(&shell.text("acl remove -u alice --deny --host ::1"), &["Removed 1 ACL\n", "Deny"]);
}

#[test]
fn an_acl_that_could_never_apply_is_not_added() {
    let shell = Shell::secured();
    let cases = [
        ("-o read -t orders", "--user"),
        ("-u alice -o read", "--topic"),
        ("-u alice -t orders", "--operation"),
        ("-u alice -o write -g billing", "Write does not apply to a Group"),
        ("-u alice -o read -t ord*", "--prefix"),
        ("-u alice -o read -t orders --host laptop", "IP address"),
        ("-u alice --producer -t orders -g billing", "--consumer"),
    ];
    for (arguments, mention) in cases {
        shell.fails(&format!("acl add {arguments}"), b"", &[mention]);
    }
    for arguments in [
        "-u User:alice -o read -t orders",
        "--principal alice -o read -t orders",
        "-u alice --consumer -t orders",
    ] {
        assert_eq!(shell.run(&format!("acl add {arguments}"), b"").status.code(), Some(2), "{arguments}");
    }
    assert_eq!(shell.json("acl list"), json!([]));
}

#[test]
fn names_cannot_steer_the_terminal() {
    let shell = Shell::secured();
    shell.text("acl add -u alice -o read -g one\n\u{1b}[2Jtwo");
    assert_mentions(&shell.text("acl list"), &[r"one\n\u{1b}[2Jtwo"]);
}
