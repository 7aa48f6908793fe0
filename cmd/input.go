package cmd

import (
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	metricsv1 "k8s.io/metrics/pkg/apis/metrics/v1beta1"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/extender"
	"github.com/berth-scheduler/berth/factory"
	"github.com/berth-scheduler/berth/internal/cli/progress"
	"github.com/berth-scheduler/berth/internal/cli/report"
	"github.com/berth-scheduler/berth/internal/input/dump"
	"github.com/berth-scheduler/berth/internal/input/inventory"
	"github.com/berth-scheduler/berth/internal/input/live"
	"github.com/berth-scheduler/berth/internal/input/subject"
	"github.com/berth-scheduler/berth/internal/kube/kinds"
	"github.com/berth-scheduler/berth/internal/model/admission"
	"github.com/berth-scheduler/berth/internal/model/operator"
	"github.com/berth-scheduler/berth/internal/planner/diagnose"
	"github.com/berth-scheduler/berth/internal/planner/plan"
	"github.com/berth-scheduler/berth/internal/rules/load"
)

// inputFlags are shared by explain, simulate, capacity and rebalance.
type inputFlags struct {
	policy policyFlags
	scopeFlags
	files, apply      []string
	workloads         []string
	dryRun            string
	callExtenders     bool
	disablePreemption bool
	seed              uint64
	now               time.Time
	output            report.Flag
}

func newInputFlags(rules *factory.Registry, kube *genericclioptions.ConfigFlags, pages bool) *inputFlags {
	return &inputFlags{
		policy:     policyFlags{rules: rules, kube: kube, readOnly: true},
		scopeFlags: scopeFlags{kube: kube},
		output:     report.Flag{Pages: pages},
		dryRun:     "client",
	}
}

func (f *inputFlags) addTo(c *cobra.Command) {
	f.addClusterFlagsTo(c)
	addPreemptionFlag(c, &f.disablePreemption)
	flags := c.Flags()
	flags.StringArrayVar(&f.apply, "apply", nil,
		"`file` or folder of manifests to apply in memory, or - for standard input; can be repeated")
	flags.StringArrayVar(&f.workloads, "workloads", nil, "`file` that says which pods more kinds of custom resource make; can be repeated")
	flags.StringVar(&f.dryRun, "dry-run", f.dryRun,
		"with the `value` server, send new pods and applied workloads through the cluster's admission, webhooks included")
	completeWith(c, "dry-run", "client", "server")
}

// addClusterFlagsTo leaves out the flags for manifests and for preemption.
func (f *inputFlags) addClusterFlagsTo(c *cobra.Command) {
	f.policy.addTo(c)
	f.scopeFlags.addTo(c)
	addFilesFlag(c, &f.files)
	flags := c.Flags()
	flags.BoolVar(&f.callExtenders, "call-extenders", false, "ask the Policy's extenders about each pod; they are never asked to bind")
	flags.Uint64Var(&f.seed, "seed", 0, "decides ties between nodes")
	addNowFlag(c, &f.now)
	addOutputFlag(c, &f.output)
}

func addNowFlag(c *cobra.Command, now *time.Time) {
	c.Flags().TimeVar(now, "now", time.Time{}, []string{time.RFC3339},
		"the time that rules see, such as 2030-01-02T15:04:05Z (default the present)")
}

// An input is what a read-only command works on: a cluster, any manifests to apply, and the rules.
type input struct {
	*inputFlags
	c       *cobra.Command
	meter   *progress.Meter
	scope   subject.Scope
	loaded  *loadedProfiles
	second  *loadedProfiles // what --compare names, if anything
	inv     *inventory.Inventory
	source  *live.Source // nil for files
	applied []kinds.Object
}

// withInput checks the flags, loads the rules, starts a progress meter and calls run. It is for run to read the cluster.
func (f *inputFlags) withInput(c *cobra.Command, run func(*input) error) error {
	scope, err := f.scope()
	if err != nil {
		return err
	}
	paths := slices.Concat(f.files, f.apply)
	if first := slices.Index(paths, "-"); first >= 0 && slices.Contains(paths[first+1:], "-") {
		return usageError("standard input can be read only once; put the rest in files")
	}
	if f.dryRun != "client" && f.dryRun != "server" {
		return usageError(fmt.Sprintf("--dry-run takes client or server, not %q; berth changes nothing either way", f.dryRun))
	}
	if f.dryRun == "server" && len(f.files) > 0 {
		return usageError("--dry-run=server asks the live cluster, so it cannot be combined with -f")
	}
	in := &input{inputFlags: f, c: c, meter: startMeter(c), scope: scope}
	defer in.meter.Stop()
	if f.now.IsZero() {
		f.now = time.Now()
	}
	f.policy.findsInstalled = len(f.files) == 0
	in.loaded, err = in.loadRules(f.policy)
	if err != nil {
		return err
	}
	return run(in)
}

func (in *input) loadRules(flags policyFlags) (*loadedProfiles, error) {
	loaded, err := flags.load(in.c)
	if err != nil {
		return nil, err
	}
	for _, p := range loaded.profiles {
		p.Preemption.Disabled = p.Preemption.Disabled || in.disablePreemption
	}
	if in.callExtenders {
		log := slog.New(slog.NewTextHandler(in.c.ErrOrStderr(), nil))
		return loaded, loaded.addExtenders(extender.ClientOptions{DryRun: true, Logger: log})
	}
	if loaded.hasExtenders() {
		warn(in.c, "the Policy's extenders were not called, so a scheduler may decide otherwise; --call-extenders calls them")
	}
	return loaded, nil
}

func keepAll(*v1.Pod) bool { return true }

