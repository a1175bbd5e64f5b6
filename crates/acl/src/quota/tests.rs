use std::time::Duration;

use kasen_wire::ErrorCode;
use kasen_wire::messages::DescribeClientQuotasRequest;
use kasen_wire::messages::alter_client_quotas_request::{EntityData, EntryData, OpData};
use kasen_wire::messages::describe_client_quotas_request::ComponentData;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

const BYTES: Key = Key::ProducerBytes;

/// From text such as `user=ann,client-id`, where a type without a name is the default.
fn parts(text: &str) -> impl Iterator<Item = (&str, Option<&str>)> {
    let parts = text.split(',').filter(|part| !part.is_empty());
    parts.map(|part| part.split_once('=').map_or((part, None), |(kind, name)| (kind, Some(name))))
}

fn entity(text: &str) -> Entity {
    Entity::parse(parts(text)).unwrap()
}

fn entry(entity: &str, operations: &[(&str, Option<f64>)]) -> EntryData {
    let part = |(kind, name): (&str, Option<&str>)| EntityData {
        entity_type: kind.into(),
        entity_name: name.map(String::from),
    };
    let operation = |&(key, value): &(&str, Option<f64>)| OpData {
        key: key.into(),
        value: value.unwrap_or(0.0),
        remove: value.is_none(),
    };
    EntryData { entity: parts(entity).map(part).collect(), ops: operations.iter().map(operation).collect() }
}

fn set(quotas: &mut Quotas, entity: &str, key: Key, value: Option<f64>) {
    for change in quotas.alter(&entry(entity, &[(key.name(), value)])).unwrap() {
        quotas.apply(&change);
    }
}

#[test]
fn the_first_of_eight_levels_applies_and_says_who_shares_it() {
    let (both, user, client) = ("user=ann,client-id=app", "user=ann", "client-id=app");
    let levels = [
        (both, both),
        ("user=ann,client-id", both),
        (user, user),
        ("user,client-id=app", both),
        ("user,client-id", both),
        ("user", user),
        (client, client),
        ("client-id", client),
    ];
    for chosen in 0..1u32 << levels.len() {
        let mut quotas = Quotas::default();
        for other in ["user=bob", "client-id=tool", "user=ann,client-id=tool", "user=bob,client-id"] {
            set(&mut quotas, other, BYTES, Some(99.0));
        }
        set(&mut quotas, both, Key::ConsumerBytes, Some(99.0));
        for (index, (level, _)) in levels.iter().enumerate().filter(|(index, _)| chosen >> index & 1 == 1) {
            set(&mut quotas, level, BYTES, Some(index as f64 + 1.0));
        }
        let first = chosen.trailing_zeros() as usize;
        let expected = levels.get(first).map(|(_, owner)| (entity(owner), first as f64 + 1.0));
        let found = quotas.for_client(BYTES, "ann", "app");
        assert_eq!(found.clone().map(|quota| (quota.owner, quota.rate.get())), expected, "{chosen:08b}");
        if let Some(Quota { owner, rate }) = found {
            assert_eq!(quotas.for_owner(&owner, BYTES), Some(rate), "{chosen:08b}");
        }
    }
}

#[test]
fn an_address_has_its_own_quota_or_the_default_however_it_is_spelled() {
    let mut quotas = Quotas::default();
    set(&mut quotas, "ip=::ffff:192.0.2.7", Key::ConnectionCreation, Some(7.0));
    set(&mut quotas, "ip=[2001:DB8:0::1]", Key::ConnectionCreation, Some(6.0));
    let rate =
        |quotas: &Quotas, text: &str| quotas.for_address(text.parse().unwrap()).map(|it| it.rate.get());
    assert_eq!(rate(&quotas, "192.0.2.8"), None);
    set(&mut quotas, "ip", Key::ConnectionCreation, Some(1.0));
    for (address, expected) in [("192.0.2.7", 7.0), ("2001:db8::1", 6.0), ("192.0.2.8", 1.0)] {
        assert_eq!(rate(&quotas, address), Some(expected), "{address}");
    }
}

