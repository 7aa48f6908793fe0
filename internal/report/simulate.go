package report

import (
	"io"
	"slices"
	"strings"
	"time"

	"github.com/berth-scheduler/berth/internal/scheduler"
)

// A Simulation is the outcome of placing all pending pods.
type Simulation struct {
	Placed    []Placed    `json:"placed"`
	Pending   []Pending   `json:"pending"`
	Preempted []Preempted `json:"preempted"`
	Seconds   Seconds     `json:"seconds"`
}

// Placed is a pod and its node.
type Placed struct {
	Pod  string `json:"pod"`
	Node string `json:"node"`
	// Waived is as in [Explanation].
	Waived []string `json:"waived,omitempty"`
}

// Pending is a pod that got no node.
type Pending struct {
	Pod     string `json:"pod"`
	Message string `json:"message"`
}

// Preempted is a pod that was evicted from a node, and the pod that it made room for.
type Preempted struct {
	Pod  string `json:"pod"`
	Node string `json:"node"`
	By   string `json:"by"`
}

// Seconds are the times taken to read the input and to place the pods.
type Seconds struct {
	Load     float64 `json:"load"`
	Schedule float64 `json:"schedule"`
}

// NewSimulation takes the results of [scheduler.Simulation.Run].
func NewSimulation(placed, pending []scheduler.Outcome, load, schedule time.Duration) *Simulation {
	s := &Simulation{Placed: []Placed{}, Pending: []Pending{}, Preempted: []Preempted{}, Seconds: Seconds{seconds(load), seconds(schedule)}}
	for _, o := range placed {
		s.Placed = append(s.Placed, Placed{o.Pod.String(), o.Node, o.Waived})
	}
	for _, o := range pending {
		s.Pending = append(s.Pending, Pending{o.Pod.String(), o.Message})
	}
	for _, o := range slices.Concat(placed, pending) {
		for _, victim := range o.Victims {
			s.Preempted = append(s.Preempted, Preempted{victim.String(), victim.NodeName, o.Pod.String()})
		}
	}
	return s
}

func seconds(d time.Duration) float64 { return float64(d.Microseconds()) / 1e6 }

// Write prints the simulation.
func (s *Simulation) Write(w io.Writer, format Format) error {
	if format.IsData() {
		return writeData(w, format, s)
	}
	t := newTable(w)
	if len(s.Placed) > 0 {
		t.row("POD", "NODE")
	}
	for _, p := range s.Placed {
		if p.Waived != nil {
			p.Node += " (in spite of " + strings.Join(p.Waived, ", ") + ")"
		}
		t.row(p.Pod, p.Node)
	}
	if len(s.Placed) > 0 && len(s.Pending) > 0 {
		t.row()
	}
	if len(s.Pending) > 0 {
		t.row("PENDING", "WHY")
	}
	for _, p := range s.Pending {
		t.row(p.Pod, p.Message)
	}
	if len(s.Preempted) > 0 {
		t.row()
		t.row("EVICTED", "FROM", "FOR")
	}
	for _, p := range s.Preempted {
		t.row(p.Pod, p.Node, p.By)
	}
	return t.Flush()
}
