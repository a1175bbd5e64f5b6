//! The requests with which `kasen bench` sets up and tidies away. None of them is timed.

use std::net::SocketAddr;

use anyhow::{Context, Result, bail};
use bytes::Bytes;
use kasen_wire::messages::list_offsets_response::{ListOffsetsPartitionResponse, ListOffsetsTopicResponse};
use kasen_wire::messages::metadata_response::{
    MetadataResponseBroker, MetadataResponsePartition, MetadataResponseTopic,
};
use kasen_wire::messages::{
    CreateTopicsRequest, DeleteTopicsRequest, ListOffsetsRequest, ListOffsetsResponse, MetadataRequest,
    MetadataResponse,
};
use kasen_wire::{ApiKey, Decoder, Encoder, Request, RequestHeader, decode_request, encode_response};

use crate::store::Store;

pub fn answer(key: ApiKey, frame: &[u8], store: &mut Store, address: SocketAddr) -> Result<Vec<u8>> {
    match key {
        ApiKey::CreateTopics => serve(frame, |request: CreateTopicsRequest| {
            for topic in request.topics {
                let is_synced = topic.configs.iter().any(|config| config.name == "flush.messages");
                store.create(&topic.name, topic.num_partitions, is_synced)?;
            }
            Ok(Default::default())
        }),
        ApiKey::DeleteTopics => serve(frame, |request: DeleteTopicsRequest| {
            request.topic_names.iter().try_for_each(|name| store.delete(name))?;
            Ok(Default::default())
        }),
        ApiKey::Metadata => serve(frame, |request| metadata(request, store, address)),
        ApiKey::ListOffsets => serve(frame, |request| end_offsets(request, store)),
        _ => bail!("the floor serves only `kasen bench`, which never sends {}", key.name()),
    }
}

fn serve<R: Request>(frame: &[u8], handle: impl FnOnce(R) -> Result<R::Response>) -> Result<Vec<u8>> {
    let mut input = Decoder::new(Bytes::copy_from_slice(frame));
    let header = RequestHeader::decode(&mut input)?;
    let response = handle(decode_request::<R>(&mut input, header.api_version)?)?;
    let mut output = Encoder::default();
    encode_response::<R>(&mut output, header.correlation_id, header.api_version, &response);
    Ok(output.bytes)
}

/// The one broker has the id 0, which is also every partition's leader by default.
fn metadata(request: MetadataRequest, store: &Store, address: SocketAddr) -> Result<MetadataResponse> {
    let name = request.topics.into_iter().flatten().find_map(|topic| topic.name).context("no topic")?;
    let partitions = (0..store.topic(&name)?.partitions.len() as i32)
        .map(|partition_index| MetadataResponsePartition { partition_index, ..Default::default() })
        .collect();
    let (host, port) = (address.ip().to_string(), address.port().into());
    Ok(MetadataResponse {
        brokers: vec![MetadataResponseBroker { host, port, ..Default::default() }],
        topics: vec![MetadataResponseTopic { name: Some(name), partitions, ..Default::default() }],
        ..Default::default()
    })
}

fn end_offsets(request: ListOffsetsRequest, store: &Store) -> Result<ListOffsetsResponse> {
    let name = request.topics.into_iter().next().context("no topic")?.name;
    let partitions = (0..)
        .zip(&store.topic(&name)?.partitions)
        .map(|(partition_index, partition)| ListOffsetsPartitionResponse {
            partition_index,
            offset: partition.end_offset(),
            ..Default::default()
        })
        .collect();
    Ok(ListOffsetsResponse {
        topics: vec![ListOffsetsTopicResponse { name, partitions }],
        ..Default::default()
    })
}
