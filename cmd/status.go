package cmd

import (
	"context"
	"slices"
	"time"

	"github.com/spf13/cobra"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/client-go/kubernetes"
	"k8s.io/utils/clock"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/cli/progress"
	"github.com/berth-scheduler/berth/internal/cli/report"
	"github.com/berth-scheduler/berth/internal/cli/status"
	"github.com/berth-scheduler/berth/internal/input/inventory"
	"github.com/berth-scheduler/berth/internal/kube/kinds"
	"github.com/berth-scheduler/berth/listers"
)

type statusFlags struct {
	scopeFlags
	files  []string
	by     string
	output report.Flag
}

func newStatus(kube *genericclioptions.ConfigFlags) *cobra.Command {
	f := &statusFlags{scopeFlags: scopeFlags{kube: kube}}
	c := &cobra.Command{
		Use:   "status",
		Short: "Sum up a cluster's nodes, use and pods",
		Long: `Status counts nodes by health, and pods by how far scheduling has taken them, and shows
what is requested and used against what is allocatable. -n and -l narrow the counts of pods. It only reads.`,
		Example: "  berth status --by topology.kubernetes.io/zone\n  berth status -f cluster.json -o json",
		Args:    cobra.NoArgs,
		RunE:    func(c *cobra.Command, _ []string) error { return f.show(c) },
	}
	f.addTo(c)
	addFilesFlag(c, &f.files)
	c.Flags().StringVar(&f.by, "by", "", "also take the nodes by the values of this `label`")
	addOutputFlag(c, &f.output)
	return c
}

func (f *statusFlags) show(c *cobra.Command) error {
	scope, err := f.scope()
	if err != nil {
		return err
	}
	meter := startMeter(c)
	defer meter.Stop()
	ctx, stop := context.WithCancel(c.Context())
	defer stop()
	var others []kinds.Object
	registry, gaps, err := f.open(ctx, c, meter, &others)
	if err != nil {
		return err
	}
	result, err := status.Of(ctx, registry, others, scope, f.by)
	if err != nil {
		return err
	}
	result.Gaps = gaps
	warnOfGaps(c, gaps)
	return result.Write(c.OutOrStdout(), f.output.Format)
}

// open also fills in the objects of [status.Kinds].
func (f *statusFlags) open(
	ctx context.Context, c *cobra.Command, meter *progress.Meter, others *[]kinds.Object,
) (*listers.Registry, []inventory.Gap, error) {
	if len(f.files) == 0 {
		client, err := connectQuietly(f.kube)
		if err != nil {
			return nil, nil, err
		}
		meter.Begin("Listing nodes and pods", 0)
		*others = listIfAllowed(ctx, client)
		return listers.New(ctx, client, v1.NamespaceAll), nil, nil
	}
	inv := inventory.New(clock.RealClock{}, keepAll)
	if err := loadFiles(c, f.files, inv, meter); err != nil {
		return nil, nil, err
	}
	if err := requireNodesAndPods(inv); err != nil {
		return nil, nil, err
	}
	for _, kind := range status.Kinds() {
		*others = append(*others, inv.Objects(string(kind), "")...)
	}
	var objects []runtime.Object
	for _, node := range inventory.List[*v1.Node](inv, "") {
		objects = append(objects, node)
	}
	for _, p := range inv.Pods("", func(*inventory.Pod) bool { return true }) {
		objects = append(objects, p.Object())
	}
	return listers.FromObjects(objects...), inv.Coverage().Gaps, nil
}

// listIfAllowed leaves out what cannot be had soon, since a status can do without it.
func listIfAllowed(ctx context.Context, client kubernetes.Interface) (objects []kinds.Object) {
	for _, name := range status.Kinds() {
		kind, _ := kinds.Find(kinds.On(client), name)
		soon, cancel := context.WithTimeout(ctx, 10*time.Second)
		list, err := kind.ListWatch(metav1.NamespaceAll).ListWithContext(soon, metav1.ListOptions{})
		cancel()
		switch {
		case err == nil:
			_ = meta.EachListItem(list, func(obj runtime.Object) error {
				objects = append(objects, obj.(kinds.Object))
				return nil
			})
		case name == algorithm.ResourceClaims: // without which every device would seem free
			return slices.DeleteFunc(objects, func(obj kinds.Object) bool { return kinds.Of(obj) != string(algorithm.NodeMetrics) })
		}
	}
	return objects
}
