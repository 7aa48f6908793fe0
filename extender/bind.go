package extender

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	extenderv1 "k8s.io/kube-scheduler/extender/v1"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/scheduler/binding"
)

// callTimeout bounds the API calls of one bind.
const callTimeout = 30 * time.Second

// bind checks the predicates again, counts the pod on its node, and binds it.
// Repeating a bind that has succeeded succeeds.
func (h *Handler) bind(ctx context.Context, r request) (reply, error) {
	var args extenderv1.ExtenderBindingArgs
	if err := decode(r, &args); err != nil {
		return nil, err
	}
	id := algorithm.PodID{Namespace: args.PodNamespace, Name: args.PodName, UID: args.PodUID}
	switch {
	case id.Namespace == "" || id.Name == "" || id.UID == "" || args.Node == "":
		return nil, malformed(`the request needs all of "PodNamespace", "PodName", "PodUID" and "Node"`)
	case h.options.Binder == nil:
		return nil, errors.New("bind is off; start the extender with --enable-bind, or take bindVerb out of the scheduler's configuration")
	}
	// The outcome is worth knowing even if the scheduler has stopped waiting for it.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), callTimeout)
	defer cancel()
	defer h.tracker.abandon(id)

	found := h.find(ctx, id)
	if found.Pod == nil || found.Node() != "" {
		h.tracker.afterRead(id, found)
		return errorReply{}, outcome(id, args.Node, found)
	}
	return errorReply{}, h.assumeAndBind(ctx, found.Pod, args.Node)
}

func (h *Handler) assumeAndBind(ctx context.Context, pod *v1.Pod, node string) error {
	assumed, err := h.tracker.assumeIfFits(ctx, pod, node)
	if err != nil {
		return err
	}
	id := algorithm.IDOf(pod)
	read := func() binding.Finding { return h.find(ctx, id) }
	result := assumed.Bind(func() error { return binding.Send(ctx, h.options.Binder, id, node) }, read)
	if result.Err == nil {
		pod.Spec.NodeName = node
		result.Found.Pod = pod
	}
	h.tracker.afterBind(id, result)

	found := result.Found
	if result.Err != nil && !binding.IsRefusal(result.Err) { // the scheduler wants an answer now, and a read may give one
		found = read()
		h.tracker.afterRead(id, found)
	}
	if found.Node() == "" {
		return fmt.Errorf("cannot bind %s: %w", id, result.Err)
	}
	return outcome(id, node, found)
}

// outcome says why a pod that is no longer waiting for a node is not on the one asked for.
func outcome(id algorithm.PodID, node string, found binding.Finding) error {
	switch {
	case found.Err != nil:
		return fmt.Errorf("cannot read %s: %w", id, found.Err)
	case found.Gone:
		return fmt.Errorf("%s with the UID %s is gone", id, id.UID)
	case found.Node() != node:
		return fmt.Errorf("%s is already bound to %s", id, found.Node())
	}
	return nil
}

func (h *Handler) find(ctx context.Context, id algorithm.PodID) binding.Finding {
	pod, err := h.options.Binder.Pods(id.Namespace).Get(ctx, id.Name, metav1.GetOptions{})
	return binding.Found(id, pod, err)
}

// Run checks, until ctx ends, on the pods that bind has counted on a node and
// that [Handler.Set] has not confirmed. A handler with a Binder needs it, or a
// bind that timed out would keep its room for as long as the pod was Pending.
// Run also writes the decision log.
func (h *Handler) Run(ctx context.Context) {
	var logging sync.WaitGroup
	defer logging.Wait()
	logging.Go(func() { h.reporter.decisions.Run(ctx) })
	tick := time.Tick(h.options.HoldLimit)
	for {
		select {
		case <-tick:
		case <-ctx.Done():
			return
		}
		for id, due := range h.tracker.overdue() {
			call, cancel := context.WithTimeout(ctx, callTimeout)
			h.tracker.verify(id, due, h.find(call, id))
			cancel()
		}
	}
}
