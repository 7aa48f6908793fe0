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

// formatVersion is that of the snapshots written. [Read] must open every version up to it.
const formatVersion = 2

// A header follows the items of a snapshot, which is otherwise a List like kubectl's.
type header struct {
	Version int       `json:"version"`
	Taken   time.Time `json:"taken"`
	inventory.Coverage
}

// A Writer writes a snapshot, an object to a line.
type Writer struct {
	out     *bufio.Writer // which keeps its first error for Close
	filter  *redact.Filter
	objects int
}

// NewWriter returns one that must be closed.
func NewWriter(w io.Writer, filter *redact.Filter) *Writer {
	out := bufio.NewWriterSize(w, bufferSize)
	_, _ = out.WriteString(`{"apiVersion":"v1","kind":"List","items":[`)
	return &Writer{out: out, filter: filter}
}

// Add takes over an object that states its type, and writes what the filter keeps of it.
func (w *Writer) Add(obj kinds.Object) {
	w.filter.Apply(obj)
	if w.objects++; w.objects > 1 {
		_ = w.out.WriteByte(',')
	}
	w.write("\n", obj)
}

func (w *Writer) write(prefix string, value any) {
	text, _ := json.Marshal(value) // which fails for nothing that a server sent
	_, _ = w.out.WriteString(prefix)
	_, _ = w.out.Write(text)
}

// Close ends the snapshot, and returns how many objects it has.
func (w *Writer) Close(coverage inventory.Coverage, taken time.Time) (objects int, err error) {
	coverage.Omitted = w.filter.Omitted()
	w.write("\n],\"snapshot\":", header{formatVersion, taken.UTC().Truncate(time.Second), coverage})
	_, _ = w.out.WriteString("}\n")
	return w.objects, w.out.Flush()
}
