package cmd

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/cli-runtime/pkg/genericclioptions"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/extender"
	"github.com/berth-scheduler/berth/factory"
	"github.com/berth-scheduler/berth/internal/config/document"
	"github.com/berth-scheduler/berth/internal/config/schedconfig"
	"github.com/berth-scheduler/berth/internal/engine"
	"github.com/berth-scheduler/berth/internal/kube/reload"
	"github.com/berth-scheduler/berth/internal/kube/rights"
	"github.com/berth-scheduler/berth/policy"
)

// policyFlags choose the rules, for every command that runs them.
type policyFlags struct {
	rules       *factory.Registry
	kube        *genericclioptions.ConfigFlags
	forExtender bool
	asWritten   bool
	readOnly    bool // the command schedules no pod
	// findsInstalled says that, if no flag chooses the rules, those of the berth that runs in the cluster are used for its pods.
	findsInstalled bool
	argument       string // a Policy file, or "-", that the command was given as its argument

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
	if !f.forExtender { // the extender never adds safety predicates
		c.Flags().BoolVar(&f.asWritten, "policy-as-written", false,
			"add no safety predicates to a Policy, as in kube-scheduler 1.22; that can overfill nodes")
	}
}

// needs returns the permissions that are needed to watch the Policy's ConfigMap.
func (f *policyFlags) needs() []rights.Need {
	if f.configMap == "" {
		return nil
	}
	return rights.ToFollow(f.configMapNamespace, f.configMap)
}

// loadedProfiles are the profiles that the policy flags resolve to. They come from a Policy or from a KubeSchedulerConfiguration.
type loadedProfiles struct {
	name   string // for reports
	policy *policy.Policy
	source reload.Source // of the policy, if it has one
	text   []byte

	config *schedconfig.Config

	profiles []schedconfig.Profile // a Policy gives one, without a name; extenders are added by addExtenders

	// installed are the Policies of the berths that run in the cluster, whose profiles are among those above.
	installed []*loadedProfiles
	unread    []string // says which other installed Policies could not be used
}

// load prints the warnings, and returns all the faults as one error.
func (f *policyFlags) load(c *cobra.Command) (*loadedProfiles, error) {
	switch {
	case f.argument != "":
		return f.readArgument(c, f.argument)
	case f.config != "" && f.forExtender:
		return nil, usageError("a KubeSchedulerConfiguration has only rules that kube-scheduler runs itself; give the extender a Policy")
	case f.config != "":
		return f.loadConfig(c)
	case f.configMap != "":
		client, err := connect(f.kube)
		if err != nil {
			return nil, err
		}
		return f.read(c, &reload.ConfigMap{Client: client, Namespace: f.configMapNamespace, Name: f.configMap})
	case f.file != "":
		return f.read(c, reload.File(f.file))
	case f.provider != factory.DefaultProvider && f.provider != factory.ClusterAutoscalerProvider:
		const usage = "there is no algorithm provider %q; use %s or %s"
		return nil, usageError(fmt.Sprintf(usage, f.provider, factory.DefaultProvider, factory.ClusterAutoscalerProvider))
	}
	loaded, err := f.build(c, &policy.Policy{Extends: f.provider})
	if err == nil && f.findsInstalled && !c.Flags().Changed("algorithm-provider") {
		f.addInstalled(c, loaded)
	}
	return loaded, err
}

func (f *policyFlags) loadConfig(c *cobra.Command) (*loadedProfiles, error) {
	load := schedconfig.Load
	if f.readOnly {
		load = schedconfig.LoadForPlanning
	}
	config, err := load(f.config)
	if err != nil {
		return nil, err
	}
	warn(c, config.Warnings().Error())
	settings, _ := json.Marshal(config.Settings) // it came from JSON
	for _, p := range config.Profiles {
		p.Digest = document.Digest(settings)
	}
	if config.Samples {
		const text = " sets percentageOfNodesToScore, but berth scores every node; the same pods fit, though kube-scheduler may pick other nodes"
		note(c.ErrOrStderr(), "note: ", f.config+text)
	}
	return &loadedProfiles{name: f.config, config: config, profiles: config.Profiles}, nil
}

func (f *policyFlags) read(c *cobra.Command, source reload.Source) (*loadedProfiles, error) {
	text, err := source.Read(c.Context())
	if err != nil {
		return nil, err
	}
	p, err := policy.Read(source.String(), bytes.NewReader(text))
	if p == nil {
		return nil, err
	}
	l, err := f.build(c, p) // building reports the errors from reading again
	if err == nil {
		l.name, l.source, l.text = source.String(), source, text
	}
	return l, err
}

