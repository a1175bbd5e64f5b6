//! `kasen completions`.

use crate::harness::*;

#[test]
fn each_shell_gets_a_script_that_knows_the_commands() {
    for shell in ["bash", "zsh", "fish", "elvish", "powershell"] {
        let output = kasen().args(["completions", shell]).output().unwrap();
        assert!(output.status.success(), "{shell}");
        assert_mentions(&String::from_utf8_lossy(&output.stdout), &["kasen", "serve", "ephemeral"]);
    }
}

#[test]
fn an_unknown_shell_is_answered_with_the_known_ones() {
    let output = kasen().args(["completions", "csh"]).output().unwrap();
    assert!(!output.status.success());
    assert_mentions(&String::from_utf8_lossy(&output.stderr), &["csh", "bash", "zsh"]);
}

#[test]
fn a_closed_pipe_is_no_failure() {
    // A socket, unlike a pipe, stays shut even if another test's child inherits the far end.
    let (stdout, _far_end) = std::os::unix::net::UnixStream::pair().unwrap();
    stdout.shutdown(std::net::Shutdown::Write).unwrap();
    let stdout = std::os::fd::OwnedFd::from(stdout);
    let output = kasen().args(["completions", "bash"]).stdout(stdout).output().unwrap();
    assert_eq!((output.status.code(), &*output.stderr), (Some(0), &b""[..]));
}
