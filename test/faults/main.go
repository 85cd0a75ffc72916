// Command faults runs workers on a real Kafka cluster of its own, does them harm,
// and checks a ledger kept outside shareq against the guarantees. Run it from the
// repository's root; README.md describes the scenarios.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"maps"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"
)

type options struct {
	scenarios     []string
	seed          uint64
	jobs, faults  int
	rate          int
	bystanders    int
	largeJobs     int
	only          []string
	overlap       bool
	session, soak time.Duration
	broken        []string
	nodes, port   int
}

func main() {
	log.SetFlags(log.Ltime)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	if spec, ok := os.LookupEnv(specVariable); ok {
		os.Exit(workerMain(ctx, spec))
	}
	o, err := parseOptions(os.Args[1:])
	if err == nil {
		err = runSuite(ctx, o)
	}
	stop()
	if err != nil {
		log.Fatal("FAIL: ", err)
	}
	log.Print("PASS")
}

func parseOptions(args []string) (options, error) {
	var o options
	var names []string
	for _, sc := range allScenarios() {
		if names = append(names, sc.name); !sc.long {
			o.scenarios = append(o.scenarios, sc.name)
		}
	}
	flags := flag.NewFlagSet("faults", flag.ExitOnError)
	list := func(into *[]string) func(string) error {
		return func(text string) error {
			*into = strings.Fields(strings.ReplaceAll(strings.ToLower(text), ",", " "))
			return nil
		}
	}
	flags.Func("run", "`scenarios` to run, of "+strings.Join(names, ", ")+" (default all but the last two)", list(&o.scenarios))
	flags.Func("only", "in rounds of faults, inject only these `kinds` of fault: "+strings.Join(kindNames(), ", "), list(&o.only))
	flags.Uint64Var(&o.seed, "seed", 1, "chooses the jobs and the faults")
	flags.IntVar(&o.jobs, "jobs", 250_000, "least number of jobs in faults and everything, and ten times that in steps; the larger backlog")
	flags.IntVar(&o.faults, "faults", 50, "least number of faults in faults, steps and everything; the other scenarios have a third as many")
	flags.IntVar(&o.largeJobs, "large-jobs", 2000, "number of jobs in the scenario large")
	flags.IntVar(&o.rate, "rate", 1000, "jobs enqueued per second, of which steps has a tenth and upgrade a third, and slots per worker")
	flags.IntVar(&o.bystanders, "bystanders", 0, "in everything, add so many jobs that use no feature, and slots, for each of -rate")
	flags.BoolVar(&o.overlap, "overlap", true, "inject several faults at once")
	flags.DurationVar(&o.session, "session", 5*time.Second, "the groups' share.session.timeout.ms")
	flags.DurationVar(&o.soak, "soak", time.Hour, "length of the soak")
	flags.Func("broken", "run workers with each of these `defects` in turn, and pass only if the checker finds all: "+strings.Join(slices.Sorted(maps.Keys(defects)), ", "), list(&o.broken))
	flags.IntVar(&o.nodes, "nodes", 3, "number of brokers")
	flags.IntVar(&o.port, "port", 11092, "port of the first broker; PostgreSQL's is 50 higher")
	short := flags.Bool("short", false, "a run of about ten minutes, without the slowest kinds of fault")
	_ = flags.Parse(args) // it exits on an error

	if *short {
		o.jobs, o.faults, o.rate = 10_000, 10, 500
		o.largeJobs = 160
		o.only = shortKinds
		_ = flags.Parse(args) // what is given outranks these
	}
	var problems []error
	require := func(ok bool, format string, args ...any) {
		if !ok {
			problems = append(problems, fmt.Errorf(format, args...))
		}
	}
	for _, name := range o.scenarios {
		sc, known := findScenario(name)
		require(known, "-run: there is no scenario %q", name)
		require(o.nodes >= 3 || !sc.replicated, "-nodes: the scenario %s needs three brokers", name)
	}
	for _, name := range o.only {
		require(slices.Contains(kindNames(), name), "-only: there is no fault %q", name)
	}
	for _, name := range o.broken {
		require(defects[name].scenario != "", "-broken: there is no defect %q", name)
	}
	require(len(o.scenarios) > 0, "-run: names no scenario")
	require(o.rate > 0 && o.nodes > 0 && o.jobs > 0 && o.largeJobs > 0, "-rate, -nodes, -jobs and -large-jobs must be positive")
	require(flags.NArg() == 0, "unexpected argument %q", flags.Arg(0))
	return o, errors.Join(problems...)
}

// suite is what the scenarios share.
type suite struct {
	options
	dir      string
	binary   string // of the workers
	defect   string // that the binary has, if any
	cluster  *cluster
	database database
}

func runSuite(ctx context.Context, o options) (err error) {
	s := &suite{options: o, database: database{port: o.port + 50}}
	if s.dir, err = os.MkdirTemp("", "shareq-faults-"); err != nil {
		return err
	}
	defer func() {
		if err == nil {
			err = os.RemoveAll(s.dir)
		} else {
			log.Print("the ledgers and logs are in ", s.dir)
		}
	}()
	if s.binary, err = os.Executable(); err != nil {
		return err
	}
	s.cluster = newCluster(s.dir, o.port, o.nodes)
	defer func() { err = errors.Join(err, s.cluster.down(), s.database.down()) }()
	log.Printf("starting %d brokers; seed %d", o.nodes, o.seed)
	if err := s.cluster.up(ctx); err != nil {
		return err
	}
	if len(o.broken) > 0 {
		return s.tryDefects(ctx)
	}
	for _, name := range o.scenarios {
		err = errors.Join(err, s.run(ctx, name))
	}
	return err
}

func (s *suite) run(ctx context.Context, name string) error {
	log.Print("scenario: ", name)
	sc, _ := findScenario(name)
	if err := sc.run(ctx, s); err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}
