package cmd

import (
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/spf13/cobra"
	v1 "k8s.io/api/core/v1"
	"k8s.io/cli-runtime/pkg/genericclioptions"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/extender"
	"github.com/berth-scheduler/berth/internal/report"
)

// offlineFlags are shared by the commands that judge a cluster at rest.
type offlineFlags struct {
	policy            policyFlags
	kube              *genericclioptions.ConfigFlags
	files             []string
	callExtenders     bool
	disablePreemption bool
	seed              uint64
	now               time.Time
	format            report.Format
}

func (f *offlineFlags) addTo(c *cobra.Command) {
	f.policy.addTo(c)
	addFilesFlag(c, &f.files)
	c.Flags().BoolVar(&f.callExtenders, "call-extenders", false, "ask the Policy's extenders about each pod; they are never asked to bind")
	addPreemptionFlag(c, &f.disablePreemption)
	c.Flags().Uint64Var(&f.seed, "seed", 0, "decides ties between nodes")
	c.Flags().TimeVar(&f.now, "now", time.Time{}, []string{time.RFC3339}, "the time that rules see, such as 2030-01-02T15:04:05Z (default the present)")
	c.Flags().VarP(&f.format, "output", "o", "json, yaml or wide (default a table)")
}

// A question is a cluster, the pods to judge in it, and the rules to judge by.
type question struct {
	cluster *algorithm.Cluster
	pods    []*v1.Pod
	*rulebook
}

func (f *offlineFlags) load(c *cobra.Command) (question, error) {
	if len(f.files) == 0 {
		return question{}, usageError("name the cluster's files with -f; this writes one:\n" +
			"kubectl get nodes,ns,pods,svc,rc,rs,sts,pdb,pvc,pv,sc,csinodes,csidrivers,csistoragecapacities,volumeattachments -A -o json > cluster.json")
	}
	book, err := f.policy.load(c)
	if err != nil {
		return question{}, err
	}
	if f.now.IsZero() {
		f.now = time.Now()
	}
	for _, p := range book.profiles {
		p.Preemption.Disabled = p.Preemption.Disabled || f.disablePreemption
	}
	if f.callExtenders {
		if err := book.addExtenders(extender.ClientOptions{DryRun: true, Logger: slog.New(slog.NewTextHandler(c.ErrOrStderr(), nil))}); err != nil {
			return question{}, err
		}
	} else if book.hasExtenders() {
		note(c.ErrOrStderr(), "warning: ", "the Policy's extenders were not called, so a scheduler may decide otherwise; --call-extenders calls them")
	}
	d, err := loadFiles(c, f.files, stoppedClock(f.now))
	if err != nil {
		return question{}, err
	}
	if namespace := *f.kube.Namespace; namespace != "" {
		d.Pending = slices.DeleteFunc(d.Pending, func(pod *v1.Pod) bool { return pod.Namespace != namespace })
	}
	warned := map[string]bool{}
	d.Cluster.OnWarning(func(rule string, err error) {
		if !warned[rule] {
			warned[rule] = true
			note(c.ErrOrStderr(), "warning: ", fmt.Sprintf("the rule %s met an error: %v", rule, err))
		}
	})
	return question{d.Cluster, d.Pending, book}, nil
}

type stoppedClock time.Time

func (c stoppedClock) Now() time.Time                  { return time.Time(c) }
func (c stoppedClock) Since(t time.Time) time.Duration { return c.Now().Sub(t) }
