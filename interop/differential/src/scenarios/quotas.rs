//! AlterClientQuotas and DescribeClientQuotas.

use anyhow::Result;
use kasen_wire::messages::alter_client_quotas_request::{EntityData, EntryData, OpData};
use kasen_wire::messages::describe_client_quotas_request::ComponentData;
use kasen_wire::messages::*;

use crate::probe::Probe;

const PRODUCE: &str = "producer_byte_rate";
const CONNECT: &str = "connection_creation_rate";
/// Reserved for documentation, so that no connection comes from it.
const ADDRESS: &str = "192.0.2.7";

type Part<'a> = (&'a str, Option<&'a str>);

/// A rate of `None` removes the quota.
fn entry(entity: &[Part], rates: &[(&str, Option<f64>)]) -> EntryData {
    let part =
        |&(kind, name): &Part| EntityData { entity_type: kind.into(), entity_name: name.map(Into::into) };
    let op = |&(key, rate): &(&str, Option<f64>)| OpData {
        key: key.into(),
        value: rate.unwrap_or_default(),
        remove: rate.is_none(),
    };
    EntryData { entity: entity.iter().map(part).collect(), ops: rates.iter().map(op).collect() }
}

pub fn alter(probe: &mut Probe) -> Result<()> {
    let name = probe.name("alice");
    let (user, client, ip) = (("user", Some(&*name)), ("client-id", Some(&*name)), ("ip", Some(ADDRESS)));
    let rate = [(PRODUCE, Some(1000.0))];
    let of_user = |key, value| vec![entry(&[user], &[(key, Some(value))])];
    let cases = [
        ("nothing", vec![]),
        ("a user", vec![entry(&[user], &rate)]),
        ("a client", vec![entry(&[client], &rate)]),
        ("a user's default client", vec![entry(&[user, ("client-id", None)], &rate)]),
        ("an address", vec![entry(&[ip], &[(CONNECT, Some(5.0))])]),
        (
            "removing, also what is absent",
            vec![entry(&[user], &[(PRODUCE, None), ("consumer_byte_rate", None)])],
        ),
        ("removing an unknown key", vec![entry(&[user], &[("odd", None)])]),
        ("no operation", vec![entry(&[user], &[])]),
        ("no entity", vec![entry(&[], &rate)]),
        ("an empty name", vec![entry(&[("user", Some(""))], &rate)]),
        ("an unknown type", vec![entry(&[("team", Some("a"))], &rate)]),
        ("an address and a user", vec![entry(&[ip, user], &rate)]),
        ("an address with a client's key", vec![entry(&[ip], &rate)]),
        ("a user with an address's key", of_user(CONNECT, 5.0)),
        ("an unknown key", of_user("odd", 5.0)),
        ("zero", of_user(PRODUCE, 0.0)),
        ("a negative rate", of_user("request_percentage", -1.0)),
        ("half a byte", of_user(PRODUCE, 10.5)),
        ("half a percent", of_user("request_percentage", 10.5)),
        ("too large", of_user(PRODUCE, 1e30)),
        ("a key twice", vec![entry(&[user], &[rate[0], rate[0]])]),
        ("an entity twice", vec![entry(&[user], &rate); 2]),
    ];
    for (case, entries) in cases {
        for validate_only in [true, false] {
            let request = AlterClientQuotasRequest { entries: entries.clone(), validate_only };
            probe.check(&format!("{case}{}", if validate_only { ", validated" } else { "" }), &request)?;
        }
    }
    Ok(())
}

pub fn describe(probe: &mut Probe) -> Result<()> {
    let (name, other) = (probe.name("alice"), probe.name("app"));
    let (user, client, default) = (("user", Some(&*name)), ("client-id", Some(&*other)), ("client-id", None));
    let rates = [(PRODUCE, Some(1000.0)), ("request_percentage", Some(12.5))];
    let entities: [&[Part]; 4] = [&[user], &[client], &[user, client], &[user, default]];
    let mut entries = Vec::from(entities.map(|entity| entry(entity, &rates)));
    entries.push(entry(&[("ip", Some(ADDRESS))], &[(CONNECT, Some(5.0))]));
    probe.call(&AlterClientQuotasRequest { entries, validate_only: false })?;
    let entries = vec![entry(&[user], &[(PRODUCE, Some(1.0))])];
    probe.call(&AlterClientQuotasRequest { entries, validate_only: true })?;

    let component = |(kind, name): Part, match_type| ComponentData {
        entity_type: kind.into(),
        match_type,
        r#match: name.map(Into::into),
    };
    let [exact, by_default, any] = [0, 1, 2];
    let request = DescribeClientQuotasRequest { components: vec![component(user, exact)], strict: false };
    probe.call_until(&request, |found| found.entries.as_ref().is_some_and(|entries| entries.len() == 3))?;
    let cases = [
        ("everything", vec![]),
        ("a user", vec![component(user, exact)]),
        ("a client", vec![component(client, exact)]),
        ("a user's default client", vec![component(user, exact), component(default, by_default)]),
        ("any client", vec![component(default, any)]),
        ("an address", vec![component(("ip", Some(ADDRESS)), exact)]),
        ("an address and a user", vec![component(("ip", None), any), component(user, exact)]),
        ("a type twice", vec![component(user, exact); 2]),
        ("an unknown type", vec![component(("team", None), any)]),
        ("no type", vec![component(("", None), any)]),
        ("exact without a name", vec![component(default, exact)]),
        ("any with a name", vec![component(user, any)]),
        ("an unknown match", vec![component(user, 9)]),
    ];
    let prefix = probe.name("");
    let is_own = |name: &String| name.starts_with(&prefix) || name == ADDRESS;
    for (case, components) in cases {
        for strict in [true, false] {
            let request = DescribeClientQuotasRequest { components: components.clone(), strict };
            probe.check_with(
                &format!("{case}{}", if strict { ", strictly" } else { "" }),
                &request,
                |found| {
                    let Some(entries) = &mut found.entries else { return };
                    entries
                        .retain(|entry| entry.entity.iter().flat_map(|part| &part.entity_name).any(is_own));
                    for entry in entries.iter_mut() {
                        entry.entity.sort_by_key(|part| part.entity_type.clone());
                    }
                    entries.sort_by_key(|entry| format!("{:?}", entry.entity));
                },
            )?;
        }
    }
    Ok(())
}
