package main

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/inspect"
	"github.com/shareq-go/shareq/internal/admin"
	"github.com/shareq-go/shareq/internal/kafkalog"
	"github.com/shareq-go/shareq/internal/kafkatest"
	"github.com/shareq-go/shareq/internal/topology"
	"github.com/shareq-go/shareq/worker"
)

// scriptedUsers get their ACLs from the script that setup prints, one for each role.
var scriptedUsers = []string{"a-producer", "a-worker", "a-operator", "a-reader", "a-controller"}

func (c secureCluster) options(user string) []kgo.Opt {
	return []kgo.Opt{kgo.DialTLSConfig(&tls.Config{RootCAs: c.roots}), kgo.SASL(scram.Auth{User: user, Pass: password}.AsSha512Mechanism())}
}

// runScript has a shell expand the commands. Kafka's own tool takes seconds for each, so it carries them out only in a long test.
func (c secureCluster) runScript(t *testing.T, commands []string) {
	tools := t.TempDir()
	must(t, os.WriteFile(filepath.Join(tools, "kafka-acls.sh"), []byte("#!/bin/sh\necho \"$@\"\n"), 0o700))
	script := exec.CommandContext(t.Context(), "/bin/sh", "-ec", strings.Join(commands, "\n"))
	script.Env = []string{"PATH=" + tools}
	for _, user := range scriptedUsers {
		script.Env = append(script.Env, strings.ToUpper(user[2:])+"="+user)
	}
	expanded, err := script.Output()
	must(t, err)
	for line := range strings.Lines(string(expanded)) {
		words, rule := strings.Fields(line), kadm.NewACLs().AllowHosts("*").ResourcePatternType(kadm.ACLPatternLiteral)
		if os.Getenv("SHAREQ_TEST_LONG") != "" {
			c.Tool("", append([]string{"acls"}, words...)...)
			continue
		}
		values := map[string][]string{}
		for pair := range slices.Chunk(words[1:], 2) {
			values[pair[0]] = append(values[pair[0]], pair[1])
		}
		var operations []kadm.ACLOperation
		for _, name := range values["--operation"] {
			operation, err := kmsg.ParseACLOperation(name)
			must(t, err)
			operations = append(operations, operation)
		}
		rule.Allow(values["--allow-principal"]...).Operations(operations...).MaybeTopics(values["--topic"]...).MaybeGroups(values["--group"]...)
		if values["--resource-pattern-type"] != nil {
			rule.ResourcePatternType(kadm.ACLPatternPrefixed)
		}
		_, err := c.Admin.CreateACLs(t.Context(), rule)
		must(t, err)
	}
	c.set(acl{Role: "a-producer", Resource: "topic", Name: "last"}, true, "Describe") // the broker has those before it too
}