// read reads the manifests and the cluster. See [inventory.New] for keep.
func (in *input) read(keep func(*v1.Pod) bool) (err error) {
	in.inv = inventory.New(inventory.StoppedClock(in.now), keep)
	warned := map[string]bool{}
	in.inv.Cluster.OnWarning(func(rule string, err error) {
		if !warned[rule] {
			warned[rule] = true
			warn(in.c, fmt.Sprintf("the rule %s met an error: %v", rule, err))
		}
	})
	if len(in.files) == 0 {
		in.source, in.scope.Home, err = openCluster(in.kube)
		if err != nil {
			return fmt.Errorf("%w\nto read files instead, name them with -f", err)
		}
	}
	if err := in.readManifests(); err != nil {
		return err
	}
	if in.source == nil {
		err = loadFiles(in.c, in.files, in.inv, in.meter)
	} else {
		err = in.readCluster()
	}
	for _, loaded := range in.policies() {
		in.noteOmissions(loaded)
	}
	return err
}

func (in *input) policies() []*loadedProfiles {
	if in.second == nil {
		return []*loadedProfiles{in.loaded}
	}
	return []*loadedProfiles{in.loaded, in.second}
}

func (in *input) readCluster() error {
	in.source.WithMetrics = slices.ContainsFunc(in.policies(), (*loadedProfiles).readsMetrics)
	loader := admission.NewLoader(in.inv)
	coverage, err := in.source.Read(in.c.Context(), counting(in.meter, loader.Add))
	loader.Close(coverage)
	return err
}

// noteOmissions records a gap for each rule that reads something that the input has left out.
func (in *input) noteOmissions(loaded *loadedProfiles) {
	for _, lack := range loaded.unread {
		in.inv.AddDecisiveGap("%s", lack)
	}
	for name, reader := range loaded.customRules {
		if lack := in.inv.Coverage().Omitted.Affecting(name, reader); lack != "" {
			in.inv.AddDecisiveGap("%s", lack)
		}
		if watcher, ok := reader.(algorithm.Watcher); ok && slices.Contains(watcher.Watches(), algorithm.Namespaces) {
			in.inv.Require(algorithm.Namespaces, name)
		}
	}
	if loaded.readsMetrics() {
		in.inv.Require(algorithm.NodeMetrics, "the Policy")
		in.noteOldMetrics()
	}
}

// noteOldMetrics records a gap if the files have metrics, but all are too old to use. The cluster's own scheduler has newer ones.
func (in *input) noteOldMetrics() {
	var newest time.Time
	for _, figures := range inventory.List[*metricsv1.NodeMetrics](in.inv, "") {
		if figures.Timestamp.After(newest) {
			newest = figures.Timestamp.Time
		}
	}
	if in.source == nil && !newest.IsZero() && in.now.Sub(newest) > load.MaxAge {
		const gap = "the metrics in the input are over 3 minutes old, so requests were used instead; to use them, add --now %s"
		in.inv.AddDecisiveGap(gap, newest.UTC().Format(time.RFC3339))
	}
}

func (in *input) readManifests() error {
	collect := func(obj kinds.Object) { in.applied = append(in.applied, obj) }
	operators, err := operator.Load(in.workloads)
	if err != nil {
		return err
	}
	summary, err := readFiles(in.c, in.apply, dump.Options{Sink: collect, Namespace: in.scope.Home, Applying: true, Operators: operators})
	in.inv.AddGaps(summary.Gaps...)
	if in.dryRun == "server" {
		in.useServer(summary)
	}
	return err
}

// useServer has the plan ask the server about new pods and workloads. It asks about the custom resources at once.
func (in *input) useServer(manifests dump.Summary) {
	ctx := in.c.Context()
	dryRun := func(obj kinds.Object, exists bool) (kinds.Object, error) { return in.source.DryRun(ctx, obj, exists) }
	in.inv.Server = &inventory.Server{DryRun: dryRun, ServiceAccounts: sets.New(manifests.ServiceAccounts...)}
	for _, text := range manifests.Custom {
		custom := &unstructured.Unstructured{}
		if custom.UnmarshalJSON(text) != nil || custom.GetName() == "" {
			continue
		}
		name := fmt.Sprintf("the %s %q", custom.GetKind(), custom.GetName())
		if refusal := admission.RefusalIn(in.inv, in.source.DryRunCustom(ctx, custom), name); refusal != "" {
			in.inv.AddDecisiveGap("%s would be refused; %s", name, refusal)
		}
	}
}

func (in *input) readForPlanning() error {
	if err := in.read(keepAll); err != nil {
		return err
	}
	return requireNodesAndPods(in.inv)
}

func requireNodesAndPods(inv *inventory.Inventory) error {
	if rights := inv.Coverage().Rights(func(k kinds.Kind) bool { return k.Topic == kinds.Room }); rights != nil {
		const advice = "ask someone who has it for a berth snapshot, and give that with -f"
		return fmt.Errorf("this takes the right to list %s across the cluster; %s", strings.Join(rights, " and "), advice)
	}
	return nil
}

func (in *input) planner(loaded *loadedProfiles) plan.Planner {
	return plan.Planner{ProfileOf: loaded.profileOf, Seed: in.seed, Scope: in.scope, Meter: in.meter}
}

func (in *input) explainer() diagnose.Explainer {
	explainer := diagnose.Explainer{Inventory: in.inv, ProfileOf: in.loaded.profileOf, Seed: in.seed, Now: in.now, Doubt: in.loaded.doubt}
	if in.source != nil {
		explainer.Events = func(pod *v1.Pod) ([]v1.Event, error) { return in.source.Events(in.c.Context(), pod) }
	}
	return explainer
}
