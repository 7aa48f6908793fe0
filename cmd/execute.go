package cmd

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"

	"github.com/berth-scheduler/berth/internal/input/inventory"
	"github.com/berth-scheduler/berth/internal/kube/election"
	"github.com/berth-scheduler/berth/internal/planner/execute"
	"github.com/berth-scheduler/berth/internal/planner/rebalance"
)

// executeFlags have berth rebalance carry out its plan.
type executeFlags struct {
	execute, yes  bool
	timeout       time.Duration
	maxConcurrent int
}

func (f *executeFlags) addTo(c *cobra.Command) {
	flags := c.Flags()
	flags.BoolVar(&f.execute, "execute", false, "carry the plan out, with cordons and evictions")
	flags.BoolVar(&f.yes, "yes", false, "do not ask before --execute")
	flags.DurationVar(&f.timeout, "timeout", 10*time.Minute, "how long to wait for a replacement to be ready, or an eviction to be allowed")
	flags.IntVar(&f.maxConcurrent, "max-concurrent", 20, "how many replacements can be unready at once")
}

func (f *executeFlags) check(c *cobra.Command) error {
	switch {
	case f.yes && !f.execute:
		return usageError("--yes only answers the question of --execute; add that to carry the plan out")
	case f.execute && !f.yes && !isTerminal(c.InOrStdin()):
		return usageError("--execute asks before it acts, and there is no terminal to ask on; add --yes")
	case f.timeout <= 0 || f.maxConcurrent <= 0:
		return usageError("--timeout and --max-concurrent must be above 0")
	}
	return nil
}

// planAndExecute does both under the Lease, so that the plan is not made while another run is moving pods.
func (f *rebalanceFlags) planAndExecute(in *input) error {
	if in.loaded.hasExtenders() && !in.callExtenders {
		return usageError("without the Policy's extenders, berth cannot know where replacements would go; add --call-extenders")
	}
	server, err := findServer(in.kube)
	if err != nil {
		return err
	}
	klog.SetLogger(logr.Discard())
	config := election.Config{
		Namespace: metav1.NamespaceSystem, Name: execute.Name,
		LeaseDuration: 15 * time.Second, RenewDeadline: 10 * time.Second, RetryPeriod: time.Second,
	}
	log := slog.New(slog.NewTextHandler(in.c.ErrOrStderr(), &slog.HandlerOptions{Level: slog.LevelWarn}))
	lease, err := election.New(server, config, log)
	if err != nil {
		return err
	}
	server.QPS, server.Timeout = -1, 30*time.Second
	server.Wrap(lease.Guard)

	ctx, stop := untilSignal(in.c.Context())
	defer stop()
	waiting, stopWaiting := context.WithTimeout(ctx, config.LeaseDuration+5*time.Second) // that of a run which has crashed runs out
	defer stopWaiting()
	var hasLed bool
	leaseErr := lease.Lead(waiting, func(term context.Context) bool {
		hasLed = true
		working, stopWorking := context.WithCancel(ctx)
		defer context.AfterFunc(term, stopWorking)()
		in.c.SetContext(working)
		err = f.lead(in, server)
		return true
	})
	if !hasLed && leaseErr == nil {
		return fmt.Errorf("could not take the Lease %s/%s; another berth rebalance may be running", config.Namespace, config.Name)
	}
	return errors.Join(leaseErr, err)
}

func (f *rebalanceFlags) lead(in *input, server *rest.Config) error {
	plan, err := f.plan(in)
	switch {
	case err != nil:
		return err
	case slices.ContainsFunc(plan.Gaps, func(gap inventory.Gap) bool { return gap.Decisive }):
		return errors.New("nothing was changed, since the plan is incomplete; see the warnings")
	case !f.yes && !confirm(in.c, plan):
		return errors.New("nothing was changed")
	}
	client, err := newClient(server)
	if err != nil {
		return err
	}
	say := func(line string) { note(in.c.ErrOrStderr(), "", line) }
	outcome, err := execute.Executor{
		Client: client, Source: in.source, Coverage: in.inv.Coverage(), Options: f.options, Clock: clock.RealClock{},
		Timeout: f.timeout, MaxConcurrent: f.maxConcurrent, Say: say,
	}.Run(in.c.Context(), plan.Stages)
	const summary = "Made %d of %d moves. Of the %d nodes to be freed, %d are empty and cordoned."
	say(fmt.Sprintf(summary, outcome.Moves, len(plan.Moves), len(plan.Freed), len(outcome.Freed)))
	if err != nil {
		return fmt.Errorf("stopped: %w", err)
	}
	return nil
}

// confirm asks on the terminal. A signal counts as no.
func confirm(c *cobra.Command, plan *rebalance.Plan) bool {
	_, _ = fmt.Fprintf(c.ErrOrStderr(), "Evict %d pod(s), and leave %d node(s) cordoned? [y/N] ", len(plan.Moves), len(plan.Freed))
	answers := make(chan string, 1)
	go func() {
		answer, _ := bufio.NewReader(c.InOrStdin()).ReadString('\n')
		answers <- strings.ToLower(strings.TrimSpace(answer))
	}()
	select {
	case answer := <-answers:
		return answer == "y" || answer == "yes"
	case <-c.Context().Done():
		return false
	}
}
