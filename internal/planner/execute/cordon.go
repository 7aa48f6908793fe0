package execute

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	clientretry "k8s.io/client-go/util/retry"

	"github.com/berth-scheduler/berth/internal/input/inventory"
	"github.com/berth-scheduler/berth/internal/kube/kinds"
	"github.com/berth-scheduler/berth/internal/planner/rebalance"
)

// isOurs reports whether a node still has the cordon that berth put on it. The annotation alone would not show
// that someone has lifted that cordon and later set their own, but the managed fields do.
func isOurs(node *v1.Node) bool {
	return rebalance.IsOwnCordon(node) && slices.ContainsFunc(node.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool {
		return entry.Manager == Name && entry.FieldsV1 != nil && bytes.Contains(entry.FieldsV1.GetRawBytes(), []byte(`"f:unschedulable"`))
	})
}

// findOwnCordons takes over the cordons of earlier runs, and removes the annotations that have outlived theirs.
func (r *run) findOwnCordons(ctx context.Context) error {
	nodes, err := r.Client.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return fmt.Errorf("cannot list nodes: %w", err)
	}
	for i := range nodes.Items {
		node := &nodes.Items[i]
		if isOurs(node) {
			r.cordons.Insert(node.Name)
		} else if node.Annotations[kinds.CordonedFor] != "" {
			err = errors.Join(err, r.setCordon(ctx, node.Name, ""))
		}
	}
	return err
}

// setCordon cordons a node for a goal or, for "", uncordons it. It leaves anyone else's cordon as it is.
func (r *run) setCordon(ctx context.Context, name string, goal rebalance.Goal) error {
	nodes := r.Client.CoreV1().Nodes()
	err := clientretry.RetryOnConflict(clientretry.DefaultRetry, func() error {
		node, err := nodes.Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		mark, spec := "null", ""
		switch {
		case node.Spec.Unschedulable && !isOurs(node):
		case goal == "":
			spec = `"unschedulable": null`
		default:
			mark, spec = fmt.Sprintf("%q", goal), `"unschedulable": true`
		}
		const patch = `{"metadata": {"resourceVersion": %q, "annotations": {%q: %s}}, "spec": {%s}}`
		body := fmt.Appendf(nil, patch, node.ResourceVersion, kinds.CordonedFor, mark, spec)
		_, err = nodes.Patch(ctx, name, types.MergePatchType, body, metav1.PatchOptions{FieldManager: Name})
		return err
	})
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("cannot change the cordon of %s: %w", name, err)
	}
	return nil
}

// setCordons leaves berth with just these cordons, and waits until the watch shows that.
func (r *run) setCordons(ctx context.Context, wanted map[string]rebalance.Goal) error {
	var changed []string
	for _, name := range sets.List(r.cordons.Union(sets.KeySet(wanted))) {
		if r.cordons.Has(name) && r.markOn(name) == wanted[name] && wanted[name] != "" {
			continue
		}
		r.cordons.Insert(name) // even if the request fails, since it may have been stored
		if err := r.setCordon(ctx, name, wanted[name]); err != nil {
			return err
		}
		if wanted[name] == "" {
			r.cordons.Delete(name)
			r.Say("Uncordoned " + name + ".")
		} else {
			r.Say("Cordoned " + name + ".")
		}
		changed = append(changed, name)
	}
	return r.waitUntil(ctx, "the cordons did not show", func() bool {
		return !slices.ContainsFunc(changed, func(name string) bool {
			node := inventory.Get[*v1.Node](r.inv, "", name)
			return node != nil && (wanted[name] == "" && r.markOn(name) != "" || wanted[name] != "" && !node.Spec.Unschedulable)
		})
	})
}

func (r *run) markOn(name string) rebalance.Goal {
	if !r.isCordoned(name) {
		return ""
	}
	return rebalance.Goal(inventory.Get[*v1.Node](r.inv, "", name).Annotations[kinds.CordonedFor])
}

// forgetLiftedCordons gives up the nodes that someone has uncordoned during the run.
func (r *run) forgetLiftedCordons() {
	maps.DeleteFunc(r.stage.Cordons, func(name string, _ rebalance.Goal) bool { return !r.isCordoned(name) })
	r.stage.Moves = slices.DeleteFunc(r.stage.Moves, func(m rebalance.Move) bool {
		return m.Goal != rebalance.Repair && !r.isCordoned(m.From)
	})
}

// uncordonUnlessEmptied returns the nodes that stay cordoned. A node whose last pod has no ready replacement is not yet emptied.
func (r *run) uncordonUnlessEmptied(ctx context.Context) (freed []string, err error) {
	r.catchUp()
	for _, name := range sets.List(r.cordons) {
		isAwaited := slices.ContainsFunc(r.flights, func(f *flight) bool { return f.From == name })
		if r.markOn(name) == rebalance.Consolidate && rebalance.IsEmpty(r.inv, name) && !isAwaited {
			freed = append(freed, name)
			continue
		}
		failure := r.setCordon(ctx, name, "")
		if failure == nil {
			r.Say("Uncordoned " + name + ".")
		}
		err = errors.Join(err, failure)
	}
	return freed, err
}
