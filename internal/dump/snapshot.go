package dump

import (
	"bufio"
	"encoding/json"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/berth-scheduler/berth/internal/inventory"
	"github.com/berth-scheduler/berth/internal/kinds"
)

// formatVersion is that of the snapshots written. [Read] must open every version up to it.
const formatVersion = 1

// A header follows the items of a snapshot, which is otherwise a List like kubectl's.
type header struct {
	Version int       `json:"version"`
	Taken   time.Time `json:"taken"`
	inventory.Coverage
}

// A Writer writes a snapshot, an object to a line.
type Writer struct {
	out     *bufio.Writer // which keeps its first error for Close
	objects int
}

// NewWriter returns one that must be closed.
func NewWriter(w io.Writer) *Writer {
	out := bufio.NewWriterSize(w, bufferSize)
	_, _ = out.WriteString(`{"apiVersion":"v1","kind":"List","items":[`)
	return &Writer{out: out}
}

// Add takes over an object that states its type, and writes it without what may be secret.
func (w *Writer) Add(obj kinds.Object) {
	scrub(obj)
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
	w.write("\n],\"snapshot\":", header{formatVersion, taken.UTC().Truncate(time.Second), coverage})
	_, _ = w.out.WriteString("}\n")
	return w.objects, w.out.Flush()
}

func scrub(obj kinds.Object) {
	obj.SetManagedFields(nil)
	dropManifests(obj.GetAnnotations())
	if template := kinds.TemplateOf(obj); template != nil {
		dropManifests(template.Annotations)
		scrubSpec(&template.Spec)
	}
	if pod, ok := obj.(*v1.Pod); ok {
		scrubSpec(&pod.Spec)
		pod.Status.EphemeralContainerStatuses = nil
		for _, statuses := range [...][]v1.ContainerStatus{pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses} {
			for i := range statuses {
				scrubStatus(&statuses[i])
			}
		}
	}
}

// dropManifests removes the annotations in which tools keep a copy of what they applied.
func dropManifests(annotations map[string]string) {
	maps.DeleteFunc(annotations, func(key, value string) bool {
		return slices.ContainsFunc([]string{"last-applied", "/applied", "/original"}, func(part string) bool { return strings.Contains(key, part) }) ||
			strings.Contains(value, `"containers"`)
	})
}

func scrubSpec(spec *v1.PodSpec) {
	spec.EphemeralContainers = nil
	for _, containers := range [...][]v1.Container{spec.InitContainers, spec.Containers} {
		for i := range containers {
			c := &containers[i]
			c.Env, c.EnvFrom, c.Command, c.Args, c.Lifecycle = nil, nil, nil, nil, nil
			for _, probe := range [...]*v1.Probe{c.StartupProbe, c.ReadinessProbe, c.LivenessProbe} {
				if probe != nil {
					probe.ProbeHandler = v1.ProbeHandler{}
				}
			}
		}
	}
}

// scrubStatus removes messages, which can quote a command or a log.
func scrubStatus(status *v1.ContainerStatus) {
	status.LastTerminationState = v1.ContainerState{}
	if state := status.State.Terminated; state != nil {
		state.Message = ""
	}
	if state := status.State.Waiting; state != nil {
		state.Message = ""
	}
}
