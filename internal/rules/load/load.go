// Package load has the rules that schedule on measured use, as metrics.k8s.io reports it.
//
// Start at [Meter], which makes up for the two weaknesses of those figures. They lag, so a pod that is too
// new to show in them is counted by an estimate. And they can stop, so requests stand in for those that are out of date.
package load

import (
	"cmp"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metricsv1 "k8s.io/metrics/pkg/apis/metrics/v1beta1"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/engine"
	"github.com/berth-scheduler/berth/internal/engine/requests"
)

const (
	// MaxAge is how long figures are used for after they were taken.
	MaxAge = 3 * time.Minute
	// settlingTime is how long after its start a pod is taken to show in its node's figures, even if it has none of its own.
	settlingTime = 5 * time.Minute
)

// Kinds returns what a rule that uses a [Meter] must watch.
func Kinds() []algorithm.Kind { return []algorithm.Kind{algorithm.NodeMetrics, algorithm.PodMetrics} }

// Amounts are millicores and bytes.
type Amounts struct{ CPU, Memory int64 }

// Of returns the amount of cpu or of memory.
func (a Amounts) Of(name v1.ResourceName) int64 {
	if name == v1.ResourceCPU {
		return a.CPU
	}
	return a.Memory
}

func amountsIn(list v1.ResourceList) Amounts {
	amount := func(name v1.ResourceName) int64 { return max(0, requests.Amount(name, list[name])) }
	return Amounts{amount(v1.ResourceCPU), amount(v1.ResourceMemory)}
}

func (a Amounts) plus(b Amounts) Amounts {
	return Amounts{capped(a.CPU + b.CPU), capped(a.Memory + b.Memory)}
}

func (a Amounts) atLeast(b Amounts) Amounts {
	return Amounts{max(a.CPU, b.CPU), max(a.Memory, b.Memory)}
}

// capped keeps a sum small enough to be multiplied by 100.
func capped(amount int64) int64 { return min(amount, 1<<56) }

// A Load is how much of a node is in use.
type Load struct {
	Amounts
	// Measured is false if the node's figures are missing or out of date, so that requests were used.
	Measured bool
	// NewPods is how many pods were added to the figures by an estimate.
	NewPods int

	until time.Time // when some of the figures behind it go out of date
}

// A Meter gives the load of each node while one pod is judged. A rule that uses it must have
// [algorithm.NodeAndPods] and AndClock as its Reads.
type Meter struct {
	view     *algorithm.View
	siblings *algorithm.Index[*metricsv1.PodMetrics]
	derived  func(*algorithm.Node) Load
}

// NewMeter returns a meter that lasts as long as the view.
func NewMeter(v *algorithm.View) *Meter {
	type loadKey struct{}
	m := &Meter{view: v, siblings: algorithm.IndexBy(v, byOwner{})}
	m.derived = algorithm.Derive(v, algorithm.NodeAndPods(loadKey{}).AndClock(), m.derive)
	return m
}

// On returns a node's load.
func (m *Meter) On(n *algorithm.Node) Load {
	load := m.derived(n)
	m.view.RecheckAt(n, load.until)
	return load
}

func (m *Meter) derive(n *algorithm.Node) Load {
	figures := current(m.view, n)
	if figures == nil {
		return m.fromRequests(n)
	}
	load := Load{Amounts: amountsIn(figures.Usage), Measured: true, until: expiry(figures.Timestamp.Time)}
	for _, p := range n.Pods() {
		if m.shows(figures, n, p) {
			continue
		}
		e := m.estimate(p.Namespace, p.Owners(), requested(p.Request))
		load.Amounts = load.plus(e.Amounts)
		load.until = engine.Earliest(load.until, e.until)
		load.NewPods++
	}
	return load
}

// fromRequests counts a pod as more than it requests if its siblings elsewhere are known to use more.
// Otherwise a burst would land on a node that has only just joined.
func (m *Meter) fromRequests(n *algorithm.Node) (load Load) {
	for _, p := range n.Pods() {
		own := requested(p.Request)
		e := m.estimate(p.Namespace, p.Owners(), own)
		load.Amounts = load.plus(own.atLeast(e.Amounts))
		load.until = engine.Earliest(load.until, e.until)
	}
	return load
}

// shows reports whether a pod was running for all of the time over which its node's figures were taken.
func (m *Meter) shows(figures *metricsv1.NodeMetrics, n *algorithm.Node, p *algorithm.AssignedPod) bool {
	since, running := n.RunningSince(p)
	began := figures.Timestamp.Add(-figures.Window.Duration)
	switch {
	case !running || since.After(began):
		return false
	case since.Before(began.Add(-settlingTime)):
		return true
	}
	// The start time is from before images were pulled, so a recent pod must have been measured itself.
	own := algorithm.Get[*metricsv1.PodMetrics](m.view, p.Namespace, p.Name)
	return own != nil && own.Timestamp.After(since) // or else they are those of an earlier pod with its name
}

// Without returns the figures of a bound pod's node, less what would be expected of the pod if it were placed
// there again. It returns nil if the figures do not include the pod.
func Without(v *algorithm.View, pod *v1.Pod) *metricsv1.NodeMetrics {
	n := v.Node(pod.Spec.NodeName)
	if n == nil || current(v, n) == nil {
		return nil
	}
	m, figures := NewMeter(v), current(v, n).DeepCopy()
	for _, p := range n.Pods() {
		if p.PodID != algorithm.IDOf(pod) || !m.shows(figures, n, p) {
			continue
		}
		used, own := amountsIn(figures.Usage), m.estimate(p.Namespace, p.Owners(), requested(p.Request))
		figures.Usage[v1.ResourceCPU] = *resource.NewMilliQuantity(used.CPU-own.CPU, resource.DecimalSI)
		figures.Usage[v1.ResourceMemory] = *resource.NewQuantity(used.Memory-own.Memory, resource.BinarySI)
		return figures
	}
	return nil
}

// current returns a node's figures, or nil if they are missing or out of date.
func current(v *algorithm.View, n *algorithm.Node) *metricsv1.NodeMetrics {
	figures := algorithm.Get[*metricsv1.NodeMetrics](v, "", n.Name)
	if figures == nil || !isCurrent(v, figures.Timestamp.Time) || !hasBoth(figures.Usage) {
		return nil
	}
	return figures
}

func hasBoth(usage v1.ResourceList) bool {
	_, cpu := usage[v1.ResourceCPU]
	_, memory := usage[v1.ResourceMemory]
	return cpu && memory
}

// expiry returns the first moment at which figures are over MaxAge old.
func expiry(taken time.Time) time.Time { return taken.Add(MaxAge + time.Nanosecond) }

func isCurrent(v *algorithm.View, taken time.Time) bool { return v.Now().Before(expiry(taken)) }

// Unmeasured returns the names of the nodes whose figures are missing or out of date, in no particular order.
func Unmeasured(v *algorithm.View) (names []string) {
	for n := range v.Nodes(v.All()) {
		if current(v, n) == nil {
			names = append(names, n.Name)
		}
	}
	return names
}

func requested(request func(v1.ResourceName) int64) Amounts {
	return Amounts{request(v1.ResourceCPU), request(v1.ResourceMemory)}
}

// orDefaults keeps a burst of pods that request nothing from counting as nothing.
func (a Amounts) orDefaults() Amounts {
	return Amounts{cmp.Or(a.CPU, requests.DefaultCPU), cmp.Or(a.Memory, requests.DefaultMemory)}
}
