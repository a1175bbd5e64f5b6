//! The indexed ACLs against a plain list, and the rules that a list would not show.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::sync::Arc;

use kasen_acl::{Acl, Acls, Filter, MAX_ACLS, MAX_FIELD_BYTES, PatternFilter, Subject};
use kasen_wire::ErrorCode;
use kasen_wire::access::Operation::{self, *};
use kasen_wire::access::PatternType::{self, Literal, Prefixed};
use kasen_wire::access::Permission::{self, Allow, Deny};
use kasen_wire::access::ResourceType::{Cluster, Group, Topic};
use kasen_wire::access::{ANY, MATCH};
use kasen_wire::messages::create_acls_request::AclCreation;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

const NAME: &str = "[abé*]{1,3}";
const PRINCIPALS: &[&str] = &["User:a", "User:ab", "User:*", "Group:*"];
const OPERATIONS: &[Operation] = &[All, Read, Write, Describe, DescribeConfigs, AlterConfigs];
const ADDRESSES: &[&str] = &["10.0.0.1", "10.0.1.1", "::ffff:10.0.0.1", "::1", "2001:db8::a"];
/// Each host, and the places in `ADDRESSES` of the callers that it covers.
const HOSTS: &[(&str, &[usize])] = &[
    ("*", &[0, 1, 2, 3, 4]),
    ("10.0.0.1", &[0, 2]),
    ("10.0.0.1/32", &[0, 2]),
    ("010.0.0.77/24", &[0, 2]),
    ("10.0.1.0/24", &[1]),
    ("0.0.0.0/0", &[0, 1, 2]),
    ("0:0:0:0:0:0:0:1", &[3]),
    ("2001:db8:0:0:0:0:0:a", &[4]),
    ("2001:DB8::/32", &[4]),
    ("::/0", &[3, 4]),
    ("::1", &[]),
    ("2001:DB8:0:0:0:0:0:A", &[]),
    ("0:0:0:0:0:ffff:a00:1", &[]),
    ("localhost", &[]),
];

fn any_acl() -> impl Strategy<Value = Acl> {
    let host = prop_oneof![Just("*"), select(HOSTS).prop_map(|(host, _)| host)];
    let resource = (select(&[Topic, Group][..]), NAME, select(PatternType::ALL));
    (resource, select(PRINCIPALS), host, select(OPERATIONS), select(Permission::ALL)).prop_map(
        |((kind, name, pattern), principal, host, operation, permission)| Acl {
            principal: principal.into(),
            host: host.into(),
            kind,
            name,
            pattern,
            operation,
            permission,
        },
    )
}

fn applies_to(acl: &Acl, name: &str) -> bool {
    if acl.pattern == Prefixed { name.starts_with(&acl.name) } else { acl.name == name || acl.name == "*" }
}

struct Model<'a> {
    /// Those of topics.
    acls: Vec<&'a Acl>,
    who: Subject<'a>,
    address: usize,
}

impl Model<'_> {
    fn own(&self, permission: Permission, operations: &[Operation]) -> Vec<&Acl> {
        let is_own = |acl: &&Acl| {
            HOSTS.iter().any(|(host, covered)| acl.host == *host && covered.contains(&self.address))
                && [self.who.principal, "User:*"].contains(&&*acl.principal)
                && acl.permission == permission
                && (acl.operation == All || operations.contains(&acl.operation))
        };
        self.acls.iter().copied().filter(is_own).collect()
    }

    fn allows(&self, operation: Operation, name: &str) -> bool {
        let granting = match operation {
            Describe => vec![Describe, Read, Write, Delete, Alter],
            DescribeConfigs => vec![DescribeConfigs, AlterConfigs],
            _ => vec![operation],
        };
        let any = |acls: &[&Acl]| acls.iter().any(|acl| applies_to(acl, name));
        match any(&self.acls) {
            true => any(&self.own(Allow, &granting)) && !any(&self.own(Deny, &[operation])),
            false => self.who.allow_if_no_acl,
        }
    }

    fn allows_some(&self, operation: Operation) -> bool {
        let (grants, denials) = (self.own(Allow, &[operation]), self.own(Deny, &[operation]));
        let has =
            |acls: &[&Acl], name: &str| acls.iter().any(|acl| acl.pattern == Literal && acl.name == name);
        let survives = |grant: &&Acl| {
            let is_named = grant.pattern == Literal && has(&denials, &grant.name);
            let is_covered = denials.iter().any(|it| it.pattern == Prefixed && applies_to(it, &grant.name));
            !is_named && !is_covered
        };
        self.allows(operation, "hardcode")
            || (!has(&denials, "*") && (has(&grants, "*") || grants.iter().any(survives)))
    }
}

