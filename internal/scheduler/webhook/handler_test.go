package webhook

import (
	"context"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/berth-scheduler/berth/algorithm"
)

type countingJudge struct {
	Judge
	asked int
}

func (j *countingJudge) AdmitBinding(context.Context, algorithm.PodID, string) (string, error) {
	j.asked++
	return "", nil
}

func TestOnlyACallerThatKnowsThePathCanTakeRoom(t *testing.T) {
	const review = `{"request": {"kind": {"kind": "Binding"}, "namespace": "shop", ` +
		`"object": {"metadata": {"name": "web"}, "target": {"name": "a"}}}}`
	judge := &countingJudge{}
	newHandler := func() *Handler { return NewHandler(slog.New(slog.DiscardHandler), prometheus.NewRegistry(), judge) }
	h := newHandler()
	for path, want := range map[string]int{"/": http.StatusNotFound, newHandler().path: http.StatusNotFound, h.path: http.StatusOK} {
		reply := httptest.NewRecorder()
		h.ServeHTTP(reply, httptest.NewRequestWithContext(t.Context(), http.MethodPost, path, strings.NewReader(review)))
		if reply.Code != want {
			t.Errorf("%s gives %d, want %d", path, reply.Code, want)
		}
	}
	if judge.asked != 1 {
		t.Errorf("%d reviews were judged, want 1", judge.asked)
	}
}
