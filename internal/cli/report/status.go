package report

import (
	"cmp"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/berth-scheduler/berth/internal/input/inventory"
	"github.com/berth-scheduler/berth/internal/planner/usage"
)

// A Status is a cluster in figures.
type Status struct {
	Group
	Pods PodCounts `json:"pods"`
	// By is the label whose values the Groups have.
	By     string          `json:"label,omitempty"`
	Groups []Group         `json:"groups,omitempty"`
	Gaps   []inventory.Gap `json:"incomplete,omitempty"`
}

// A Group is some nodes, and what has been requested of them.
type Group struct {
	Value     string          `json:"value,omitempty"`
	Nodes     NodeCounts      `json:"nodes"`
	Resources []ResourceShare `json:"usage"`
}

// NodeCounts have each node once. One that is not ready counts as that, even if it is cordoned.
type NodeCounts struct {
	Total    int `json:"total"`
	Ready    int `json:"ready"`
	Cordoned int `json:"cordoned"`
	NotReady int `json:"notReady"`
}

// A ResourceShare is a share, with its resource.
type ResourceShare struct {
	Resource string `json:"resource"`
	usage.Share
}

// PodCounts have each pod once, but in ByCause once for each of its causes.
type PodCounts struct {
	Scheduled     int            `json:"scheduled"`
	Unschedulable int            `json:"unschedulable"`
	ByCause       map[string]int `json:"unschedulableByCause"`
	Gated         int            `json:"gated"`
	Unprocessed   int            `json:"unprocessed"`
	ByScheduler   map[string]int `json:"unprocessedByScheduler"`
	// Other pods have no node, and are being deleted or have met a scheduler's error.
	Other    int `json:"other"`
	Finished int `json:"finished"`
	Orphaned int `json:"orphaned"`
}

// Write prints the status.
func (s *Status) Write(w io.Writer, format Format) error {
	if format.IsData() {
		return writeData(w, format, s)
	}
	nodes := newGrid("", "NODES", "READY", "CORDONED", "NOT READY")
	nodes.add(s.Nodes.Total, s.Nodes.Ready, s.Nodes.Cordoned, s.Nodes.NotReady)
	resources := newGrid("", "RESOURCE", "REQUESTED")
	groups := newGrid("", strings.ToUpper(s.By[strings.LastIndexByte(s.By, '/')+1:]), "NODES", "READY")
	for _, r := range s.Resources {
		resources.add(r.Resource, r.Share)
		groups.Head = append(groups.Head, r.Resource)
	}
	for _, g := range s.Groups {
		cells := []any{cmp.Or(g.Value, "<none>"), g.Nodes.Total, g.Nodes.Ready}
		for _, r := range g.Resources {
			cells = append(cells, r.Share)
		}
		groups.add(cells...)
	}
	p := s.Pods
	pods := newGrid("", "PODS SCHEDULED", "UNSCHEDULABLE", "GATED", "UNPROCESSED", "OTHER", "FINISHED", "ORPHANED")
	pods.add(p.Scheduled, p.Unschedulable, p.Gated, p.Unprocessed, p.Other, p.Finished, p.Orphaned)
	for _, g := range []*grid{resources, groups} {
		g.few = fewRows
	}
	return writeGrids(w, []*grid{nodes, resources, groups, pods, ranked(p.ByCause, "UNSCHEDULABLE", "CAUSE"), ranked(p.ByScheduler, "UNPROCESSED", "SCHEDULER")}, format == Wide)
}

// fewRows keeps a status to one screen.
const fewRows = 6

func ranked(counts map[string]int, head ...string) *grid {
	g := &grid{Head: head, few: fewRows}
	for _, key := range slices.SortedFunc(maps.Keys(counts), func(a, b string) int { return cmp.Or(counts[b]-counts[a], cmp.Compare(a, b)) }) {
		g.add(counts[key], key)
	}
	return g
}
