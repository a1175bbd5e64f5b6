//! The programs that log Java and Python clients in. `interop/logins/README.md` has their protocol.

use std::collections::BTreeMap;
use std::process::Command;

use anyhow::{Context, Result, bail};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::cases::{Case, Client, FORBIDDEN, Outcome, Proof};
use super::issuer::Flaw;
use super::node::{Listener, Node};
use crate::interop::expect::PATIENCE;
use crate::jvm::Jars;
use crate::process::wait_for;
use crate::talker::Talker;
use crate::{toolchains, workspace};

pub struct Driver {
    client: Client,
    command: Command,
    /// Started on first use, and again after it got stuck.
    talker: Option<Talker>,
}

impl Driver {
    pub fn java() -> Result<Self> {
        let mut command = Jars::kafka()?.compile("interop/logins")?.program("Logins");
        // Java names the broker's principal after a reverse lookup, which this leaves without an answer.
        command.env("JDK_JAVA_OPTIONS", "-Djdk.net.hosts.file=/dev/null");
        Ok(Self { client: Client::Java, command, talker: None })
    }

    pub fn python(client: Client, environment: &str, script: &str) -> Result<Self> {
        let mut command = Command::new(toolchains::python(environment)?);
        command.arg("-B").arg(workspace::root().join("interop/python").join(script));
        Ok(Self { client, command, talker: None })
    }

    pub fn attempt(&mut self, node: &Node, case: &Case) -> Result<Outcome> {
        let issuer = &node.authorities.issuer;
        let settings =
            if self.client == Client::Java { case.for_java(node)? } else { case.for_librdkafka(node) };
        let token = match case.proof {
            Proof::Token(flaw) if flaw == Flaw::Expired || self.client == Client::Legacy => {
                Some(issuer.token(flaw)?)
            }
            _ => None,
        };
        self.ask(&json!({
            "settings": BTreeMap::from_iter(settings),
            "topic": case.user(),
            "value": case.value(self.client),
            "forbidden": FORBIDDEN,
            "reauthentications": if case.listener == Listener::Brief { 2 } else { 0 },
            "token": token,
            "system": {
                "java.security.krb5.conf": case.kdc(node).config(),
                "org.apache.kafka.sasl.oauthbearer.allowed.urls": issuer.token_url(),
            },
        }))
    }

    pub fn ask<T: DeserializeOwned>(&mut self, request: &Value) -> Result<T> {
        let mut talker = self.talker.take().map_or_else(|| Talker::spawn(&mut self.command), Ok)?;
        talker.say(&request.to_string())?;
        let answer = match wait_for("the driver's answer", PATIENCE * 2, || Ok(talker.news()?.pop())) {
            Ok(answer) => answer,
            Err(error) => bail!("{error}\n{}", talker.process.last_lines()?),
        };
        self.talker = Some(talker);
        serde_json::from_str(&answer).with_context(|| format!("cannot read the answer {answer}"))
    }
}
