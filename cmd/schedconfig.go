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

// adopt takes the settings that a KubeSchedulerConfiguration has, unless a flag was given for them.
func (f *scheduleFlags) adopt(c *cobra.Command, config *schedconfig.Config) {
	s := config.Settings
	f.options.SchedulerName, f.options.BindTimeout = config.Profiles[0].SchedulerName, config.BindTimeout
	seconds := func(n *int64) time.Duration { return time.Duration(ptr.Deref(n, 0)) * time.Second }
	adopt(c, "pod-initial-backoff", &f.options.InitialBackoff, seconds(s.PodInitialBackoffSeconds))
	adopt(c, "pod-max-backoff", &f.options.MaxBackoff, seconds(s.PodMaxBackoffSeconds))
	adopt(c, "profiling", &f.profiling, ptr.Deref(s.EnableProfiling, false))
	if f.profiling && ptr.Deref(s.EnableContentionProfiling, false) {
		runtime.SetBlockProfileRate(1)
	}

	adopt(c, "kubeconfig", f.kube.KubeConfig, s.ClientConnection.Kubeconfig)
	if s.ClientConnection.QPS < 0 {
		s.ClientConnection.QPS = math.MaxFloat32 // no limit
	}
	adopt(c, "kube-api-qps", &f.qps, s.ClientConnection.QPS)
	adopt(c, "kube-api-burst", &f.burst, int(s.ClientConnection.Burst))
	f.content.ContentType, f.content.AcceptContentTypes = s.ClientConnection.ContentType, s.ClientConnection.AcceptContentTypes

	from, to := s.LeaderElection, &f.election
	if !c.Flags().Changed("leader-elect") {
		to.enabled = ptr.Deref(from.LeaderElect, true)
	}
	if slices.ContainsFunc(config.Profiles, func(p schedconfig.Profile) bool { return p.SchedulerName == v1.DefaultSchedulerName }) {
		from.ResourceName = cmp.Or(from.ResourceName, configv1.SchedulerDefaultLockObjectName) // so that the two never place the same pod
	}
	adopt(c, "leader-elect-resource-name", &to.config.Name, from.ResourceName)
	adopt(c, "leader-elect-resource-namespace", &to.config.Namespace, from.ResourceNamespace)
	adopt(c, "leader-elect-resource-lock", &to.lock, from.ResourceLock)
	adopt(c, "leader-elect-lease-duration", &to.config.LeaseDuration, from.LeaseDuration.Duration)
	adopt(c, "leader-elect-renew-deadline", &to.config.RenewDeadline, from.RenewDeadline.Duration)
	adopt(c, "leader-elect-retry-period", &to.config.RetryPeriod, from.RetryPeriod.Duration)
}

func adopt[T comparable](c *cobra.Command, flag string, setting *T, fromFile T) {
	if !c.Flags().Changed(flag) && fromFile != *new(T) {
		*setting = fromFile
	}
}
