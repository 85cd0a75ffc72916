package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"github.com/shareq-go/shareq/internal/idle"
)

// The cluster's users. Each one's password is its name.
const (
	adminUser  = "admin"
	workerUser = "worker"
)

// brokerSettings make every connection authenticate again each few seconds, and
// let a topic be closed to the workers alone.
var brokerSettings = []string{
	"listener.security.protocol.map=PLAINTEXT:SASL_PLAINTEXT,CONTROLLER:PLAINTEXT",
	"inter.broker.listener.name=PLAINTEXT",
	"sasl.enabled.mechanisms=PLAIN",
	"sasl.mechanism.inter.broker.protocol=PLAIN",
	`listener.name.plaintext.plain.sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required username="admin" password="admin" user_admin="admin" user_worker="worker";`,
	"listener.name.plaintext.plain.connections.max.reauth.ms=10000",
	"authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer",
	"super.users=User:admin;User:ANONYMOUS",
	"log.cleaner.dedupe.buffer.size=16777216",
	"log.cleaner.backoff.ms=2000",
	"log.retention.check.interval.ms=10000",
	"group.initial.rebalance.delay.ms=0",
}

// cluster is real Kafka, run by scripts/kafka.
type cluster struct {
	dir     string
	port    int
	brokers []string // node N is at index N-1
	client  *kgo.Client
	admin   *kadm.Client
}

func newCluster(dir string, port, nodes int) *cluster {
	c := &cluster{dir: filepath.Join(dir, "kafka"), port: port}
	for i := range nodes {
		c.brokers = append(c.brokers, "127.0.0.1:"+strconv.Itoa(port+i))
	}
	return c
}

func (c *cluster) script(ctx context.Context, args ...string) error {
	cmd := exec.CommandContext(ctx, "scripts/kafka", args...)
	cmd.Env = append(os.Environ(), "KAFKA_PORT="+strconv.Itoa(c.port), "KAFKA_DIR="+c.dir, "KAFKA_HEAP=512m",
		"JAVA_TOOL_OPTIONS=-XX:TieredStopAtLevel=1 -XX:+UseSerialGC") // quick to start on few cores
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("scripts/kafka %s: %w\n%s", args[0], err, out)
	}
	return nil
}

func (c *cluster) up(ctx context.Context) (err error) {
	if err := c.script(ctx, append([]string{"up", strconv.Itoa(len(c.brokers))}, brokerSettings...)...); err != nil {
		return err
	}
	if c.client, err = c.newClient(); err != nil {
		return err
	}
	c.admin = kadm.NewClient(c.client)
	return c.createACLs(ctx, kadm.NewACLs().Allow("User:"+workerUser).Topics("*").Groups("*").Clusters().Operations(kadm.OpAll))
}

func (c *cluster) newClient(opts ...kgo.Opt) (*kgo.Client, error) {
	return kgo.NewClient(append(opts, kgo.SeedBrokers(c.brokers...), adminLogin(),
		kgo.MetadataMinAge(250*time.Millisecond), kgo.MetadataMaxAge(2*time.Second))...)
}

func adminLogin() kgo.Opt {
	return kgo.SASL(plain.Auth{User: adminUser, Pass: adminUser}.AsMechanism())
}

// down leaves only the brokers' logs.
func (c *cluster) down() error {
	if c.client != nil {
		c.client.Close()
	}
	for i := range c.brokers {
		c.keepLog(i + 1)
	}
	return c.script(context.Background(), "down")
}

func (c *cluster) keepLog(node int) {
	kept := fmt.Sprintf("%d-until-%s.log", node, time.Now().Format("150405"))
	_ = os.Rename(filepath.Join(c.dir, strconv.Itoa(node), "log"), filepath.Join(c.dir, kept)) // it may never have started
}

// restart ends a broker by "stop" or "kill", and returns once it is in sync again.
func (c *cluster) restart(ctx context.Context, how string, node int) error {
	if err := c.script(ctx, how, strconv.Itoa(node)); err != nil {
		return err
	}
	c.keepLog(node)
	if err := c.script(ctx, "start", strconv.Itoa(node)); err != nil {
		return err
	}
	return persist(ctx, func(ctx context.Context) error {
		topics, err := c.admin.ListTopicsWithInternal(ctx)
		topics.EachPartition(func(p kadm.PartitionDetail) {
			if len(p.ISR) < len(p.Replicas) {
				err = fmt.Errorf("%s/%d is not in sync", p.Topic, p.Partition)
			}
		})
		return err
	})
}

func (c *cluster) createACLs(ctx context.Context, acls *kadm.ACLBuilder) error {
	return persist(ctx, func(ctx context.Context) error {
		results, err := c.admin.CreateACLs(ctx, acls.ResourcePatternType(kadm.ACLPatternLiteral))
		for _, result := range results {
			err = errors.Join(err, result.Err)
		}
		return err
	})
}

func (c *cluster) deleteACLs(ctx context.Context, acls *kadm.ACLBuilder) error {
	return persist(ctx, func(ctx context.Context) error {
		results, err := c.admin.DeleteACLs(ctx, acls)
		for _, result := range results {
			err = errors.Join(err, result.Err)
		}
		return err
	})
}

func (c *cluster) setFetchQuota(ctx context.Context, op kadm.AlterClientQuotaOp) error {
	op.Key = "consumer_byte_rate"
	entry := kadm.AlterClientQuotaEntry{Entity: kadm.ClientQuotaEntity{{Type: "user", Name: new(workerUser)}}, Ops: []kadm.AlterClientQuotaOp{op}}
	return persist(ctx, func(ctx context.Context) error {
		results, err := c.admin.AlterClientQuotas(ctx, []kadm.AlterClientQuotaEntry{entry})
		for _, result := range results {
			err = errors.Join(err, result.Err)
		}
		return err
	})
}

// moveLeaders hands every partition, the coordinators' too, to another replica.
func (c *cluster) moveLeaders(ctx context.Context) error {
	var topics kadm.TopicDetails
	err := persist(ctx, func(ctx context.Context) (err error) {
		topics, err = c.admin.ListTopicsWithInternal(ctx)
		return errors.Join(err, topics.Error())
	})
	if err != nil {
		return err
	}
	var order kadm.AlterPartitionAssignmentsReq
	topics.EachPartition(func(p kadm.PartitionDetail) {
		replicas := slices.Concat(p.Replicas[1:], p.Replicas[:1])
		if replicas[0] == p.Leader {
			replicas = append(replicas[1:], replicas[0])
		}
		order.Assign(p.Topic, p.Partition, replicas)
	})
	return persist(ctx, func(ctx context.Context) error {
		assigned, err := c.admin.AlterPartitionAssignments(ctx, order)
		if err := errors.Join(err, assigned.Error()); err != nil {
			return err
		}
		_, err = c.admin.ElectLeaders(ctx, kadm.ElectPreferredReplica, topics.TopicsSet())
		return err
	})
}

// patience bounds every wait for something that must happen.
var patience = 2 * time.Minute

// persist repeats try until it succeeds, since another fault may be in its way.
func persist(ctx context.Context, try func(context.Context) error) error {
	for deadline := time.Now().Add(patience); ; {
		once, cancel := context.WithTimeout(ctx, 20*time.Second)
		err := try(once)
		cancel()
		if err == nil || time.Now().After(deadline) || !idle.Sleep(ctx, 250*time.Millisecond) {
			return err
		}
	}
}
