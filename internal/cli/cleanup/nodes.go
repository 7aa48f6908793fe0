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

// A suspect is a node that the lister lacks or has as out of service, with its pods.
type suspect struct {
	name string
	pods []*v1.Pod
}

func isOutOfService(node *v1.Node) bool {
	return !kube.HasCondition(node, v1.NodeReady) && slices.ContainsFunc(node.Spec.Taints, func(t v1.Taint) bool { return t.Key == v1.TaintNodeOutOfService })
}

// stranded also ends the quarantine of each node that is no suspect any more.
func (c *Collector) stranded(ctx context.Context, pods []*v1.Pod) (suspects []suspect, _ error) {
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

// read asks the server itself, and returns nil for a node that is missing. That begins its quarantine.
func (c *Collector) read(ctx context.Context, name string) (*v1.Node, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	node, err := c.Client.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
	switch _, quarantined := c.missingSince[name]; {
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

// isAbsent tells the server's word from the 404 of a proxy in front of it.
func isAbsent(err error) bool {
	return apierrors.IsNotFound(err) && !apierrors.IsUnexpectedServerError(err)
}

// confirm returns those of a suspect's pods that are due to go.
func (c *Collector) confirm(ctx context.Context, s suspect) (due []doomed, _ error) {
	node, err := c.read(ctx, s.name)
	for _, pod := range s.pods {
		switch {
		case err != nil:
		case node == nil && c.Clock.Since(c.missingSince[s.name]) >= c.Quarantine:
			due = append(due, doomed{pod, orphaned, "its node, " + s.name + ", no longer exists"})
		case node != nil && pod.DeletionTimestamp != nil && isOutOfService(node):
			due = append(due, doomed{pod, outOfService, "it is being deleted, and its node, " + s.name + ", is out of service"})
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
	suspects, err := c.stranded(ctx, pods)
	for _, s := range suspects {
		_, failure := c.read(ctx, s.name)
		err = errors.Join(err, failure)
	}
	return len(c.missingSince), err
}

// Wait lets time pass, and looks each second for the nodes in quarantine, so that one which
// comes back even briefly starts afresh. If early is set, it returns once none is left.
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