fn table<'a>(acls: impl IntoIterator<Item = &'a Acl>) -> Acls {
    let mut table = Acls::default();
    acls.into_iter().for_each(|acl| table.insert(&Arc::new(acl.clone())));
    table
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(6), failure_persistence: None, ..Default::default() })]

    #[test]
    fn checks_agree_with_a_list_before_and_after_deletions(
        created in prop::collection::vec(any_acl(), 1..60),
        deleted in prop::collection::vec(any::<Index>(), 0..60),
        questions in prop::collection::vec(
            (select(&PRINCIPALS[..2]), 0..ADDRESSES.len(), any::<bool>(), select(&OPERATIONS[1..]), "[abé*]{0,4}"),
            30,
        ),
    ) {
        let (before, mut kept) = (table(&created), BTreeSet::from_iter(&created));
        let mut after = before.clone();
        for acl in deleted.iter().map(|place| place.get(&created)) {
            after.remove(acl);
            kept.remove(acl);
        }
        prop_assert_eq!(&after, &table(kept.iter().copied()));
        prop_assert_eq!(after.is_clone_of(&before), deleted.is_empty());
        for (acls, list) in [(before, BTreeSet::from_iter(&created)), (after, kept)] {
            for &(principal, address, allow_if_no_acl, operation, ref name) in &questions {
                let who = Subject { principal, address: ADDRESSES[address].parse().unwrap(), allow_if_no_acl };
                let model = Model { acls: list.iter().copied().filter(|acl| acl.kind == Topic).collect(), who, address };
                prop_assert_eq!(acls.allows(who, operation, Topic, name), model.allows(operation, name));
                prop_assert_eq!(acls.allows_some(who, operation, Topic), model.allows_some(operation));
            }
        }
    }

    #[test]
    fn filters_find_what_a_list_would(
        created in prop::collection::btree_set(any_acl(), 1..60),
        wishes in prop::collection::vec((any_acl(), any::<[bool; 6]>(), 0..3), 30),
    ) {
        let acls = table(&created);
        for (like, given, pattern) in wishes {
            let filter = Filter {
                kind: given[0].then_some(like.kind),
                name: given[1].then(|| like.name.clone()),
                principal: given[2].then(|| like.principal.clone()),
                host: given[3].then(|| like.host.clone()),
                operation: given[4].then_some(like.operation),
                permission: given[5].then_some(like.permission),
                pattern: [PatternFilter::Any, PatternFilter::Match, PatternFilter::Only(like.pattern)][pattern as usize],
            };
            let expected = created.iter().filter(|acl| {
                let same = [
                    acl.kind == like.kind,
                    if pattern == 1 { applies_to(acl, &like.name) } else { acl.name == like.name },
                    acl.principal == like.principal,
                    acl.host == like.host,
                    acl.operation == like.operation,
                    acl.permission == like.permission,
                ];
                given.iter().zip(same).all(|(given, same)| same || !given) && (pattern < 2 || acl.pattern == like.pattern)
            });
            let mut found = acls.find([&filter]).unwrap().remove(0);
            found.sort();
            prop_assert_eq!(Vec::from_iter(found.iter().map(Arc::as_ref)), Vec::from_iter(expected));
        }
    }
}

