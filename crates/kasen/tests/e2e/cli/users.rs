//! `kasen user`, and logging in through `--command-config`.

use serde_json::json;

use super::*;

const SCRAM: &str = "SCRAM-SHA-256";
const STRONG_SCRAM: &str = "SCRAM-SHA-512";

fn can_log_in(shell: &Shell, mechanism: &str, user: &str, password: &str) -> bool {
    let output = shell.as_user(mechanism, user, password, "topic list").output().unwrap();
    if !output.status.success() {
        assert_fails(output.clone(), &["cannot authenticate", mechanism]);
    }
    output.status.success()
}

#[test]
fn a_user_is_created_changed_and_deleted() {
    let shell = Shell::secured();
    assert_eq!(shell.pipe("user create dora", b"first one\n"), b"Created user dora\n");
    assert!([SCRAM, STRONG_SCRAM].iter().all(|mechanism| can_log_in(&shell, mechanism, "dora", "first one")));
    assert_eq!(
        shell.text("user list"),
        "USER  MECHANISMS                   ITERATIONS\ndora  SCRAM-SHA-256,SCRAM-SHA-512  4096,4096\n"
    );
    shell.fails("user create dora", b"other\n", &["exists", "kasen user password"]);
    assert_eq!(shell.json("user create dora --if-not-exists"), json!({ "user": "dora", "created": false }));

    let file = file_of("\u{feff}zweites ß\r\n".as_bytes());
    shell.text(&format!(
        "user password dora -m scram-sha-512 --iterations 5000 --password-file {}",
        file.path().display()
    ));
    assert!(can_log_in(&shell, STRONG_SCRAM, "dora", "zweites ß"));
    assert!(![SCRAM, STRONG_SCRAM].iter().any(|mechanism| can_log_in(
        &shell,
        mechanism,
        "dora",
        "first one"
    )));
    shell.pipe("user password dora --password-file -", b"third");
    let credentials = json!([{ "mechanism": STRONG_SCRAM, "iterations": 5000 }]);
    assert_eq!(shell.json("user list"), json!([{ "user": "dora", "credentials": credentials }]));

    assert_eq!(shell.text("user delete dora"), "Deleted user dora\n");
    assert!(!can_log_in(&shell, STRONG_SCRAM, "dora", "third"));
    shell.fails("user delete dora", b"", &["no user dora"]);
    shell.fails("user password dora", b"fourth", &["no user dora", "kasen user create"]);
    assert_eq!(shell.json("user delete dora --if-exists")["deleted"], false);
}

#[test]
fn what_is_not_one_password_creates_nobody() {
    let shell = Shell::new(1);
    let cases: [(&[u8], &str); 5] = [
        (b"", "empty"),
        (b"\r\n", "empty"),
        (b"a\nb\n", "several lines"),
        (b"\xff\x41", "UTF-8"),
        (&[b'a'; 5000], "4096"),
    ];
    for (input, mention) in cases {
        shell.fails("user create dora", input, &["standard input", mention]);
    }
    shell.fails("user create dora --password-file /nowhere", b"", &["/nowhere"]);
    assert_eq!(shell.json("user list"), json!([]));
}

/// Returns what the terminal showed up to the `outcome`, and whether the command succeeded.
fn type_passwords(shell: &Shell, passwords: [&str; 2], outcome: &str) -> (String, bool) {
    let (mut screen, device) = terminal();
    let attach = || device.try_clone().unwrap();
    let mut child =
        shell.command("user create dora").stdin(attach()).stdout(attach()).stderr(attach()).spawn().unwrap();
    let mut shown = Vec::new();
    for (prompt, password) in ["New password for dora: ", "Once more: "].into_iter().zip(passwords) {
        await_text(&mut screen, &mut shown, prompt);
        eventually("echo is off", || {
            let modes = Command::new("stty").arg("-a").stdin(attach()).output().unwrap().stdout;
            String::from_utf8(modes).unwrap().split_whitespace().any(|mode| mode == "-echo")
        });
        writeln!(screen, "{password}").unwrap();
    }
    await_text(&mut screen, &mut shown, outcome);
    let has_succeeded = child.wait().unwrap().success();
    (String::from_utf8(shown).unwrap(), has_succeeded)
}

#[test]
fn a_terminal_is_asked_twice_and_shows_no_password() {
    let shell = Shell::secured();
    let (shown, has_succeeded) = type_passwords(&shell, ["swordfish", "swordfihs"], "differ");
    assert!(!has_succeeded && !shown.contains("swordfi"), "{shown}");
    let (shown, has_succeeded) = type_passwords(&shell, ["swordfish"; 2], "Created user dora");
    assert!(has_succeeded && !shown.contains("swordfi"), "{shown}");
    assert!(can_log_in(&shell, SCRAM, "dora", "swordfish"));
}

#[test]
fn every_command_logs_in_or_says_why_it_cannot() {
    let shell = Shell::secured();
    shell.text("topic create orders");
    let commands = [
        "topic describe orders",
        "produce orders",
        "consume orders --until-end -g billing",
        "group list",
        "transaction list",
        "cluster status",
        "user list",
        "acl list",
        "quota list",
    ];
    for command in commands {
        shell.pipe(command, b"a\n");
        let refused = shell.as_user("PLAIN", "admin", "swordfish", command).output().unwrap();
        assert!(!String::from_utf8_lossy(&refused.stderr).contains("swordfish"));
        assert_fails(refused, &["cannot authenticate", "password"]);
        let unsecured = shell.unsecured(command).output().unwrap();
        assert_fails(unsecured, &["expects TLS", "security.protocol"]);
    }
}
