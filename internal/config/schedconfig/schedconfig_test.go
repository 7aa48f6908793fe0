package schedconfig_test

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/factory"
	"github.com/berth-scheduler/berth/internal/config/schedconfig"
	"github.com/berth-scheduler/berth/policy"
)

const header = "apiVersion: kubescheduler.config.k8s.io/v1\nkind: KubeSchedulerConfiguration\n"

func read(t *testing.T, text string) *schedconfig.Config {
	t.Helper()
	config, err := schedconfig.Read("c.yaml", strings.NewReader(text))
	if err != nil {
		t.Fatal(err)
	}
	return config
}

func build(t *testing.T, text string) (*policy.Policy, *algorithm.Profile) {
	t.Helper()
	p, _ := policy.Read("p.yaml", strings.NewReader(text))
	profile, err := factory.NewRegistry().Build(p)
	if err != nil {
		t.Fatal(err)
	}
	return p, profile
}

// rulesOf leaves out the names, and the order of the priorities.
func rulesOf(profile *algorithm.Profile) (rules []string) {
	for _, p := range profile.Priorities {
		rules = append(rules, regexp.MustCompile(`0x\w+`).ReplaceAllString(fmt.Sprintf("%d %T%[2]v", p.Weight, p.Priority), "pointer"))
	}
	slices.Sort(rules)
	for _, p := range profile.Predicates {
		rules = append(rules, fmt.Sprintf("%T", p.Predicate))
	}
	return rules
}

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestBareConfigurationHasTheDefaultProvidersRules(t *testing.T) {
	config := read(t, header)
	_, want := build(t, "{}")
	equal(t, config.Profiles[0].SchedulerName, "default-scheduler")
	equal(t, rulesOf(config.Profiles[0].Profile), rulesOf(want))
}

func TestPluginsAreEnabledAndOrderedAsInKubeScheduler(t *testing.T) {
	const bare = "multiPoint: {disabled: [{name: '*'}], enabled: [{name: SchedulingGates}, {name: PrioritySort}, {name: DefaultBinder}, " +
		"{name: NodePorts}, {name: TaintToleration, weight: 7}, {name: NodeName}]}"
	for _, tc := range []struct{ plugins, want string }{
		{bare, "NodePorts TaintToleration NodeName TaintToleration*7"},
		{
			bare + ", filter: {enabled: [{name: NodeUnschedulable}, {name: NodeName}]}",
			"NodeName NodePorts TaintToleration NodeUnschedulable TaintToleration*7",
		},
		{bare + ", filter: {disabled: [{name: '*'}]}, score: {enabled: [{name: TaintToleration}]}", "TaintToleration*1"},
		{
			bare + ", score: {disabled: [{name: TaintToleration}], enabled: [{name: ImageLocality, weight: 4}]}",
			"NodePorts TaintToleration NodeName ImageLocality*4",
		},
	} {
		profile := read(t, header+"profiles: [{plugins: {"+tc.plugins+"}}]").Profiles[0]
		var got []string
		for _, p := range profile.Predicates[1 : len(profile.Predicates)-1] { // which every profile has
			got = append(got, p.Name)
		}
		for _, p := range profile.Priorities {
			got = append(got, fmt.Sprint(p.Name, "*", p.Weight))
		}
		equal(t, strings.Join(got, " "), tc.want)
		equal(t, profile.Preemption.Disabled, true)
	}
}

func TestSettingsBeyondTheRulesAreKept(t *testing.T) {
	config := read(t, header+`profiles: [{pluginConfig: [
  {name: VolumeBinding, args: {bindTimeoutSeconds: 30}}, {name: DefaultPreemption, args: {minCandidateNodesAbsolute: 7}}]}]`)
	equal(t, config.BindTimeout, 30*time.Second)
	equal(t, config.Profiles[0].Preemption, algorithm.PreemptionSettings{MinCandidates: 7, MinPercent: 10})
}

func TestUsualWaysOfTurningPartsOffAreHonoured(t *testing.T) {
	profile := read(t, header+`profiles: [{plugins: {postFilter: {disabled: [{name: "*"}]},
  preScore: {disabled: [{name: "*"}]}, score: {disabled: [{name: "*"}], enabled: [{name: NodeResourcesFit}]}}}]`).Profiles[0]
	equal(t, fmt.Sprint(profile.Preemption.Disabled, len(profile.Priorities)), "true 1")
}

