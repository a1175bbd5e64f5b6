//! One request: who sent it, and what its path, query and body say.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use kasen_http::Visitor;
use kasen_wire::ErrorCode;
use kasen_wire::access::{CLUSTER_NAME, Operation, ResourceType};
use serde::de::DeserializeOwned;

use crate::error::{Code, refuse};
use crate::model::{Subject, Version};
use crate::state::State;
use crate::{Error, Result};

const MAX_SUBJECT_BYTES: usize = 1024;

pub struct Call {
    visitor: Visitor,
    pub subject: Option<Subject>,
    variables: BTreeMap<String, String>,
    query: Vec<(String, String)>,
    body: Bytes,
}

/// A subject has the ACLs of the topic that it is named after, whether or not there is such a topic.
fn topic_of(subject: &str) -> &str {
    ["-key", "-value"].iter().find_map(|suffix| subject.strip_suffix(suffix)).unwrap_or(subject)
}

pub fn subject_named(name: &str) -> Result<Subject> {
    let name = name.strip_prefix(":.:").unwrap_or(name);
    if name.starts_with(":.") || name.starts_with(":*:") {
        refuse!(InvalidSubject, "Kasen's registry has no contexts; name the subject without one");
    } else if name.is_empty() || name.len() > MAX_SUBJECT_BYTES || name.contains(char::is_control) {
        refuse!(InvalidSubject, "A subject has 1 to {MAX_SUBJECT_BYTES} bytes, and no control characters");
    }
    Ok(name.into())
}

impl Call {
    pub fn new(
        visitor: Visitor,
        variables: BTreeMap<String, String>,
        query: &str,
        body: Bytes,
    ) -> Result<Call> {
        let subject = variables.get("subject").map(|name| subject_named(name)).transpose()?;
        Ok(Call {
            visitor,
            subject,
            variables,
            query: form_urlencoded::parse(query.as_bytes()).into_owned().collect(),
            body,
        })
    }

    pub fn require(&self, operation: Operation, subject: &str) -> Result<()> {
        let (principal, topic) = (self.visitor.principal(), topic_of(subject));
        if !self.visitor.may(operation, ResourceType::Topic, topic) {
            refuse!(
                Denied,
                "For the subject '{subject}', {principal} needs an ACL that allows {operation} on the topic {topic}"
            );
        }
        Ok(())
    }

    /// Ids belong to the whole registry, and whoever imports chooses them.
    pub fn require_for_import(&self) -> Result<()> {
        if !self.visitor.may(Operation::AlterConfigs, ResourceType::Cluster, CLUSTER_NAME) {
            refuse!(Denied, "Import mode needs an ACL that allows AlterConfigs on the cluster");
        }
        Ok(())
    }

    /// A denial is not audited.
    pub fn sees(&self, subject: &str) -> bool {
        self.visitor.may_quietly(Operation::Describe, ResourceType::Topic, topic_of(subject))
    }

    pub fn audit(&self, request: &str, outcome: ErrorCode) {
        let resource =
            self.subject.as_ref().map_or("Registry".to_owned(), |subject| format!("Subject:{subject}"));
        let version = self.variables.get("version").map(|version| format!("version={version}"));
        let query = self.query.iter().map(|(key, value)| format!("{key}={value}"));
        let settings = request.starts_with("Alter").then(|| String::from_utf8_lossy(&self.body).into_owned());
        let detail = Vec::from_iter(version.into_iter().chain(query).chain(settings)).join(", ");
        self.visitor.note_change(request, resource, detail, outcome);
    }

    /// For the routes that have one in their path.
    pub fn subject(&self) -> &Subject {
        self.subject.as_ref().expect("the route has a subject")
    }

    pub fn parameters(&self, key: &str) -> impl Iterator<Item = &str> {
        self.query.iter().filter(move |(name, _)| name == key).map(|(_, value)| value.as_str())
    }

    pub fn parameter(&self, key: &str) -> Option<&str> {
        self.parameters(key).next().filter(|value| !value.is_empty())
    }

    pub fn flag(&self, key: &str) -> bool {
        self.parameter(key).is_some_and(|value| value.eq_ignore_ascii_case("true"))
    }

    /// Whether `deleted` and `deletedOnly` let it through.
    pub fn lists(&self, is_deleted: bool) -> bool {
        if self.flag("deletedOnly") { is_deleted } else { !is_deleted || self.flag("deleted") }
    }

    pub fn page<T>(&self, all: impl IntoIterator<Item = T>) -> Result<Vec<T>> {
        let number = |key| match self.parameter(key).map(str::parse::<i64>) {
            Some(Err(_)) => refuse!(BadRequest, "The parameter {key} must be a whole number"),
            parsed => Ok(parsed.and_then(|number| usize::try_from(number.ok()?).ok())),
        };
        Ok(all
            .into_iter()
            .skip(number("offset")?.unwrap_or(0))
            .take(number("limit")?.unwrap_or(usize::MAX))
            .collect())
    }

    pub fn body<T: DeserializeOwned>(&self, if_unfit: Code) -> Result<T> {
        serde_json::from_slice(&self.body).map_err(|error| {
            let code = if error.is_data() { if_unfit } else { Code::BadRequest };
            code.because(format_args!("The request's body is not what this route takes: {error}"))
        })
    }

    pub fn id(&self) -> Result<i32> {
        self.variables["id"]
            .parse()
            .map_err(|_| Code::SchemaNotFound.because("Schema not found: an id is a whole number"))
    }

    pub fn has_version(&self) -> bool {
        self.variables.contains_key("version")
    }

    /// `None` for the latest.
    pub fn version_number(&self) -> Result<Option<i32>> {
        match self.variables["version"].trim() {
            "-1" => Ok(None),
            word if word.eq_ignore_ascii_case("latest") => Ok(None),
            number if let Ok(number @ 1..) = number.parse() => Ok(Some(number)),
            _ => refuse!(InvalidVersion, "A version is a number from 1 to 2^31-1, or the word latest"),
        }
    }

    pub fn version<'a>(&self, state: &'a State, with_deleted: bool) -> Result<&'a Arc<Version>> {
        let (subject, number) = (self.subject(), self.version_number()?);
        let is_visible = |version: &&Arc<Version>| with_deleted || !version.deleted;
        let latest =
            state.versions_of(subject).rfind(is_visible).ok_or_else(|| Error::no_subject(subject))?;
        let Some(number) = number else { return Ok(latest) };
        let found = state.version(&(subject.clone(), number)).filter(is_visible);
        found.ok_or_else(|| Code::VersionNotFound.because(format_args!("Version {number} not found.")))
    }
}
