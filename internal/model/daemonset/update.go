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
	readyBefore        time.Time // a pod is available if it became ready before this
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

// restoredHash finds the current revision's hash after a rollback, when all its pods are of earlier generations.
// The status says how many such pods there are. If two revisions have that many, the earlier is the one that was restored.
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

// isCurrent reports whether a pod is of the current revision. Every pod of a hand-written DaemonSet is.
func (u *update) isCurrent(pod *v1.Pod) bool {
	if u.generation == "" || pod.Labels[daemon.GenerationLabel] == u.generation {
		return true
	}
	return u.hash != "" && pod.Labels[appsv1.DefaultDaemonSetUniqueLabelKey] == u.hash
}

func (u *update) classify(step *Step, pod *v1.Pod) {
	if u.isCurrent(pod) {
		step.current = append(step.current, pod)
	} else {
		step.outdated = append(step.outdated, pod)
	}
}

// readySince returns nil for a pod that is not ready.
func readySince(pod *v1.Pod) *time.Time {
	for i, c := range pod.Status.Conditions {
		if c.Type == v1.PodReady && c.Status == v1.ConditionTrue {
			return &pod.Status.Conditions[i].LastTransitionTime.Time
		}
	}
	return nil
}

func (u *update) isAvailable(pod *v1.Pod) bool {
	since := readySince(pod)
	return since != nil && (u.readyBefore.IsZero() || !since.IsZero() && since.Before(u.readyBefore))
}

const outdated = "it is of an older revision"

// advance takes the rollout as far as its limits allow, on the nodes where reconcile found nothing to do.
func (u *update) advance(steps []*Step) {
	var candidates []*Step // the nodes whose only pod is outdated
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
			candidates = append(candidates, step)
		}
	}
	switch {
	case u.surge > 0 && slices.ContainsFunc(candidates, func(step *Step) bool { return step.nodeGone }):
		// The controller fails on such a node, again and again, until its pod has been collected.
	case u.surge > 0:
		u.createSurge(candidates, u.surge-surging, up-u.desired)
	case u.unavailable > 0:
		u.deleteOutdated(candidates, u.unavailable-down)
	}
}

// deleteOutdated deletes all outdated pods that are unavailable, and up to allowed available ones.
func (u *update) deleteOutdated(candidates []*Step, allowed int) {
	for _, step := range candidates {
		old := step.outdated[0]
		switch {
		case !u.isAvailable(old):
			step.remove(outdated, old)
		case allowed > 0:
			step.remove(outdated, old)
			allowed--
		}
	}
}

// createSurge creates a new pod next to every unavailable outdated pod, and next to up to allowed available ones.
// On a node where no pod may start, it deletes the outdated pod if that is unavailable, or is one of the spare ones.
func (u *update) createSurge(candidates []*Step, allowed, spare int) {
	for _, step := range candidates {
		old := step.outdated[0]
		switch {
		case step.Start && !u.isAvailable(old):
			step.Create = true
		case step.Start:
			step.Create = allowed > 0
			allowed--
		case !u.isAvailable(old):
			step.remove(outdated, old)
		case spare > 0:
			step.remove(outdated, old)
			spare--
		}
	}
}
