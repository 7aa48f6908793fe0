package schedconfig

import (
	"fmt"
	"io"
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	configv1 "k8s.io/kube-scheduler/config/v1"
	"sigs.k8s.io/yaml"
)

// These are the parts of a configuration that a conversion sets. kube-scheduler's own
// types would write out every other part too, with values that are not its defaults.
type (
	file struct {
		metav1.TypeMeta
		ClientConnection connection          `json:"clientConnection,omitzero"`
		LeaderElection   election            `json:"leaderElection,omitzero"`
		Profiles         []fileProfile       `json:"profiles"`
		Extenders        []configv1.Extender `json:"extenders,omitempty"`
	}
	connection struct {
		Kubeconfig string `json:"kubeconfig"`
	}
	election struct {
		ResourceName string `json:"resourceName"`
	}
	fileProfile struct {
		SchedulerName string                       `json:"schedulerName"`
		Plugins       map[point]configv1.PluginSet `json:"plugins,omitempty"`
		PluginConfig  []configv1.PluginConfig      `json:"pluginConfig,omitempty"`
	}
)

// Write prints the configuration as YAML, under a comment for each loss. The kubeconfig may be empty.
func (c *Conversion) Write(w io.Writer, schedulerName, kubeconfig string) error {
	f := file{
		TypeMeta:         metav1.TypeMeta{APIVersion: configv1.SchemeGroupVersion.String(), Kind: kind},
		ClientConnection: connection{kubeconfig},
		Profiles:         []fileProfile{{schedulerName, c.pluginSets(), c.arguments()}},
		Extenders:        c.extenders,
	}
	if schedulerName != v1.DefaultSchedulerName {
		f.LeaderElection.ResourceName = schedulerName // or it would wait for the Lease of the cluster's own scheduler
	}
	body, err := yaml.Marshal(f)
	if err != nil {
		return err
	}
	var text []byte
	for _, loss := range c.Losses {
		text = fmt.Appendln(text, "#", loss)
	}
	_, err = w.Write(append(text, body...))
	return err
}

// pluginSets says only how the Policy differs from the default profile.
func (c *Conversion) pluginSets() map[point]configv1.PluginSet {
	sets := map[point]configv1.PluginSet{}
	disable := func(name string, points ...point) {
		for _, at := range points {
			set := sets[at]
			set.Disabled = append(set.Disabled, configv1.Plugin{Name: name})
			sets[at] = set
		}
	}
	for _, p := range plugins() {
		canFilter := p.worksAt(filter) && !p.optional
		canScore := p.weight > 0
		filters := slices.Contains(c.filters, p.name)
		weight := c.weightOf(p.name)
		switch {
		case !canFilter && !canScore:
		case !filters && weight == 0:
			disable(p.name, multiPoint)
		case !filters && canFilter:
			disable(p.name, p.jobs[0]...)
		case weight == 0 && canScore:
			disable(p.name, score)
		}
		if weight != 0 && weight != p.weight {
			set := sets[score]
			set.Enabled = append(set.Enabled, configv1.Plugin{Name: p.name, Weight: &weight})
			sets[score] = set
		}
	}
	return sets
}

func (c *Conversion) arguments() (entries []configv1.PluginConfig) {
	add := func(plugin string, args runtime.Object) {
		entries = append(entries, configv1.PluginConfig{Name: plugin, Args: runtime.RawExtension{Object: args}})
	}
	if c.strategy != nil && c.strategy.Type != configv1.LeastAllocated {
		add(nodeResourcesFit, &configv1.NodeResourcesFitArgs{ScoringStrategy: c.strategy})
	}
	if c.required != nil || c.preferred != nil {
		added := &v1.NodeAffinity{PreferredDuringSchedulingIgnoredDuringExecution: c.preferred}
		if c.required != nil {
			terms := []v1.NodeSelectorTerm{{MatchExpressions: c.required}}
			added.RequiredDuringSchedulingIgnoredDuringExecution = &v1.NodeSelector{NodeSelectorTerms: terms}
		}
		add(nodeAffinity, &configv1.NodeAffinityArgs{AddedAffinity: added})
	}
	if c.hardWeight != 1 {
		add(interPodAffinity, &configv1.InterPodAffinityArgs{HardPodAffinityWeight: new(int32(c.hardWeight))})
	}
	return entries
}
