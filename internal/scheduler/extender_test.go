package scheduler

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/berth-scheduler/berth/algorithm"
	. "github.com/berth-scheduler/berth/internal/testing/fixture"
)

// A guestList is an extender that takes 10 ms to refuse every pod but "guest", until it is told to open.
type guestList struct {
	algorithm.Extender
	open  atomic.Bool
	calls atomic.Int64
}

func withDoorman(api *server) *guestList {
	d := &guestList{}
	api.profile().Extenders = []algorithm.NamedExtender{{Name: "door", Extender: d}}
	return d
}

func (*guestList) Wants(*v1.Pod) bool { return true }

func (d *guestList) Filter(ctx context.Context, pod *v1.Pod, nodes []*v1.Node) (map[string]algorithm.Reason, error) {
	d.calls.Add(1)
	call, cancel := context.WithTimeout(ctx, 10*time.Millisecond)
	defer cancel()
	<-call.Done()
	if d.open.Load() || pod.Name == "guest" {
		return nil, nil
	}
	return map[string]algorithm.Reason{nodes[0].Name: {Text: "not on the list"}}, nil
}

func TestAPodThatAnExtenderRefusedIsRetriedOnBackoff(t *testing.T) {
	scenario(t, func(api *server) {
		door := withDoorman(api)
		api.start(Node("a"), Pod("p"))
		api.pass(8 * time.Second)
		api.want("p", "Unschedulable: 0/1 nodes are available: 1 not on the list.")
		equal(api.t, "attempts, at 0, 1, 3 and 7 s", door.calls.Load(), 4)
		equal(api.t, "patches and reads", []int{api.seen().patches, len(api.seen().readAt)}, []int{1, 0})

		door.open.Store(true)
		api.pass(8 * time.Second)
		api.want("p", "a")
	})
}

func TestPodsThatAnExtenderKeepsRefusingStarveNobody(t *testing.T) {
	scenario(t, func(api *server) {
		withDoorman(api)
		for i := range 1000 {
			api.create(Pod(fmt.Sprint("p", i)))
		}
		api.start(Node("a"))
		api.pass(15 * time.Second)
		api.create(Pod("guest"))
		api.pass(25 * time.Millisecond)
		api.want("guest", "a")
	})
}