#[test]
fn bad_changes_are_refused_with_their_cause() {
    let bytes = |value| vec![("producer_byte_rate", Some(value))];
    let long = format!("client-id={:513}", 0);
    let cases = [
        (long.as_str(), bytes(1.0), "longer than 512"),
        ("", bytes(1.0), "entity is empty"),
        ("group=g", bytes(1.0), "not an entity type"),
        ("user=", bytes(1.0), "user is empty"),
        ("user=a,user=b", bytes(1.0), "two parts"),
        ("user=a,ip", bytes(1.0), "cannot be combined"),
        ("ip=example.com", bytes(1.0), "not an IP address"),
        ("ip", bytes(1.0), "use connection_creation_rate"),
        ("user", vec![("connection_creation_rate", Some(1.0))], "use producer_byte_rate"),
        ("user", [bytes(1.0), bytes(2.0)].concat(), "twice"),
        ("user", bytes(0.0), "whole number"),
        ("user", bytes(1.5), "whole number"),
        ("user", bytes(1e19), "whole number"),
        ("user", bytes(f64::NAN), "whole number"),
        ("ip", vec![("connection_creation_rate", Some(3e9))], "to 2147483647"),
        ("user", vec![("request_percentage", Some(-1.0))], "greater than 0"),
        ("user", vec![("controller_mutation_rate", Some(f64::INFINITY))], "greater than 0"),
    ];
    for (entity, operations, cause) in cases {
        let error = Quotas::default().alter(&entry(entity, &operations)).unwrap_err();
        assert!(
            error.code == ErrorCode::INVALID_REQUEST && error.message.contains(cause),
            "{cause}: {error}"
        );
    }
}

#[test]
fn a_full_table_takes_no_new_entity_but_can_be_changed() {
    let mut quotas = Quotas::default();
    (0..25_000).for_each(|number| set(&mut quotas, &format!("user={number}"), BYTES, Some(1.0)));
    let refusal = quotas.alter(&entry("user=late", &[(BYTES.name(), Some(1.0))])).unwrap_err();
    assert_eq!(refusal.code, ErrorCode::POLICY_VIOLATION);
    set(&mut quotas, "user=0", BYTES, Some(2.0));
    set(&mut quotas, "user=1", BYTES, None);
    set(&mut quotas, "user=late", BYTES, Some(1.0));
}

#[test]
fn only_real_changes_are_recorded_and_they_rebuild_the_table() {
    let mut quotas = Quotas::default();
    set(&mut quotas, "user=ann", Key::RequestTime, Some(0.5));
    set(&mut quotas, "user=ann", BYTES, Some(9.0));
    let same = [("request_percentage", Some(0.5)), ("consumer_byte_rate", None), ("unknown", None)];
    assert_eq!(quotas.alter(&entry("user=ann", &same)).unwrap(), []);

    let mut rebuilt = Quotas::default();
    quotas.changes().for_each(|change| rebuilt.apply(&change));
    assert_eq!(rebuilt, quotas);

    let before = quotas.clone();
    assert!(quotas.is_clone_of(&before));
    set(&mut quotas, "user=ann", Key::RequestTime, None);
    assert!(!quotas.is_clone_of(&before) && !quotas.is_empty());
    set(&mut quotas, "user=ann", BYTES, None);
    assert!(quotas.is_empty());
}

