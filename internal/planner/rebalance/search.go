package rebalance

import (
	"cmp"
	"context"
	"slices"

	v1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/input/inventory"
	"github.com/berth-scheduler/berth/internal/kube"
	"github.com/berth-scheduler/berth/internal/kube/kinds"
	"github.com/berth-scheduler/berth/internal/model/disruption"
	"github.com/berth-scheduler/berth/internal/model/workload"
	"github.com/berth-scheduler/berth/internal/planner/plan"
)

// A search is the making of one plan.
type search struct {
	Options
	inv     *inventory.Inventory
	mover   plan.Mover
	meter   plan.Meter
	budgets disruption.Round

	// onlyNodes and onlyPods, unless they are nil, narrow what may be moved.
	onlyNodes sets.Set[string]
	onlyPods  sets.Set[algorithm.PodID]
	// underWay is the stage that is being carried out. It is nil while a plan is first made.
	underWay *Stage
	// closedBudgets are those whose status has the server refuse evictions.
	closedBudgets inventory.Selectors[*policyv1.PodDisruptionBudget]

	nodes     []*node // by name
	nodeNamed map[string]*node
	pods      map[algorithm.PodID]*pod
	workloads map[string]*replicas
	// arriving are the pods that were pending, and that the scheduler will place whatever the plan does.
	arriving sets.Set[algorithm.PodID]
	// reopened are those of them that get a node which an earlier run has freed.
	reopened []plan.Placed

	reserves []reserve
	// emptying names the nodes that all the pods are to leave.
	emptying sets.Set[string]

	repairs    []repair
	unrepaired []Note
	standing   map[*algorithm.Profile]*algorithm.Profile // see standingRules
	movesMade  int                                       // by the stages that are settled
	movesTried int                                       // see effort
	lastTrial  trial
	undoTrial  func() // nil unless the moves of lastTrial still stand
	// perMove is what a move is taken to cost, in choosing which nodes to try first.
	perMove float64
}

type node struct {
	*v1.Node
	cost, accelerators float64
	pool               *pool
	pods               []*pod // without daemon and static pods, largest first
	// net is what the node has left for those.
	net amounts
	// hold says why the node must stay as it is.
	hold string
	// isFreed says that an earlier run has emptied it, and left it cordoned.
	isFreed bool
	// received is a pod that a settled stage has put here.
	received string
	// failure is why the last attempt to free the node failed.
	failure string
}

type pod struct {
	*inventory.Pod // as it was before any move
	from           *node
	replicas       *replicas
	requests       []algorithm.Request
	size           float64 // the largest share that it requests of any resource of the average node
	worst          *v1.Pod // see hardestToPlace
	// hold says why the pod must not move. It follows the pod's name in a sentence.
	hold string
}

// replicas are the active pods of a workload, as they were before any move.
type replicas struct {
	pods  []*inventory.Pod
	ready int
	// unready is one that is not ready, and perhaps has no node, or else nil.
	unready      *inventory.Pod
	areOnOneNode bool
}

func (o Options) newSearch(inv *inventory.Inventory, underWay *Stage) *search {
	s := &search{
		Options: o, inv: inv, meter: cmp.Or[plan.Meter](o.Meter, plan.NoMeter{}), budgets: disruption.New(inv).Round(),
		nodeNamed: map[string]*node{}, pods: map[algorithm.PodID]*pod{}, workloads: map[string]*replicas{},
		arriving: sets.New[algorithm.PodID](), standing: map[*algorithm.Profile]*algorithm.Profile{},
		underWay: underWay,
	}
	s.findClosedBudgets()
	s.Planner = o.WithoutPreemption()
	s.mover = s.NewMover(inv)
	return s
}

func (s *search) wants(goal Goal) bool { return slices.Contains(s.Goals, goal) }

// begin starts a transaction, and returns the function that rolls it back.
func (s *search) begin() (rollback func()) {
	s.endTrial()
	transaction, outer := s.inv.Begin(), s.mover
	s.mover = s.NewMover(s.inv)
	return func() {
		transaction.Rollback()
		s.mover = outer
	}
}

func hasBeenTried(pod *v1.Pod) bool { return kube.Unscheduled(pod) != nil }

// IsOwnCordon reports whether berth rebalance has cordoned a node.
func IsOwnCordon(n *v1.Node) bool {
	return n.Spec.Unschedulable && n.Annotations[kinds.CordonedFor] != ""
}

// IsEmpty reports whether a node has no pods but daemon and static ones, and those that are ending.
func IsEmpty(inv *inventory.Inventory, node string) bool {
	return !slices.ContainsFunc(inv.PodsOn(node), func(p *inventory.Pod) bool { return p.Active() && !p.IsDaemonOrStatic() })
}

// prepare brings the cluster to rest, with the cordons of an unfinished run lifted, and then takes stock of it.
func (s *search) prepare(ctx context.Context) {
	s.mover.FinishTerminating()
	for _, obj := range inventory.List[*v1.Node](s.inv, "") {
		n := &node{Node: obj, isFreed: IsOwnCordon(obj) && IsEmpty(s.inv, obj.Name), hold: s.holdOfNode(obj)}
		n.isFreed = n.isFreed && !isNotBeingFreed(n) && (s.underWay == nil || s.underWay.Cordons[n.Name] == Consolidate)
		s.nodes, s.nodeNamed[n.Name] = append(s.nodes, n), n
		if IsOwnCordon(obj) && !n.isFreed {
			s.mover.SetCordon(n.Name, false)
		}
	}
	for _, pending := range s.inv.Pending() {
		s.arriving.Insert(algorithm.IDOf(pending))
	}
	left := s.mover.Place(ctx, s.inv.Pending()...)
	if len(left) > 0 && s.wants(MakeRoom) && s.underWay == nil {
		s.reopenFreedNodes(ctx)
	}
	s.takeStock()
}

