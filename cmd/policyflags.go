package cmd

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/cli-runtime/pkg/genericclioptions"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/extender"
	"github.com/berth-scheduler/berth/factory"
	"github.com/berth-scheduler/berth/internal/config/schedconfig"
	"github.com/berth-scheduler/berth/internal/engine"
	"github.com/berth-scheduler/berth/internal/kube/reload"
	"github.com/berth-scheduler/berth/internal/kube/rights"
	"github.com/berth-scheduler/berth/policy"
)

// policyFlags choose the rules, for every command that judges.
type policyFlags struct {
	rules       *factory.Registry
	kube        *genericclioptions.ConfigFlags
	forExtender bool
	asWritten   bool

	file, provider, config        string
	configMap, configMapNamespace string
}

func (f *policyFlags) addTo(c *cobra.Command) {
	flags := c.Flags()
	flags.StringVar(&f.file, "policy-config-file", "", "Policy `file` that names the predicates and priorities")
	flags.StringVar(&f.configMap, "policy-configmap", "", "`name` of a ConfigMap that has the Policy, under "+policy.ConfigMapKey)
	flags.StringVar(&f.configMapNamespace, "policy-configmap-namespace", metav1.NamespaceSystem, "the namespace of that ConfigMap")
	flags.StringVar(&f.provider, "algorithm-provider", factory.DefaultProvider,
		fmt.Sprintf("the rules to use without a Policy: %s or %s", factory.DefaultProvider, factory.ClusterAutoscalerProvider))
	flags.StringVar(&f.config, "config", "", "KubeSchedulerConfiguration `file` to use in place of a Policy")
	f.addAsWrittenFlag(c)
	completeWith(c, "algorithm-provider", factory.DefaultProvider, factory.ClusterAutoscalerProvider)
	flags.Lookup("config").Hidden = f.forExtender
	c.MarkFlagsMutuallyExclusive("policy-config-file", "policy-configmap", "algorithm-provider", "config")
}

func (f *policyFlags) addAsWrittenFlag(c *cobra.Command) {
	if !f.forExtender { // which never adds any
		c.Flags().BoolVar(&f.asWritten, "policy-as-written", false, "add no safety predicates to a Policy, as in kube-scheduler 1.22; that can overfill nodes")
	}
}

// needs returns the rights that it takes to follow the Policy.
func (f *policyFlags) needs() []rights.Need {
	if f.configMap == "" {
		return nil
	}
	return rights.ToFollow(f.configMapNamespace, f.configMap)
}

// A rulebook is what those flags come to. It has a policy or a config.
type rulebook struct {
	name   string // for reports
	policy *policy.Policy
	source reload.Source // of the policy, if it has one
	text   []byte

	config *schedconfig.Config

	profiles []schedconfig.Profile // without extenders; a Policy has one, without a name
}

// load prints the warnings, and returns all the faults as one error.
func (f *policyFlags) load(c *cobra.Command) (*rulebook, error) {
	switch {
	case f.config != "" && f.forExtender:
		return nil, usageError("a KubeSchedulerConfiguration has only rules that kube-scheduler runs itself; give the extender a Policy")
	case f.config != "":
		config, err := schedconfig.Load(f.config)
		if err != nil {
			return nil, err
		}
		note(c.ErrOrStderr(), "warning: ", config.Warnings().Error())
		return &rulebook{name: f.config, config: config, profiles: config.Profiles}, nil
	case f.configMap != "":
		client, err := connect(f.kube)
		if err != nil {
			return nil, err
		}
		return f.read(c, &reload.ConfigMap{Client: client, Namespace: f.configMapNamespace, Name: f.configMap})
	case f.file != "":
		return f.read(c, reload.File(f.file))
	case f.provider != factory.DefaultProvider && f.provider != factory.ClusterAutoscalerProvider:
		return nil, usageError(fmt.Sprintf("there is no algorithm provider %q; use %s or %s", f.provider, factory.DefaultProvider, factory.ClusterAutoscalerProvider))
	}
	return f.build(c, &policy.Policy{Extends: f.provider})
}

