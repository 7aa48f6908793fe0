package decisions_test

import (
	"context"
	"io"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/berth-scheduler/berth/internal/scheduler/decisions"
	"github.com/berth-scheduler/berth/internal/testing/fixture"
)

func TestEveryDecisionIsWrittenOrCountedWhileNobodyReads(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const total = 30_000
		reader, writer := io.Pipe()
		registry := prometheus.NewRegistry()
		log := decisions.NewLog(writer, slog.Default(), registry)
		ctx, stop := context.WithCancel(t.Context())
		go func() {
			log.Run(ctx)
			_ = writer.Close()
		}()
		for range total {
			log.Add(&decisions.Decision{Pod: "shop/a\nb"}) // this would deadlock if it waited
		}
		stop()
		written := strings.Count(string(fixture.Must(io.ReadAll(reader))), "\n")
		dropped := int(fixture.Must(registry.Gather())[0].GetMetric()[0].GetCounter().GetValue())
		if written == 0 || dropped == 0 || written+dropped != total {
			t.Errorf("%d were written and %d dropped, of %d", written, dropped, total)
		}
	})
}

func TestAWriteThatHangsDoesNotKeepTheProcessFromStopping(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reader, writer := io.Pipe()
		log := decisions.NewLog(writer, slog.New(slog.DiscardHandler), nil)
		log.Add(&decisions.Decision{Pod: "shop/web"})
		ctx, stop := context.WithCancel(t.Context())
		stop()
		log.Run(ctx)
		line := make([]byte, 200)
		if n, _ := reader.Read(line); !strings.Contains(string(line[:n]), `"pod":"shop/web"`) {
			t.Errorf("the write that was left has %q", line[:n])
		}
	})
}