// reopenFreedNodes lets pending pods have the nodes that an earlier run has freed, since that takes no eviction.
func (s *search) reopenFreedNodes(ctx context.Context) {
	for _, n := range s.nodes {
		if n.isFreed && len(s.inv.Pending()) > 0 {
			s.reopen(ctx, n)
		}
	}
}

// reopen uncordons a freed node if a pending pod that is in scope would then go there.
func (s *search) reopen(ctx context.Context, n *node) {
	transaction, mover := s.inv.Begin(), s.NewMover(s.inv)
	defer transaction.Rollback()
	mover.SetCordon(n.Name, false)
	mover.Place(ctx, s.inv.Pending()...)
	for _, p := range s.inv.PodsOn(n.Name) {
		if p.Active() && !p.IsDaemonOrStatic() && s.Scope.Admits(p.Object()) {
			n.isFreed = false
			s.reopened = append(s.reopened, plan.Placed{Pod: p.String(), Node: n.Name, About: plan.About{Workload: workload.Of(p)}})
		}
	}
	if !n.isFreed {
		transaction.Commit()
	}
}

func (s *search) takeStock() {
	selectedLabels := sets.New[string]()
	for _, n := range s.nodes {
		for _, current := range s.inv.PodsOn(n.Name) {
			if !current.Active() || current.IsDaemonOrStatic() {
				continue
			}
			obj := current.Object()
			p := s.newPod(current, obj, n)
			p.hold = s.holdOfPod(p, obj)
			if p.Pod == p.replicas.pods[0] {
				addSelectedLabels(selectedLabels, obj)
			}
			n.pods, s.pods[p.PodID] = append(n.pods, p), p
		}
		n.hold = cmp.Or(n.hold, s.holdByScope(n))
	}
	s.measure()
	s.countAccelerators()
	s.formPools(selectedLabels)
	s.price()
	s.findReserves()
}

func (s *search) newPod(current *inventory.Pod, obj *v1.Pod, from *node) *pod {
	name := cmp.Or(workload.Of(current), current.String())
	if s.workloads[name] == nil {
		s.workloads[name] = s.replicasOf(current)
	}
	return &pod{Pod: current, from: from, replicas: s.workloads[name], worst: s.hardestToPlace(current, obj)}
}

func (s *search) replicasOf(p *inventory.Pod) *replicas {
	r := &replicas{pods: []*inventory.Pod{p}, areOnOneNode: true}
	if name := workload.Of(p); name != "" {
		candidates := s.inv.PodsOwnedBy(p.Namespace, p.Owner.Name)
		if p.Owner.Kind == kinds.ReplicaSet && p.Owner.Stem() != "" {
			candidates = s.inv.PodsOwnedBy(p.Namespace, p.Owner.Stem())
		}
		r.pods = slices.DeleteFunc(candidates, func(other *inventory.Pod) bool {
			return !other.Active() || other.Owner != p.Owner && workload.Of(other) != name
		})
	}
	for _, other := range r.pods {
		r.areOnOneNode = r.areOnOneNode && (other.Node == p.Node || other.Node == "")
		if other.Ready && !s.arriving.Has(other.PodID) {
			r.ready++
		} else {
			r.unready = other
		}
	}
	r.pods = slices.DeleteFunc(r.pods, func(other *inventory.Pod) bool { return other.Node == "" })
	return r
}

// move makes one move, or changes nothing and says why.
func (s *search) move(ctx context.Context, p *pod) (to, why string) {
	transaction := s.inv.Begin()
	defer transaction.Rollback()
	s.movesTried++
	s.meter.Step()
	to, why = s.replace(ctx, p.PodID, p.worst)
	isElsewhere := func(other *inventory.Pod) bool { return s.inv.Pod(other.Namespace, other.Name).Node != to }
	switch {
	case why != "":
	case inventory.Get[*v1.Node](s.inv, "", to).Spec.Unschedulable:
		why = "tolerates a cordon, and would land on a node that has one"
	case to == p.Node:
		why = "would land on the same node again"
	case !p.replicas.areOnOneNode && !slices.ContainsFunc(p.replicas.pods, isElsewhere):
		why = "would join all the other replicas of its workload on one node"
	case s.leftBehind(p) != "":
		why = "would leave behind " + s.leftBehind(p) + ", whose required affinity only it satisfies"
	default:
		transaction.Commit()
		return to, ""
	}
	return "", p.String() + " " + why
}

func (s *search) hasMoved(p *pod) bool { return s.inv.Current(p.PodID) == nil }

func (p *pod) moveTo(node string, goal Goal, why string) Move {
	return Move{Pod: p.String(), From: p.Node, To: node, Goal: goal, Why: why, ID: p.PodID, wereOnOneNode: p.replicas.areOnOneNode}
}

// cordons returns the nodes that stay cordoned from earlier runs, and some more that are cordoned for a goal.
func (s *search) cordons(goal Goal, more ...*node) map[string]Goal {
	cordons := map[string]Goal{}
	for _, n := range s.nodes {
		if n.isFreed {
			cordons[n.Name] = Consolidate
		}
	}
	for _, n := range more {
		cordons[n.Name] = goal
	}
	return cordons
}
