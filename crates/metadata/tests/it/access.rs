//! ACLs, users and quotas: their level, their snapshots and their limits.

use kasen_acl::{Acl, Filter};
use kasen_metadata::{Decision, DecoyKey, Image, controller};
use kasen_wire::ErrorCode;
use kasen_wire::access::ScramMechanism::Sha256;
use kasen_wire::access::{Operation, PatternType, Permission, ResourceType, ScramCredential};
use kasen_wire::messages::alter_client_quotas_request::{EntityData, EntryData, OpData};

use crate::board::Board;
use crate::features::at_level;

pub fn acl(name: &str, permission: Permission) -> Acl {
    Acl {
        principal: "User:alice".into(),
        kind: ResourceType::Topic,
        name: name.into(),
        pattern: PatternType::Literal,
        host: "*".into(),
        operation: Operation::Read,
        permission,
    }
}

fn credential(seed: u8) -> ScramCredential {
    ScramCredential { salt: vec![seed], iterations: 4096, stored_key: vec![seed], server_key: vec![seed] }
}

/// `None` deletes.
pub fn set_user(image: &Image, user: &str, seed: Option<u8>) -> Decision<()> {
    controller::set_credential(image, user, Sha256, seed.map(credential), DecoyKey([seed.unwrap_or(0); 16]))
}

const CHANGES: [fn(&Image) -> Decision<()>; 3] = [
    |image| controller::create_acl(image, acl("orders", Permission::Allow)),
    |image| set_user(image, "alice", Some(1)),
    |image| {
        let entity = vec![EntityData { entity_type: "user".into(), entity_name: None }];
        let ops = vec![OpData { key: "producer_byte_rate".into(), value: 1000.0, remove: false }];
        controller::alter_quotas(image, &EntryData { entity, ops })
    },
];

fn from_snapshot(board: &Board) -> Image {
    let mut image = Image::default();
    board.image.to_records().iter().for_each(|record| image.apply(record));
    image
}

#[test]
fn each_needs_level_4_and_survives_a_snapshot() {
    for change in CHANGES {
        let refusal = at_level(3).commit(change).unwrap_err();
        assert_eq!(refusal.code, ErrorCode::UNSUPPORTED_VERSION);
        assert!(refusal.message.contains("kasen.version 4"), "{}", refusal.message);

        let mut board = at_level(4);
        board.commit(change).unwrap();
        assert_ne!(board.image, at_level(4).image);
        assert_eq!(from_snapshot(&board), board.image);
    }
}

#[test]
fn the_first_users_do_not_return_even_when_no_user_is_left() {
    let first = |image: &Image| {
        controller::create_first_users(image, &[("admin".into(), Sha256, credential(7))], DecoyKey([7; 16]))
    };
    let mut board = at_level(4);
    board.commit(first).unwrap();
    assert_eq!(board.image.users().credential("admin", Sha256), Some(&credential(7)));
    board.commit(|image| set_user(image, "admin", Some(8))).unwrap();
    board.commit(|image| set_user(image, "admin", None)).unwrap();

    let image = from_snapshot(&board);
    assert_eq!(first(&image).unwrap().0, []);
    assert_eq!(image.users().decoy_key(), Some(DecoyKey([7; 16])));
}

#[test]
fn one_request_deletes_at_most_10_000_acls() {
    let mut image = at_level(4).image;
    for number in 0..=10_000 {
        let (records, ()) =
            controller::create_acl(&image, acl(&number.to_string(), Permission::Allow)).unwrap();
        image.apply(&records[0]);
        if number == 9_999 {
            assert_eq!(controller::delete_acls(&image, [&Filter::default()]).unwrap().0.len(), 10_000);
        }
    }
    let refusal = controller::delete_acls(&image, [&Filter::default()]).unwrap_err();
    assert_eq!(refusal.code, ErrorCode::INVALID_REQUEST);
}
