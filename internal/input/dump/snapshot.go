package dump

import (
	"bufio"
	"encoding/json"
	"io"
	"time"

	"github.com/berth-scheduler/berth/internal/input/inventory"
	"github.com/berth-scheduler/berth/internal/input/redact"
	"github.com/berth-scheduler/berth/internal/kube/kinds"
)

// formatVersion is the version of the snapshots that a Writer writes. [Read] must open every version up to it.
const formatVersion = 2

// A snapshot is a List like kubectl's, with a snapshotInfo after its items.
type snapshotInfo struct {
	Version int       `json:"version"`
	Taken   time.Time `json:"taken"`
	inventory.Coverage
}

// A Writer writes a snapshot, one object on each line.
type Writer struct {
	out     *bufio.Writer // keeps its first error for Close
	filter  *redact.Filter
	objects int
}

// NewWriter returns a Writer, which the caller must close.
func NewWriter(w io.Writer, filter *redact.Filter) *Writer {
	out := bufio.NewWriterSize(w, bufferSize)
	_, _ = out.WriteString(`{"apiVersion":"v1","kind":"List","items":[`)
	return &Writer{out: out, filter: filter}
}

// Add redacts the object in place and writes it. Its apiVersion and kind must be set.
func (w *Writer) Add(obj kinds.Object) {
	w.filter.Apply(obj)
	w.objects++
	if w.objects > 1 {
		_ = w.out.WriteByte(',')
	}
	writeJSON(w.out, "\n", obj)
}

func writeJSON[T any](out *bufio.Writer, prefix string, value T) {
	text, _ := json.Marshal(value) // cannot fail for API objects
	_, _ = out.WriteString(prefix)
	_, _ = out.Write(text)
}

// Close ends the snapshot, and returns how many objects it has.
func (w *Writer) Close(coverage inventory.Coverage, taken time.Time) (objects int, err error) {
	coverage.Omitted = w.filter.Omitted()
	info := snapshotInfo{Version: formatVersion, Taken: taken.UTC().Truncate(time.Second), Coverage: coverage}
	writeJSON(w.out, "\n],\"snapshot\":", info)
	_, _ = w.out.WriteString("}\n")
	return w.objects, w.out.Flush()
}
