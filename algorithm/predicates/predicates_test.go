package predicates_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	v1 "k8s.io/api/core/v1"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/algorithm/predicates"
	. "github.com/berth-scheduler/berth/internal/testing/fixture"
)

const (
	fits = "fits"
	zone = v1.LabelTopologyZone
	host = v1.LabelHostname
)

// A row gives the verdict on each node of a cluster, in order of name.
type row struct {
	pod     PodBuilder
	cluster []Object
	want    []string
}

func check(t *testing.T, rule algorithm.Predicate, rows map[string]row) {
	t.Helper()
	for name, r := range rows {
		t.Run(name, func(t *testing.T) {
			if diff := cmp.Diff(r.want, Verdicts(t, rule, r.pod, r.cluster...)); diff != "" {
				t.Errorf("verdicts (-want +got):\n%s", diff)
			}
		})
	}
}

func of[T any](items ...T) []T { return items }

func TestGatedPodFitsNowhere(t *testing.T) {
	check(t, predicates.Gates{}, map[string]row{
		"no gates":  {Pod("p"), of[Object](Node("a")), of(fits)},
		"two gates": {Pod("p").Gated("quota").Gated("review"), of[Object](Node("a")), of("never waiting for scheduling gates: quota, review")},
	})
}

func TestCordonHoldsUnlessTolerated(t *testing.T) {
	cluster := of[Object](Node("a"), Node("b").Cordoned())
	check(t, predicates.Cordon{}, map[string]row{
		"plain":     {Pod("p"), cluster, of(fits, "never node(s) were unschedulable: the node is cordoned")},
		"tolerated": {Pod("p").Tolerates(v1.TaintNodeUnschedulable), cluster, of(fits, fits)},
	})
}

func TestHostNameKeepsAPodToItsNode(t *testing.T) {
	check(t, predicates.HostName{}, map[string]row{
		"named": {
			Pod("p").On("b"), of[Object](Node("a"), Node("b")),
			of("never node(s) didn't match the requested node name: the pod asks for b", fits),
		},
	})
}

func TestHardTaintsNeedTolerations(t *testing.T) {
	cluster := of[Object](Node("a").Taint("soft", v1.TaintEffectPreferNoSchedule), Node("b").Taint("gpu", v1.TaintEffectNoExecute))
	refused := "never node(s) had untolerated taint(s): needs a toleration for gpu:NoExecute"
	check(t, predicates.Taints{}, map[string]row{
		"none":       {Pod("p"), cluster, of(fits, refused)},
		"tolerated":  {Pod("p").Tolerates("gpu"), cluster, of(fits, fits)},
		"everything": {Pod("p").Tolerates(""), cluster, of(fits, fits)},
		"other effect": {
			Pod("p").Tolerates("gpu").With(func(p *v1.Pod) { p.Spec.Tolerations[0].Effect = v1.TaintEffectNoSchedule }), cluster, of(fits, refused),
		},
	})
}

func TestNodeSelectorAndAffinityMustBothMatch(t *testing.T) {
	const text = "never node(s) didn't match Pod's node affinity/selector: "
	newer := v1.NodeSelectorTerm{MatchExpressions: []v1.NodeSelectorRequirement{{Key: "gen", Operator: v1.NodeSelectorOpGt, Values: of("3")}}}
	cluster := of[Object](Node("a").Labels("disk=ssd,gen=4"), Node("b").Labels("disk=ssd,gen=old"), Node("c").Labels("gen=5"))
	noTerm := text + "the required node affinity is empty, and so matches no node"
	check(t, predicates.NodeAffinity{}, map[string]row{
		"both": {
			Pod("p").NodeSelector("disk=ssd").NodeAffinity(Required, newer), cluster,
			of(fits, text+"needs gen Gt (3)", text+"needs disk=ssd"),
		},
		"empty term": {Pod("p").NodeAffinity(Required, v1.NodeSelectorTerm{}), cluster, of(noTerm, noTerm, noTerm)},
	})
}

