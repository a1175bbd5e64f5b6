package main

import (
	"context"
	"errors"
	"time"

	"github.com/IBM/sarama"
)

type saramaLibrary struct {
	addresses []string
	// release is the Kafka release that sarama is told to assume; it picks API versions from it.
	release sarama.KafkaVersion
	login   *login
	client  sarama.Client
	admin   sarama.ClusterAdmin
}

func newSarama(release, address string) (_ library, err error) {
	s := saramaLibrary{addresses: []string{address}}
	if s.login, err = readLogin(); err != nil {
		return nil, err
	}
	switch release {
	case "default":
		s.release = sarama.DefaultVersion
	case "maximum":
		s.release = sarama.MaxVersion
	default:
		if s.release, err = sarama.ParseKafkaVersion(release); err != nil {
			return nil, err
		}
	}
	config := s.config()
	config.Metadata.AllowAutoTopicCreation = false
	if s.client, err = sarama.NewClient(s.addresses, config); err != nil {
		return nil, err
	}
	s.admin, err = sarama.NewClusterAdminFromClient(s.client)
	return s, err
}

func (s saramaLibrary) config() *sarama.Config {
	config := sarama.NewConfig()
	config.Version = s.release
	// The default of three tries may not outlast the creation of a topic on a busy machine.
	config.Metadata.Retry.Max = 100
	config.Metadata.Retry.Backoff = 100 * time.Millisecond
	if s.login != nil {
		config.Net.TLS.Enable, config.Net.TLS.Config = true, s.login.tls
		// By PLAIN, since sarama leaves SCRAM to its caller.
		config.Net.SASL.Enable, config.Net.SASL.User, config.Net.SASL.Password = true, s.login.user, s.login.password
	}
	return config
}

func (saramaLibrary) errorCode(err error) any {
	if code, ok := errors.AsType[sarama.KError](err); ok {
		return int16(code)
	}
	return nil
}

func encoderOf(text *string) sarama.Encoder {
	if text == nil {
		return nil
	}
	return sarama.StringEncoder(*text)
}

func (s saramaLibrary) producerConfig(acks sarama.RequiredAcks, idempotent bool) *sarama.Config {
	config := s.config()
	config.Net.MaxOpenRequests = 1
	config.Producer.RequiredAcks = acks
	config.Producer.Idempotent = idempotent
	config.Producer.Partitioner = sarama.NewManualPartitioner
	config.Producer.Return.Successes = true
	return config
}

func (s saramaLibrary) produce(r request) ([]int64, error) {
	config := s.producerConfig(sarama.RequiredAcks(r.Acks), r.Idempotent)
	if err := config.Producer.Compression.UnmarshalText([]byte(r.Codec)); err != nil {
		return nil, err
	}
	producer, err := sarama.NewSyncProducer(s.addresses, config)
	if err != nil {
		return nil, err
	}
	offsets, err := sendSarama(producer, r)
	return offsets, errors.Join(err, producer.Close())
}

func sendSarama(producer sarama.SyncProducer, r request) ([]int64, error) {
	var messages []*sarama.ProducerMessage
	for _, each := range r.Records {
		sent := &sarama.ProducerMessage{
			Topic:     r.Topic,
			Partition: each.Partition,
			Timestamp: time.UnixMilli(each.Timestamp),
			Key:       encoderOf(each.Key),
			Value:     encoderOf(each.Value),
		}
		for _, header := range each.Headers {
			sent.Headers = append(sent.Headers, sarama.RecordHeader{Key: []byte(header[0]), Value: []byte(header[1])})
		}
		messages = append(messages, sent)
	}
	err := producer.SendMessages(messages)
	if failures, ok := errors.AsType[sarama.ProducerErrors](err); ok {
		err = failures[0]
	}
	var offsets []int64
	for _, sent := range messages {
		offsets = append(offsets, sent.Offset)
	}
	return offsets, err
}

type saramaTransactor struct{ producer sarama.SyncProducer }

func (s saramaLibrary) transactional(id string) (transactor, error) {
	config := s.producerConfig(sarama.WaitForAll, true)
	config.Producer.Transaction.ID = id
	producer, err := sarama.NewSyncProducer(s.addresses, config)
	return saramaTransactor{producer}, err
}

func (t saramaTransactor) begin(r request) error {
	if err := t.producer.BeginTxn(); err != nil {
		return err
	}
	_, err := sendSarama(t.producer, r)
	return err
}

func (t saramaTransactor) sendOffset(r request) error {
	offsets := map[string][]*sarama.PartitionOffsetMetadata{r.Topic: {{Partition: r.Partition, Offset: r.Offset, LeaderEpoch: -1}}}
	return t.producer.AddOffsetsToTxn(offsets, r.Group)
}

func (t saramaTransactor) end(commit bool) error {
	if commit {
		return t.producer.CommitTxn()
	}
	return t.producer.AbortTxn()
}

func (s saramaLibrary) consume(ctx context.Context, r request) error {
	strategy := sarama.NewBalanceStrategyRange()
	if r.Cooperative {
		strategy = sarama.NewBalanceStrategyCooperativeSticky()
	}
	config := s.config()
	config.Consumer.Group.Rebalance.GroupStrategies = []sarama.BalanceStrategy{strategy}
	config.Consumer.Group.InstanceId = r.Instance
	config.Consumer.Group.Heartbeat.Interval = 100 * time.Millisecond
	config.Consumer.Offsets.Initial = sarama.OffsetOldest
	config.Consumer.Offsets.AutoCommit.Enable = false
	config.Consumer.MaxWaitTime = 100 * time.Millisecond
	config.Consumer.Fetch.Default = 65_536
	if r.Isolation == "read_committed" {
		config.Consumer.IsolationLevel = sarama.ReadCommitted
	}
	group, err := sarama.NewConsumerGroup(s.addresses, r.Group, config)
	if err != nil {
		return err
	}
	for ctx.Err() == nil {
		if err := group.Consume(ctx, []string{r.Topic}, saramaMember(r.Member)); err != nil && ctx.Err() == nil {
			return err
		}
	}
	return group.Close()
}

// A saramaMember is the handler of the member with that name.
type saramaMember string

func (saramaMember) Setup(sarama.ConsumerGroupSession) error   { return nil }
func (saramaMember) Cleanup(sarama.ConsumerGroupSession) error { return nil }

func (member saramaMember) ConsumeClaim(session sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	claimed := []int32{claim.Partition()}
	emit("assigned", object{"member": member, "partitions": claimed})
	defer emit("revoked", object{"member": member, "partitions": claimed})

	var records []record
	for read := range claim.Messages() {
		headers := [][2]string{}
		for _, header := range read.Headers {
			headers = append(headers, [2]string{string(header.Key), string(header.Value)})
		}
		time := read.Timestamp.UnixMilli()
		records = append(records, record{read.Partition, read.Offset, time, textOf(read.Key), textOf(read.Value), headers})
		if len(claim.Messages()) == 0 {
			session.MarkMessage(read, "")
			session.Commit()
			emit("consumed", object{"member": member, "records": records})
			records = nil
		}
	}
	return nil
}
