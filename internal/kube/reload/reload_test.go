package reload_test

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/berth-scheduler/berth/internal/kube/events"
	"github.com/berth-scheduler/berth/internal/kube/reload"
	"github.com/berth-scheduler/berth/policy"
)

const first = "extends: first\npredicates: [{name: A}]"

// A mount is a Policy in a folder laid out like a mounted ConfigMap. It records the Policies applied and the events.
type mount struct {
	*testing.T
	dir     string
	metrics *prometheus.Registry

	mu       sync.Mutex
	applyErr error
	history  []string
}

func follow(t *testing.T, test func(*mount)) {
	t.Helper()
	dir := t.TempDir()
	synctest.Test(t, func(t *testing.T) {
		m := &mount{T: t, dir: dir, metrics: prometheus.NewRegistry()}
		m.swap(first)
		m.check(os.Symlink("..data/policy.cfg", m.path()))
		p, err := policy.Load(m.path())
		m.check(err)
		f := &reload.Follower{
			Source: reload.File(m.path()), Text: []byte(first), Policy: p,
			Apply: m.apply, Events: m, Metrics: m.metrics, Log: slog.New(slog.DiscardHandler),
		}
		go f.Run(t.Context())
		m.want(time.Minute, "", 1)
		test(m)
	})
}

func (m *mount) path() string { return filepath.Join(m.dir, "policy.cfg") }

func (m *mount) check(err error) {
	m.Helper()
	if err != nil {
		m.Fatal(err)
	}
}

func (m *mount) swap(text string) {
	version, err := os.MkdirTemp(m.dir, "..")
	m.check(err)
	m.check(os.WriteFile(filepath.Join(version, "policy.cfg"), []byte(text), 0o600))
	m.check(os.Symlink(version, filepath.Join(m.dir, "..data_tmp")))
	m.check(os.Rename(filepath.Join(m.dir, "..data_tmp"), filepath.Join(m.dir, "..data")))
}

func (m *mount) apply(_ context.Context, p *policy.Policy) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	err := errors.Join(p.Check().Err(), m.applyErr)
	if err == nil {
		m.history = append(m.history, p.Extends)
	}
	return err
}

func (m *mount) failApply(err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.applyErr = err
}

func (m *mount) Record(_ context.Context, e events.Event) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.history = append(m.history, e.Reason)
	return nil
}

// want lets fake time pass, and compares what has been applied and recorded meanwhile.
func (m *mount) want(after time.Duration, history string, upToDate float64) {
	m.Helper()
	<-time.After(after)
	synctest.Wait()
	m.mu.Lock()
	defer m.mu.Unlock()
	families, err := m.metrics.Gather()
	m.check(err)
	got := strings.Join(m.history, " ")
	gauge := families[1].Metric[0].Gauge.GetValue()
	if got != history || gauge != upToDate {
		m.Errorf("got %q and %s = %v, want %q and %v", got, families[1].GetName(), gauge, history, upToDate)
	}
	m.history = nil
}

func TestSwapOfLinksIsAppliedWithinASecond(t *testing.T) {
	follow(t, func(m *mount) {
		m.swap("extends: second")
		m.want(time.Second, "second PolicyReloaded", 1)
		m.swap("extends: second")
		m.want(time.Minute, "", 1)
	})
}

func TestFileThatIsStillBeingWrittenIsLeftAlone(t *testing.T) {
	follow(t, func(m *mount) {
		for _, text := range []string{"", "extends: s", "extends: sec", "extends: second"} {
			m.check(os.WriteFile(m.path(), []byte(text), 0o600))
			m.want(400*time.Millisecond, "", 1)
		}
		m.want(time.Second, "second PolicyReloaded", 1)
	})
}

func TestBadEditIsReportedOnceAndChangesNothing(t *testing.T) {
	for name, edit := range map[string]func(*mount){
		"bad syntax":      func(m *mount) { m.swap("{") },
		"a bad value":     func(m *mount) { m.swap("priorities: [{weight: -1}]") },
		"a misspelt list": func(m *mount) { m.swap("extends: first\npredicats: [{name: A}]") },
		"emptied":         func(m *mount) { m.swap("# to do") },
		"removed":         func(m *mount) { m.check(os.Remove(filepath.Join(m.dir, "..data"))) },
	} {
		t.Run(name, func(t *testing.T) {
			follow(t, func(m *mount) {
				edit(m)
				m.want(time.Hour/10, "PolicyRefused", 0)
				m.swap(first)
				m.want(time.Second, "", 1)
			})
		})
	}
}

func TestRefusedEditIsTriedAgain(t *testing.T) {
	follow(t, func(m *mount) {
		m.failApply(errors.New("forbidden to list services"))
		m.swap("extends: second")
		m.want(time.Second, "PolicyRefused", 0)
		m.failApply(nil)
		m.want(30*time.Second, "second PolicyReloaded", 1)
	})
}
