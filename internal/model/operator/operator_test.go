package operator

import (
	"bytes"
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// cmd/testdata/operators.txtar tests which pods each of them makes.
func TestTheBuiltInExpressionsCompile(t *testing.T) {
	c := &Catalog{resources: map[schema.GroupKind]resource{}}
	if err := c.read("workloads.yaml", bytes.NewReader(builtIn), true); err != nil {
		t.Error(err)
	}
}
