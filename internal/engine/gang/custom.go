package gang

import (
	"encoding/json"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// Custom has the fields of both kinds of PodGroup that are custom resources.
type Custom struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	Spec   CustomSpec   `json:"spec,omitzero"`
	Status CustomStatus `json:"status,omitzero"`
}

// A CustomSpec is the spec of a [Custom].
type CustomSpec struct {
	MinMember       int32            `json:"minMember,omitzero"`
	MinTaskMember   map[string]int32 `json:"minTaskMember,omitzero"`
	NetworkTopology *NetworkTopology `json:"networkTopology,omitzero"`
	SubGroupPolicy  []SubGroup       `json:"subGroupPolicy,omitzero"`

	// These have no effect. They are here so that a file which has them is not taken to have a mistake.
	MinResources           v1.ResourceList `json:"minResources,omitzero"`
	ScheduleTimeoutSeconds int32           `json:"scheduleTimeoutSeconds,omitzero"`
	Queue                  string          `json:"queue,omitzero"`
	PriorityClassName      string          `json:"priorityClassName,omitzero"`
}

// A NetworkTopology is Volcano's way to keep a gang close together.
type NetworkTopology struct {
	Mode               string `json:"mode,omitzero"`
	HighestTierAllowed int32  `json:"highestTierAllowed,omitzero"`
}

// A SubGroup is a part of a Volcano gang that has rules of its own.
type SubGroup struct {
	Name string `json:"name,omitzero"`
}

// A CustomStatus is the status of a [Custom].
type CustomStatus struct {
	Phase             string            `json:"phase,omitzero"`
	Conditions        []CustomCondition `json:"conditions,omitzero"`
	Running           int32             `json:"running,omitzero"`
	Succeeded         int32             `json:"succeeded,omitzero"`
	Failed            int32             `json:"failed,omitzero"`
	OccupiedBy        string            `json:"occupiedBy,omitzero"`
	ScheduleStartTime metav1.Time       `json:"scheduleStartTime,omitzero"`
}

// A CustomCondition is one of Volcano's.
type CustomCondition struct {
	Type               string             `json:"type"`
	Status             v1.ConditionStatus `json:"status"`
	Reason             string             `json:"reason,omitzero"`
	Message            string             `json:"message,omitzero"`
	TransitionID       string             `json:"transitionID,omitzero"`
	LastTransitionTime metav1.Time        `json:"lastTransitionTime,omitzero"`
}

// The kinds. Their manifests both say PodGroup.
type (
	// A CoschedulingPodGroup is the PodGroup of scheduler-plugins.
	CoschedulingPodGroup Custom
	// A VolcanoPodGroup is the PodGroup of Volcano.
	VolcanoPodGroup Custom
)

// A List is a list of either kind.
type List[T any] struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitzero"`

	Items []T `json:"items"`
}

// DeepCopyObject implements [runtime.Object].
func (g *CoschedulingPodGroup) DeepCopyObject() runtime.Object { return deepCopy(g) }

// DeepCopyObject implements [runtime.Object].
func (g *VolcanoPodGroup) DeepCopyObject() runtime.Object { return deepCopy(g) }

// DeepCopyObject implements [runtime.Object].
func (l *List[T]) DeepCopyObject() runtime.Object { return deepCopy(l) }

func deepCopy[T any](from *T) (to *T) {
	text, _ := json.Marshal(from) // neither can fail for these types
	_ = json.Unmarshal(text, &to)
	return to
}
