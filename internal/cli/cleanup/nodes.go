package cleanup

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-scheduler/berth/internal/kube"
)

// A suspect is a node that is missing or out of service according to the lister, with the pods that this affects.
type suspect struct {
	name string
	pods []*v1.Pod
}

func isOutOfService(node *v1.Node) bool {
	hasTaint := slices.ContainsFunc(node.Spec.Taints, func(t v1.Taint) bool { return t.Key == v1.TaintNodeOutOfService })
	return hasTaint && !kube.HasCondition(node, v1.NodeReady)
}

// suspectNodes returns the suspects. It also ends the quarantine of each node that is no longer one.
func (c *Collector) suspectNodes(ctx context.Context, pods []*v1.Pod) (suspects []suspect, _ error) {
	nodes, err := c.Nodes.List(ctx, nil)
	if err != nil {
		return nil, fmt.Errorf("no pod was judged by its node: %w", err)
	}
	known, byNode := map[string]*v1.Node{}, map[string][]*v1.Pod{}
	for _, node := range nodes {
		known[node.Name] = node
	}
	for _, pod := range pods {
		if name := pod.Spec.NodeName; name != "" && (known[name] == nil || pod.DeletionTimestamp != nil && isOutOfService(known[name])) {
			byNode[name] = append(byNode[name], pod)
		}
	}
	maps.DeleteFunc(c.missingSince, func(name string, _ time.Time) bool { return known[name] != nil || byNode[name] == nil })
	for _, name := range slices.Sorted(maps.Keys(byNode)) {
		suspects = append(suspects, suspect{name, byNode[name]})
	}
	return suspects, nil
}

// read gets a node from the API server. If the node is missing, it returns nil and starts the node's quarantine.
func (c *Collector) read(ctx context.Context, name string) (*v1.Node, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	node, err := c.Client.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
	_, quarantined := c.missingSince[name]
	switch {
	case err == nil:
		delete(c.missingSince, name)
		return node, nil
	case !isAbsent(err):
		return nil, fmt.Errorf("cannot tell whether the node %s exists, so its pods stay: %w", name, err)
	case c.missingSince == nil:
		c.missingSince = map[string]time.Time{name: c.Clock.Now()}
	case !quarantined:
		c.missingSince[name] = c.Clock.Now()
	}
	return nil, nil
}

// isAbsent reports whether the API server itself answered NotFound, rather than a proxy in front of it.
func isAbsent(err error) bool {
	return apierrors.IsNotFound(err) && !apierrors.IsUnexpectedServerError(err)
}

// confirm reads a suspect from the API server, and returns those of its pods that are due to be deleted.
func (c *Collector) confirm(ctx context.Context, s suspect) (due []deletion, _ error) {
	node, err := c.read(ctx, s.name)
	for _, pod := range s.pods {
		switch {
		case err != nil:
		case node == nil && c.Clock.Since(c.missingSince[s.name]) >= c.Quarantine:
			due = append(due, deletion{pod, orphaned, "its node, " + s.name + ", no longer exists"})
		case node != nil && pod.DeletionTimestamp != nil && isOutOfService(node):
			due = append(due, deletion{pod, outOfService, "it is being deleted, and its node, " + s.name + ", is out of service"})
		}
	}
	return due, err
}

// Suspect begins the quarantine of the nodes that are missing now, and returns how many there are.
// Its errors are those that a sweep will meet too.
func (c *Collector) Suspect(ctx context.Context) (nodes int, _ error) {
	pods, _, err := c.pods(ctx)
	if err != nil {
		return 0, err
	}
	suspects, err := c.suspectNodes(ctx, pods)
	for _, s := range suspects {
		_, failure := c.read(ctx, s.name)
		err = errors.Join(err, failure)
	}
	return len(c.missingSince), err
}

// Wait waits for d. Each second it looks for the nodes in quarantine, so that the quarantine starts again for
// a node that comes back even briefly. If early is set, it returns as soon as no node is in quarantine.
func (c *Collector) Wait(ctx context.Context, d time.Duration, early bool) error {
	end, look := c.Clock.NewTimer(d), c.Clock.NewTicker(time.Second)
	defer end.Stop()
	defer look.Stop()
	for !early || len(c.missingSince) > 0 {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-end.C():
			return nil
		case <-look.C():
		}
		maps.DeleteFunc(c.missingSince, func(name string, _ time.Time) bool {
			_, err := c.Nodes.Get(ctx, "", name)
			return err == nil
		})
	}
	return nil
}
