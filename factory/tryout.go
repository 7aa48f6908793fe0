package factory

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/berth-scheduler/berth/algorithm"
)

// tryEdit returns an error if a rule fails everywhere, unless it did just that under the old profile.
func (s *watchSet) tryEdit(ctx context.Context, profile, old *algorithm.Profile) error {
	pods := s.sample.pods()
	faults := s.cluster.TryRules(ctx, profile, pods)
	if len(faults) > 0 {
		for _, known := range s.cluster.TryRules(ctx, old, pods) {
			faults = slices.DeleteFunc(faults, func(fault error) bool { return fault.Error() == known.Error() })
		}
	}
	if err := cmp.Or(ctx.Err(), errors.Join(faults...)); err != nil {
		return err
	}
	s.firstRulesFault.Store(nil)
	return nil
}

// tryFirstRules keeps the scheduler or extender unready while a rule that it started with fails everywhere. There is no
// good Policy to go back to, but a rollout then stops at its first replica, and the others keep theirs.
func (s *watchSet) tryFirstRules(ctx context.Context, profiles []*algorithm.Profile) {
	try := func(ctx context.Context) (done bool, _ error) {
		last := s.firstRulesFault.Load()
		if last == nil { // after a reload
			return true, nil
		}
		var faults []error
		for _, profile := range profiles {
			faults = append(faults, s.cluster.TryRules(ctx, profile, s.sample.pods())...)
		}
		if len(faults) == 0 {
			s.firstRulesFault.Store(nil)
			return true, nil
		}
		fault := errors.Join(faults...)
		if s.firstRulesFault.CompareAndSwap(last, &fault) && ctx.Err() == nil {
			s.factory.options.Logger.Error("A rule of the Policy fails everywhere", "err", fault)
		}
		return false, nil
	}
	_ = wait.PollUntilContextCancel(ctx, time.Minute, true, try) // its only error is the end of ctx
}
