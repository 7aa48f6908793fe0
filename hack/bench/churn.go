package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-scheduler/berth/hack/bench/scene"
)

// churn deletes a running pod and has a node report a new image, 20 times a second.
func (p plane) churn(ctx context.Context, s *scene.Scene) error {
	tick := time.Tick(time.Second / 20)
	for i, pod := range s.Disposable() {
		<-tick
		deleteErr := p.pods().Delete(ctx, pod.Name, metav1.DeleteOptions{})
		node := scene.Pulled(s.Nodes[i%len(s.Nodes)], i)
		_, updateErr := p.CoreV1().Nodes().UpdateStatus(ctx, node, metav1.UpdateOptions{})
		if err := errors.Join(deleteErr, updateErr); err != nil {
			return err
		}
	}
	<-ctx.Done()
	return nil
}

// turnOver creates pods and deletes each once it is bound, and takes the scheduler's
// footprint after each fifth. Every 50 pods are of a new revision, with labels of its own.
func (p plane) turnOver(ctx context.Context, s *scene.Scene, pods int, podChanges changes, scheduler *process) ([]footprint, error) {
	const mostAtOnce = 200
	group, ctx := errgroup.WithContext(ctx)
	alive, bound := make(chan struct{}, mostAtOnce), make(chan string, mostAtOnce)
	group.Go(func() error {
		return parallel(ctx, pods, func(ctx context.Context, i int) error {
			select {
			case alive <- struct{}{}:
			case <-ctx.Done():
			}
			pod := scene.ShortLived(i, s.Pending[i/50%len(s.Pending)])
			return errorOf(p.pods().Create(ctx, pod, metav1.CreateOptions{}))
		})
	})
	group.Go(func() error {
		return parallel(ctx, pods, func(ctx context.Context, _ int) error {
			select {
			case name := <-bound:
				defer func() { <-alive }()
				return p.pods().Delete(ctx, name, metav1.DeleteOptions{})
			case <-ctx.Done():
				return ctx.Err()
			}
		})
	})
	var marks []footprint
	group.Go(func() (err error) {
		marks, err = watchBindings(ctx, pods, podChanges, scheduler, bound)
		return err
	})
	err := group.Wait()
	return marks, err
}

// watchBindings sends the name of each short-lived pod that is bound, and takes the scheduler's footprint after each fifth of them.
func watchBindings(ctx context.Context, pods int, podChanges changes, scheduler *process, bound chan<- string) ([]footprint, error) {
	var marks []footprint
	seen := map[string]bool{}
	for len(seen) < pods && ctx.Err() == nil {
		pod, err := podChanges.nextPod(ctx)
		if err != nil {
			return marks, fmt.Errorf("after %d pods of churn: %w", len(seen), err)
		}
		if pod.Spec.NodeName == "" || !scene.IsShortLived(pod) || seen[pod.Name] {
			continue
		}
		seen[pod.Name] = true
		bound <- pod.Name
		if len(seen)%max(1, pods/5) == 0 {
			mark := scheduler.footprint()
			mark.pods = len(seen)
			marks = append(marks, mark)
		}
	}
	return marks, nil
}
