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
// the parked pods judged again. It first lists whatever more the new rules read, for which
// ctx sets the limit. It then tries them on some of the cluster's pods, and refuses a
// Policy with a rule that newly meets errors and works for none of those. After an error
// the rules are as they were. The settings for preemption never change.
func (s *Scheduler) Reload(ctx context.Context, p *policy.Policy) error {
	f := s.session.factory
	profile, err := f.build(p)
	if err != nil {
		return err
	}
	s.session.mu.Lock()
	defer s.session.mu.Unlock()
	old := s.config.Profiles[f.options.SchedulerName]
	profile.Preemption = old.Preemption
	if err := s.session.prepareFor(ctx, profile, old); err != nil {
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
	profile, err := e.session.factory.options.Registry.BuildExtender(p)
	if err != nil {
		return err
	}
	e.session.mu.Lock()
	defer e.session.mu.Unlock()
	if err := e.session.prepareFor(ctx, profile, e.profile); err != nil {
		return err
	}
	e.profile = profile
	e.handler.SetProfile(profile)
	return nil
}

// prepareFor returns nil once the session can judge by the profile in place of the old one. It is called with mu held.
func (s *session) prepareFor(ctx context.Context, profile, old *algorithm.Profile) error {
	if err := s.watchAlso(ctx, profile.Kinds()); err != nil {
		return err
	}
	return s.tryEdit(ctx, profile, old)
}

// forbiddenGrace lets a feed find out that a kind which it may not read is not served at all.
const forbiddenGrace = 2 * time.Second

// watchAlso returns once the kinds have been listed. Their feeds then last as long as
// the session, even if a later Policy has no use for them. It is called with mu held.
func (s *session) watchAlso(ctx context.Context, kinds []algorithm.Kind) error {
	if s.to == nil {
		return nil
	}
	old := *s.feeds.Load()
	added := s.feedsFor(kinds, old)
	watching, stop := context.WithCancel(s.watching)
	running := new(sync.WaitGroup)
	for _, f := range added {
		running.Go(func() { f.run(watching, s.factory.client) })
	}

	began := time.Now()
	isDecided := func() bool {
		forbidden := slices.ContainsFunc(added, func(f *feed) bool { return f.forbiddenVerbs() != "" })
		return unready(added) == nil || watching.Err() != nil || forbidden && time.Since(began) > forbiddenGrace
	}
	_ = wait.PollUntilContextCancel(ctx, 10*time.Millisecond, true, func(context.Context) (bool, error) { return isDecided(), nil }) // unready says more
	err := unready(added)
	if err != nil {
		stop()
		running.Wait()
		for _, f := range added {
			f.forgetAll()
		}
		return fmt.Errorf("cannot watch what the new rules read: %w", err)
	}
	s.watches.Go(func() { running.Wait(); stop() })
	s.feeds.Store(new(slices.Concat(old, added)))
	return nil
}