#[test]
fn filters_match_as_in_kafka() {
    let all = ["user", "user=ann", "client-id=app", "user=ann,client-id", "user=ann,client-id=app", "ip=::1"];
    let mut quotas = Quotas::default();
    for text in all {
        set(&mut quotas, text, entity(text).keys()[0], Some(1.0));
    }
    type Component<'a> = (&'a str, i8, Option<&'a str>);
    let describe = |components: &[Component], strict| {
        let component = |&(kind, match_type, name): &Component| ComponentData {
            entity_type: kind.into(),
            match_type,
            r#match: name.map(String::from),
        };
        let components = components.iter().map(component).collect();
        let entries = quotas.describe(&DescribeClientQuotasRequest { components, strict });
        let places = entries.map_err(|error| error.code)?.into_iter().map(|entry| {
            let parts = entry.entity.iter().map(|it| (it.entity_type.as_str(), it.entity_name.as_deref()));
            let found = Entity::parse(parts).unwrap();
            all.iter().position(|text| entity(text) == found).unwrap()
        });
        Ok(places.collect::<Vec<_>>())
    };
    let (ann, any_user) = (("user", 0, Some("ann")), ("user", 2, None));
    assert_eq!(describe(&[], false), Ok(vec![0, 1, 2, 3, 4, 5]));
    assert_eq!(describe(&[], true), Ok(vec![]));
    assert_eq!(describe(&[ann], false), Ok(vec![1, 3, 4]));
    assert_eq!(describe(&[ann], true), Ok(vec![1]));
    assert_eq!(describe(&[any_user], true), Ok(vec![0, 1]));
    assert_eq!(describe(&[("user", 1, None)], false), Ok(vec![0]));
    assert_eq!(describe(&[any_user, ("client-id", 1, None)], true), Ok(vec![3]));
    assert_eq!(describe(&[("ip", 0, Some("0:0:0:0:0:0:0:1"))], true), Ok(vec![5]));

    assert_eq!(describe(&[("group", 2, None)], false), Err(ErrorCode::UNSUPPORTED_VERSION));
    let invalid: [&[Component]; 6] = [
        &[("", 2, None)],
        &[ann, any_user],
        &[ann, ("ip", 2, None)],
        &[("user", 0, None)],
        &[("user", 1, Some("ann"))],
        &[("user", 3, None)],
    ];
    for components in invalid {
        assert_eq!(describe(components, false), Err(ErrorCode::INVALID_REQUEST), "{components:?}");
    }
}

#[test]
fn a_new_rate_never_prolongs_a_debt() {
    let seconds = Duration::from_secs;
    let terms = |rate| Terms::saving(rate, Duration::ZERO);
    let mut bucket = Bucket::new(terms(100.0));
    assert_eq!(bucket.charge(1000.0, seconds(0)), seconds(10));
    bucket.set_terms(terms(200.0), seconds(2));
    assert_eq!(bucket.wait(seconds(2)), seconds(4));
    bucket.set_terms(terms(25.0), seconds(2));
    assert_eq!(bucket.wait(seconds(2)), seconds(4));
    bucket.forgive(seconds(1));
    assert!(!bucket.is_rested(seconds(2)) && bucket.is_rested(seconds(3)));
}

#[test]
fn the_smallest_rate_gives_a_wait_that_a_response_can_carry() {
    let mut bucket = Bucket::new(Terms::saving(f64::MIN_POSITIVE, Duration::from_secs(1)));
    assert_eq!(bucket.charge(1e9, Duration::ZERO).as_millis(), i32::MAX as u128);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    /// Each connection sends again a round trip after its wait. A long rest beforehand earns nothing.
    #[test]
    fn greedy_connections_stay_within_a_tenth_of_their_quota_and_take_turns(
        connections in 1..=12usize,
        size in 2_000..=16_000u32,
        round_trip_us in 0..2_000u64,
        seconds in 5..30u64,
    ) {
        const RATE: f64 = 1e6;
        let mut bucket = Bucket::new(Terms::saving(RATE, Duration::from_millis(250)));
        let start = Duration::from_secs(3600);
        let mut senders = vec![(start, 0u32); connections];
        while let Some((at, sent)) = senders.iter_mut().min().filter(|(at, _)| (*at - start).as_secs() < seconds) {
            *at += bucket.charge(size.into(), *at) + Duration::from_micros(round_trip_us);
            *sent += 1;
        }
        let sent = || senders.iter().map(|(_, sent)| f64::from(sent * size));
        let total: f64 = sent().sum();
        prop_assert!((0.9..=1.1).contains(&(total / RATE / seconds as f64)), "{total}");
        prop_assert!(sent().all(|own| own >= 0.9 * total / connections as f64), "{senders:?}");
    }
}
