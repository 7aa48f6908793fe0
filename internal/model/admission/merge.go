package admission

import (
	"encoding/json"
	"fmt"
	"reflect"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/strategicpatch"

	"github.com/berth-scheduler/berth/internal/input/inventory"
	"github.com/berth-scheduler/berth/internal/kube/kinds"
)

// CanMerge reports whether berth knows which fields an apply would remove from a stored object. It does not for an
// object that Helm manages, that was written by hand, or that a snapshot has redacted. A manifest replaces those.
func CanMerge(inv *inventory.Inventory, stored kinds.Object) bool {
	annotations := stored.GetAnnotations()
	if annotations["meta.helm.sh/release-name"] != "" || !inv.Coverage().Omitted.IsZero() {
		return false
	}
	return annotations[v1.LastAppliedConfigAnnotation] != "" || !kinds.HandWritten(stored)
}

// Merge returns what kubectl apply would make of a stored object. The fields that the manifest states are set, those
// that only the previous manifest stated are removed, and the rest stay.
func Merge[T kinds.Object](stored, manifest T) (merged T, _ error) {
	previous := []byte(stored.GetAnnotations()[v1.LastAppliedConfigAnnotation])
	stated := []byte(manifest.GetAnnotations()[v1.LastAppliedConfigAnnotation])
	if len(stated) == 0 {
		stated, _ = json.Marshal(manifest) // cannot fail for API objects
	}
	current, _ := json.Marshal(stored)
	schema := strategicpatch.PatchMetaFromStruct{T: reflect.TypeOf(stored).Elem()}
	merged = reflect.New(schema.T).Interface().(T)
	patch, err := strategicpatch.CreateThreeWayMergePatch(previous, stated, current, schema, true)
	if err == nil {
		current, err = strategicpatch.StrategicMergePatchUsingLookupPatchMeta(current, patch, schema)
	}
	if err == nil {
		err = json.Unmarshal(current, merged)
	}
	if err != nil {
		return merged, fmt.Errorf("kubectl apply could not merge the %s %s with the one in the cluster: %w", kinds.Of(stored), stored.GetName(), err)
	}
	merged.SetNamespace(stored.GetNamespace())
	merged.SetUID(stored.GetUID())
	merged.SetCreationTimestamp(stored.GetCreationTimestamp())
	merged.SetResourceVersion("")
	return merged, nil
}
