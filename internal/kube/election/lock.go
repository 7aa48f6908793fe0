package election

import (
	"context"
	"time"

	"k8s.io/client-go/tools/leaderelection/resourcelock"
)

// A watchedLock tells a [Lease] what the elector reads and writes.
type watchedLock struct {
	resourcelock.Interface
	lease *Lease
}

func (w watchedLock) Get(ctx context.Context) (*resourcelock.LeaderElectionRecord, []byte, error) {
	record, raw, err := w.Interface.Get(ctx)
	if err == nil && record.HolderIdentity != w.Identity() {
		w.lease.note(record.HolderIdentity, time.Time{})
	}
	return record, raw, err
}

func (w watchedLock) Create(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return w.renewed(time.Now(), w.Interface.Create(ctx, record))
}

func (w watchedLock) Update(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return w.renewed(time.Now(), w.Interface.Update(ctx, record))
}

// renewed extends the term after a successful write. It counts from when the write was sent, so that the term
// ends before the other replicas, which count from when it was stored, can take over.
func (w watchedLock) renewed(sent time.Time, err error) error {
	if err == nil {
		w.lease.note(w.Identity(), sent.Add(w.lease.config.RenewDeadline))
	}
	return err
}

func (l *Lease) note(leader string, until time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if leader != l.leader && leader != "" && leader != l.lock.Identity() {
		l.log.Info("Standing by", "lease", l.lock.Describe(), "leader", leader)
	}
	l.leader, l.until = leader, until
}
