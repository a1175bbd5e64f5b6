//! Headers, gaps, and messages that lie about their sizes.

use bytes::Bytes;
use kasen_wire::messages::fetch_response::{FetchableTopicResponse, PartitionData};
use kasen_wire::messages::*;
use kasen_wire::*;

fn decode<M: Message>(bytes: &[u8], version: i16) -> Result<M, DecodeError> {
    M::decode(&mut Decoder::new(Bytes::copy_from_slice(bytes)), version)
}

#[test]
fn a_flexible_request_header_keeps_the_old_client_id_and_ends_with_tags() {
    let mut out = Encoder::default();
    encode_request(&mut out, 7, 3, "me", &ListGroupsRequest::default());
    assert_eq!(out.bytes, b"\0\0\0\x0e\0\x10\0\x03\0\0\0\x07\0\x02me\0\0");

    let mut input = Decoder::new(Bytes::from(out.bytes).slice(4..));
    let header =
        RequestHeader { api_key: 16, api_version: 3, correlation_id: 7, client_id: Some("me".into()) };
    assert_eq!(RequestHeader::decode(&mut input), Ok(header));
    assert_eq!(decode_request(&mut input, 3), Ok(ListGroupsRequest::default()));
    assert_eq!(decode_request::<ListGroupsRequest>(&mut input, 99), Err(DecodeError::UnsupportedVersion(99)));
}

#[test]
fn only_api_versions_has_no_tags_in_a_flexible_response_header() {
    let mut out = Encoder::default();
    encode_response::<HeartbeatRequest>(&mut out, 7, 4, &HeartbeatResponse::default());
    assert_eq!(out.bytes, b"\0\0\0\x0c\0\0\0\x07\0\0\0\0\0\0\0\0");
    out.clear();
    encode_response::<ApiVersionsRequest>(&mut out, 7, 4, &ApiVersionsResponse::default());
    assert_eq!(out.bytes, b"\0\0\0\x0c\0\0\0\x07\0\0\x01\0\0\0\0\0");
}

#[test]
fn a_refused_api_versions_request_is_answered_in_version_0() {
    let refusal = ApiVersionsResponse { error_code: ErrorCode::UNSUPPORTED_VERSION, ..Default::default() };
    let mut out = Encoder::default();
    encode_response::<ApiVersionsRequest>(&mut out, 7, 0, &refusal);
    assert_eq!(decode_response::<ApiVersionsRequest>(Bytes::from(out.bytes).slice(4..), 4), Ok((7, refusal)));
}

#[test]
fn filling_the_gaps_gives_the_same_frames_as_encoding_the_records() {
    const DATA: [u8; 300] = [7; 300];
    let encode = |version, records: Records| {
        let partitions = vec![PartitionData { records: Some(records), ..Default::default() }; 2];
        let responses = vec![FetchableTopicResponse { partitions, ..Default::default() }];
        let response = FetchResponse { responses, ..Default::default() };
        let mut out = Encoder::default();
        encode_response::<FetchRequest>(&mut out, 1, version, &response);
        encode_response::<FetchRequest>(&mut out, 2, version, &response);
        out
    };
    for version in ApiKey::Fetch.versions() {
        let Encoder { mut bytes, gaps, .. } = encode(version, Records::Elsewhere(DATA.len()));
        assert_eq!(gaps.len(), 4);
        for gap in gaps.iter().rev() {
            bytes.splice(gap.at..gap.at, DATA[..gap.length].iter().copied());
        }
        assert_eq!(bytes, encode(version, Bytes::from_static(&DATA).into()).bytes);
    }
}

#[test]
fn records_share_the_frame_and_other_bytes_do_not() {
    let frame = Bytes::from_static(b"\xff\xff\0\x01\0\0\0\0\0\0\0\x01\0\x01t\0\0\0\x01\0\0\0\0\0\0\0\x02ab");
    let mut request = ProduceRequest::decode(&mut Decoder::new(frame.clone()), 3).unwrap();
    let records = request.topic_data[0].partition_data[0].records.take().unwrap().into_bytes();
    assert_eq!(records.as_ptr_range(), frame[frame.len() - 2..].as_ptr_range());

    let frame = Bytes::from_static(b"\0\0\0\x02ab");
    let request = SaslAuthenticateRequest::decode(&mut Decoder::new(frame.clone()), 0).unwrap();
    assert!(!frame.as_ptr_range().contains(&request.auth_bytes.as_ptr()));
}