func (f *policyFlags) read(c *cobra.Command, source reload.Source) (*rulebook, error) {
	text, err := source.Read(c.Context())
	if err != nil {
		return nil, err
	}
	p, err := policy.Read(source.String(), bytes.NewReader(text))
	if p == nil {
		return nil, err
	}
	b, err := f.build(c, p) // which repeats the faults that Read found
	if err == nil {
		b.name, b.source, b.text = source.String(), source, text
	}
	return b, err
}

func (f *policyFlags) build(c *cobra.Command, p *policy.Policy) (*rulebook, error) {
	note(c.ErrOrStderr(), "warning: ", p.Warnings().Error())
	build := f.rules.Build
	if f.forExtender {
		build = f.rules.BuildExtender
	} else if f.asWritten {
		build = f.rules.BuildAsWritten
	}
	profile, err := build(p)
	switch {
	case err != nil:
		return nil, err
	case f.forExtender && len(profile.Predicates)+len(profile.Priorities) == 0:
		note(c.ErrOrStderr(), "warning: ", "the extender has no rules; it runs only those that its Policy lists")
	case f.forExtender && len(p.Extenders) > 0:
		note(c.ErrOrStderr(), "note: ", "an extender calls no others, so the Policy's extenders are left out")
	case p.IsBlank():
		note(c.ErrOrStderr(), "warning: ", "the Policy is empty, which means the default rules")
	}
	return &rulebook{name: p.Extends, policy: p, profiles: []schedconfig.Profile{{Profile: profile}}}, nil
}

// profileOf gives the first profile to a pod that names none of them.
func (b *rulebook) profileOf(pod *v1.Pod) *algorithm.Profile {
	return b.profiles[max(0, slices.IndexFunc(b.profiles, func(p schedconfig.Profile) bool { return p.SchedulerName == pod.Spec.SchedulerName }))].Profile
}

// doubt says why the pod's own scheduler may go by other rules, or returns "".
func (b *rulebook) doubt(pod *v1.Pod) string {
	name := cmp.Or(pod.Spec.SchedulerName, v1.DefaultSchedulerName)
	isDefault, isStock := b.source == nil && b.name == factory.DefaultProvider, name == v1.DefaultSchedulerName
	switch {
	case b.config != nil && !slices.ContainsFunc(b.profiles, func(p schedconfig.Profile) bool { return p.SchedulerName == name }):
		return fmt.Sprintf("The configuration has no profile for its scheduler, %s, so the first was used.", name)
	case b.config != nil:
	case isDefault && !isStock:
		return fmt.Sprintf("Its scheduler, %s, may not go by the default rules; give its own with --policy-config-file or --config.", name)
	case !isDefault && name != factory.DefaultSchedulerName:
		return fmt.Sprintf("Its scheduler, %s, may not go by this Policy.", name)
	}
	return ""
}

func (b *rulebook) hasExtenders() bool {
	return b.policy != nil && len(b.policy.Extenders) > 0 || b.config != nil && len(b.config.Settings.Extenders) > 0
}

// addExtenders puts them in every profile.
func (b *rulebook) addExtenders(options extender.ClientOptions) (err error) {
	var clients extender.Clients
	if b.config != nil {
		clients, err = extender.NewClients(b.config.Extenders(), options)
		err = b.config.Place(err)
	} else {
		clients, err = extender.NewClients(b.policy, options)
	}
	for _, p := range b.profiles {
		p.Extenders = clients.Named()
	}
	return err
}

// customRules yields those of all the profiles, as [engine.PartsReaders] does.
func (b *rulebook) customRules(yield func(string, algorithm.PartsReader) bool) {
	for _, p := range b.profiles {
		for name, reader := range engine.PartsReaders(p.Profile) {
			if !yield(name, reader) {
				return
			}
		}
		for _, e := range p.Extenders { // which are sent whole pods and nodes
			if !yield(e.Name, nil) {
				return
			}
		}
	}
}
