package cmd

import (
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	configv1 "k8s.io/kube-scheduler/config/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/yaml"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/factory"
	"github.com/berth-scheduler/berth/internal/config/schedconfig"
)

// addInstalled adds a profile for each berth that the chart, or the plain manifests, have installed. A user who
// may not list Deployments gets none, and explain then says that a pod's scheduler may have other rules.
func (f *policyFlags) addInstalled(c *cobra.Command, loaded *loadedProfiles) {
	client, err := connectQuietly(f.kube)
	if err != nil {
		return // reading the cluster reports it
	}
	deployments, err := client.AppsV1().Deployments(metav1.NamespaceAll).List(c.Context(), metav1.ListOptions{
		LabelSelector: "app.kubernetes.io/name=berth",
	})
	if err != nil {
		return
	}
	for i := range deployments.Items {
		d := &deployments.Items[i]
		installed, err := f.loadInstalled(c, client, d)
		if err != nil {
			const lack = "the default rules were used in place of those of the berth %s/%s: %v"
			loaded.unread = append(loaded.unread, fmt.Sprintf(lack, d.Namespace, d.Name, err))
		} else if installed != nil {
			loaded.name += fmt.Sprintf(", and %s for the schedulerName %s", installed.name, installed.profiles[0].SchedulerName)
			loaded.installed = append(loaded.installed, installed)
			loaded.profiles = append(loaded.profiles, installed.profiles[0])
		}
	}
}

// loadInstalled loads the rules that a Deployment's arguments choose. It returns nil if the Deployment places no pods.
func (f *policyFlags) loadInstalled(c *cobra.Command, client kubernetes.Interface, d *appsv1.Deployment) (*loadedProfiles, error) {
	containers := d.Spec.Template.Spec.Containers
	if len(containers) == 0 || ptr.Deref(d.Spec.Replicas, 1) == 0 {
		return nil, nil
	}
	// The flags of the extender that matter here are the scheduler's too.
	parser := &cobra.Command{}
	own := &policyFlags{rules: f.rules, kube: f.kube}
	own.addTo(parser)
	flags := parser.Flags()
	flags.SetOutput(io.Discard)
	flags.ParseErrorsAllowlist = pflag.ParseErrorsAllowlist{UnknownFlags: true}
	name := flags.String("scheduler-name", factory.DefaultSchedulerName, "")
	shadow, noPreemption := flags.Bool("shadow", false, ""), flags.Bool("disable-preemption", false, "")
	err := flags.Parse(slices.Concat(containers[0].Command, containers[0].Args))
	own.forExtender = slices.Contains(flags.Args(), "extender")
	switch {
	case *shadow || !own.forExtender && !slices.Contains(flags.Args(), "schedule"):
		return nil, nil
	case err != nil:
		return nil, err
	case own.file != "" || own.config != "":
		return nil, errors.New("it reads a file in its pod; give a copy with --policy-config-file or --config")
	}
	loaded, err := own.load(c)
	if err != nil {
		return nil, err
	}
	profile := &loaded.profiles[0]
	profile.SchedulerName, profile.Preemption.Disabled = *name, *noPreemption
	if !own.forExtender {
		return loaded, nil
	}
	loaded.policy.Extenders = nil // an extender calls no others
	return loaded, own.addKubeScheduler(c, client, profile)
}

// addKubeScheduler turns an extender's profile into that of the kube-scheduler in its pod, which the same ConfigMap configures.
func (f *policyFlags) addKubeScheduler(c *cobra.Command, client kubernetes.Interface, p *schedconfig.Profile) error {
	configMap, err := client.CoreV1().ConfigMaps(f.configMapNamespace).Get(c.Context(), f.configMap, metav1.GetOptions{})
	if err != nil {
		return err
	}
	var config configv1.KubeSchedulerConfiguration
	err = yaml.Unmarshal([]byte(configMap.Data["kube-scheduler.yaml"]), &config)
	if err != nil || len(config.Profiles) != 1 || len(config.Extenders) != 1 {
		return errors.New("its ConfigMap does not say which scheduler calls it; give the Policy with --policy-configmap")
	}
	defaults, err := f.rules.Build(nil)
	if err != nil {
		return err
	}
	p.SchedulerName = ptr.Deref(config.Profiles[0].SchedulerName, v1.DefaultSchedulerName)
	p.Preemption.Disabled = config.Profiles[0].Plugins != nil && len(config.Profiles[0].Plugins.PostFilter.Disabled) > 0
	p.Predicates = append(defaults.Predicates, p.Predicates...)
	p.Priorities = slices.Concat(defaults.Priorities, sharing(config.Extenders[0].Weight, p.Priorities))
	return nil
}

// sharing divides an extender's weight among its priorities.
// kube-scheduler's ranking is a little coarser, since it gets scores from 0 to 10.
func sharing(weight int64, priorities []algorithm.WeightedPriority) []algorithm.WeightedPriority {
	var total int64
	for _, priority := range priorities {
		total += priority.Weight
	}
	for i := range priorities {
		priorities[i].Weight = max(1, weight*priorities[i].Weight/total)
	}
	return priorities
}
