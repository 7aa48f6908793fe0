package cmd

import (
	"cmp"
	"log/slog"
	"time"

	"github.com/spf13/cobra"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/leaderelection/resourcelock"

	"github.com/berth-scheduler/berth/internal/kube/election"
)

// electionFlags are kube-scheduler's, with the same defaults except for the Lease's name.
type electionFlags struct {
	enabled bool
	lock    string
	config  election.Config
}

func (f *electionFlags) addTo(c *cobra.Command) {
	flags := c.Flags()
	flags.BoolVar(&f.enabled, "leader-elect", true, "schedule only while holding a Lease")
	flags.StringVar(&f.config.Name, "leader-elect-resource-name", "", "the Lease's name (default the scheduler's)")
	flags.StringVar(&f.config.Namespace, "leader-elect-resource-namespace", metav1.NamespaceSystem, "the Lease's namespace")
	flags.StringVar(&f.lock, "leader-elect-resource-lock", resourcelock.LeasesResourceLock, "the kind of lock; there is only this one")
	flags.DurationVar(&f.config.LeaseDuration, "leader-elect-lease-duration", 15*time.Second,
		"how long after its last renewal others may take the Lease")
	flags.DurationVar(&f.config.RenewDeadline, "leader-elect-renew-deadline", 10*time.Second,
		"how long after its last renewal the leader stops")
	flags.DurationVar(&f.config.RetryPeriod, "leader-elect-retry-period", 2*time.Second, "the time between tries to take or renew the Lease")
}

func (f *electionFlags) check() error {
	if f.lock != resourcelock.LeasesResourceLock {
		return usageError("--leader-elect-resource-lock can only be " + resourcelock.LeasesResourceLock)
	}
	if err := f.config.Check(); err != nil {
		return usageError(err.Error())
	}
	return nil
}

func (f *electionFlags) newLease(server *rest.Config, schedulerName string, log *slog.Logger) (*election.Lease, error) {
	if schedulerName == v1.DefaultSchedulerName && f.config.Name == "" {
		log.Warn("A kube-scheduler that is still running would place the same pods; " +
			"to take turns with it, add --leader-elect-resource-name kube-scheduler")
	}
	f.config.Name = cmp.Or(f.config.Name, schedulerName)
	return election.New(server, f.config, log)
}
