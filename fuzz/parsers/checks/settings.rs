//! What operators and admin clients write: properties, settings, ACLs, quotas and patterns.

use std::sync::LazyLock;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use kasen_acl::Acl;
use kasen_acl::quota::Entity;
use kasen_connect::data::TimePattern;
use kasen_coordinator::Pattern;
use kasen_settings::catalogue::{BROKER, GROUP, TOPIC};
use kasen_settings::{Overrides, Scope, Settings, Sources, read_properties};
use kasen_wire::messages::create_acls_request::AclCreation;

use super::{Target, lines, utf8};

pub const TARGET: Target = Target {
    name: "settings",
    parsers: &[
        (b'p', properties),
        (b'v', value),
        (b'n', node),
        (b'l', live),
        (b'c', client),
        (b'a', acl),
        (b'q', quota),
        (b'r', subscription),
        (b't', time_pattern),
    ],
};

fn properties(input: &[u8]) -> Option<()> {
    let pairs = read_properties(input).ok()?;
    let escaped = |text: &str| String::from_iter(text.encode_utf16().map(|unit| format!("\\u{unit:04x}")));
    let file =
        String::from_iter(pairs.iter().map(|(key, value)| format!("{}={}\n", escaped(key), escaped(value))));
    assert_eq!(read_properties(file.as_bytes()).unwrap(), pairs);
    Some(())
}

/// For every key. A value is stored in its canonical spelling, and parsed again from that.
fn value(input: &[u8]) -> Option<()> {
    let (text, mut is_valid) = (utf8(input)?, false);
    for key in BROKER.keys().chain(TOPIC.keys()).chain(GROUP.keys()) {
        if let Some(canonical) = key.parse(text) {
            assert_eq!(key.parse(&canonical).as_ref(), Some(&canonical), "{}", key.name);
            is_valid = true;
        }
    }
    is_valid.then_some(())
}

/// The file of a node, and after an empty line its environment.
fn node(input: &[u8]) -> Option<()> {
    let text = utf8(input)?;
    let (file, environment) = text.split_once("\n\n").unwrap_or((text, ""));
    // Looking for the key that a long unknown one was meant to be would take nearly all the time.
    let is_quick = |(key, _): &(String, String)| {
        let is_known = |name: &str| BROKER.get(name).is_some();
        let of_listener = key.strip_prefix("listener.name.").and_then(|rest| rest.split_once('.'));
        key.len() < 4 || key.starts_with("config.providers") || is_known(of_listener.map_or(key, |it| it.1))
    };
    read_properties(file.as_bytes()).ok().filter(|pairs| pairs.iter().all(is_quick))?;
    let environment = read_properties(environment.as_bytes()).ok()?;
    let (settings, notices) =
        Settings::load(&Sources { file: file.into(), environment, overrides: Vec::new() }).ok()?;
    notices.iter().for_each(|notice| drop(notice.to_string()));
    settings.describe_broker();
    Some(())
}

/// Values that pass validation are stored, and then read without a way to fail.
fn live(input: &[u8]) -> Option<()> {
    static NODE: LazyLock<Settings> = LazyLock::new(|| Settings::load(&Sources::default()).unwrap().0);
    let values = Overrides::from_iter(read_properties(input).ok()?);
    let topic =
        NODE.validate_topic(&values).map(|()| drop((NODE.topic(&values), NODE.describe_topic(&values))));
    let group = NODE.validate_group(&values).map(|()| _ = NODE.consumer_group(&values));
    let broker = NODE.validate_dynamic(Scope::Broker, &values);
    let broker = broker.map(|()| drop(NODE.with_stored(Scope::Broker, &values).describe_broker()));
    topic.or(group).or(broker).ok()
}

fn client(input: &[u8]) -> Option<()> {
    let mut pairs = read_properties(input).ok()?;
    // A provider would read this machine's files. `node` has them, without files.
    pairs.retain(|(key, _)| !key.contains("providers"));
    kasen_client::Config::from_properties(pairs).ok().map(drop)
}

fn acl(input: &[u8]) -> Option<()> {
    let (&[resource_type, resource_pattern_type, operation, permission_type], rest) =
        input.split_first_chunk()?;
    let [resource_name, principal, host] = lines(rest)?.map(str::to_owned);
    let [resource_type, resource_pattern_type, operation, permission_type] =
        [resource_type, resource_pattern_type, operation, permission_type].map(u8::cast_signed);
    let asked = AclCreation {
        resource_type,
        resource_name,
        resource_pattern_type,
        principal,
        host,
        operation,
        permission_type,
    };
    Acl::parse(&asked).ok().map(drop)
}

fn quota(input: &[u8]) -> Option<()> {
    let parts =
        utf8(input)?.lines().map(|line| line.split_once('=').map_or((line, None), |it| (it.0, Some(it.1))));
    let entity = Entity::parse(parts).ok()?;
    let printed = entity.parts();
    assert_eq!(Entity::parse(printed.iter().map(|(kind, name)| (*kind, name.as_deref()))).ok(), Some(entity));
    Some(())
}

fn subscription(input: &[u8]) -> Option<()> {
    let [pattern, topic] = lines(input)?;
    if topic.is_ascii() && topic.len() < 250 && !topic.contains("\\E") {
        assert!(Pattern::new(&format!("\\Q{topic}\\E")).is_ok_and(|quoted| quoted.matches(topic)));
    }
    Pattern::new(pattern).ok()?.matches(topic).then_some(())
}

/// A connector's.
fn time_pattern(input: &[u8]) -> Option<()> {
    let [pattern, text] = lines(input)?;
    let pattern = TimePattern::new(pattern).ok()?;
    drop(pattern.write(Timestamp::MIN, &TimeZone::UTC));
    pattern.write(pattern.read(text).ok()?, &TimeZone::UTC).ok().map(drop)
}
