// Command bench measures shareq beside River, Asynq, DBOS and plain Kafka share consumers.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"unicode"
)

type options struct {
	workloads         []workload // each with the chosen systems only
	runs, nodes       int
	scale             float64
	batchBytes        int
	brokers, baseline string
	profiles, chart   string
}

func main() {
	log.SetFlags(log.Ltime)
	o, err := parseOptions()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(2)
	}
	if err := run(o); err != nil {
		log.Fatal(err)
	}
}

func parseOptions() (o options, err error) {
	var workloadNames []string
	for _, w := range workloads(1) {
		workloadNames = append(workloadNames, w.name)
	}
	workloadList := flag.String("workloads", "", fmt.Sprint("a comma-separated choice of ", workloadNames, " (default all)"))
	systemList := flag.String("systems", "", fmt.Sprint("a comma-separated choice of ", systems, " (default all)"))
	flag.IntVar(&o.runs, "runs", 3, "how many runs each median is taken of")
	flag.IntVar(&o.nodes, "nodes", 1, "how many Kafka brokers to start; from three on, each record has three replicas")
	flag.Float64Var(&o.scale, "scale", 1, "multiplies the no-op backlogs")
	flag.IntVar(&o.batchBytes, "batch-bytes", 16<<10, "the largest producer batch in a Kafka backlog")
	flag.StringVar(&o.brokers, "brokers", "", "the `address` of a one-node Kafka from scripts/kafka, instead of starting and warming one")
	flag.StringVar(&o.baseline, "baseline", "", "a git `commit` whose shareq worker takes part beside this one")
	flag.StringVar(&o.profiles, "profile", "", "a `folder` for CPU and allocation profiles of shareq")
	flag.StringVar(&o.chart, "chart", "chart.svg", "the `file` for the chart; empty for none")
	flag.Parse()
	switch {
	case flag.NArg() > 0:
		return o, fmt.Errorf("unexpected argument %q; see -help", flag.Arg(0))
	case o.runs < 1 || o.nodes < 1 || !(o.scale > 0):
		return o, errors.New("-runs, -nodes and -scale must be positive")
	}
	o.brokers, o.baseline = strings.TrimSpace(o.brokers), strings.TrimSpace(o.baseline)
	chosenWorkloads, workloadErr := choose("workload", *workloadList, workloadNames)
	chosenSystems, systemErr := choose("system", *systemList, systems)
	if err := errors.Join(workloadErr, systemErr); err != nil {
		return o, err
	}
	for _, w := range workloads(o.scale) {
		w.entrants = slices.DeleteFunc(slices.Clone(w.entrants), func(e entrant) bool {
			return !slices.Contains(chosenSystems, e.system) || (o.nodes > 1 && e.isBareLoop())
		})
		if o.baseline != "" && !w.producesOnly && !w.feature.IsNew() && slices.Contains(w.entrants, shareqEntrant) {
			w.entrants = slices.Insert(w.entrants, 1, entrant{system: baselineSystem})
		}
		if slices.Contains(chosenWorkloads, w.name) && len(w.entrants) > 0 {
			o.workloads = append(o.workloads, w)
		}
	}
	if o.workloads == nil {
		return o, errors.New("none of these systems takes part in these workloads")
	}
	return o, nil
}

// choose returns the names in a list, or all if it is empty.
func choose[Name ~string](what, list string, all []Name) (chosen []Name, err error) {
	for _, name := range strings.FieldsFunc(strings.ToLower(list), func(r rune) bool { return r == ',' || unicode.IsSpace(r) }) {
		if !slices.Contains(all, Name(name)) {
			return nil, fmt.Errorf("there is no %s %q; choose from %v", what, name, all)
		}
		chosen = append(chosen, Name(name))
	}
	if chosen == nil {
		return all, nil
	}
	return chosen, nil
}

func run(o options) (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) // a closed output must not leave the servers running

	b := &bench{options: o}
	defer func() { err = errors.Join(err, b.close()) }()
	if err := b.open(ctx); err != nil {
		return err
	}
	r, failures := b.measure(ctx, o.workloads, o.runs)
	for _, w := range o.workloads {
		fmt.Print(workloadTable(w, r))
	}
	fmt.Print(targetTable(o.workloads, r), b.setUpTable(context.WithoutCancel(ctx)))
	if o.chart == "" || failures != nil {
		return failures
	}
	return os.WriteFile(o.chart, []byte(chart(o.workloads, r)), 0o644)
}
