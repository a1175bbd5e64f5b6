package main

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/scram"
)

type franz struct {
	// cluster holds the options that lead to it.
	cluster []kgo.Opt
	admin   *kadm.Client
}

func newFranz(address string) (library, error) {
	login, err := readLogin()
	if err != nil {
		return nil, err
	}
	f := franz{cluster: []kgo.Opt{kgo.SeedBrokers(address)}}
	if login != nil {
		mechanism := scram.Auth{User: login.user, Pass: login.password}.AsSha512Mechanism()
		f.cluster = append(f.cluster, kgo.DialTLSConfig(login.tls), kgo.SASL(mechanism))
	}
	// The admin client answers from cached metadata of this age.
	client, err := f.newClient(kgo.MetadataMinAge(10 * time.Millisecond))
	f.admin = kadm.NewClient(client)
	return f, err
}

func (f franz) newClient(options ...kgo.Opt) (*kgo.Client, error) {
	return kgo.NewClient(slices.Concat(f.cluster, options)...)
}

func (franz) errorCode(err error) any {
	if known, ok := errors.AsType[*kerr.Error](err); ok {
		return known.Code
	}
	return nil
}

func (f franz) produce(r request) ([]int64, error) {
	acks := map[int16]kgo.Acks{0: kgo.NoAck(), 1: kgo.LeaderAck(), -1: kgo.AllISRAcks()}
	codecs := map[string]kgo.CompressionCodec{
		"none":   kgo.NoCompression(),
		"gzip":   kgo.GzipCompression(),
		"snappy": kgo.SnappyCompression(),
		"lz4":    kgo.Lz4Compression(),
		"zstd":   kgo.ZstdCompression(),
	}
	options := []kgo.Opt{
		kgo.RequiredAcks(acks[r.Acks]),
		kgo.ProducerBatchCompression(codecs[r.Codec]),
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.AllowAutoTopicCreation(),
		kgo.MetadataMinAge(100 * time.Millisecond),
	}
	if !r.Idempotent {
		options = append(options, kgo.DisableIdempotentWrite())
	}
	client, err := f.newClient(options...)
	if err != nil {
		return nil, err
	}
	defer client.Close()
	return sendFranz(client, r)
}

func sendFranz(client *kgo.Client, r request) ([]int64, error) {
	var records []*kgo.Record
	for _, each := range r.Records {
		sent := &kgo.Record{
			Topic:     r.Topic,
			Partition: each.Partition,
			Timestamp: time.UnixMilli(each.Timestamp),
			Key:       bytesOf(each.Key),
			Value:     bytesOf(each.Value),
		}
		for _, header := range each.Headers {
			sent.Headers = append(sent.Headers, kgo.RecordHeader{Key: header[0], Value: []byte(header[1])})
		}
		records = append(records, sent)
	}
	err := client.ProduceSync(context.Background(), records...).FirstErr()
	var offsets []int64
	for _, sent := range records {
		offsets = append(offsets, sent.Offset)
	}
	return offsets, err
}

type franzTransactor struct{ client *kgo.Client }

func (f franz) transactional(id string) (transactor, error) {
	client, err := f.newClient(kgo.TransactionalID(id), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	return franzTransactor{client}, err
}

func (t franzTransactor) begin(r request) error {
	if err := t.client.BeginTransaction(); err != nil {
		return err
	}
	_, err := sendFranz(t.client, r)
	return err
}

func (franzTransactor) sendOffset(request) error {
	return errors.New("franz-go sends only the offsets that the same client has consumed")
}

func (t franzTransactor) end(commit bool) error {
	return t.client.EndTransaction(context.Background(), kgo.TransactionEndTry(commit))
}

func (f franz) consume(ctx context.Context, r request) error {
	report := func(event string) func(context.Context, *kgo.Client, map[string][]int32) {
		return func(_ context.Context, _ *kgo.Client, changed map[string][]int32) {
			emit(event, object{"member": r.Member, "partitions": append([]int32{}, changed[r.Topic]...)})
		}
	}
	balancer := kgo.RangeBalancer()
	if r.Cooperative || r.Modern {
		balancer = kgo.CooperativeStickyBalancer()
	}
	options := []kgo.Opt{
		kgo.ConsumerGroup(r.Group),
		kgo.ConsumeTopics(r.Topic),
		kgo.Balancers(balancer),
		kgo.DisableAutoCommit(),
		kgo.MetadataMinAge(100 * time.Millisecond),
		kgo.HeartbeatInterval(100 * time.Millisecond),
		kgo.FetchMaxWait(100 * time.Millisecond),
		kgo.FetchMaxPartitionBytes(65_536),
		kgo.OnPartitionsAssigned(report("assigned")),
		kgo.OnPartitionsRevoked(report("revoked")),
		kgo.OnPartitionsLost(report("revoked")),
	}
	if r.Modern {
		options = append(options, kgo.ServerSideBalancer())
	}
	if r.Isolation == "read_committed" {
		options = append(options, kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	}
	if r.Instance != "" {
		options = append(options, kgo.InstanceID(r.Instance))
	}
	client, err := f.newClient(options...)
	if err != nil {
		return err
	}
	defer client.Close()

	for {
		fetches := client.PollFetches(ctx)
		if ctx.Err() != nil {
			return nil
		}
		if err := errors.Join(fetches.Err(), client.CommitUncommittedOffsets(context.Background())); err != nil {
			return err
		}
		records := []record{}
		for read := range fetches.RecordsAll() {
			headers := [][2]string{}
			for _, header := range read.Headers {
				headers = append(headers, [2]string{header.Key, string(header.Value)})
			}
			time := read.Timestamp.UnixMilli()
			records = append(records, record{read.Partition, read.Offset, time, textOf(read.Key), textOf(read.Value), headers})
		}
		emit("consumed", object{"member": r.Member, "records": records})
	}
}
