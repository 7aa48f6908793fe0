package cmd

import (
	"cmp"
	"context"
	"os"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/cli-runtime/pkg/genericclioptions"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/kube/events"
	"github.com/berth-scheduler/berth/internal/kube/reload"
	"github.com/berth-scheduler/berth/policy"
)

// A reloadable is work whose Policy can be replaced while it runs.
type reloadable struct {
	run    func(context.Context) error
	reload func(context.Context, *policy.Policy) error
	events events.Recorder // nil where nothing is to be written
}

// following returns a function that does the work, and reloads the Policy whenever its file or ConfigMap changes.
func (d daemon) following(loaded *loadedProfiles, kube *genericclioptions.ConfigFlags, work reloadable) func(context.Context) error {
	if loaded.source == nil {
		return work.run
	}
	follower := &reload.Follower{
		Source: loaded.source, Text: loaded.text, Policy: loaded.policy, Apply: work.reload,
		Log: d.log, Metrics: d.metrics, Events: work.events,
	}
	if work.events != nil {
		follower.Self = events.Pod(ownPod(kube))
	}
	return withBackground(follower.Run, work.run)
}

// ownPod returns the pod that the process runs in. Outside a cluster that is a
// pod named after the host, which need not exist for events to be about it.
func ownPod(kube *genericclioptions.ConfigFlags) algorithm.PodID {
	host, _ := os.Hostname()
	namespace, _, _ := kube.ToRawKubeConfigLoader().Namespace() // both are only fallbacks, so errors do not matter
	return algorithm.PodID{
		Namespace: cmp.Or(os.Getenv("POD_NAMESPACE"), namespace, "default"),
		Name:      cmp.Or(os.Getenv("POD_NAME"), host, "berth"),
		UID:       types.UID(os.Getenv("POD_UID")),
	}
}
