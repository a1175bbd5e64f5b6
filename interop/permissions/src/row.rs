//! One row of the table: a request, what it needs, and how to tell that it was carried out.

use std::ops::{Bound, RangeBounds};

use anyhow::Result;
use kasen_wire::access::{Operation, ResourceType};
use kasen_wire::{ApiKey, ErrorCode, Request};

use crate::connection::{Answer, Connection};
use crate::fixtures::Fixture;
use crate::grants::{Grant, User};
use crate::requests::Scene;

/// An ACL, and the error of a caller that lacks it.
#[derive(Clone, Copy)]
pub struct Need(Grant, ErrorCode);

pub fn topic(operation: Operation) -> Need {
    Need((ResourceType::Topic, operation), ErrorCode::TOPIC_AUTHORIZATION_FAILED)
}

pub fn group(operation: Operation) -> Need {
    Need((ResourceType::Group, operation), ErrorCode::GROUP_AUTHORIZATION_FAILED)
}

pub fn transaction(operation: Operation) -> Need {
    Need((ResourceType::TransactionalId, operation), ErrorCode::TRANSACTIONAL_ID_AUTHORIZATION_FAILED)
}

pub fn cluster(operation: Operation) -> Need {
    Need((ResourceType::Cluster, operation), ErrorCode::CLUSTER_AUTHORIZATION_FAILED)
}

impl Need {
    pub fn denied_with(self, code: ErrorCode) -> Need {
        Need(self.0, code)
    }

    /// Without it there is no error, but the answer lacks what the row [shows](Row::shows).
    pub fn filters(self) -> Need {
        self.denied_with(ErrorCode::NONE)
    }

    /// What this ACL implies. That must not do in its place.
    fn weakened(self) -> Option<Grant> {
        match self.0 {
            (
                kind,
                Operation::Read | Operation::Write | Operation::Delete | Operation::Alter | Operation::All,
            ) => Some((kind, Operation::Describe)),
            (kind, Operation::AlterConfigs) => Some((kind, Operation::DescribeConfigs)),
            _ => None,
        }
    }
}

/// A function from a scene to a request of any type.
pub trait Question {
    /// What the node is told in this version.
    fn text(&self, scene: &Scene, version: i16) -> Result<String>;

    fn ask(&self, scene: &Scene, version: i16, connection: &mut Connection) -> Result<Option<Answer>>;
}

impl<R: Request, F: Fn(&Scene) -> R> Question for F {
    fn text(&self, scene: &Scene, version: i16) -> Result<String> {
        Ok(format!("{:?}", R::from_versioned_bytes(self(scene).to_versioned_bytes(version))?.1))
    }

    fn ask(&self, scene: &Scene, version: i16, connection: &mut Connection) -> Result<Option<Answer>> {
        Ok(connection.call(version, &self(scene))?.as_ref().map(Answer::of))
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Debug)]
pub enum Listener {
    Broker,
    Controller,
}

pub struct Row {
    pub api: ApiKey,
    pub question: Box<dyn Question>,
    /// In the order in which they are checked.
    needs: Vec<Need>,
    useless: Vec<Grant>,
    versions: (Bound<i16>, Bound<i16>),
    pub listeners: &'static [Listener],
    pub fixtures: &'static [Fixture],
    pub allowed_code: ErrorCode,
    pub is_open_before_login: bool,
    pub shown: Option<fn(&Scene) -> String>,
    /// With its version.
    pub witness: Option<(Box<dyn Question>, i16)>,
}

pub fn row<R: Request>(request: impl Fn(&Scene) -> R + 'static, needs: &[Need]) -> Row {
    Row {
        api: R::KEY,
        question: Box::new(request),
        needs: needs.to_vec(),
        useless: Vec::new(),
        versions: (Bound::Unbounded, Bound::Unbounded),
        listeners: &[Listener::Broker],
        fixtures: &[],
        allowed_code: ErrorCode::NONE,
        is_open_before_login: false,
        shown: None,
        witness: None,
    }
}

impl Row {
    pub fn versions(self, versions: impl RangeBounds<i16>) -> Row {
        Row { versions: (versions.start_bound().cloned(), versions.end_bound().cloned()), ..self }
    }

    pub fn also_on_controllers(self) -> Row {
        Row { listeners: &[Listener::Broker, Listener::Controller], ..self }
    }

    pub fn only_on_controllers(self) -> Row {
        Row { listeners: &[Listener::Controller], ..self }
    }

    pub fn given(self, fixtures: &'static [Fixture]) -> Row {
        Row { fixtures, ..self }
    }

    /// An ACL that is no substitute for any of the needs.
    pub fn despite(self, Need(grant, _): Need) -> Row {
        Row { useless: vec![grant], ..self }
    }

    /// The error of an allowed caller, for a request that cannot succeed on one broker.
    pub fn then_fails_with(self, allowed_code: ErrorCode) -> Row {
        Row { allowed_code, ..self }
    }

    pub fn open_before_login(self) -> Row {
        Row { is_open_before_login: true, ..self }
    }

    /// Text that is in the allowed caller's answer, and in no other.
    pub fn shows(self, text: fn(&Scene) -> String) -> Row {
        Row { shown: Some(text), ..self }
    }

    /// A request whose answer only the allowed caller changes.
    pub fn changes<R: Request>(self, witness: impl Fn(&Scene) -> R + 'static) -> Row {
        Row { witness: Some((Box::new(witness), *R::VERSIONS.end())), ..self }
    }

    pub fn covers(&self, listener: Listener, api: ApiKey, version: i16) -> bool {
        self.api == api && self.listeners.contains(&listener) && self.versions.contains(&version)
    }

    pub fn allowed_user(&self) -> User {
        User(self.needs.iter().map(|need| need.0).collect())
    }

    /// Each with its error. The one without any ACL comes first.
    pub fn denied_users(&self) -> Vec<(User, ErrorCode)> {
        let lacking = self.needs.iter().map(|missing| {
            let others = self.needs.iter().map(|need| need.0).filter(|grant| *grant != missing.0);
            (User(others.chain(missing.weakened()).chain(self.useless.clone()).collect()), missing.1)
        });
        let nobody = self.needs.first().map(|need| (User::default(), need.1));
        nobody.into_iter().chain(lacking.filter(|(user, _)| !user.0.is_empty())).collect()
    }
}
