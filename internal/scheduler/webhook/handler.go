// Package webhook keeps other schedulers from taking what berth has promised, by a
// validating admission webhook on their Bindings and allocations.
//
// Start at [NewHandler], which answers the API server, and at [Registration], which has
// the API server call the replica that leads.
package webhook

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/subtle"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/time/rate"
	admissionv1 "k8s.io/api/admission/v1"
	v1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/utils/ptr"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/kube/limits"
	"github.com/berth-scheduler/berth/internal/kube/metrics"
)

const (
	// timeout is the timeoutSeconds of the chart's webhooks, after which the API server goes on without an answer.
	timeout = time.Second
	// answerLimit leaves the answer time to get there.
	answerLimit = timeout * 8 / 10
	// maxReviewSize has room for two of the largest objects, before and after a change.
	maxReviewSize = 8 << 20
)

// A Judge returns the reason for a refusal, or "". It counts whatever it allows as taken at once.
type Judge interface {
	AdmitBinding(ctx context.Context, pod algorithm.PodID, node string) (refusal string, err error)
	AdmitAllocation(claim *resourcev1.ResourceClaim) (refusal string, err error)
}

// A Handler answers AdmissionReviews.
type Handler struct {
	// path is the only one served. It is random, and known only to those who can read the webhook's
	// configuration, since an API server usually has no client certificate to show.
	path     string
	probe    string // names a pod whose Binding this handler, and no other, refuses in a dry run
	judge    Judge
	amounts  json.Options
	log      *slog.Logger
	reviews  *prometheus.CounterVec
	warnings rate.Sometimes
}

// NewHandler returns a handler that asks the judge. It allows whatever the judge cannot decide.
func NewHandler(log *slog.Logger, r prometheus.Registerer, judge Judge) *Handler {
	h := &Handler{
		path:  "/" + strings.ToLower(rand.Text()),
		probe: "berth-probe-" + string(uuid.NewUUID()),
		judge: judge, amounts: limits.Amounts(), log: log, warnings: rate.Sometimes{Interval: time.Minute},
		reviews: metrics.Counter(r, "berth_webhook_reviews_total",
			"Bindings and allocations that the webhook was shown, by result: allowed, refused or unknown.", "result"),
	}
	for _, result := range []string{"allowed", "refused", "unknown"} {
		h.reviews.WithLabelValues(result)
	}
	return h
}

// ServeHTTP answers one AdmissionReview.
func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if subtle.ConstantTimeCompare([]byte(r.URL.Path), []byte(h.path)) != 1 {
		http.NotFound(w, r)
		return
	}
	var review admissionv1.AdmissionReview
	err := json.UnmarshalRead(http.MaxBytesReader(w, r.Body, maxReviewSize), &review)
	if err != nil || review.Request == nil {
		http.Error(w, "berth: the request is not an AdmissionReview", http.StatusBadRequest)
		return
	}
	ctx, cancel := context.WithTimeout(r.Context(), answerLimit)
	defer cancel()
	response := &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: true}
	if refusal := h.review(ctx, review.Request); refusal != "" {
		response.Allowed = false
		response.Result = &metav1.Status{Code: http.StatusConflict, Reason: metav1.StatusReasonConflict, Message: refusal}
	}
	w.Header().Set("Content-Type", "application/json")
	answer := admissionv1.AdmissionReview{TypeMeta: review.TypeMeta, Response: response}
	_ = json.MarshalWrite(w, answer) // a client that has gone needs no answer
}

// review returns the reason for a refusal, or "".
func (h *Handler) review(ctx context.Context, request *admissionv1.AdmissionRequest) string {
	if ptr.Deref(request.DryRun, false) {
		if request.Name == h.probe {
			return probeAnswer // only a refusal shows its sender that the webhook was called
		}
		return ""
	}
	refusal, err := h.ask(ctx, request)
	switch {
	case refusal != "":
		h.log.Debug("Refused another scheduler's choice",
			"kind", request.Kind.Kind, "namespace", request.Namespace, "name", request.Name, "reason", refusal)
		h.reviews.WithLabelValues("refused").Inc()
		return refusal
	case err != nil && !apierrors.IsNotFound(err):
		h.warnings.Do(func() {
			h.log.Warn("Allowed another scheduler's choice without checking it", "namespace", request.Namespace, "name", request.Name, "err", err)
		})
		h.reviews.WithLabelValues("unknown").Inc()
	default:
		h.reviews.WithLabelValues("allowed").Inc()
	}
	return ""
}

func (h *Handler) decode(sent runtime.RawExtension, into runtime.Object) error {
	if err := limits.Check(sent.Raw); err != nil {
		return err
	}
	return json.Unmarshal(sent.Raw, into, h.amounts)
}

func (h *Handler) ask(ctx context.Context, request *admissionv1.AdmissionRequest) (refusal string, err error) {
	switch request.Kind.Kind {
	case "Binding":
		var binding v1.Binding
		if err := h.decode(request.Object, &binding); err != nil {
			return "", err
		}
		pod := algorithm.PodID{Namespace: request.Namespace, Name: binding.Name, UID: binding.UID}
		refusal, err = h.judge.AdmitBinding(ctx, pod, binding.Target.Name)
		if refusal != "" {
			refusal = fmt.Sprintf("berth has promised the room on %s to another pod: %s", binding.Target.Name, refusal)
		}
	case "ResourceClaim":
		var claim, before resourcev1.ResourceClaim
		if err := cmp.Or(h.decode(request.Object, &claim), h.decode(request.OldObject, &before)); err != nil {
			return "", err
		}
		if claim.Status.Allocation != nil && before.Status.Allocation == nil {
			refusal, err = h.judge.AdmitAllocation(&claim)
		}
	}
	return refusal, err
}
