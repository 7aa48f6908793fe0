// Package election keeps all but one of a scheduler's replicas from scheduling.
// Start at [Lease.Lead].
package election

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/uuid"
	coordinationv1 "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
)

// The timings are kube-scheduler's.
const (
	leaseDuration = 15 * time.Second
	renewDeadline = 10 * time.Second
	retryPeriod   = 2 * time.Second
)

// A Lease is one replica's part in an election.
type Lease struct {
	lock       *resourcelock.LeaseLock
	standingBy atomic.Bool
}

// New prepares to compete for a Lease in kube-system, on a client of its own, so
// that renewals never wait behind binds.
func New(config *rest.Config, name string) (*Lease, error) {
	config = rest.CopyConfig(config)
	config.Timeout = renewDeadline / 2
	client, err := coordinationv1.NewForConfig(config)
	if err != nil {
		return nil, fmt.Errorf("cannot set up leader election: %w", err)
	}
	host, _ := os.Hostname() // the UUID alone is unique
	return &Lease{lock: &resourcelock.LeaseLock{
		LeaseMeta:  metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: name},
		Client:     client,
		LockConfig: resourcelock.ResourceLockConfig{Identity: host + "_" + string(uuid.NewUUID())},
	}}, nil
}

// Lead waits for the lease, then calls work with a context that ends with ctx or
// with the lease. Losing the lease is an error. The lease is left to expire, which
// gives the last writes time to land before another replica starts.
func (l *Lease) Lead(ctx context.Context, work func(context.Context) error) error {
	elected := make(chan context.Context, 1)
	elector, err := leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
		Lock: l.lock, LeaseDuration: leaseDuration, RenewDeadline: renewDeadline, RetryPeriod: retryPeriod,
		Callbacks: leaderelection.LeaderCallbacks{
			OnStartedLeading: func(term context.Context) { elected <- term },
			OnStoppedLeading: func() {},
			OnNewLeader:      func(identity string) { l.standingBy.Store(identity != l.lock.Identity()) },
		},
	})
	if err != nil {
		return fmt.Errorf("cannot set up leader election: %w", err)
	}
	campaign, resign := context.WithCancel(ctx)
	defer resign()
	go elector.Run(campaign)

	select {
	case <-ctx.Done():
		return nil
	case term := <-elected:
		if err := work(term); err != nil || ctx.Err() != nil {
			return err
		}
		return errors.New("lost the lease " + l.lock.Describe())
	}
}

// Ready is nil for a replica that knows another to lead, since a rollout would
// otherwise wait for it for ever. For any other it is what whenLeading says.
func (l *Lease) Ready(whenLeading func() error) error {
	if l.standingBy.Load() {
		return nil
	}
	return whenLeading()
}
