//! Runs the table against a node.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::net::SocketAddr;

use anyhow::{Context, Result, bail, ensure};
use kasen_wire::messages::{ApiVersionsRequest, MetadataRequest};
use kasen_wire::{ApiKey, ErrorCode};

use crate::connection::{Answer, Connection, repeat};
use crate::grants::{self, ADMIN};
use crate::requests::{self, Scene};
use crate::row::{Listener, Row};
use crate::rows;

/// Of a cluster with one broker, which has the [settings](crate::settings).
#[derive(Clone, Copy)]
pub struct Listeners {
    pub with_login: SocketAddr,
    /// A PLAINTEXT listener of the same broker.
    pub without_login: SocketAddr,
    pub controller: SocketAddr,
}

pub struct Table {
    listeners: Listeners,
    node: i32,
    advertised: Vec<(Listener, ApiKey, i16)>,
    connections: BTreeMap<(SocketAddr, Option<String>), Connection>,
    scenes: usize,
}

/// Where a request is sent, and as whom. `None` does not log in.
type Sender = (SocketAddr, Option<String>);

impl Table {
    /// Creates the users' ACLs.
    pub fn set_up(listeners: Listeners) -> Result<Table> {
        let mut admin = Connection::log_in(listeners.with_login, ADMIN)?;
        let acls = grants::acls();
        admin.succeed(3, &acls)?;
        let node =
            admin.succeed(1, &MetadataRequest::default())?.brokers.first().context("no broker")?.node_id;
        let mut table =
            Table { listeners, node, advertised: Vec::new(), connections: BTreeMap::new(), scenes: 0 };
        for listener in [Listener::Broker, Listener::Controller] {
            let mut admin = Connection::log_in(table.address(listener), ADMIN)?;
            let count = || {
                let resources = admin.succeed(3, &requests::all_acls())?.resources;
                Ok(resources.iter().map(|resource| resource.acls.len()).sum())
            };
            let is_complete = |count: &usize| *count == acls.creations.len();
            ensure!(is_complete(&repeat(count, is_complete)?), "the ACLs did not arrive");
            for offer in admin.succeed(0, &ApiVersionsRequest::default())?.api_keys {
                let api =
                    ApiKey::ALL.iter().find(|api| api.code() == offer.api_key).context("an unknown API")?;
                // Produce is advertised in versions that no longer exist.
                let versions =
                    api.versions().filter(|it| (offer.min_version..=offer.max_version).contains(it));
                table.advertised.extend(versions.map(|version| (listener, *api, version)));
            }
        }
        Ok(table)
    }

    /// Fails if either listener advertises a version of an API that has no row.
    pub fn check_coverage(&self) -> Result<()> {
        let bare = uncovered(&rows::all(), &self.advertised);
        ensure!(bare.is_empty(), "add rows to interop/permissions/src/rows for {bare:?}");
        Ok(())
    }

    /// Reports once on each API whose name contains `only`.
    pub fn run(&mut self, only: &str, mut report: impl FnMut(ApiKey, Result<()>)) {
        let rows = rows::all();
        for &api in ApiKey::ALL.iter().filter(|api| api.name().contains(only)) {
            let mut own = rows.iter().filter(|row| row.api == api).peekable();
            if own.peek().is_some() {
                report(api, own.try_for_each(|row| self.run_row(row)));
            }
        }
    }

    fn run_row(&mut self, row: &Row) -> Result<()> {
        let mut cases = self.advertised.clone();
        cases.retain(|&(listener, api, version)| row.covers(listener, api, version));
        let name = row.allowed_user().name();
        ensure!(!cases.is_empty(), "the row for {name} has no advertised version");
        for (listener, _, version) in cases {
            let outcome = self.run_case(row, listener, version);
            // A failure may have left one closed.
            outcome.inspect_err(|_| self.connections.clear()).with_context(|| {
                format!("version {version} on the {listener:?} listener, in the row for {name}")
            })?;
        }
        Ok(())
    }

