package cmd_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"k8s.io/client-go/rest"

	"github.com/berth-scheduler/berth/internal/testing/testcluster"
)

// A faultProxy stands between berth and an API server, and spoils some of the requests.
type faultProxy struct {
	kubeconfig string
	server     http.Handler
	disabled   atomic.Bool

	mu     sync.Mutex
	random *rand.Rand
	faults map[string]int
}

func newFaultProxy(t *testing.T, c *testcluster.Cluster, seed uint64) *faultProxy {
	t.Helper()
	transport, err := rest.TransportFor(c.Config)
	address, parseErr := url.Parse(c.Config.Host)
	if err != nil || parseErr != nil {
		t.Fatal(err, parseErr)
	}
	p := &faultProxy{random: rand.New(rand.NewPCG(seed, 1)), faults: map[string]int{}, server: &httputil.ReverseProxy{
		Rewrite:       func(r *httputil.ProxyRequest) { r.SetURL(address) },
		Transport:     transport,
		FlushInterval: -1,
		ErrorLog:      slog.NewLogLogger(slog.DiscardHandler, 0),
	}}
	server := httptest.NewServer(p)
	t.Cleanup(server.Close)
	p.kubeconfig = testcluster.File(t, fmt.Sprintf(`{"apiVersion": "v1", "kind": "Config", "current-context": "c",
		"clusters": [{"name": "c", "cluster": {"server": %q}}], "contexts": [{"name": "c", "context": {"cluster": "c"}}]}`, server.URL))
	return p
}

// draw picks one of the faults, each once in 30 times, or else "". It also picks a time of up to a second.
func (p *faultProxy) draw(faults ...string) (fault string, d time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if i := p.random.IntN(30); i < len(faults) && !p.disabled.Load() {
		fault = faults[i]
		p.faults[fault]++
	}
	return fault, time.Duration(p.random.Int64N(int64(time.Second)))
}

func (p *faultProxy) faultCounts() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return fmt.Sprint(p.faults)
}

func (p *faultProxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	faults := []string{"429", "500", "lost reply", "late reply", "late request"}
	if r.URL.Query().Has("watch") {
		faults = []string{"429", "500", "410", "410"}
	}
	fault, d := p.draw(faults...)
	refuse := func(code int, reason string) {
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(code)
		const status = `{"kind": "Status", "apiVersion": "v1", "status": "Failure", "code": %d, "reason": %q, "message": "the proxy says %[1]d"}`
		_, _ = fmt.Fprintf(w, status, code, reason)
	}
	switch fault {
	case "429":
		if d > time.Second/2 {
			w.Header().Set("Retry-After", "1")
		}
		refuse(http.StatusTooManyRequests, "TooManyRequests")
	case "500":
		refuse(http.StatusInternalServerError, "InternalError")
	case "410":
		refuse(http.StatusGone, "Expired")
	case "lost reply":
		p.server.ServeHTTP(httptest.NewRecorder(), r)
		panic(http.ErrAbortHandler)
	case "late reply":
		p.server.ServeHTTP(lateWriter{w, d}, r)
	case "late request": // it lands after berth has been told of a failure
		late := r.Clone(context.Background())
		body, _ := io.ReadAll(r.Body)
		late.Body = io.NopCloser(bytes.NewReader(body))
		time.AfterFunc(d, func() { p.server.ServeHTTP(httptest.NewRecorder(), late) })
		refuse(http.StatusGatewayTimeout, "Timeout")
	default:
		ctx, cut := context.WithCancel(r.Context())
		defer cut()
		if r.URL.Query().Has("watch") && !p.disabled.Load() {
			defer time.AfterFunc(time.Second+4*d, cut).Stop()
		}
		p.server.ServeHTTP(w, r.WithContext(ctx))
	}
}

type lateWriter struct {
	http.ResponseWriter
	delay time.Duration
}

func (w lateWriter) WriteHeader(code int) {
	<-time.After(w.delay)
	w.ResponseWriter.WriteHeader(code)
}
