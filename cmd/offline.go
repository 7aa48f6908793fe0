package cmd

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	v1 "k8s.io/api/core/v1"
	"k8s.io/cli-runtime/pkg/genericclioptions"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/dump"
	"github.com/berth-scheduler/berth/internal/report"
)

// offlineFlags are shared by the commands that judge a cluster at rest.
type offlineFlags struct {
	policy policyFlags
	kube   *genericclioptions.ConfigFlags
	files  []string
	seed   uint64
	now    time.Time
	format report.Format
}

func (f *offlineFlags) addTo(c *cobra.Command) {
	f.policy.addTo(c)
	c.Flags().StringArrayVarP(&f.files, "filename", "f", nil, "`file` or folder that holds the cluster, or - for standard input; can be repeated")
	c.Flags().Uint64Var(&f.seed, "seed", 0, "decides ties between nodes")
	c.Flags().TimeVar(&f.now, "now", time.Time{}, []string{time.RFC3339}, "the time that rules see, such as 2030-01-02T15:04:05Z (default the present)")
	c.Flags().VarP(&f.format, "output", "o", "json, yaml or wide (default a table)")
}

// A question is a cluster, the pods to judge in it, and the rules to judge by.
type question struct {
	cluster *algorithm.Cluster
	pods    []*v1.Pod
	profile *algorithm.Profile
}

func (f *offlineFlags) load(c *cobra.Command) (question, error) {
	if len(f.files) == 0 {
		return question{}, usageError("name the cluster's files with -f; this writes one:\n" +
			"kubectl get nodes,namespaces,pods,services,replicationcontrollers,replicasets,statefulsets -A -o json > cluster.json")
	}
	p, profile, err := f.policy.load(c)
	if err != nil {
		return question{}, err
	}
	if f.now.IsZero() {
		f.now = time.Now()
	}
	d, err := dump.Load(f.files, c.InOrStdin(), stoppedClock(f.now))
	if err != nil {
		return question{}, err
	}

	stderr := c.ErrOrStderr()
	if len(p.Extenders) > 0 {
		note(stderr, "warning: ", "the Policy's extenders were not called, so a scheduler may decide otherwise")
	}
	if len(d.Skipped) > 0 {
		note(stderr, "note: ", "skipped kinds that no rule reads: "+describeCounts(d.Skipped))
	}
	if d.Nodes == 0 {
		return question{}, usageError("the files have no nodes; -f takes the whole cluster, so add the output of kubectl get nodes -o json")
	}
	if namespace := *f.kube.Namespace; namespace != "" {
		d.Pending = slices.DeleteFunc(d.Pending, func(pod *v1.Pod) bool { return pod.Namespace != namespace })
	}
	return question{d.Cluster, d.Pending, profile}, nil
}

func describeCounts(counts map[string]int) string {
	var items []string
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		items = append(items, fmt.Sprintf("%d %s", counts[name], name))
	}
	return strings.Join(items, ", ")
}

type stoppedClock time.Time

func (c stoppedClock) Now() time.Time                  { return time.Time(c) }
func (c stoppedClock) Since(t time.Time) time.Duration { return c.Now().Sub(t) }
