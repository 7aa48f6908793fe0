// Package rights checks at start-up, and from then on, that berth has the RBAC rights that it needs,
// so that a rollout stops at a replica that could watch but not bind. Start at [Review].
//
// The rights to list and watch a cluster need no review: they are used from the start.
package rights

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/berth-scheduler/berth/internal/engine"
	"github.com/berth-scheduler/berth/internal/kube"
)

// How long to wait before the next review.
const (
	whileGranted = time.Minute
	whileMissing = 2 * time.Second
)

// A Review keeps asking the server whether the client has what it needs.
type Review struct {
	Client kubernetes.Interface
	Needs  []Need
	Log    *slog.Logger

	missing atomic.Pointer[string]
}

// Run asks until ctx ends.
func (r *Review) Run(ctx context.Context) {
	for ctx.Err() == nil {
		missing := r.ask(ctx)
		pause := whileGranted
		if missing != "" {
			pause = whileMissing
		}
		before := r.missing.Swap(&missing)
		if missing != "" && (before == nil || *before != missing) {
			r.Log.Error("Rights are missing", "to", missing)
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
		}
	}
}

// Ready names the rights that the server has denied.
func (r *Review) Ready() error {
	missing := r.missing.Load()
	switch {
	case missing == nil:
		return errors.New("still checking rights")
	case *missing != "":
		return errors.New("forbidden to " + *missing)
	}
	return nil
}

func (r *Review) ask(ctx context.Context) string {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	var missing []string
	for i, n := range r.Needs {
		if !slices.Contains(r.Needs[:i], n) && r.isDenied(ctx, n) && r.applies(ctx, n) {
			missing = append(missing, n.String())
		}
	}
	return strings.Join(missing, ", ")
}

// isDenied returns false if the review itself fails, since scheduling can do without reviews.
func (r *Review) isDenied(ctx context.Context, n Need) bool {
	resource, subresource, _ := strings.Cut(n.resource, "/")
	answer, err := r.Client.AuthorizationV1().SelfSubjectAccessReviews().Create(ctx, &authorizationv1.SelfSubjectAccessReview{
		Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: &authorizationv1.ResourceAttributes{
			Verb: n.verb, Group: n.group, Resource: resource, Subresource: subresource, Namespace: n.namespace, Name: n.name,
		}},
	}, metav1.CreateOptions{})
	return err == nil && !answer.Status.Allowed
}

func (r *Review) applies(ctx context.Context, n Need) bool {
	if n.group == resourcev1.GroupName && kube.Lacks(ctx, r.Client, "resourceclaims", resourcev1.SchemeGroupVersion.String()) {
		return false
	}
	if resource, _, _ := strings.Cut(n.resource, "/"); n.ifServedIn != "" && kube.Lacks(ctx, r.Client, resource, n.ifServedIn) {
		return false
	}
	if n.when == always {
		return true
	}
	b := engine.BehaviourOf(kube.Release(ctx, r.Client))
	if n.when == ifClaimBindingIsAuthorized {
		return b.AuthorizesClaimBinding
	}
	releaseIsKnown := b.Release > 0
	return releaseIsKnown && b.ClassesProvideResources
}