    fn run_case(&mut self, row: &Row, listener: Listener, version: i16) -> Result<()> {
        self.scenes += 1;
        let (mut scene, address) = (Scene::numbered(self.scenes, self.node, version), self.address(listener));
        let anonymous = (listener == Listener::Broker).then_some((self.listeners.without_login, None));
        let users = row.denied_users();
        let mut denied = Vec::from_iter(anonymous.clone().zip(users.first()));
        denied.extend(users.iter().map(|denial| ((address, Some(denial.0.name())), denial)));

        // Nothing exists yet, which a caller that asks by name must not be able to tell.
        let question = row.question.text(&scene, version)?;
        for (sender, (user, code)) in &denied {
            let is_blind = user.0.is_empty() || (!user.knows_topics() && question.contains(&scene.topic));
            if is_blind && !question.contains(&scene.topic_id.to_string()) {
                self.expect(row, &scene, sender, *code).context("before anything exists")?;
            }
        }

        row.fixtures
            .iter()
            .try_for_each(|fixture| fixture(&mut scene, self.admin()?))
            .context("a fixture")?;
        let before = self.witness(row, &scene)?;
        match row.question.ask(&scene, version, &mut Connection::open(address)?)? {
            Some(answer) if row.is_open_before_login && answer.has_only(ErrorCode::NONE) => {}
            None if !row.is_open_before_login => {}
            other => bail!("a caller that has not logged in got {:?}", other.map(|answer| answer.0)),
        }
        let question = row.question.text(&scene, version)?;
        for (sender, (user, code)) in &denied {
            let answer = self.expect(row, &scene, sender, *code)?;
            let mut secrets = Vec::from_iter(row.shown.map(|shown| shown(&scene)));
            if !user.knows_topics() {
                let topic = [scene.topic.clone(), scene.topic_id.to_string()];
                secrets.extend(topic.into_iter().filter(|text| !question.contains(text)));
            }
            if let Some(secret) = secrets.iter().find(|secret| answer.0.contains(*secret)) {
                bail!("{} learns {secret} from {}", user.name(), answer.0);
            }
        }
        ensure!(self.witness(row, &scene)? == before, "a denied request had an effect");

        let allowed = (address, Some(row.allowed_user().name()));
        for sender in anonymous.iter().filter(|_| users.is_empty()).chain([&allowed]) {
            let is_final = |answer: &Answer| answer.has_only(row.allowed_code) || !answer.is_premature();
            let answer = repeat(|| self.ask(row, &scene, sender), is_final)?;
            let is_shown = row.shown.is_none_or(|shown| answer.0.contains(&shown(&scene)));
            ensure!(answer.has_only(row.allowed_code) && is_shown, "the allowed caller got {}", answer.0);
        }
        if before.is_some() {
            let after = repeat(|| self.witness(row, &scene), |after| *after != before)?;
            ensure!(after != before, "the allowed request had no effect");
        }
        Ok(())
    }

    fn expect(&mut self, row: &Row, scene: &Scene, sender: &Sender, code: ErrorCode) -> Result<Answer> {
        let answer = self.ask(row, scene, sender)?;
        let user = sender.1.as_deref().unwrap_or("ANONYMOUS");
        ensure!(answer.has_only(code), "{user} should get {code:?}, not {}", answer.0);
        Ok(answer)
    }

    fn ask(&mut self, row: &Row, scene: &Scene, sender: &Sender) -> Result<Answer> {
        row.question.ask(scene, scene.version, self.connection(sender)?)?.context("the node hung up")
    }

    fn witness(&mut self, row: &Row, scene: &Scene) -> Result<Option<Answer>> {
        let Some((question, version)) = &row.witness else { return Ok(None) };
        Ok(Some(question.ask(scene, *version, self.admin()?)?.context("the node hung up on the witness")?))
    }

    fn admin(&mut self) -> Result<&mut Connection> {
        self.connection(&(self.listeners.with_login, Some(ADMIN.to_owned())))
    }

    fn connection(&mut self, sender: &Sender) -> Result<&mut Connection> {
        Ok(match self.connections.entry(sender.clone()) {
            Entry::Occupied(open) => open.into_mut(),
            Entry::Vacant(place) => place.insert(match sender {
                (address, Some(user)) => Connection::log_in(*address, user)?,
                (address, None) => Connection::open(*address)?,
            }),
        })
    }

    fn address(&self, listener: Listener) -> SocketAddr {
        match listener {
            Listener::Broker => self.listeners.with_login,
            Listener::Controller => self.listeners.controller,
        }
    }
}

fn uncovered(rows: &[Row], advertised: &[(Listener, ApiKey, i16)]) -> Vec<(Listener, ApiKey, i16)> {
    let has_row = |&(listener, api, version): &_| rows.iter().any(|row| row.covers(listener, api, version));
    advertised.iter().copied().filter(|offer| !has_row(offer)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_api_or_a_listener_without_a_row_is_noticed() {
        let bare = [(Listener::Broker, ApiKey::ShareFetch, 1), (Listener::Controller, ApiKey::Produce, 3)];
        let advertised = [&[(Listener::Broker, ApiKey::Produce, 3)], &bare[..]].concat();
        assert_eq!(uncovered(&rows::all(), &advertised), bare);
    }
}