#[test]
fn bad_lengths_are_refused() {
    let long_name = [b"\x02\x81\x80\x02".as_slice(), &[b'a'; 0x8000], b"\0"].concat();
    let growing_name = [b"\0\0\0\x01\x2a\xab".as_slice(), &[0xff; 0x2aab]].concat();
    let cases: [(&str, i16, &[u8], DecodeError); 8] = [
        ("a string that is long once it is UTF-8", 0, &growing_name, DecodeError::StringTooLong),
        ("more items than bytes", 0, b"\x7f\xff\xff\xff", DecodeError::Truncated),
        ("the same, compact", 2, b"\xff\xff\xff\xff\x07", DecodeError::Truncated),
        ("a varint of 35 bits", 2, b"\xff\xff\xff\xff\x7f", DecodeError::Varint),
        ("an endless varint", 2, b"\x80\x80\x80\x80\x80\0", DecodeError::Varint),
        ("a null array", 0, b"\xff\xff\xff\xff", DecodeError::UnexpectedNull),
        ("a tagged field beyond the end", 2, b"\x01\x01\x09\x05a", DecodeError::Truncated),
        ("a long compact string", 2, &long_name, DecodeError::StringTooLong),
    ];
    for (name, version, bytes, error) in cases {
        assert_eq!(decode::<DeleteGroupsRequest>(bytes, version), Err(error), "{name}");
    }
}

#[test]
fn many_tiny_items_cannot_take_much_more_memory_than_their_frame() {
    let million_empty_names = [b"\x81\x80\x40".as_slice(), &vec![1; 1 << 20], b"\0"].concat();
    assert_eq!(decode::<DeleteGroupsRequest>(&million_empty_names, 2), Err(DecodeError::TooLarge));
}

#[test]
fn unknown_tags_are_skipped_and_known_ones_must_fit_their_size() {
    let response = decode::<ApiVersionsResponse>(b"\0\0\x01\0\0\0\0\x02\x03\x01\x01\x63\x02ab", 3).unwrap();
    assert!(response.zk_migration_ready);
    let padded = decode::<ApiVersionsResponse>(b"\0\0\x01\0\0\0\0\x01\x03\x02\x01\0", 3);
    assert_eq!(padded, Err(DecodeError::TaggedSize));
}

#[test]
fn none_is_written_as_empty_where_null_is_forbidden() {
    let request = MetadataRequest { topics: None, ..Default::default() };
    assert_eq!(request.to_versioned_bytes(0), b"\0\0\0\0\0\0".as_slice());
    assert_eq!(request.to_versioned_bytes(1), b"\0\x01\xff\xff\xff\xff".as_slice());
}

#[test]
fn an_overlong_string_is_cut_between_characters() {
    let response = FindCoordinatorResponse { error_message: Some("é".repeat(20_000)), ..Default::default() };
    let (_, decoded) = FindCoordinatorResponse::from_versioned_bytes(response.to_versioned_bytes(1)).unwrap();
    assert_eq!(decoded.error_message, Some("é".repeat(16_383)));
}

#[test]
fn a_subscription_from_the_future_is_read_as_far_as_it_is_known() {
    let subscription = ConsumerProtocolSubscription { topics: vec!["t".into()], ..Default::default() };
    let newer = [b"\0\x09".as_slice(), &subscription.to_versioned_bytes(3)[2..], b"more"].concat();
    assert_eq!(ConsumerProtocolSubscription::from_versioned_bytes(newer.into()), Ok((9, subscription)));
    let negative = ConsumerProtocolSubscription::from_versioned_bytes(Bytes::from_static(b"\xff\xff"));
    assert_eq!(negative, Err(DecodeError::UnsupportedVersion(-1)));
}
