//! Kafka's own tools manage users, ACLs and quotas, logged in as a super user.

use anyhow::{Result, ensure};
use serde::Deserialize;
use serde_json::json;

use super::cases::{Case, Client, FORBIDDEN, Outcome, Proof, SCRAM_USER, SHA_256, SHA_512, USERS, bad, good};
use super::drivers::Driver;
use super::node::{ADMIN, Listener, Node, PASSWORD, client_file};
use crate::interop::expect::eventually;

type Check = fn(&mut Tools) -> Result<()>;

pub const CHECKS: [(&str, Check); 3] = [
    ("kafka-configs adds, changes and deletes a user", users),
    ("kafka-acls adds, lists and removes ACLs", acls),
    ("kafka-configs sets and deletes quotas", quotas),
];

pub struct Tools<'a> {
    pub java: &'a mut Driver,
    pub node: &'a Node<'a>,
}

impl Tools<'_> {
    /// Gives each of the cases' users a topic and the rights to it.
    pub fn admit_users(&mut self) -> Result<()> {
        for topic in USERS.iter().chain(&[FORBIDDEN]) {
            self.run("TopicCommand", &format!("--create --topic {topic}"))?;
        }
        for mechanism in [SHA_256, SHA_512] {
            self.set_password(SCRAM_USER, mechanism, PASSWORD)?;
        }
        USERS.iter().try_for_each(|user| self.grant(user))
    }

    fn set_password(&mut self, user: &str, mechanism: &str, password: &str) -> Result<()> {
        let args =
            format!("--alter --user {user} --add-config {mechanism}=[iterations=4500,password={password}]");
        self.run("ConfigCommand", &args).map(drop)
    }

    fn grant(&mut self, user: &str) -> Result<()> {
        let args = format!(
            "--add --allow-principal User:{user} --producer --consumer --topic {user} --group {user}"
        );
        self.run("AclCommand", &args)?;
        let entry = format!("(principal=User:{user}, host=*, operation=READ, permissionType=ALLOW)");
        self.shows("AclCommand", &format!("--list --group {user}"), &entry, true)?;
        self.shows("AclCommand", &format!("--list --topic {user}"), &entry, true)
    }

    fn run(&mut self, tool: &str, args: &str) -> Result<String> {
        #[derive(Deserialize)]
        struct Ending {
            status: i32,
            output: String,
        }
        let admin = good(Listener::Sasl, Proof::Password("PLAIN", ADMIN, PASSWORD));
        let file = client_file(&self.node.broker, &admin.for_java(self.node)?)?;
        let (address, file) = (self.node.address(admin.listener), file.to_string_lossy());
        let all =
            ["--bootstrap-server", &address, "--command-config", &file].into_iter().chain(args.split(' '));
        let Ending { status, output } = self.java.ask(&json!({"tool": tool, "args": Vec::from_iter(all)}))?;
        ensure!(status == 0, "{tool} {args} ended with {status}\n{output}");
        Ok(output)
    }

    /// Waits until the output has these words, or until it lacks them.
    fn shows(&mut self, tool: &str, args: &str, words: &str, is_wanted: bool) -> Result<()> {
        eventually(|| {
            let output = self.run(tool, args)?;
            ensure!(output.contains(words) == is_wanted, "{tool} {args} is wrong about {words:?}:\n{output}");
            Ok(())
        })
    }

    fn comes_true(&mut self, case: &Case) -> Result<()> {
        eventually(|| case.judge(Client::Java, self.java.attempt(self.node, case)?))
    }
}

fn users(tools: &mut Tools) -> Result<()> {
    const USER: &str = "passing-user";
    let proof = |password| Proof::Password(SHA_512, USER, password);
    let (describe, entry) =
        ("--describe --entity-type users", format!("'{USER}' are {SHA_512}=iterations=4500"));
    tools.run("TopicCommand", &format!("--create --topic {USER}"))?;
    tools.grant(USER)?;
    tools.set_password(USER, SHA_512, "first")?;
    tools.shows("ConfigCommand", describe, &entry, true)?;
    tools.comes_true(&good(Listener::Sasl, proof("first")))?;

    tools.set_password(USER, SHA_512, "second")?;
    tools.comes_true(&good(Listener::Sasl, proof("second")))?;
    tools.comes_true(&bad(Listener::Sasl, proof("first"), "the old password"))?;

    tools.run("ConfigCommand", &format!("--alter --user {USER} --delete-config {SHA_512}"))?;
    tools.shows("ConfigCommand", describe, &entry, false)?;
    tools.comes_true(&bad(Listener::Sasl, proof("second"), "a deleted password"))
}

fn acls(tools: &mut Tools) -> Result<()> {
    let case = good(Listener::Sasl, Proof::Password(SHA_256, SCRAM_USER, PASSWORD));
    let resource = "--topic scram- --resource-pattern-type prefixed";
    let acl =
        format!("--deny-principal User:{SCRAM_USER} --deny-host 127.0.0.1 --operation Write {resource}");
    let list = format!("--list --topic {SCRAM_USER} --resource-pattern-type match");
    let entry =
        format!("(principal=User:{SCRAM_USER}, host=127.0.0.1, operation=WRITE, permissionType=DENY)");

    tools.run("AclCommand", &format!("--add {acl}"))?;
    tools.shows("AclCommand", &list, &entry, true)?;
    let outcome = tools.java.attempt(tools.node, &case)?;
    let is_denied = matches!(&outcome, Outcome::Failed { error } if error.contains("AuthorizationException"));
    ensure!(is_denied, "the denial did not hold: {outcome:?}");

    tools.run("AclCommand", &format!("--remove --force {acl}"))?;
    tools.shows("AclCommand", &list, &entry, false)?;
    tools.comes_true(&case)
}

fn quotas(tools: &mut Tools) -> Result<()> {
    for (entity, key) in [
        ("--user metered", "producer_byte_rate"),
        ("--user metered --client loader", "consumer_byte_rate"),
        ("--user-defaults", "controller_mutation_rate"),
        ("--client loader", "request_percentage"),
        ("--ip 127.0.0.9", "connection_creation_rate"),
    ] {
        let (describe, entry) = (format!("--describe {entity}"), format!("{key}=2048.0"));
        tools.run("ConfigCommand", &format!("--alter {entity} --add-config {key}=2048"))?;
        tools.shows("ConfigCommand", &describe, &entry, true)?;
        tools.run("ConfigCommand", &format!("--alter {entity} --delete-config {key}"))?;
        tools.shows("ConfigCommand", &describe, &entry, false)?;
    }
    Ok(())
}
