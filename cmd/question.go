package cmd

import (
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	v1 "k8s.io/api/core/v1"
	"k8s.io/cli-runtime/pkg/genericclioptions"

	"github.com/berth-scheduler/berth/extender"
	"github.com/berth-scheduler/berth/factory"
	"github.com/berth-scheduler/berth/internal/cli/progress"
	"github.com/berth-scheduler/berth/internal/cli/report"
	"github.com/berth-scheduler/berth/internal/input/inventory"
	"github.com/berth-scheduler/berth/internal/input/live"
	"github.com/berth-scheduler/berth/internal/input/subject"
	"github.com/berth-scheduler/berth/internal/kube/kinds"
	"github.com/berth-scheduler/berth/internal/model/admission"
	"github.com/berth-scheduler/berth/internal/planner/diagnose"
	"github.com/berth-scheduler/berth/internal/planner/plan"
)

// questionFlags are shared by the commands that judge a cluster at rest.
type questionFlags struct {
	policy policyFlags
	scopeFlags
	files, apply      []string
	callExtenders     bool
	disablePreemption bool
	seed              uint64
	now               time.Time
	output            report.Flag
}

func newQuestionFlags(rules *factory.Registry, kube *genericclioptions.ConfigFlags, pages bool) *questionFlags {
	return &questionFlags{policy: policyFlags{rules: rules, kube: kube}, scopeFlags: scopeFlags{kube: kube}, output: report.Flag{Pages: pages}}
}

func (f *questionFlags) addTo(c *cobra.Command) {
	f.policy.addTo(c)
	f.scopeFlags.addTo(c)
	addFilesFlag(c, &f.files)
	addPreemptionFlag(c, &f.disablePreemption)
	flags := c.Flags()
	flags.StringArrayVar(&f.apply, "apply", nil, "`file` or folder of manifests to lay over the cluster, or -; nothing is sent to it; can be repeated")
	flags.BoolVar(&f.callExtenders, "call-extenders", false, "ask the Policy's extenders about each pod; they are never asked to bind")
	flags.Uint64Var(&f.seed, "seed", 0, "decides ties between nodes")
	flags.TimeVar(&f.now, "now", time.Time{}, []string{time.RFC3339}, "the time that rules see, such as 2030-01-02T15:04:05Z (default the present)")
	addOutputFlag(c, &f.output)
}

// A question is a cluster, and the rules to judge it by.
type question struct {
	*questionFlags
	c       *cobra.Command
	meter   *progress.Meter
	scope   subject.Scope
	book    *rulebook
	inv     *inventory.Inventory
	source  *live.Source // nil for files
	applied []kinds.Object
}

// ask runs a command with a meter, once what is quick to check has been checked. The cluster is yet to be read.
func (f *questionFlags) ask(c *cobra.Command, answer func(*question) error) error {
	scope, err := f.scope()
	if err != nil {
		return err
	}
	if inputs := slices.Concat(f.files, f.apply); len(inputs)-len(slices.DeleteFunc(inputs, func(path string) bool { return path == "-" })) > 1 {
		return usageError("standard input can be read only once; put the rest in files")
	}
	q := &question{questionFlags: f, c: c, meter: startMeter(c), scope: scope}
	defer q.meter.Stop()
	if f.now.IsZero() {
		f.now = time.Now()
	}
	if q.book, err = q.loadRules(f.policy); err != nil {
		return err
	}
	return answer(q)
}

func (q *question) loadRules(flags policyFlags) (*rulebook, error) {
	book, err := flags.load(q.c)
	if err != nil {
		return nil, err
	}
	for _, p := range book.profiles {
		p.Preemption.Disabled = p.Preemption.Disabled || q.disablePreemption
	}
	if q.callExtenders {
		return book, book.addExtenders(extender.ClientOptions{DryRun: true, Logger: slog.New(slog.NewTextHandler(q.c.ErrOrStderr(), nil))})
	} else if book.hasExtenders() {
		note(q.c.ErrOrStderr(), "warning: ", "the Policy's extenders were not called, so a scheduler may decide otherwise; --call-extenders calls them")
	}
	return book, nil
}

func keepAll(*v1.Pod) bool { return true }

// read takes in the manifests and the cluster. See [inventory.New] for keep.
func (q *question) read(keep func(*v1.Pod) bool) (err error) {
	q.inv = inventory.New(stoppedClock(q.now), keep)
	warned := map[string]bool{}
	q.inv.Cluster.OnWarning(func(rule string, err error) {
		if !warned[rule] {
			warned[rule] = true
			note(q.c.ErrOrStderr(), "warning: ", fmt.Sprintf("the rule %s met an error: %v", rule, err))
		}
	})
	if len(q.files) == 0 {
		if q.source, q.scope.Home, err = openCluster(q.kube); err != nil {
			return fmt.Errorf("%w\nto read files instead, name them with -f", err)
		}
	}
	if err := q.readManifests(); err != nil {
		return err
	}
	if q.source == nil {
		err := loadFiles(q.c, q.files, q.inv, q.meter)
		q.noteOmissions(q.book)
		return err
	}
	intake := admission.NewLoader(q.inv)
	coverage, err := q.source.Read(q.c.Context(), counting(q.meter, intake.Add))
	intake.Close(coverage)
	return err
}

// noteOmissions records what a snapshot has left out and the rules would read.
func (q *question) noteOmissions(book *rulebook) {
	for name, reader := range book.customRules {
		if lack := q.inv.Coverage().Omitted.Affecting(name, reader); lack != "" {
			q.inv.AddDecisiveGap("%s", lack)
		}
	}
}

func (q *question) readManifests() error {
	coverage, err := readFiles(q.c, q.apply, q.scope.Home, func(obj kinds.Object) { q.applied = append(q.applied, obj) })
	q.inv.AddGaps(coverage.Gaps...)
	if err == nil && len(q.apply) > 0 && q.applied == nil && len(coverage.Gaps) > 0 {
		return errors.New("there is nothing to apply: " + coverage.Gaps[0].Text)
	}
	return err
}

func (q *question) readForPlanning() error {
	if err := q.read(keepAll); err != nil {
		return err
	}
	return refuseIfBlind(q.inv)
}

func refuseIfBlind(inv *inventory.Inventory) error {
	if rights := inv.Coverage().Rights(func(k kinds.Kind) bool { return k.Topic == kinds.Room }); rights != nil {
		return fmt.Errorf("this takes the right to list %s across the cluster; ask someone who has it for a berth snapshot, and give that with -f", strings.Join(rights, " and "))
	}
	return nil
}

func (q *question) planner(book *rulebook) plan.Planner {
	return plan.Planner{ProfileOf: book.profileOf, Seed: q.seed, Now: q.now, Scope: q.scope, Meter: q.meter}
}

func (q *question) judge() diagnose.Explainer {
	j := diagnose.Explainer{Inventory: q.inv, ProfileOf: q.book.profileOf, Seed: q.seed, Now: q.now, Doubt: q.book.doubt}
	if q.source != nil {
		j.Events = func(pod *v1.Pod) ([]v1.Event, error) { return q.source.Events(q.c.Context(), pod) }
	}
	return j
}

type stoppedClock time.Time

func (c stoppedClock) Now() time.Time                  { return time.Time(c) }
func (c stoppedClock) Since(t time.Time) time.Duration { return c.Now().Sub(t) }
