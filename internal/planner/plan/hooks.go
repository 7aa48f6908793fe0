package plan

import (
	"context"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/berth-scheduler/berth/internal/kube/kinds"
	"github.com/berth-scheduler/berth/internal/model/controller"
	"github.com/berth-scheduler/berth/internal/model/workload"
)

func isPreHook(obj kinds.Object) bool {
	return strings.Contains(obj.GetAnnotations()[kinds.HelmHook], "pre-")
}

func isPreHookJob(obj kinds.Object) bool { return kinds.Of(obj) == kinds.Job && isPreHook(obj) }

// splitAtPreHooks returns the changes that are made before Helm's pre-install or pre-upgrade Jobs run, and those that wait for them.
func splitAtPreHooks(all Changes) (first, release Changes) {
	if !slices.ContainsFunc(all.Apply, isPreHookJob) {
		return all, Changes{}
	}
	release = Changes{Scale: all.Scale, AtPeak: all.AtPeak}
	for _, obj := range all.Apply {
		_, isNamespace := obj.(*v1.Namespace)
		if isPreHook(obj) || isNamespace || kinds.Of(obj) == kinds.Node {
			first.Apply = append(first.Apply, obj)
		} else {
			release.Apply = append(release.Apply, obj)
		}
	}
	return first, release
}

// runPreHooks runs those Jobs to completion, one after another. It returns the other edits.
func (r *run) runPreHooks(ctx context.Context, edits []*controller.Edit) (others []*controller.Edit) {
	for _, e := range edits {
		if !isPreHookJob(e.After) {
			others = append(others, e)
			continue
		}
		r.controllers.Start(*e)
		r.settle(ctx)
		succeeded := 0
		for _, p := range workload.Active(r.inv, e.After) {
			if p.Ready {
				r.controllers.Succeed(p)
				succeeded++
			}
		}
		if succeeded == 0 && workload.Replicas(e.After) > 0 {
			r.controllers.NoteFailed(e.After, "none of its pods can run before the release, and Helm waits for this hook")
		}
	}
	return others
}