func (c secureCluster) eachRoleDoesItsWorkAndReadsNoMore(t *testing.T) {
	c.t = t
	ctx, names := t.Context(), topology.For("orders", "")
	operator := c.login("a-operator").with("SHAREQ_QUEUE=orders")
	scriptOf := func(login shell, wantsPrefix bool) []string {
		commands := decodeLines[struct {
			Commands []string `json:"acl_commands"`
		}](t, login.run("setup", "--dry-run", "--json"))[0].Commands
		if strings.Contains(strings.Join(commands, " "), "prefixed") != wantsPrefix {
			t.Errorf("a prefix is wanted: %v; the commands are %q", wantsPrefix, commands)
		}
		return commands
	}
	scriptOf(operator, false) // who cannot see what else a prefix would cover
	commands := scriptOf(shell{t: t}.with("SHAREQ_BROKERS="+c.Brokers[0], "SHAREQ_QUEUE=orders"), true)
	c.runScript(t, commands)
	operator.run("setup", "--partitions", "2")

	connect := func(user string) *kgo.Client {
		return kafkatest.Connect(t, []string{c.address}, c.options(user)...).Client
	}
	narrow := func(user string) *inspect.Inspector {
		in, err := inspect.New(inspect.Config{Brokers: []string{c.address}, KafkaOptions: c.options(user), Queue: names.Queue, StatusesOnly: true})
		must(t, err)
		t.Cleanup(in.Close)
		return in
	}
	t.Run("work", func(t *testing.T) {
		task := shareq.NewTask[int]("limited", shareq.WithSteps(time.Hour), shareq.WithConcurrency[int]("all", nil, 1))
		mux, ticks := shareq.NewMux(), make(chan struct{}, 999)
		task.Handle(mux, func(_ context.Context, job shareq.Job[int]) error {
			if job.Args == 0 {
				ticks <- struct{}{}
			}
			return job.SetResult(job.Args)
		})
		workMux(t, worker.Config{Brokers: []string{c.address}, KafkaOptions: c.options("a-worker"), Queue: names.Queue, Logger: slog.New(slog.DiscardHandler)}, mux)
		queue, err := shareq.NewQueue(connect("a-producer"), names.Queue)
		must(t, err)
		_, err = queue.Send(ctx, task.Spec(7, shareq.ID("now")), task.Spec(8, shareq.ID("later"), shareq.After(time.Hour)))
		must(t, err)

		reader, controller, all := narrow("a-reader"), narrow("a-controller"), inspect.Match{All: true}
		if job, err := reader.Await(ctx, "now"); err != nil || string(job.Result) != "7" {
			t.Errorf("the reader got %+v: %v", job, err)
		}
		if jobs, _, err := reader.Jobs(ctx, inspect.Filter{IDs: []string{"now", "never"}}, inspect.Page{}); err != nil || len(jobs) != 2 {
			t.Errorf("the reader listed %+v: %v", jobs, err)
		}
		if err := reader.Cancel(ctx, all); !errors.Is(err, shareq.ErrMissingACL) {
			t.Errorf("the reader's Cancel returned %v", err)
		}
		must(t, errors.Join(
			controller.Cancel(ctx, inspect.Match{ID: "later"}), controller.Pause(ctx, all), controller.Resume(ctx, all),
			controller.SetLimit(ctx, "all", "", 2), controller.ClearLimit(ctx, "all", ""), controller.SetWeight(ctx, "acme", 2),
			controller.PutSchedule(ctx, "tick", shareq.Every(time.Second), task.Spec(0)),
		))
		kafkatest.Receive(t, "a tick", ticks)
		must(t, controller.DeleteSchedule(ctx, "tick"))
		if job, err := controller.Await(ctx, "later"); err != nil || job.State != inspect.JobCancelled {
			t.Errorf("the controller got %+v: %v", job, err)
		}
		if report := operator.run("doctor"); strings.Contains(report, "ACL") {
			t.Errorf("the doctor found:\n%s", report)
		}
	})

	statuses := []string{names.Control, names.Status}
	for user, want := range map[string][]string{
		"a-producer": nil, "a-reader": statuses, "a-controller": statuses,
		"a-worker": {names.Queue, names.Retry, names.Timers, names.Control, names.Gates},
	} {
		var readable []string
		client := connect(user)
		for _, topic := range names.Topics() {
			_, err := admin.CheckTopic(ctx, client, topic.Name, kmsg.ACLOperationRead)
			if err == nil {
				readable = append(readable, topic.Name)
			} else if !admin.Denied(err) {
				t.Fatal(err)
			}
		}
		if !slices.Equal(readable, want) {
			t.Errorf("%s may read %q, want %q", user, readable, want)
		}
	}
	for record, err := range kafkalog.Topic(ctx, connect("a-controller"), names.Queue) {
		if !admin.Denied(err) {
			t.Errorf("the controller has read %v: %v", record, err)
		}
	}

	operator.expect(1, "Describe on the cluster", "teardown", names.Queue, "--yes")
	_, err := c.Admin.CreateACLs(ctx, kadm.NewACLs().Allow("User:a-operator").Clusters().ResourcePatternType(kadm.ACLPatternLiteral).Operations(kadm.OpDescribe))
	must(t, err)
	c.set(acl{Role: "a-operator", Resource: "group", Name: "*"}, true, "Describe", "Delete")
	tearsDown := func(text string) {
		kafkatest.Eventually(t, "teardown says "+text, func() bool {
			got := operator.try("teardown", names.Queue, "--yes", "--discard-jobs")
			return strings.Contains(got.stdout+got.stderr, text)
		})
	}
	tearsDown("Describe on all topics")
	c.set(acl{Role: "a-operator", Resource: "topic", Name: "*"}, true, "Describe")
	tearsDown(`grant Delete on topic "orders"`)
	c.set(acl{Role: "a-operator", Resource: "topic", Name: "*"}, true, "Delete")
	tearsDown("nothing of this queue")
}