func TestNamedNodesNarrowOnlyIfEveryTermNamesSome(t *testing.T) {
	names := func(names ...string) (term v1.NodeSelectorTerm) {
		for _, name := range names {
			field := v1.NodeSelectorRequirement{Key: "metadata.name", Operator: v1.NodeSelectorOpIn, Values: of(name)}
			term.MatchFields = append(term.MatchFields, field)
		}
		return term
	}
	cluster := of[Object](Node("a"), Node("b"))
	conflict := "never pod affinity terms conflict: each term of the required node affinity asks for two different node names"
	check(t, predicates.NamedNodes{}, map[string]row{
		"union": {
			Pod("p").NodeAffinity(Required, names("a")).NodeAffinity(Required, names("z")), cluster,
			of(fits, "never node(s) didn't satisfy plugin(s) [NodeAffinity]: the pod asks for a or z"),
		},
		"an open term": {Pod("p").NodeAffinity(Required, names("a")).NodeAffinity(Required, names()), cluster, of(fits, fits)},
		"conflict":     {Pod("p").NodeAffinity(Required, names("a", "b")), cluster, of(conflict, conflict)},
	})
}

func TestHostPortsClashByAddressAndProtocol(t *testing.T) {
	holding := func(holder PodBuilder) []Object { return of[Object](Node("a"), holder.On("a")) }
	inInit := func(p *v1.Pod) { p.Spec.InitContainers[0].Ports = []v1.ContainerPort{{HostPort: 80}} }
	taken := of("node(s) didn't have free ports for the requested pod ports: 80/TCP is held by default/h")
	pod, holder := Pod("p").HostPort("127.0.0.1", 80), Pod("h")
	check(t, predicates.HostPorts{}, map[string]row{
		"any address":   {pod, holding(holder.HostPort("", 80)), taken},
		"same address":  {pod, holding(holder.HostPort("127.0.0.1", 80)), taken},
		"other address": {pod, holding(holder.HostPort("127.0.0.2", 80)), of(fits)},
		"IPv6 wildcard": {pod, holding(holder.HostPort("::", 80)), of(fits)},
		"other protocol": {
			pod,
			holding(holder.HostPort("", 80).With(func(p *v1.Pod) { p.Spec.Containers[0].Ports[0].Protocol = v1.ProtocolUDP })),
			of(fits),
		},
		"sidecar":         {pod, holding(holder.Sidecar("").With(inInit)), taken},
		"init container":  {pod, holding(holder.Init("").With(inInit)), of(fits)},
		"finished holder": {pod, holding(holder.HostPort("", 80).Phase(v1.PodFailed)), of(fits)},
	})
}

func TestLabelsPresenceLooksAtKeysAlone(t *testing.T) {
	const text = "never node(s) didn't have the requested labels: "
	cluster := of[Object](Node("a").Labels("x=,y=1"), Node("b").Labels("x=1"), Node("c"))
	check(t, predicates.LabelsPresence{Labels: of("x", "y"), Presence: true}, map[string]row{
		"present": {Pod("p"), cluster, of(fits, text+"needs the label y", text+"needs the label x")},
	})
	check(t, predicates.LabelsPresence{Labels: of("y", "z")}, map[string]row{
		"absent": {Pod("p"), cluster, of(text+"must not have the label y", fits, fits)},
	})
}

