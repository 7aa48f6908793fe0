package scheduler

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil"

	. "github.com/berth-scheduler/berth/internal/testing/fixture"
)

func TestStoppingLetsBindsFinishAndSaysIfAnyIsInDoubt(t *testing.T) {
	for want, outcome := range map[string]error{"true [p Scheduled]": nil, "false [p FailedScheduling]": errBroken} {
		scenario(t, func(api *server) {
			ctx, stop := context.WithCancel(api.t.Context())
			api.onBind = func(int, string) error {
				stop()
				<-time.After(3 * time.Second)
				api.create(Pod("late"))
				return outcome
			}
			api.create(Node("a"), Pod("p"))
			settled := api.s.Run(ctx, api.t.Context())
			equal(t, "settled, and events", fmt.Sprint(settled, api.seen().events), want)
			equal(t, "binds", api.seen().binds, []string{"p>a"})
		})
	}
}

func TestNothingIsWrittenOnceTheTermHasEnded(t *testing.T) {
	scenario(t, func(api *server) {
		term, lose := context.WithCancel(api.t.Context())
		api.onBind = func(int, string) error {
			lose()
			return context.Canceled
		}
		api.create(Node("a"), Pod("p"))
		equal(t, "settled", api.s.Run(api.t.Context(), term), false)
		api.create(Pod("late"))
		api.pass(time.Minute)
		equal(t, "writes", []int{len(api.seen().binds), api.seen().patches, len(api.seen().events)}, []int{1, 0, 0})
	})
}

func TestMetricsFollowThePods(t *testing.T) {
	scenario(t, func(api *server) {
		api.onBind = func(call int, _ string) error { return first(1, call, errRefused) }
		api.start(Node("a"), Pod("retried"), Pod("gated").Gated("wait"), Pod("huge").Requests("cpu=9"))
		api.create(Pod("placed"))
		synctest.Wait()
		for queue, want := range map[string]float64{"active": 0, "backoff": 1, "gated": 1, "unschedulable": 1} {
			equal(t, queue, testutil.ToFloat64(api.s.metrics.pending.WithLabelValues(queue)), want)
		}
		for _, result := range []string{"scheduled", "error"} {
			equal(t, result, testutil.ToFloat64(api.s.metrics.attempts.WithLabelValues(result, "berth")), 1)
		}
		equal(t, "rejections", testutil.ToFloat64(api.s.metrics.rejections.WithLabelValues("Resources")) > 0, true)

		for name := range strings.FieldsSeq("retried gated huge placed") {
			api.remove(name)
		}
		for _, queue := range []string{"active", "backoff", "gated", "unschedulable"} {
			equal(t, queue+" in the end", testutil.ToFloat64(api.s.metrics.pending.WithLabelValues(queue)), 0)
		}
		problems, err := testutil.GatherAndLint(api.metrics)
		equal(t, "faults of the metrics", fmt.Sprint(problems, err), "[] <nil>")
	})
}
