package admin

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Setting is one setting of a topic, group or broker.
type Setting struct {
	Value  string
	Chosen bool // set on this topic or group, not inherited
}

// Settings is a resource's settings by name.
type Settings map[string]Setting

// Int returns a setting's number, or 0.
func (s Settings) Int(name string) int {
	value, _ := strconv.Atoi(s[name].Value)
	return value
}

// ChosenNames returns those of the settings that are not inherited, in order.
func (s Settings) ChosenNames() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(s)), func(name string) bool { return !s[name].Chosen })
}

// TopicSettings describes a topic.
func TopicSettings(ctx context.Context, client *kgo.Client, topic string) (Settings, error) {
	settings, err := describe(ctx, client, kmsg.ConfigResourceTypeTopic, topic)
	return settings, MissingACL(err, "DescribeConfigs", "topic", topic)
}

// GroupSettings describes a group, which need not exist yet.
func GroupSettings(ctx context.Context, client *kgo.Client, group string) (Settings, error) {
	settings, err := describe(ctx, client, kmsg.ConfigResourceTypeGroupConfig, group)
	return settings, MissingACL(err, "DescribeConfigs", "group", group)
}

// BrokerSettings describes one of the brokers.
func BrokerSettings(ctx context.Context, client *kgo.Client) (Settings, error) {
	cluster, err := kadm.NewClient(client).BrokerMetadata(ctx)
	if err != nil {
		return nil, err
	}
	if len(cluster.Brokers) == 0 {
		return nil, errors.New("the cluster lists no brokers")
	}
	return describe(ctx, client, kmsg.ConfigResourceTypeBroker, strconv.Itoa(int(cluster.Brokers[0].NodeID)))
}

func describe(ctx context.Context, broker kmsg.Requestor, kind kmsg.ConfigResourceType, name string) (Settings, error) {
	req := kmsg.NewPtrDescribeConfigsRequest()
	req.Resources = []kmsg.DescribeConfigsRequestResource{{ResourceType: kind, ResourceName: name}}
	resp, err := req.RequestWith(ctx, broker)
	if err != nil {
		return nil, fmt.Errorf("describe the settings of %q: %w", name, err)
	}
	settings := Settings{}
	for _, resource := range resp.Resources {
		if err := ResponseError(resource.ErrorCode, resource.ErrorMessage); err != nil {
			return nil, fmt.Errorf("describe the settings of %q: %w", name, err)
		}
		for _, config := range resource.Configs {
			if config.Value != nil {
				chosen := config.Source == kmsg.ConfigSourceGroupConfig || config.Source == kmsg.ConfigSourceDynamicTopicConfig
				settings[config.Name] = Setting{*config.Value, chosen}
			}
		}
	}
	return settings, nil
}

// SetGroupSettings changes a group's settings and waits until every broker that
// answers has them, because each applies its own copy to a first fetch.
func SetGroupSettings(ctx context.Context, client *kgo.Client, group string, values map[string]string) error {
	var changes []kmsg.IncrementalAlterConfigsRequestResourceConfig
	for name, value := range values {
		changes = append(changes, kmsg.IncrementalAlterConfigsRequestResourceConfig{Name: name, Value: &value})
	}
	if err := alterGroup(ctx, client, group, changes); err != nil {
		return err
	}
	return settle(ctx, func() error {
		for _, broker := range client.DiscoveredBrokers() {
			// A broker that is down reads the change before it serves again.
			seen, err := describe(ctx, broker, kmsg.ConfigResourceTypeGroupConfig, group)
			for name, value := range values {
				if err == nil && seen[name].Value != value {
					return errNotYet
				}
			}
		}
		return ctx.Err()
	})
}

func alterGroup(ctx context.Context, client *kgo.Client, group string, changes []kmsg.IncrementalAlterConfigsRequestResourceConfig) error {
	req := kmsg.NewPtrIncrementalAlterConfigsRequest()
	req.Resources = []kmsg.IncrementalAlterConfigsRequestResource{{ResourceType: kmsg.ConfigResourceTypeGroupConfig, ResourceName: group, Configs: changes}}
	resp, err := req.RequestWith(ctx, client)
	if err == nil && len(resp.Resources) > 0 {
		err = ResponseError(resp.Resources[0].ErrorCode, resp.Resources[0].ErrorMessage)
	}
	if err != nil {
		return fmt.Errorf("change the settings of group %q: %w", group, err)
	}
	return nil
}

// SetTopicSetting changes one setting of a topic.
func SetTopicSetting(ctx context.Context, client *kgo.Client, topic, name, value string) error {
	altered, err := kadm.NewClient(client).AlterTopicConfigs(ctx, []kadm.AlterConfig{{Name: name, Value: &value}}, topic)
	if err == nil && len(altered) > 0 {
		err = altered[0].Err
	}
	if err != nil {
		return MissingACL(fmt.Errorf("change %s of topic %q: %w", name, topic, err), "AlterConfigs", "topic", topic)
	}
	return nil
}
