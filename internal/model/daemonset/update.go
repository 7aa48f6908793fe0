package daemonset

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/berth-scheduler/berth/internal/rules/daemon"
)

// An update is the state of a DaemonSet's rollout. With OnDelete both limits are 0.
type update struct {
	surge, unavailable int
	desired            int
	generation, hash   string    // of the current revision
	readyBefore        time.Time // is when a pod must have become ready, to be available
}

func newUpdate(s *daemon.Set, steps []*Step, pods []*v1.Pod, now time.Time) *update {
	u := &update{generation: s.Annotations[appsv1.DeprecatedTemplateGeneration]}
	if s.Spec.MinReadySeconds > 0 {
		u.readyBefore = now.Add(-time.Duration(s.Spec.MinReadySeconds) * time.Second)
	}
	// The hash is recorded in a ControllerRevision, but any pod of this generation has it too.
	for _, pod := range pods {
		if pod.Labels[daemon.GenerationLabel] == u.generation {
			u.hash = cmp.Or(u.hash, pod.Labels[appsv1.DefaultDaemonSetUniqueLabelKey])
		}
	}
	if u.hash == "" {
		u.hash = restoredHash(s, pods)
	}
	for _, step := range steps {
		if step.Start {
			u.desired++
		}
	}
	if strategy := s.Spec.UpdateStrategy; strategy.Type != appsv1.OnDeleteDaemonSetStrategyType {
		limits := cmp.Or(strategy.RollingUpdate, &appsv1.RollingUpdateDaemonSet{})
		// A limit that is missing, or that no server would accept, counts as 0.
		u.surge, _ = intstr.GetScaledValueFromIntOrPercent(limits.MaxSurge, u.desired, true)
		u.unavailable, _ = intstr.GetScaledValueFromIntOrPercent(limits.MaxUnavailable, u.desired, true)
		u.unavailable = max(1, u.unavailable)
	}
	return u
}

// restoredHash is for a rollback, after which the pods of the current revision are all of earlier generations.
// The status says how many they are. Of two revisions with that many, the earlier is the one that was restored.
func restoredHash(s *daemon.Set, pods []*v1.Pod) (hash string) {
	if s.Status.ObservedGeneration != s.Generation {
		return ""
	}
	counts := map[string]int32{}
	for _, pod := range pods {
		counts[pod.Labels[appsv1.DefaultDaemonSetUniqueLabelKey]]++
	}
	earliest := math.MaxInt
	for _, pod := range pods {
		own := pod.Labels[appsv1.DefaultDaemonSetUniqueLabelKey]
		generation, err := strconv.Atoi(pod.Labels[daemon.GenerationLabel])
		if err == nil && generation < earliest && counts[own] == s.Status.UpdatedNumberScheduled {
			hash, earliest = own, generation
		}
	}
	return hash
}

// isCurrent takes every pod to be so if the DaemonSet has never been through a server.
func (u *update) isCurrent(pod *v1.Pod) bool {
	return u.generation == "" || pod.Labels[daemon.GenerationLabel] == u.generation || u.hash != "" && pod.Labels[appsv1.DefaultDaemonSetUniqueLabelKey] == u.hash
}

func (u *update) file(step *Step, pod *v1.Pod) {
	if u.isCurrent(pod) {
		step.current = append(step.current, pod)
	} else {
		step.outdated = append(step.outdated, pod)
	}
}

// readySince returns nil for a pod that is not ready.
func readySince(pod *v1.Pod) *time.Time {
	if i := slices.IndexFunc(pod.Status.Conditions, func(c v1.PodCondition) bool { return c.Type == v1.PodReady && c.Status == v1.ConditionTrue }); i >= 0 {
		return &pod.Status.Conditions[i].LastTransitionTime.Time
	}
	return nil
}

func (u *update) isAvailable(pod *v1.Pod) bool {
	since := readySince(pod)
	return since != nil && (u.readyBefore.IsZero() || !since.IsZero() && since.Before(u.readyBefore))
}

const outdated = "it is of an older revision"

// advance takes the rollout as far as its limits allow, on the nodes where there is nothing to tidy.
func (u *update) advance(steps []*Step) {
	var ripe []*Step // each has one pod, which is outdated
	var down, surging, up int
	for _, step := range steps {
		pods := slices.Concat(step.current, step.outdated)
		isUp := slices.ContainsFunc(pods, u.isAvailable)
		if isUp {
			up++
		}
		if len(pods) > 1 {
			surging++
		}
		if (len(pods) != 1 || !isUp) && (step.Start || step.Pods != nil) {
			down++
		}
		if step.isIdle() && len(pods) == 1 && step.outdated != nil {
			ripe = append(ripe, step)
		}
	}
	switch {
	case u.surge > 0 && slices.ContainsFunc(ripe, func(step *Step) bool { return step.gone }):
		// The controller fails on such a node, again and again, until its pod has been collected.
	case u.surge > 0:
		u.startBeside(ripe, u.surge-surging, up-u.desired)
	case u.unavailable > 0:
		u.stopFirst(ripe, u.unavailable-down)
	}
}

// stopFirst deletes outdated pods: all that are unavailable anyway, and so many of the others.
func (u *update) stopFirst(ripe []*Step, allowed int) {
	for _, step := range ripe {
		if old := step.outdated[0]; !u.isAvailable(old) {
			step.remove(outdated, old)
		} else if allowed--; allowed >= 0 {
			step.remove(outdated, old)
		}
	}
}

// startBeside creates pods next to outdated ones: next to all that are unavailable, and to so
// many of the others. Where no pod may start, the outdated one goes if it is unavailable or spare.
func (u *update) startBeside(ripe []*Step, allowed, spare int) {
	for _, step := range ripe {
		switch old := step.outdated[0]; {
		case step.Start && !u.isAvailable(old):
			step.Create = true
		case step.Start:
			step.Create, allowed = allowed > 0, allowed-1
		case !u.isAvailable(old):
			step.remove(outdated, old)
		case spare > 0:
			step.remove(outdated, old)
			spare--
		}
	}
}
