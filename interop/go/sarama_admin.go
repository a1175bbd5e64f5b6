package main

import (
	"fmt"
	"maps"
	"slices"

	"github.com/IBM/sarama"
)

func (s saramaLibrary) administer(r request) (any, error) {
	switch r.Op {
	case "offset":
		return s.client.GetOffset(r.Topic, r.Partition, r.Time)
	case "cluster":
		found, _, err := s.admin.DescribeCluster()
		var brokers []string
		for _, broker := range found {
			brokers = append(brokers, fmt.Sprintf("%d@%s", broker.ID(), broker.Addr()))
		}
		return brokers, err
	case "create_topic":
		detail := sarama.TopicDetail{NumPartitions: r.Partitions, ReplicationFactor: -1, ConfigEntries: r.Configs}
		return nil, s.admin.CreateTopic(r.Topic, &detail, false)
	case "list_topics":
		topics, err := s.admin.ListTopics()
		return slices.AppendSeq([]string{}, maps.Keys(topics)), err
	case "describe_topic":
		topics, err := s.admin.DescribeTopics([]string{r.Topic})
		partitions := []object{}
		for _, topic := range topics {
			for _, p := range topic.Partitions {
				partitions = append(partitions, object{"partition": p.ID, "leader": p.Leader, "replicas": p.Replicas, "isr": p.Isr})
			}
		}
		return partitions, err
	case "grow_topic":
		return nil, s.admin.CreatePartitions(r.Topic, r.Partitions, nil, false)
	case "topic_configs":
		entries, err := s.admin.DescribeConfig(sarama.ConfigResource{Type: sarama.TopicResource, Name: r.Topic})
		configs := map[string]string{}
		for _, entry := range entries {
			configs[entry.Name] = entry.Value
		}
		return configs, err
	case "set_topic_configs":
		return nil, s.admin.AlterConfig(sarama.TopicResource, r.Topic, r.Configs, false)
	case "delete_records":
		return nil, s.admin.DeleteRecords(r.Topic, map[int32]int64{r.Partition: r.Offset})
	case "delete_topic":
		return nil, s.admin.DeleteTopic(r.Topic)
	case "list_groups":
		groups, err := s.admin.ListConsumerGroups()
		return slices.AppendSeq([]string{}, maps.Keys(groups)), err
	case "describe_group":
		return s.describeGroup(r.Group)
	case "committed":
		offsets, err := s.admin.ListConsumerGroupOffsets(r.Group, map[string][]int32{r.Topic: {r.Partition}})
		if err != nil {
			return nil, err
		}
		return offsets.GetBlock(r.Topic, r.Partition).Offset, nil
	case "set_committed":
		offsets := map[string]map[int32]sarama.OffsetAndMetadata{r.Topic: {r.Partition: {Offset: r.Offset, LeaderEpoch: -1}}}
		_, err := s.admin.AlterConsumerGroupOffsets(r.Group, offsets, nil)
		return nil, err
	case "delete_committed":
		return nil, s.admin.DeleteConsumerGroupOffset(r.Group, r.Topic, r.Partition)
	case "delete_group":
		return nil, s.admin.DeleteConsumerGroup(r.Group)
	}
	return nil, fmt.Errorf("unknown request %q", r.Op)
}

func (s saramaLibrary) describeGroup(group string) (object, error) {
	groups, err := s.admin.DescribeConsumerGroups([]string{group})
	if err != nil {
		return nil, err
	}
	assignments := [][]int32{}
	for _, member := range groups[0].Members {
		assignment, err := member.GetMemberAssignment()
		if err != nil {
			return nil, err
		}
		if assignment != nil {
			assignments = slices.AppendSeq(assignments, maps.Values(assignment.Topics))
		}
	}
	return object{"state": groups[0].State, "assignments": assignments}, nil
}