func TestServiceAffinityFollowsPeers(t *testing.T) {
	const text = "never node(s) didn't match service affinity: needs region="
	web := Pod("p").Labels("app=web,rev=1")
	nodes := of[Object](Node("a").Labels("region=east"), Node("b").Labels("region=west"))
	with := func(more ...Object) []Object { return append(more, nodes...) }
	service, peer := Service("web", "app=web"), web.Named("peer").On("b")
	check(t, predicates.ServiceAffinity{Labels: of("region")}, map[string]row{
		"first pod":          {web, with(service), of(fits, fits)},
		"peer":               {web, with(service, peer), of(text+"west, to be with its peers on b", fits)},
		"terminating peer":   {web, with(service, peer.Terminating()), of(text+"west, to be with its peers on b", fits)},
		"no Service":         {web, with(peer), of(fits, fits)},
		"other revision":     {web.Labels("rev=2"), with(service, peer), of(fits, fits)},
		"other namespace":    {web, with(service, peer.In("shop")), of(fits, fits)},
		"node selector wins": {web.NodeSelector("region=east"), with(service, peer), of(fits, text+"east")},
	})
}

func TestUnhealthyNodesAreRefused(t *testing.T) {
	check(t, predicates.NodeCondition{}, map[string]row{"conditions": {
		Pod("p").Tolerates(""),
		of[Object](
			Node("a"), Node("b").Condition(v1.NodeReady, v1.ConditionTrue).Condition(v1.NodeNetworkUnavailable, v1.ConditionFalse),
			Node("c").Condition(v1.NodeReady, v1.ConditionUnknown).Cordoned(), Node("d").Condition(v1.NodeNetworkUnavailable, v1.ConditionTrue)),
		of(fits, fits, "never node(s) were not ready: Ready is Unknown; never node(s) were unschedulable",
			"never node(s) had unavailable network: NetworkUnavailable is True"),
	}})
	under := func(condition v1.NodeConditionType) []Object {
		return of[Object](Node("a").Condition(condition, v1.ConditionFalse), Node("b").Condition(condition, v1.ConditionTrue))
	}
	check(t, predicates.MemoryPressure{}, map[string]row{
		"best effort": {
			Pod("p").Requests("example.com/gpu=1"), under(v1.NodeMemoryPressure),
			of(fits, "never node(s) had memory pressure: MemoryPressure is True"),
		},
		"burstable": {Pod("p").Init("cpu=1m"), under(v1.NodeMemoryPressure), of(fits, fits)},
	})
	check(t, predicates.DiskPressure{}, map[string]row{
		"disk": {Pod("p").Requests("cpu=1"), under(v1.NodeDiskPressure), of(fits, "never node(s) had disk pressure: DiskPressure is True")},
	})
	check(t, predicates.PIDPressure{}, map[string]row{
		"pids": {Pod("p").Requests("cpu=1"), under(v1.NodePIDPressure), of(fits, "never node(s) had pid pressure: PIDPressure is True")},
	})
}

func TestNodesMustDeclareTheFeaturesThatAPodUses(t *testing.T) {
	restarting := Pod("p").With(func(p *v1.Pod) {
		p.Spec.Containers[0].RestartPolicyRules = []v1.ContainerRestartRule{{Action: v1.ContainerRestartRuleActionRestartAllContainers}}
	})
	const feature, lacking = "RestartAllContainersOnContainerExits", "never node(s) didn't match Pod's required features: needs "
	declaring := Node("b").With(func(n *v1.Node) { n.Status.DeclaredFeatures = []string{feature} })
	check(t, predicates.Features{}, map[string]row{
		"declared by one":       {restarting, of[Object](Node("a"), declaring), of(lacking+feature, fits)},
		"an older cluster":      {restarting, of[Object](Node("a")), of(fits)},
		"a pod that needs none": {Pod("p"), of[Object](Node("a"), declaring), of(fits, fits)},
	})

	c := Cluster(Node("a"))
	c.SetRelease(36)
	profile := &algorithm.Profile{Predicates: []algorithm.NamedPredicate{{Name: "rule", Predicate: predicates.Features{}}}}
	if placement, err := c.Place(t.Context(), profile, restarting.Build(), 0); err != nil || placement.Rejection == nil {
		t.Errorf("on 1.36, a node that declares nothing gives %+v, %v", placement, err)
	}
}
