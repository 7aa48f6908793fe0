package factory

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/policy"
)

// Reload changes the rules and extenders of [Options.SchedulerName] in one step, and has
// the unschedulable pods tried again. It first lists whatever more the new rules read, for which
// ctx sets the limit. It then tries them on some of the cluster's pods, and refuses a
// Policy with a rule that newly meets errors and works for none of those. After an error
// the rules are as they were. The settings for preemption never change.
func (s *Scheduler) Reload(ctx context.Context, p *policy.Policy) error {
	f := s.watchSet.factory
	profile, err := f.build(p)
	if err != nil {
		return err
	}
	s.watchSet.mu.Lock()
	defer s.watchSet.mu.Unlock()
	old := s.config.Profiles[f.options.SchedulerName]
	profile.Preemption = old.Preemption
	if err := s.watchSet.prepareFor(ctx, profile, old); err != nil {
		return err
	}
	s.config.Profiles = maps.Clone(s.config.Profiles)
	s.config.Profiles[f.options.SchedulerName] = profile
	if s.follow != nil {
		s.follow(s.config.Profiles)
	}
	return nil
}

// Reload is like [Scheduler.Reload]. A pod that was refused is judged again only when its scheduler next asks.
func (e *Extender) Reload(ctx context.Context, p *policy.Policy) error {
	profile, err := e.watchSet.factory.options.Registry.BuildExtender(p)
	if err != nil {
		return err
	}
	e.watchSet.mu.Lock()
	defer e.watchSet.mu.Unlock()
	if err := e.watchSet.prepareFor(ctx, profile, e.profile); err != nil {
		return err
	}
	e.profile = profile
	e.handler.SetProfile(profile)
	return nil
}

// prepareFor returns nil once the profile can replace the old one. It is called with mu held.
func (s *watchSet) prepareFor(ctx context.Context, profile, old *algorithm.Profile) error {
	if err := s.watchAlso(ctx, profile.Kinds()); err != nil {
		return err
	}
	return s.tryEdit(ctx, profile, old)
}

// forbiddenGrace lets a watch find out that a kind which it may not read is not served at all.
const forbiddenGrace = 2 * time.Second

// watchAlso returns once the kinds have been listed. Their watches then last as long as
// the set, even if a later Policy has no use for them. It is called with mu held.
func (s *watchSet) watchAlso(ctx context.Context, kinds []algorithm.Kind) error {
	if s.handler == nil {
		return nil
	}
	old := *s.watches.Load()
	added := s.watchesFor(kinds, old)
	watching, stop := context.WithCancel(s.watching)
	running := new(sync.WaitGroup)
	for _, w := range added {
		running.Go(func() { s.follow(watching, w) })
	}

	began := time.Now()
	isDecided := func() bool {
		forbidden := slices.ContainsFunc(added, func(w *resourceWatch) bool { return w.forbiddenVerbs() != "" })
		staysForbidden := forbidden && time.Since(began) > forbiddenGrace
		return unready(added) == nil || watching.Err() != nil || staysForbidden
	}
	poll := func(context.Context) (bool, error) { return isDecided(), nil }
	_ = wait.PollUntilContextCancel(ctx, 10*time.Millisecond, true, poll) // unready gives a better error
	err := unready(added)
	if err != nil {
		stop()
		running.Wait()
		for _, w := range added {
			w.forgetAll()
		}
		return fmt.Errorf("cannot watch what the new rules read: %w", err)
	}
	s.goroutines.Go(func() {
		running.Wait()
		stop()
	})
	s.watches.Store(new(slices.Concat(old, added)))
	return nil
}