func (f *policyFlags) build(c *cobra.Command, p *policy.Policy) (*loadedProfiles, error) {
	warn(c, p.Warnings().Error())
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
		warn(c, "the extender has no rules; it runs only those that its Policy lists")
	case f.forExtender && len(p.Extenders) > 0:
		note(c.ErrOrStderr(), "note: ", "an extender calls no others, so the Policy's extenders are left out")
	case p.IsBlank():
		warn(c, "the Policy is empty, which means the default rules")
	}
	return &loadedProfiles{name: p.Extends, policy: p, profiles: []schedconfig.Profile{{Profile: profile}}}, nil
}

// profileOf returns the profile with the pod's schedulerName, or else the first.
func (l *loadedProfiles) profileOf(pod *v1.Pod) *algorithm.Profile {
	for _, p := range l.profiles {
		if p.SchedulerName == pod.Spec.SchedulerName {
			return p.Profile
		}
	}
	return l.profiles[0].Profile
}

// knowsScheduler reports whether the rules are meant for the pod's scheduler. A Policy that the user gives is meant for all.
func (l *loadedProfiles) knowsScheduler(pod *v1.Pod) bool {
	name := cmp.Or(pod.Spec.SchedulerName, v1.DefaultSchedulerName)
	isUsual := name == v1.DefaultSchedulerName || name == factory.DefaultSchedulerName
	return l.source != nil || l.config == nil && isUsual ||
		slices.ContainsFunc(l.profiles, func(p schedconfig.Profile) bool { return p.SchedulerName == name })
}

// doubt says why the pod's own scheduler may use other rules, or returns "".
func (l *loadedProfiles) doubt(pod *v1.Pod) string {
	name := cmp.Or(pod.Spec.SchedulerName, v1.DefaultSchedulerName)
	isDefault := l.source == nil && l.policy != nil && l.policy.Extends == factory.DefaultProvider
	switch {
	case slices.ContainsFunc(l.profiles, func(p schedconfig.Profile) bool { return p.SchedulerName == name }):
	case l.config != nil:
		return fmt.Sprintf("The configuration has no profile for its scheduler, %s, so the first was used.", name)
	case isDefault && name != v1.DefaultSchedulerName:
		return fmt.Sprintf("Its scheduler, %s, may not use the default rules; give its own with --policy-config-file or --config.", name)
	case !isDefault && name != factory.DefaultSchedulerName:
		return fmt.Sprintf("Its scheduler, %s, may not use this Policy.", name)
	}
	return ""
}

func (l *loadedProfiles) hasExtenders() bool {
	return l.policy != nil && len(l.policy.Extenders) > 0 || l.config != nil && len(l.config.Settings.Extenders) > 0 ||
		slices.ContainsFunc(l.installed, (*loadedProfiles).hasExtenders)
}

func (l *loadedProfiles) readsMetrics() bool {
	return slices.ContainsFunc(l.profiles, func(p schedconfig.Profile) bool {
		return slices.Contains(p.Kinds(), algorithm.NodeMetrics) || slices.Contains(p.Kinds(), algorithm.PodMetrics)
	})
}

// addExtenders creates the clients of the configured extenders, and adds them to every profile.
func (l *loadedProfiles) addExtenders(options extender.ClientOptions) (err error) {
	var clients extender.Clients
	if l.config != nil {
		clients, err = extender.NewClients(l.config.Extenders(), options)
		err = l.config.Place(err)
	} else {
		clients, err = extender.NewClients(l.policy, options)
	}
	for _, p := range l.profiles {
		p.Extenders = clients.Named()
	}
	for _, installed := range l.installed {
		err = cmp.Or(err, installed.addExtenders(options))
	}
	return err
}

// customRules yields the custom rules of all the profiles, as [engine.PartsReaders] does.
func (l *loadedProfiles) customRules(yield func(string, algorithm.PartsReader) bool) {
	for _, p := range l.profiles {
		for name, reader := range engine.PartsReaders(p.Profile) {
			if !yield(name, reader) {
				return
			}
		}
		for _, e := range p.Extenders { // an extender may read any part of a pod or a node
			if !yield(e.Name, nil) {
				return
			}
		}
	}
}