fn creation(change: impl FnOnce(&mut AclCreation)) -> AclCreation {
    let mut creation = AclCreation {
        resource_type: Topic.code(),
        resource_name: "orders".into(),
        resource_pattern_type: Literal.code(),
        principal: "User:a".into(),
        host: "*".into(),
        operation: Read.code(),
        permission_type: Allow.code(),
    };
    change(&mut creation);
    creation
}

fn parsed(change: impl FnOnce(&mut AclCreation)) -> Acl {
    Acl::parse(&creation(change)).unwrap()
}

const USER_A: Subject = Subject {
    principal: "User:a",
    address: IpAddr::V4(std::net::Ipv4Addr::LOCALHOST),
    allow_if_no_acl: false,
};

#[test]
fn only_kafkas_operations_imply_others() {
    for &granted in Operation::ALL {
        let acls = table([&parsed(|it| it.operation = granted.code())]);
        let allowed =
            Operation::ALL.iter().copied().filter(|&asked| acls.allows(USER_A, asked, Topic, "orders"));
        let expected = match granted {
            All => Operation::ALL.to_vec(),
            Read | Write | Delete | Alter => vec![granted, Describe],
            AlterConfigs => vec![DescribeConfigs, granted],
            _ => vec![granted],
        };
        assert_eq!(Vec::from_iter(allowed), expected);
    }
}

#[test]
fn an_acl_that_is_not_definite_and_well_formed_is_refused() {
    let mut faulty = vec![
        creation(|it| it.resource_type = ANY),
        creation(|it| it.resource_type = Cluster.code()),
        creation(|it| it.resource_pattern_type = MATCH),
        creation(|it| it.operation = ANY),
        creation(|it| it.operation = 99),
        creation(|it| it.permission_type = ANY),
        creation(|it| it.resource_name.clear()),
        creation(|it| it.resource_name = "x".repeat(MAX_FIELD_BYTES + 1)),
        creation(|it| it.principal = "alice".into()),
    ];
    let hosts =
        ["", "/", "10.0.0.0/33", "10.0.0/8", "256.0.0.0/8", "10.0.0.0/+8", "::/129", "::ffff:1.2.3.4/24"];
    faulty.extend(hosts.map(|host| creation(|it| it.host = host.into())));
    for asked in faulty {
        assert_eq!(
            Acl::parse(&asked).map_err(|error| error.code),
            Err(ErrorCode::INVALID_REQUEST),
            "{asked:?}"
        );
    }
}

#[test]
fn the_deepest_index_fits_a_stack() {
    let nested = |length| Acl { name: "x".repeat(length), pattern: Prefixed, ..parsed(|_| {}) };
    let all = Vec::from_iter((1..=MAX_FIELD_BYTES).map(nested));
    let mut acls = table(&all);
    acls.remove(&all[0]);
    assert!(!acls.allows(USER_A, Read, Topic, "x"));
    assert!(acls.allows(USER_A, Read, Topic, &"x".repeat(2 * MAX_FIELD_BYTES)));
}

#[test]
fn the_count_the_text_and_the_work_of_filters_are_limited() {
    for (width, most) in [(1, MAX_ACLS), (MAX_FIELD_BYTES - "User:a*".len(), 32 << 10)] {
        let numbered = |number: usize| Arc::new(parsed(|it| it.resource_name = format!("{number:<width$}")));
        let mut acls = Acls::default();
        (1..most).for_each(|number| acls.insert(&numbered(number)));
        acls.check_room_for(&numbered(0)).unwrap();
        acls.insert(&numbered(0));
        assert_eq!(acls.check_room_for(&numbered(most)).unwrap_err().code, ErrorCode::POLICY_VIOLATION);
        assert_eq!(acls.find([&Filter::default()]).unwrap()[0].len(), most);
        assert_eq!(acls.find(&vec![Filter::default(); 4]).unwrap_err().code, ErrorCode::INVALID_REQUEST);
        acls.remove(&numbered(1));
        acls.check_room_for(&numbered(most)).unwrap();
    }
}
