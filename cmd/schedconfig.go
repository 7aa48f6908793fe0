package cmd

import (
	"cmp"
	"math"
	"runtime"
	"slices"
	"time"

	"github.com/spf13/cobra"
	v1 "k8s.io/api/core/v1"
	configv1 "k8s.io/kube-scheduler/config/v1"
	"k8s.io/utils/ptr"

	"github.com/berth-scheduler/berth/internal/config/schedconfig"
)

// applyConfig takes the settings that a KubeSchedulerConfiguration has, unless a flag was given for them.
func (f *scheduleFlags) applyConfig(c *cobra.Command, config *schedconfig.Config) {
	s := config.Settings
	f.options.SchedulerName = config.Profiles[0].SchedulerName
	f.options.BindTimeout = config.BindTimeout
	seconds := func(n *int64) time.Duration { return time.Duration(ptr.Deref(n, 0)) * time.Second }
	setFromFile(c, "pod-initial-backoff", &f.options.InitialBackoff, seconds(s.PodInitialBackoffSeconds))
	setFromFile(c, "pod-max-backoff", &f.options.MaxBackoff, seconds(s.PodMaxBackoffSeconds))
	setFromFile(c, "profiling", &f.profiling, ptr.Deref(s.EnableProfiling, false))
	if f.profiling && ptr.Deref(s.EnableContentionProfiling, false) {
		runtime.SetBlockProfileRate(1)
	}

	setFromFile(c, "kubeconfig", f.kube.KubeConfig, s.ClientConnection.Kubeconfig)
	if s.ClientConnection.QPS < 0 {
		s.ClientConnection.QPS = math.MaxFloat32 // no limit
	}
	setFromFile(c, "kube-api-qps", &f.qps, s.ClientConnection.QPS)
	setFromFile(c, "kube-api-burst", &f.burst, int(s.ClientConnection.Burst))
	f.content.ContentType = s.ClientConnection.ContentType
	f.content.AcceptContentTypes = s.ClientConnection.AcceptContentTypes

	from, to := s.LeaderElection, &f.election
	if !c.Flags().Changed("leader-elect") {
		to.enabled = ptr.Deref(from.LeaderElect, true)
	}
	if slices.ContainsFunc(config.Profiles, func(p schedconfig.Profile) bool { return p.SchedulerName == v1.DefaultSchedulerName }) {
		// Share kube-scheduler's Lease, so that the two never place the same pod.
		from.ResourceName = cmp.Or(from.ResourceName, configv1.SchedulerDefaultLockObjectName)
	}
	setFromFile(c, "leader-elect-resource-name", &to.config.Name, from.ResourceName)
	setFromFile(c, "leader-elect-resource-namespace", &to.config.Namespace, from.ResourceNamespace)
	setFromFile(c, "leader-elect-resource-lock", &to.lock, from.ResourceLock)
	setFromFile(c, "leader-elect-lease-duration", &to.config.LeaseDuration, from.LeaseDuration.Duration)
	setFromFile(c, "leader-elect-renew-deadline", &to.config.RenewDeadline, from.RenewDeadline.Duration)
	setFromFile(c, "leader-elect-retry-period", &to.config.RetryPeriod, from.RetryPeriod.Duration)
}

func setFromFile[T comparable](c *cobra.Command, flag string, setting *T, fromFile T) {
	if !c.Flags().Changed(flag) && fromFile != *new(T) {
		*setting = fromFile
	}
}
