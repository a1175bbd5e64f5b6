//! SCRAM credentials, and logins on a listener that has none.

use anyhow::Result;
use kasen_wire::messages::alter_user_scram_credentials_request::{
    ScramCredentialDeletion, ScramCredentialUpsertion,
};
use kasen_wire::messages::describe_user_scram_credentials_request::UserName;
use kasen_wire::messages::*;

use super::fixtures::with;
use crate::probe::Probe;

fn upsertion(probe: &Probe, user: &str, mechanism: i8, iterations: i32) -> ScramCredentialUpsertion {
    let (salt, salted_password) = ("salt".into(), vec![7; 32].into());
    ScramCredentialUpsertion { name: probe.name(user), mechanism, iterations, salt, salted_password }
}

pub fn alter(probe: &mut Probe) -> Result<()> {
    let set = |user, mechanism, iterations| upsertion(probe, user, mechanism, iterations);
    let unset = |user, mechanism| ScramCredentialDeletion { name: probe.name(user), mechanism };
    let cases = [
        ("nothing", vec![], vec![]),
        ("two new users", vec![], vec![set("a", 1, 4096), set("b", 2, 16_384)]),
        ("a new password", vec![], vec![set("a", 1, 8192)]),
        ("bad iterations", vec![], vec![set("a", 1, 4095), set("b", 1, 16_385), set("c", 1, -1)]),
        ("unknown mechanisms", vec![unset("a", 0)], vec![set("b", 3, 4096)]),
        ("no name", vec![], vec![with(&set("", 1, 4096), |it| it.name.clear())]),
        ("no salt", vec![], vec![with(&set("d", 1, 4096), |it| it.salt.clear())]),
        ("no password", vec![], vec![with(&set("e", 1, 4096), |it| it.salted_password.clear())]),
        ("two mechanisms at once", vec![], vec![set("a", 1, 4096), set("a", 2, 4096)]),
        ("a bad change and a good one", vec![], vec![set("a", 1, 1), set("a", 2, 4096)]),
        ("a good change and a bad one", vec![], vec![set("a", 1, 4096), set("a", 2, 1)]),
        ("deleted and set", vec![unset("a", 1)], vec![set("a", 2, 4096)]),
        ("deleted twice", vec![unset("a", 1), unset("a", 1)], vec![]),
        ("deleting what is absent", vec![unset("a", 2), unset("z", 1)], vec![]),
        ("deleting", vec![unset("a", 1), unset("b", 2)], vec![]),
        ("deleting again", vec![unset("a", 1)], vec![]),
    ];
    for (case, deletions, upsertions) in cases {
        probe.check(case, &AlterUserScramCredentialsRequest { deletions, upsertions })?;
    }
    Ok(())
}

pub fn describe(probe: &mut Probe) -> Result<()> {
    for (user, mechanism, iterations) in [("a", 1, 4096), ("a", 2, 5000), ("b", 2, 6000)] {
        let upsertions = vec![upsertion(probe, user, mechanism, iterations)];
        probe.call(&AlterUserScramCredentialsRequest { deletions: vec![], upsertions })?;
    }
    let prefix = probe.name("");
    let naming = |names: Option<&[&str]>| DescribeUserScramCredentialsRequest {
        users: names
            .map(|names| names.iter().map(|name| UserName { name: format!("{prefix}{name}") }).collect()),
    };
    probe.call_until(&naming(Some(&["b"])), |found| !found.results[0].error_code.is_error())?;
    let cases: [(_, Option<&[_]>); 4] = [
        ("null", None),
        ("an empty list", Some(&[])),
        ("one that is absent", Some(&["a", "z"])),
        ("one twice", Some(&["a", "b", "a"])),
    ];
    for (case, names) in cases {
        probe.check_with(case, &naming(names), |found| {
            found.results.retain(|it| it.user.starts_with(&prefix))
        })?;
    }
    Ok(())
}

pub fn handshake(probe: &mut Probe) -> Result<()> {
    for mechanism in ["PLAIN", "GSSAPI", ""] {
        probe.check(&format!("for {mechanism:?}"), &SaslHandshakeRequest { mechanism: mechanism.into() })?;
    }
    Ok(())
}

pub fn authenticate(probe: &mut Probe) -> Result<()> {
    probe.check("a password", &SaslAuthenticateRequest { auth_bytes: "\0alice\0secret".into() })?;
    probe.check("an empty token", &SaslAuthenticateRequest::default()).map(drop)
}