func TestWhatCannotBeHonouredIsRefusedByName(t *testing.T) {
	plugins := func(text string) string { return header + "profiles: [{plugins: {" + text + "}}]" }
	args := func(plugin, text string) string {
		return header + "profiles: [{pluginConfig: [{name: " + plugin + ", args: {" + text + "}}]}]"
	}
	for text, want := range map[string]string{
		strings.Replace(header, "v1", "v1beta3", 1): `the apiVersion "kubescheduler.config.k8s.io/v1beta3"; ` +
			`give a KubeSchedulerConfiguration of kubescheduler.config.k8s.io/v1`,
		"kind: Policy": "pass it with --policy-config-file",
		"":             `this has the kind ""`,
		header + "percentageOfNodesToScore: 50": "c.yaml, line 3, column 27: percentageOfNodesToScore: " +
			"berth scores every node, not 50% of them; remove it, or write 100",
		header + "delayCacheUntilActive: true":        "delayCacheUntilActive: a standby always keeps up",
		header + "profile: []":                        `the key "profile" is unknown; did you mean "profiles"?`,
		header + "podInitialBackoffSeconds: 0":        "podInitialBackoffSeconds: 0 is out of range",
		header + "profiles: [{schedulerName: a}, {}]": "profiles[1].schedulerName: it is missing",
		header + "extenders: [{prioritizeVerb: p}]": "c.yaml, line 3, column 13: extenders[0].weight: " +
			"the weight is missing",
		header + "extenders: [{httpTimeout: 5}]": `extenders[0].httpTimeout: found 5; ` +
			`write a time such as "90s" or "2m"`,
		plugins("permit: {enabled: [{name: Coscheduling}]}"): `permit.enabled[0].name: ` +
			`berth has no plugin "Coscheduling"`,
		plugins("score: {enabled: [{name: NodePorts}]}"):       "NodePorts does nothing at score",
		plugins("bind: {disabled: [{name: '*'}]}"):             "berth cannot do without DefaultBinder",
		plugins("preFilter: {disabled: [{name: NodePorts}]}"):  "berth cannot run NodePorts at filter without preFilter",
		plugins("filter: {disabled: [{name: VolumeBinding}]}"): "berth cannot run VolumeBinding at reserve without filter",
		args("Trimaran", ""):                                   `pluginConfig[0].name: berth has no plugin "Trimaran"`,
		args("NodePorts", "fast: true"):                        `pluginConfig[0].args: the key "fast" is unknown`,
		args("VolumeBinding", "shape: [{utilization: 0}]"): "args.shape: " +
			"berth scores storage capacity by the default shape alone",
		args("DynamicResources", "filterTimeout: 1s"): "args.filterTimeout: " +
			"berth bounds the search for devices by steps",
		args("NodeResourcesFit", "scoringStrategy: {type: Most}"):                      `there is no strategy "Most"`,
		args("PodTopologySpread", "defaultingType: Mine"):                              `there is no type "Mine"`,
		args("InterPodAffinity", "hardPodAffinityWeight: 101"):                         "hardPodAffinityWeight: 101 is out of range",
		args("NodeResourcesFit", "kind: InterPodAffinityArgs"):                         `"InterPodAffinityArgs" is not for NodeResourcesFit`,
		args("NodeResourcesBalancedAllocation", "resources: [{name: cpu, weight: 2}]"): "resources[0].weight: 2 is out of range",
	} {
		_, err := schedconfig.Read("c.yaml", strings.NewReader(text))
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "\n") {
			t.Errorf("%s\ngives %v, want one line with %q", text, err, want)
		}
	}
}

func convert(t *testing.T, text string) (*schedconfig.Conversion, *schedconfig.Config) {
	t.Helper()
	conversion, printed := schedconfig.Convert(build(t, text)), new(strings.Builder)
	if err := conversion.Write(printed, "mine", ""); err != nil {
		t.Fatal(err)
	}
	return conversion, read(t, printed.String())
}

func TestConversionWithoutLossesReadsBackAsTheSameRules(t *testing.T) {
	for _, text := range []string{
		"{}", "extends: ClusterAutoscalerProvider", "{\"predicates\": [], \"priorities\": []}", "hardPodAffinitySymmetricWeight: 9",
		"predicates: [{name: GeneralPredicates}, {name: CheckVolumeBinding}]\n" +
			"priorities: [{name: EvenPodsSpreadPriority, weight: 7}, {name: ImageLocalityPriority, weight: 1}]",
		"priorities: [{weight: 3, argument: {requestedToCapacityRatioArguments: " +
			"{shape: [{utilization: 50, score: 4}], resources: [{name: a.io/b, weight: 5}]}}}]",
	} {
		conversion, config := convert(t, text)
		_, want := build(t, text)
		equal(t, conversion.Losses, nil)
		equal(t, rulesOf(config.Profiles[0].Profile), rulesOf(want))
	}
}

func TestConversionNamesWhatHasNoCounterpart(t *testing.T) {
	conversion, config := convert(t, `
extends: DefaultProvider
predicates:
- {name: CheckNodeDiskPressure}
- {name: Racked, argument: {labelsPresence: {labels: [rack], presence: true}}}
- {name: Odd, argument: {labelsPresence: {labels: ["region, zone"]}}}
- {name: Own, argument: {cel: {expression: "true"}}}
priorities:
- {name: MostRequestedPriority, weight: 2}
- {name: Fast, weight: 1, argument: {labelPreference: {label: ssd, presence: true}}}
- {name: Racks, weight: 1, argument: {serviceAntiAffinity: {label: rack}}}
extenders: [{urlPrefix: "https://a", filterVerb: f, enableHttps: true, httpTimeout: 30000000000}]`)
	var named []string
	for _, loss := range conversion.Losses {
		named = append(named, strings.Split(loss, `"`)[1])
	}
	equal(t, named, []string{"Odd", "CheckNodeDiskPressure", "Own", "LeastRequestedPriority", "Fast", "Racks"})
	equal(t, slices.Contains(rulesOf(config.Profiles[0].Profile), "predicates.AddedAffinity"), true)
	e := config.Settings.Extenders[0]
	equal(t, fmt.Sprintln(e.EnableHTTPS, e.HTTPTimeout.Duration, config.Settings.LeaderElection.ResourceName), "false 30s mine\n")
}
