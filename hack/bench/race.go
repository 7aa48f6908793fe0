package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"

	"github.com/berth-scheduler/berth/hack/bench/scene"
	"github.com/berth-scheduler/berth/internal/testing/testcluster"
)

// A result is measured from a contender's first write to a pod, a volume or a claim.
type result struct {
	rate             float64       // pods a second, up to the last binding
	cpu, extenderCPU time.Duration // for each pod, up to the last event
	peak             uint64        // bytes
	later            []footprint
	scrape           time.Duration // the longest that /metrics took
}

// racing returns a measure that gives the contender a copy of the same data each time.
func (b *bench) racing(w scene.Workload, size scene.Size, c contender) measure {
	c.churn = w == scene.Production
	return func(ctx context.Context) (r result, _ error) {
		s, err := scene.New(w, size)
		if err != nil {
			return r, err
		}
		stored, err := b.stored(ctx, fmt.Sprintf("%s-%d-%d-%d", filepath.Base(string(w)), size.Nodes, size.Running, size.Pending), s)
		if err != nil {
			return r, err
		}
		copied := filepath.Join(b.scratch, "copied")
		if err := errors.Join(os.RemoveAll(copied), os.CopyFS(copied, os.DirFS(stored))); err != nil {
			return r, err
		}
		err = b.onPlane(copied, func(p plane) (err error) {
			r, err = b.race(ctx, p, s, c)
			return err
		})
		if err != nil {
			return r, fmt.Errorf("%s on %s: %w", c.scheduler, w, err)
		}
		return r, nil
	}
}

func isUnschedulable(pod *v1.Pod) bool {
	return strings.HasPrefix(testcluster.Fate(pod), v1.PodReasonUnschedulable)
}

func (b *bench) race(ctx context.Context, p plane, s *scene.Scene, c contender) (r result, err error) {
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	w, err := p.watch(ctx)
	if err != nil {
		return r, err
	}
	firstWrite := sync.OnceValue(time.Now)
	go func() { abort(p.bindClaims(ctx, w, func() { firstWrite() })) }()
	running, err := b.start(ctx, p, c, abort)
	if err != nil {
		return r, err
	}
	defer running.stop()

	pod, err := w.awaitFirstWrite(ctx, s)
	if err != nil {
		return r, err
	}
	began := firstWrite()
	cpu, extenderCPU := running.scheduler.cpu(), running.extender.cpu()
	churning, stopChurn := context.WithCancel(ctx)
	defer stopChurn()
	if c.churn {
		go func() {
			if err := p.churn(churning, s); churning.Err() == nil {
				abort(err)
			}
		}()
	}
	longestScrape := make(chan time.Duration, 1)
	go func() { longestScrape <- scrape(churning, running.metrics, abort) }()
	isEnough := func(bound int) bool {
		return c.sample > 0 && bound == c.sample || c.limit > 0 && time.Since(began) > c.limit
	}
	bound, left, err := w.countBindings(ctx, s, pod, isEnough)
	if err != nil {
		return r, err
	}
	if c.toLastEvent {
		if err := p.awaitEvents(ctx, bound); err != nil {
			return r, err
		}
	}
	r.rate = float64(bound) / time.Since(began).Seconds()
	stopChurn()
	r.scrape = <-longestScrape
	if left == 0 && !c.slowRule { // a slow rule would keep the scheduler busy for ever
		running.scheduler.awaitIdle()
	}
	each := time.Duration(max(1, bound))
	r.cpu = (running.scheduler.cpu() - cpu) / each
	r.extenderCPU = (running.extender.cpu() - extenderCPU) / each
	r.peak = running.scheduler.footprint().peak
	if left > 0 || c.scheduler == floor {
		return r, nil
	}
	err = p.checkPlacements(ctx, s)
	if err == nil && c.turnover > 0 {
		r.later, err = p.turnOver(ctx, s, c.turnover, w.pods, running.scheduler)
	}
	return r, err
}

// awaitFirstWrite waits for the contender to start work. It returns the pod that was written, or an empty one if a claim was.
func (w watches) awaitFirstWrite(ctx context.Context, s *scene.Scene) (*v1.Pod, error) {
	defer w.deviceClaims.Stop()
	if slices.ContainsFunc(s.Pending, func(p *v1.Pod) bool { return p.Spec.ResourceClaims != nil }) {
		_, err := next[*resourcev1.ResourceClaim](ctx, w.deviceClaims)
		return &v1.Pod{}, err
	}
	return w.pods.nextPod(ctx)
}

// countBindings follows the changes to pods, starting with pod, until none is left waiting or enough are bound.
func (w watches) countBindings(ctx context.Context, s *scene.Scene, pod *v1.Pod, isEnough func(int) bool) (bound, left int, err error) {
	waiting := map[string]bool{}
	for _, p := range s.Pending {
		waiting[p.Name] = true
	}
	for {
		switch {
		case pod.Spec.NodeName != "" && waiting[pod.Name]:
			delete(waiting, pod.Name)
			bound++
		case s.MayNotFit && isUnschedulable(pod):
			delete(waiting, pod.Name)
		}
		if len(waiting) == 0 || isEnough(bound) {
			return bound, len(waiting), nil
		}
		pod, err = w.pods.nextPod(ctx)
		if err != nil {
			return bound, len(waiting), fmt.Errorf("with %d pods left: %w", len(waiting), err)
		}
	}
}

// checkPlacements fails if any pod is bound where it does not fit.
func (p plane) checkPlacements(ctx context.Context, s *scene.Scene) error {
	pods, err := p.listPods(ctx)
	if err != nil {
		return err
	}
	pods = slices.DeleteFunc(pods, func(p *v1.Pod) bool { return scene.IsHard(p) || s.MayNotFit && isUnschedulable(p) })
	if err := firstOf(scene.Violations(s.Nodes, pods)); err != nil {
		return err
	}
	return p.checkClaims(ctx, s.Nodes, pods)
}
