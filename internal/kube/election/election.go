// Package election keeps all but one of a scheduler's replicas from writing.
// Start at [New] and [Lease.Lead].
package election

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"sync"
	"time"

	"github.com/go-logr/logr"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/uuid"
	coordinationv1 "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
)

// Config names a Lease, and has its timings as kube-scheduler does.
type Config struct {
	Namespace, Name                           string
	LeaseDuration, RenewDeadline, RetryPeriod time.Duration
}

// Check says what is wrong with the timings.
func (c Config) Check() error {
	longestRetry := time.Duration(leaderelection.JitterFactor * float64(c.RetryPeriod))
	if c.RetryPeriod <= 0 || c.RenewDeadline <= longestRetry || c.LeaseDuration.Truncate(time.Second) <= c.RenewDeadline {
		return errors.New("the lease's duration, in whole seconds, must be above its renew deadline, and that above 1.2 times its retry period")
	}
	return nil
}

// A Lease is one replica's part in an election.
type Lease struct {
	config Config
	lock   resourcelock.Interface
	log    *slog.Logger

	mu sync.Mutex
	// until is when the term ends unless it is renewed. client-go alone would let a
	// process that was paused go on leading for a whole renew deadline after it woke.
	until  time.Time
	leader string
}

// New prepares to take part in an election. It uses a client of its own, so that renewals never wait behind binds.
func New(server *rest.Config, config Config, log *slog.Logger) (*Lease, error) {
	server = rest.CopyConfig(server)
	server.Timeout = max(time.Second, config.RenewDeadline/2)
	client, err := coordinationv1.NewForConfig(server)
	if err != nil {
		return nil, fmt.Errorf("cannot set up leader election: %w", err)
	}
	host, _ := os.Hostname() // the UUID alone is unique
	return &Lease{config: config, log: log, lock: &resourcelock.LeaseLock{
		LeaseMeta:  metav1.ObjectMeta{Namespace: config.Namespace, Name: config.Name},
		Client:     client,
		LockConfig: resourcelock.ResourceLockConfig{Identity: host + "_" + string(uuid.NewUUID())},
	}}, nil
}

// Lead waits for the lease, until ctx ends, and then calls work. The lease is kept
// until work returns, and its loss ends the context of work and is an error. If
// work reports that its writes are settled the lease is released; otherwise it is
// left to expire, which gives them time to land before another replica starts.
func (l *Lease) Lead(ctx context.Context, work func(term context.Context) (settled bool)) error {
	elected := make(chan context.Context, 1)
	campaign, resign := context.WithCancel(context.WithoutCancel(ctx))
	defer resign()
	elector, err := leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
		Lock:          watchedLock{l.lock, l},
		LeaseDuration: l.config.LeaseDuration,
		RenewDeadline: l.config.RenewDeadline,
		RetryPeriod:   l.config.RetryPeriod,
		Callbacks: leaderelection.LeaderCallbacks{
			OnStartedLeading: func(term context.Context) { elected <- term },
			OnStoppedLeading: func() {},
		},
	})
	if err != nil {
		return fmt.Errorf("cannot set up leader election: %w", err)
	}
	var running sync.WaitGroup
	running.Go(func() {
		elector.Run(logr.NewContextWithSlogLogger(campaign, slog.New(untilDone{l.log.Handler(), campaign})))
	})

	settled, lost := true, false
	select {
	case <-ctx.Done():
	case term := <-elected:
		running.Go(func() {
			l.awaitExpiry(term)
			resign()
		})
		settled = work(term)
		lost = term.Err() != nil
	}
	resign()
	running.Wait()
	if lost {
		return errors.New("lost the lease " + l.lock.Describe())
	}
	if settled && l.remaining() > 0 {
		l.release(context.WithoutCancel(ctx))
	}
	return nil
}

// untilDone logs nothing once a context has ended: the elector would report as an error the call that this cuts short.
type untilDone struct {
	slog.Handler
	ctx context.Context
}

// Handle does the dropping, since logr does not ask whether errors are enabled.
func (h untilDone) Handle(ctx context.Context, record slog.Record) error {
	select {
	case <-h.ctx.Done():
		return nil
	default:
		return h.Handler.Handle(ctx, record)
	}
}

func (l *Lease) awaitExpiry(term context.Context) {
	for l.remaining() > 0 {
		select {
		case <-time.After(min(l.remaining(), l.config.RetryPeriod)):
		case <-term.Done():
			return
		}
	}
}

func (l *Lease) remaining() time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	return time.Until(l.until)
}

func (l *Lease) release(ctx context.Context) {
	record, _, err := l.lock.Get(ctx)
	if err == nil && record.HolderIdentity == l.lock.Identity() {
		record.HolderIdentity, record.LeaseDurationSeconds = "", 1
		err = l.lock.Update(ctx, *record)
	}
	if err != nil {
		l.log.Warn("Could not release the lease, so it is left to expire", "lease", l.lock.Describe(), "err", err)
	}
}

// Standing says who leads, if another replica is known to.
func (l *Lease) Standing() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.leader == "" || l.leader == l.lock.Identity() {
		return ""
	}
	return fmt.Sprintf("standing by; %q holds the lease %s", l.leader, l.lock.Describe())
}

// Guard wraps a transport so that it refuses every write while this replica does not hold the lease, including
// one that was queued or is being retried.
func (l *Lease) Guard(next http.RoundTripper) http.RoundTripper { return guard{l, next} }

type guard struct {
	lease *Lease
	next  http.RoundTripper
}

func (g guard) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.Method == http.MethodGet || g.lease.remaining() > 0 {
		return g.next.RoundTrip(r)
	}
	if r.Body != nil {
		_ = r.Body.Close() // as a RoundTripper must
	}
	return nil, errors.New("this replica does not hold the lease")
}
