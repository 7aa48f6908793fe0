package serve

import (
	"io"
	"net/http"
	"net/http/pprof"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// NewMetrics returns a registry with the metrics of the process and the Go runtime.
func NewMetrics() *prometheus.Registry {
	metrics := prometheus.NewRegistry()
	metrics.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return metrics
}

// Health configures the health, metrics and profiling endpoints of a command.
type Health struct {
	// Ready makes /readyz answer 503, with the error's text, while it returns one.
	Ready func() error
	// Note, if set, may add a line to the "ok" of /readyz.
	Note    func() string
	Metrics prometheus.Gatherer
	// Profiling adds /debug/pprof/.
	Profiling bool
}

// Routes serves /healthz, /readyz and /metrics.
func (h Health) Routes() *http.ServeMux {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { writeOK(w, "") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if err := h.Ready(); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		note := ""
		if h.Note != nil {
			note = h.Note()
		}
		writeOK(w, note)
	})
	mux.Handle("GET /metrics", promhttp.HandlerFor(h.Metrics, promhttp.HandlerOpts{}))
	if h.Profiling {
		mux.HandleFunc("GET /debug/pprof/{name}", profile)
	}
	return mux
}

func writeOK(w http.ResponseWriter, note string) {
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	_, _ = io.WriteString(w, strings.TrimSpace("ok\n"+note)+"\n") // a client that has gone needs no answer
}

func profile(w http.ResponseWriter, r *http.Request) {
	name := r.PathValue("name")
	if name == "profile" {
		pprof.Profile(w, r)
	} else {
		pprof.Handler(name).ServeHTTP(w, r)
	}
}
