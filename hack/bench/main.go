// Bench measures berth against kube-scheduler and against the API server's own
// limit, and prints the tables of docs/performance.md. "make bench" runs it.
//
// Start at suites.go. Each contender runs alone, as a process, on a control plane that
// starts from the same data. It needs Linux, to read their CPU time and memory.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"

	"github.com/berth-scheduler/berth/hack/bench/scene"
	"github.com/berth-scheduler/berth/internal/testing/testcluster"
)

const usage = `Usage: bench [flags] SUITE...

  api       berth schedule against the API server's limit
  engine    berth simulate against kube-scheduler scoring every node
  claims    berth schedule and kube-scheduler against the server's limit, with volumes, devices and budgets
  overhead  berth simulate with those, against the same pods without them
  log       berth schedule with a decision log, against without
  crowded   berth schedule against the limit with 10 times the running pods, up to the last event
  slow      berth schedule with pods that cannot be decided at the head of its queue
  scale     berth simulate with 10 times the nodes, and with 30 times the running pods
  gangs     berth simulate with a gang that needs one rack, against as many single pods
  plans     berth simulate and capacity on a cluster, and on a tenth of it
  memory    berth schedule against kube-scheduler with 10 times the running pods, and through churn
  extender  berth extender against one with no rules
  dump      print the first workload as a List

`

// A bench is the settings of one run.
type bench struct {
	berth     string // the program
	programs  string // the folder of Kubernetes' own
	size      scene.Size
	workloads []scene.Workload
	rounds    int
	keep      string // a folder for stored scenes, if they are to outlast the run
	out       io.Writer
	scratch   string
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, os.Args[1:], os.Stdout)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string, out io.Writer) (err error) {
	b := &bench{programs: os.Getenv(testcluster.Current), out: out}
	flags := flag.NewFlagSet("bench", flag.ExitOnError)
	flags.Usage = func() {
		fmt.Fprint(os.Stderr, usage)
		flags.PrintDefaults()
	}
	flags.StringVar(&b.berth, "berth", "./berth", "the `program` to measure")
	flags.StringVar(&b.keep, "keep", "", "a `folder` in which to keep stored scenes for later runs")
	flags.IntVar(&b.size.Nodes, "nodes", 5000, "nodes")
	flags.IntVar(&b.size.Running, "running", 5000, "pods that have a node already")
	flags.IntVar(&b.size.Pending, "pods", 5000, "pods to schedule")
	flags.IntVar(&b.rounds, "rounds", 3,
		"how often each figure is measured, of which the median is printed; memory, extender and the kube of claims take one")
	flags.Func("workloads", fmt.Sprintf("some of %v or .json files, with commas", scene.All()), func(list string) error {
		b.workloads = nil
		for name := range strings.SplitSeq(list, ",") {
			b.workloads = append(b.workloads, scene.Workload(name))
		}
		return nil
	})
	_ = flags.Parse(args) // it exits on an error

	// This program also runs itself, as the baseline scheduler and the baseline extender.
	role := flags.Args()
	switch {
	case len(role) == 0:
		flags.Usage()
		return errors.New("name a suite")
	case b.rounds < 1:
		return errors.New("-rounds must be 1 or more")
	case len(role) == 2 && role[0] == floorRole:
		return serveFloor(ctx, role[1])
	case len(role) == 2 && role[0] == echoRole:
		return serveEcho(role[1])
	}

	b.scratch, err = os.MkdirTemp("", "bench")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(b.scratch)) }()
	suites := map[string]func(context.Context) error{
		"api": b.api, "engine": b.engine, "claims": b.claims, "overhead": b.overhead, "slow": b.slow, "log": b.log, "crowded": b.crowded,
		"scale": b.scale, "plans": b.plans, "memory": b.memory, "extender": b.extender, "gangs": b.gangs, "dump": b.dump,
	}
	for _, name := range flags.Args() {
		if suites[name] == nil {
			flags.Usage()
			return fmt.Errorf("there is no suite %q", name)
		}
		if err := suites[name](ctx); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return nil
}
