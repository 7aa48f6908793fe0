package report

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/berth-scheduler/berth/internal/input/inventory"
	"github.com/berth-scheduler/berth/internal/planner/usage"
	"github.com/berth-scheduler/berth/internal/rules/devices"
)

// A Status is a cluster in figures.
type Status struct {
	Group
	Pods    PodCounts          `json:"pods"`
	Devices []devices.ClassUse `json:"devices,omitempty"`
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

// NodeCounts count each node once. A node that is not ready counts as NotReady, even if it is cordoned.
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
	Use *Use `json:"use,omitempty"`
}

// Use is what has been measured on the Nodes that have metrics. Its Percent is of what those have allocatable.
type Use struct {
	Used    string  `json:"used"`
	Percent float64 `json:"percent"`
	Nodes   int     `json:"nodes"`

	brief string
}

// NewUse takes a share that has the use in the place of the requests.
func NewUse(s usage.Share, nodes int) *Use { return &Use{s.Requested, s.Percent, nodes, s.String()} }

// describe also says if some of the nodes have no metrics.
func (u *Use) describe(nodes int) string {
	switch {
	case u == nil:
		return ""
	case u.Nodes < nodes:
		return fmt.Sprintf("%s on the %s with metrics", u.brief, count(u.Nodes, "node"))
	}
	return u.brief
}

// PodCounts count each pod once, except that ByCause counts it once for each of its causes.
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
	nodes := newTable("", "NODES", "READY", "CORDONED", "NOT READY")
	nodes.add(s.Nodes.Total, s.Nodes.Ready, s.Nodes.Cordoned, s.Nodes.NotReady)
	resources := newTable("", "RESOURCE", "REQUESTED")
	groups := newTable("", strings.ToUpper(s.By[strings.LastIndexByte(s.By, '/')+1:]), "NODES", "READY")
	for _, r := range s.Resources {
		resources.add(r.Resource, r.Share, r.Use.describe(s.Nodes.Total))
		if r.Use != nil {
			resources.Head = []string{"RESOURCE", "REQUESTED", "USED"}
		}
		groups.Head = append(groups.Head, r.Resource)
	}
	for _, g := range s.Groups {
		cells := []any{cmp.Or(g.Value, "<none>"), g.Nodes.Total, g.Nodes.Ready}
		for _, r := range g.Resources {
			cell := r.String()
			if r.Use != nil {
				cell += fmt.Sprintf(", %.0f%% used", r.Use.Percent)
			}
			cells = append(cells, cell)
		}
		groups.add(cells...)
	}
	p := s.Pods
	pods := newTable("", "PODS SCHEDULED", "UNSCHEDULABLE", "GATED", "UNPROCESSED", "OTHER", "FINISHED", "ORPHANED")
	pods.add(p.Scheduled, p.Unschedulable, p.Gated, p.Unprocessed, p.Other, p.Finished, p.Orphaned)
	resources.maxRows, groups.maxRows = fewRows, fewRows
	causes := ranked(p.ByCause, "UNSCHEDULABLE", "CAUSE")
	schedulers := ranked(p.ByScheduler, "UNPROCESSED", "SCHEDULER")
	return writeTables(w, []*table{nodes, resources, deviceTable(s.Devices), groups, pods, causes, schedulers}, format == Wide)
}

func deviceTable(classes []devices.ClassUse) *table {
	t := newTable("Devices", "DEVICES", "ALLOCATED", "FREE", "OF WHICH UNUSABLE")
	amount := func(devices float64) string { return strconv.FormatFloat(devices, 'f', -1, 64) }
	for _, c := range classes {
		t.add(c.Class, amount(c.Allocated), amount(c.Free), amount(c.Unusable))
	}
	return t
}

// fewRows keeps a status to one screen.
const fewRows = 6

func ranked(counts map[string]int, head ...string) *table {
	out := &table{Head: head, maxRows: fewRows}
	commonestFirst := func(a, b string) int { return cmp.Or(counts[b]-counts[a], cmp.Compare(a, b)) }
	for _, key := range slices.SortedFunc(maps.Keys(counts), commonestFirst) {
		out.add(counts[key], key)
	}
	return out
}
