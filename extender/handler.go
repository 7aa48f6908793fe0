package extender

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/julienschmidt/httprouter"
	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/time/rate"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1 "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/berth-scheduler/berth/algorithm"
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
	// HoldLimit is how long a pod that has passed filter can make others wait.
	HoldLimit time.Duration
	// AtRest says that no pod will ever be bound, as in a dump, so that none is waited for.
	AtRest bool

	// Binder turns on the bind verb, with which any caller can use its rights.
	Binder corev1.PodsGetter

	// Ready is asked before each request. While it returns an error, that is the reply.
	Ready func() error

	// Logger defaults to [slog.Default].
	Logger *slog.Logger
	// Metrics gets the handler's metrics.
	Metrics prometheus.Registerer
}

// A Handler serves POST /filter, /prioritize, /preempt and /bind, in names mode and
// in nodes mode. It does not ask who is calling.
type Handler struct {
	cluster *algorithm.Cluster
	profile *algorithm.Profile
	options Options
	gate    *gate
	router  *httprouter.Router
	metrics handlerMetrics

	nodesModeWarning sync.Once
	faultWarnings    rate.Sometimes
}

// NewHandler returns a handler that judges by the profile's rules. Make later
// changes to the cluster through [Handler.Set] and [Handler.Delete], which tell
// waiting requests of them.
func NewHandler(cluster *algorithm.Cluster, profile *algorithm.Profile, options Options) *Handler {
	options.MaxWait = cmp.Or(options.MaxWait, DefaultMaxWait)
	options.HoldLimit = cmp.Or(options.HoldLimit, DefaultHoldLimit)
	options.Logger = cmp.Or(options.Logger, slog.Default())
	if options.Ready == nil {
		options.Ready = func() error { return nil }
	}
	h := &Handler{
		cluster: cluster, profile: profile, options: options,
		router: httprouter.New(), metrics: newHandlerMetrics(options.Metrics),
		faultWarnings: rate.Sometimes{Interval: warningInterval},
	}
	h.gate = newGate(cluster, profile, &h.options, h.metrics)

	// A scheduler shows the Error of a filter or bind reply, but only with status
	// 200. The other two replies have no place for one.
	route(h, "filter", http.StatusOK, h.filter)
	route(h, "bind", http.StatusOK, h.bind)
	route(h, "prioritize", http.StatusServiceUnavailable, h.prioritize)
	route(h, "preempt", http.StatusServiceUnavailable, h.preempt)
	h.router.RedirectTrailingSlash, h.router.RedirectFixedPath = false, false // they would lose a stripped prefix
	h.router.NotFound = refusal(http.StatusNotFound, "there is no such verb; use filter, prioritize, preempt or bind")
	h.router.MethodNotAllowed = refusal(http.StatusMethodNotAllowed, "send the request with POST")
	return h
}

// warningInterval spaces out the warnings that a scheduler's retries would repeat.
const warningInterval = 10 * time.Second

func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) { h.router.ServeHTTP(w, r) }

// Set takes an object that was added or updated, as [algorithm.Cluster.Set] does.
// It needs the pods that have no node too.
func (h *Handler) Set(obj metav1.Object) {
	if pod, ok := obj.(*v1.Pod); ok {
		h.gate.observe(pod)
	} else {
		h.cluster.Set(obj)
	}
}

// Delete takes an object that was deleted.
func (h *Handler) Delete(obj metav1.Object) {
	if pod, ok := obj.(*v1.Pod); ok {
		h.gate.observeEnd(pod)
	} else {
		h.cluster.Delete(obj)
	}
}

// route serves a verb. A sound request that cannot be answered gets the status onFault.
func route[Request, Reply any](h *Handler, verb string, onFault int, answer func(context.Context, *Request) (Reply, error)) {
	metrics := h.metrics.forVerb(verb)
	h.router.POST("/"+verb, func(w http.ResponseWriter, r *http.Request, _ httprouter.Params) {
		began := time.Now()
		defer func() { metrics.seconds.Observe(time.Since(began).Seconds()) }()
		ctx, cancel := context.WithTimeout(r.Context(), h.options.MaxWait)
		defer cancel()

		var request Request
		var reply Reply
		err := decode(w, r, &request)
		if err == nil {
			err = h.options.Ready()
		}
		if err == nil {
			reply, err = answer(ctx, &request)
		}
		if err == nil {
			metrics.answered.Inc()
			write(w, http.StatusOK, reply)
			return
		}

		status, count := onFault, metrics.failed
		if bad, ok := errors.AsType[badRequest](err); ok {
			status, count = bad.status, metrics.bad
		}
		count.Inc()
		h.faultWarnings.Do(func() { h.options.Logger.Warn("Could not answer a request", "verb", verb, "err", err) })
		write(w, status, errorReply{"berth: " + err.Error()})
	})
}

type errorReply struct{ Error string }

func refusal(status int, text string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { write(w, status, errorReply{"berth: " + text}) }
}

func write[Reply any](w http.ResponseWriter, status int, reply Reply) {
	body, err := json.Marshal(&reply, jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true), jsontext.PreserveRawStrings(true))
	if err != nil {
		http.Error(w, fmt.Sprint("berth: cannot write the reply: ", err), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Content-Length", strconv.Itoa(len(body)+1))
	w.WriteHeader(status)
	_, _ = w.Write(append(body, '\n')) // a client that has gone needs no answer
}
