package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"

	"github.com/berth-scheduler/berth/internal/bench/scene"
)

// A result runs from a contender's first write to a pod.
type result struct {
	rate             float64       // pods a second, up to the last binding
	cpu, extenderCPU time.Duration // for each pod, up to the last event
	peak             uint64        // bytes
	later            []footprint
}

// racing returns a measure that gives the contender a copy of the same data each time.
func (b *bench) racing(w scene.Workload, size scene.Size, c contender) measure {
	c.churn = w == scene.Production
	return func(ctx context.Context) (r result, _ error) {
		s, err := scene.New(w, size)
		if err != nil {
			return r, err
		}
		stored, err := b.stored(ctx, fmt.Sprintf("%s-%d-%d-%d", w, size.Nodes, size.Running, size.Pending), s)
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

func (b *bench) race(ctx context.Context, p plane, s *scene.Scene, c contender) (r result, err error) {
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	changes, err := p.watchPods(ctx)
	if err != nil {
		return r, err
	}
	running, err := b.start(ctx, p, c, abort)
	if err != nil {
		return r, err
	}
	defer running.stop()

	waiting := map[string]bool{}
	for _, pod := range s.Pending {
		waiting[pod.Name] = true
	}
	wanted := len(waiting)
	if c.sample > 0 {
		wanted = min(wanted, c.sample)
	}
	pod, err := changes.next(ctx)
	if err != nil {
		return r, err
	}
	began, cpu, extenderCPU := time.Now(), running.scheduler.cpu(), running.extender.cpu()
	churning, calm := context.WithCancel(ctx)
	defer calm()
	if c.churn {
		go func() {
			if err := p.churn(churning, s); churning.Err() == nil {
				abort(err)
			}
		}()
	}
	for {
		if pod.Spec.NodeName != "" {
			delete(waiting, pod.Name)
		}
		if len(s.Pending)-len(waiting) == wanted {
			break
		}
		if pod, err = changes.next(ctx); err != nil {
			return r, fmt.Errorf("with %d pods left: %w", len(waiting), err)
		}
	}
	r.rate = float64(wanted) / time.Since(began).Seconds()
	calm()
	if len(waiting) == 0 {
		running.scheduler.awaitIdle()
	}
	r.cpu, r.extenderCPU = (running.scheduler.cpu()-cpu)/time.Duration(wanted), (running.extender.cpu()-extenderCPU)/time.Duration(wanted)
	r.peak = running.scheduler.footprint().peak
	if len(waiting) > 0 || c.scheduler == floor {
		return r, nil
	}
	pods, err := p.listPods(ctx)
	if err == nil {
		err = legal(s.Nodes, pods)
	}
	if err == nil && c.turnover > 0 {
		r.later, err = p.turnOver(ctx, s, c.turnover, changes, running.scheduler)
	}
	return r, err
}

// podChanges is a watch that outlasts being cut.
type podChanges struct{ watch.Interface }

// watchPods starts from now, and ends with ctx.
func (p plane) watchPods(ctx context.Context) (podChanges, error) {
	head, err := p.pods().List(ctx, metav1.ListOptions{Limit: 1})
	if err != nil {
		return podChanges{}, err
	}
	w, err := watchtools.NewRetryWatcherWithContext(ctx, head.ResourceVersion, &cache.ListWatch{WatchFuncWithContext: p.pods().Watch})
	return podChanges{w}, err
}

// patience is the longest that a contender may go without writing to a pod.
const patience = 3 * time.Minute

func (w podChanges) next(ctx context.Context) (*v1.Pod, error) {
	select {
	case e := <-w.ResultChan():
		if pod, ok := e.Object.(*v1.Pod); ok {
			return pod, nil
		} else if e.Object != nil {
			return nil, apierrors.FromObject(e.Object)
		}
		return nil, errors.Join(errors.New("the watch has ended"), context.Cause(ctx))
	case <-time.After(patience):
		return nil, fmt.Errorf("no pod has changed for %v", patience)
	}
}
