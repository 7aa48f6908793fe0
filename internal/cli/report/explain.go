package report

import (
	"cmp"
	"io"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/berth-scheduler/berth/internal/input/inventory"
	"github.com/berth-scheduler/berth/internal/planner/diagnose"
)

// An Answer is all that one run of explain says.
type Answer struct {
	// Pods are printed as they come, since together they can be far larger than the cluster.
	Pods stream `json:"pods"`
	Context
	Origin Origin `json:"-"`
}

// An Origin says where a page is from, for those who are sent it.
type Origin struct {
	Cluster, Command string
	Time             time.Time
}

// Context is the part of an [Answer] that follows its pods.
type Context struct {
	DaemonSets []diagnose.DaemonSet `json:"daemonSets,omitempty"`
	inventory.Basis
}

// Write prints the answer.
func (a Answer) Write(w io.Writer, format Format) error {
	switch format {
	case JSON:
		return writeData(w, format, a)
	case YAML:
		return cmp.Or(writeYAMLStream(w, a.Pods), writeYAML(w, a.Context))
	case HTML:
		return a.writePage(w)
	}
	return a.writeTables(w, format == Wide)
}

// A stream yields explanations one at a time, and is encoded as a list.
type stream func(yield func(diagnose.Explanation) bool)

func (s stream) MarshalJSONTo(enc *jsontext.Encoder) error {
	if err := enc.WriteToken(jsontext.BeginArray); err != nil {
		return err
	}
	for pod := range s {
		if err := json.MarshalEncode(enc, pod); err != nil {
			return err
		}
	}
	return enc.WriteToken(jsontext.EndArray)
}

func writeYAMLStream(w io.Writer, pods stream) error {
	before, after := "pods:\n", "pods: []\n"
	for pod := range pods {
		if _, err := io.WriteString(w, before); err != nil {
			return err
		}
		if err := writeYAML(w, []diagnose.Explanation{pod}); err != nil {
			return err
		}
		before, after = "", ""
	}
	_, err := io.WriteString(w, after)
	return err
}
