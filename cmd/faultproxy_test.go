package cmd_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/berth-scheduler/berth/internal/testing/testcluster"
)

// A faultProxy stands between berth and an API server, and spoils some of the requests.
type faultProxy struct {
	kubeconfig string
	disabled   atomic.Bool

	mu     sync.Mutex
	random *rand.Rand
	faults map[string]int
}

func newFaultProxy(t *testing.T, c *testcluster.Cluster, seed uint64) *faultProxy {
	t.Helper()
	p := &faultProxy{random: rand.New(rand.NewPCG(seed, 1)), faults: map[string]int{}}
	p.kubeconfig = c.Proxy(t, p.serve)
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

func (p *faultProxy) serve(w http.ResponseWriter, r *http.Request, server http.Handler) {
	faults := []string{"429", "500", "lost reply", "late reply", "late request"}
	if r.URL.Query().Has("watch") {
		faults = []string{"429", "500", "410", "410"}
	}
	fault, d := p.draw(faults...)
	switch fault {
	case "429":
		if d > time.Second/2 {
			w.Header().Set("Retry-After", "1")
		}
		testcluster.Refuse(w, http.StatusTooManyRequests, "TooManyRequests")
	case "500":
		testcluster.Refuse(w, http.StatusInternalServerError, "InternalError")
	case "410":
		testcluster.Refuse(w, http.StatusGone, "Expired")
	case "lost reply":
		server.ServeHTTP(httptest.NewRecorder(), r)
		panic(http.ErrAbortHandler)
	case "late reply":
		server.ServeHTTP(lateWriter{w, d}, r)
	case "late request": // it lands after berth has been told of a failure
		late := r.Clone(context.Background())
		body, _ := io.ReadAll(r.Body)
		late.Body = io.NopCloser(bytes.NewReader(body))
		time.AfterFunc(d, func() { server.ServeHTTP(httptest.NewRecorder(), late) })
		testcluster.Refuse(w, http.StatusGatewayTimeout, "Timeout")
	default:
		ctx, cut := context.WithCancel(r.Context())
		defer cut()
		if r.URL.Query().Has("watch") && !p.disabled.Load() {
			defer time.AfterFunc(time.Second+4*d, cut).Stop()
		}
		server.ServeHTTP(w, r.WithContext(ctx))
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
