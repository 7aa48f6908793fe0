package controller

import (
	"fmt"
	"slices"
	"strings"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/input/inventory"
	"github.com/berth-scheduler/berth/internal/kube/kinds"
	"github.com/berth-scheduler/berth/internal/model/workload"
)

// The JSON keys of these types are a contract.

// A Log is what the controllers have done, and what they could not do.
type Log struct {
	// Evicted pods had to leave their node, and Deleted ones were deleted by their controller.
	Evicted []Departure `json:"evicted"`
	Deleted []Departure `json:"deleted"`
	// Lost are the evicted and preempted pods that have no controller.
	Lost       []Departure `json:"lost"`
	Refused    []Refusal   `json:"refused"`
	Stuck      []Stuck     `json:"stuck"`
	FailedJobs []FailedJob `json:"failedJobs"`
	Rollouts   []Rollout   `json:"rollouts"`
}

// A Departure is a pod that was evicted or deleted, and the node that it was on.
type Departure struct {
	Pod  string `json:"pod"`
	Node string `json:"node"`
	// EmptyDirs are the volumes of an evicted pod whose data is lost.
	EmptyDirs []string `json:"emptyDirs,omitempty"`
}

// A Refusal is a number of pods, or one other object, that the API server would not create.
type Refusal struct {
	// Object is the pods' workload, or else the object itself.
	Object string `json:"object"`
	Pods   int    `json:"pods"`
	Why    string `json:"why"`
}

// What names what is refused, such as "2 pods of Deployment shop/web".
func (r Refusal) What() string {
	switch {
	case r.Pods == 0 || strings.HasPrefix(r.Object, kinds.Pod+" "):
		return r.Object
	case r.Pods == 1:
		return "1 pod of " + r.Object
	}
	return fmt.Sprint(r.Pods, " pods of ", r.Object)
}

// Stuck is a pod that would not run, for a reason that no scheduler could remove. Without a node, it has yet to be created.
type Stuck struct {
	Pod      string `json:"pod"`
	Node     string `json:"node,omitempty"`
	Workload string `json:"workload,omitempty"`
	Why      string `json:"why"`
}

// A FailedJob is one that the loss of a pod would end.
type FailedJob struct {
	Job string `json:"job"`
	Why string `json:"why"`
}

// A Rollout is how far a controller got in replacing its pods.
type Rollout struct {
	Workload string `json:"workload"`
	Updated  int    `json:"updated"`
	Outdated int    `json:"outdated"`
	// Stalls says that it never completes, and Why gives the cause. Waits says that a new pod runs only once an old one has gone.
	Stalls bool   `json:"stalls"`
	Waits  bool   `json:"waits"`
	Why    string `json:"why,omitempty"`
}

// Log returns what has happened so far, and takes whatever is still waiting to wait for ever.
func (m *Manager) Log() Log {
	log := m.log
	log.Refused, log.Stuck = slices.Clone(log.Refused), slices.Clone(log.Stuck)
	for _, b := range m.backlogs {
		b.report(&log)
	}
	for _, pod := range m.starting {
		if p := m.inv.Current(algorithm.IDOf(pod)); p != nil {
			log.Stuck = append(log.Stuck, stuck(p, m.whyNotStarted(p)))
		}
	}
	for _, ro := range m.rollouts {
		if ro.isReported {
			log.Rollouts = append(log.Rollouts, ro.outcome())
		}
	}
	return log
}

// NoteStuck records that a pod will stay as it is.
func (m *Manager) NoteStuck(p *inventory.Pod, why string) {
	m.log.Stuck = append(m.log.Stuck, stuck(p, why))
}

func stuck(p *inventory.Pod, why string) Stuck {
	return Stuck{Pod: p.String(), Node: p.Node, Workload: workload.Of(p), Why: why}
}

func departure(p *inventory.Pod) Departure { return Departure{Pod: p.String(), Node: p.Node} }

// EmptyDirs returns the names of the volumes whose data goes with a running pod.
func EmptyDirs(p *inventory.Pod) (names []string) {
	for _, volume := range p.Object().Spec.Volumes {
		if volume.EmptyDir != nil {
			names = append(names, volume.Name)
		}
	}
	return names
}
