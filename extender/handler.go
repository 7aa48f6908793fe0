package extender

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/julienschmidt/httprouter"
	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/time/rate"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1 "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/engine"
)

// The defaults of [Options].
const (
	DefaultMaxWait   = 4 * time.Second // a scheduler gives up on a call after 5
	DefaultHoldLimit = 10 * time.Second
)

// Options set up a [Handler]. Every field is optional.
type Options struct {
	// MaxWait is how long a request may wait for earlier pods to be placed. After
	// that the reply is an error.
	MaxWait time.Duration
	// HoldLimit is how long a pod that has passed filter, and is not bound yet, can make others wait.
	HoldLimit time.Duration
	// AtRest says that no pod will ever be bound, as in a dump, so that none is waited for.
	AtRest bool

	// Binder turns on the bind verb, with which any caller can use its rights.
	Binder corev1.PodsGetter

	// Ready is asked before each request. While it returns an error, that is the reply.
	Ready func() error

	// OnWaived is called, once for a pod, with each relaxed predicate that refuses all the nodes
	// that the pod passes. It must not block.
	OnWaived func(pod algorithm.PodID, rule string)

	// OnAudited is called when a pod that passed filter is seen bound, with each predicate in audit
	// mode that would have refused its node. It must not block.
	OnAudited func(pod algorithm.PodID, node string, refusal algorithm.Refusal)

	// DecisionLog gets a line of JSON for each such pod, and for each that no node passes.
	// It needs [Handler.Run]. Lines are dropped while it is too slow.
	DecisionLog io.Writer

	// Logger defaults to [slog.Default].
	Logger *slog.Logger
	// Metrics gets the handler's metrics.
	Metrics prometheus.Registerer
}

// A Handler serves POST /filter, /prioritize, /preempt and /bind, in names mode and
// in nodes mode. It does not ask who is calling.
type Handler struct {
	cluster *engine.Cluster
	options Options
	tracker *podTracker
	router  *httprouter.Router
	metrics handlerMetrics

	decoding  json.Options
	buffers   sync.Pool // for a request, and then its reply
	lastOffer atomic.Pointer[wireOffer]

	relaxing relaxing
	reporter reporter

	nodesModeWarning sync.Once
	faultWarnings    rate.Sometimes
}

// NewHandler returns a handler that judges by the profile's rules. Make later
// changes to the cluster through [Handler.Set] and [Handler.Delete], which tell
// waiting requests of them.
func NewHandler(c *algorithm.Cluster, profile *algorithm.Profile, options Options) *Handler {
	options.MaxWait = cmp.Or(options.MaxWait, DefaultMaxWait)
	options.HoldLimit = cmp.Or(options.HoldLimit, DefaultHoldLimit)
	options.Logger = cmp.Or(options.Logger, slog.Default())
	if options.Ready == nil {
		options.Ready = func() error { return nil }
	}
	cluster := (*engine.Cluster)(c)
	h := &Handler{
		cluster: cluster, options: options,
		router: httprouter.New(), metrics: newHandlerMetrics(options.Metrics),
		relaxing:      newRelaxing(options),
		reporter:      newReporter(cluster, options),
		decoding:      lenient(),
		buffers:       sync.Pool{New: func() any { return new(bytes.Buffer) }},
		faultWarnings: rate.Sometimes{Interval: warningInterval},
	}
	h.tracker = newPodTracker(cluster, profile, &h.options, h.metrics)
	h.reporter.expect(profile)

	// A scheduler shows the Error of a filter or bind reply, but only with status
	// 200. The other two replies have no place for one.
	h.route("filter", http.StatusOK, h.filter)
	h.route("bind", http.StatusOK, h.bind)
	h.route("prioritize", http.StatusServiceUnavailable, h.prioritize)
	h.route("preempt", http.StatusServiceUnavailable, h.preempt)
	h.router.RedirectTrailingSlash, h.router.RedirectFixedPath = false, false // they would lose a stripped prefix
	h.router.NotFound = refusal(http.StatusNotFound, "there is no such verb; use filter, prioritize, preempt or bind")
	h.router.MethodNotAllowed = refusal(http.StatusMethodNotAllowed, "send the request with POST")
	return h
}

// warningInterval spaces out the warnings that a scheduler's retries would repeat.
const warningInterval = 10 * time.Second

// ServeHTTP answers one request from a scheduler.
func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) { h.router.ServeHTTP(w, r) }

// SetProfile changes the rules. Each request is answered by the old ones or by the new ones.
func (h *Handler) SetProfile(profile *algorithm.Profile) {
	h.tracker.profile.Store(profile)
	h.reporter.expect(profile)
}

// Set takes an object that was added or updated, as [algorithm.Cluster.Set] does.
// It needs the pods that have no node too.
func (h *Handler) Set(obj metav1.Object) {
	if pod, ok := obj.(*v1.Pod); ok {
		h.reporter.observe(pod)
		h.tracker.observe(pod)
		return
	}
	changed := h.cluster.Set(obj)
	if _, isNode := obj.(*v1.Node); isNode && changed {
		h.tracker.observeNode(obj.GetName())
	}
}

// Delete takes an object that was deleted.
func (h *Handler) Delete(obj metav1.Object) {
	if pod, ok := obj.(*v1.Pod); ok {
		h.tracker.observeEnd(pod)
	} else {
		h.cluster.Delete(obj)
	}
}

// A verb answers a request.
type verb func(context.Context, request) (reply, error)

// route serves a verb. A valid request that cannot be answered gets the status onFault.
func (h *Handler) route(name string, onFault int, answer verb) {
	metrics := h.metrics.forVerb(name)
	h.router.POST("/"+name, func(w http.ResponseWriter, r *http.Request, _ httprouter.Params) {
		began := time.Now()
		defer func() { metrics.seconds.Observe(time.Since(began).Seconds()) }()
		ctx, cancel := context.WithTimeout(r.Context(), h.options.MaxWait)
		defer cancel()
		buffer := h.buffers.Get().(*bytes.Buffer)
		defer h.buffers.Put(buffer)

		var result reply
		err := cmp.Or(readBody(w, r, buffer), h.options.Ready())
		if err == nil {
			result, err = answer(ctx, request{buffer.Bytes(), h.decoding, r.Header.Get(dryRunHeader) != ""})
		}
		status, count := http.StatusOK, metrics.answered
		if err != nil {
			status, count = onFault, metrics.failed
			result = errorReply{"berth: " + err.Error()}
			h.faultWarnings.Do(func() { h.options.Logger.Warn("Could not answer a request", "verb", name, "err", err) })
		}
		if stack := engine.StackOf(err); stack != "" {
			h.options.Logger.Error("Recovered from a panic", "verb", name, "stack", stack)
		}
		if bad, ok := errors.AsType[badRequest](err); ok {
			status, count = bad.status, metrics.bad
		}
		count.Inc()
		write(w, status, result, buffer)
	})
}

func refusal(status int, text string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		write(w, status, errorReply{"berth: " + text}, new(bytes.Buffer))
	}
}
