package nodetypes_test

import (
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	v1 "k8s.io/api/core/v1"

	"github.com/berth-scheduler/berth/internal/input/nodetypes"
	. "github.com/berth-scheduler/berth/internal/testing/fixture"
)

func load(t *testing.T, name, text string) ([]nodetypes.Type, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return nodetypes.Load(path)
}

func TestFilesAsPeopleSaveThemReadAlike(t *testing.T) {
	want := []nodetypes.Type{
		{Name: "small", Price: 0.25, Allocatable: Resources("cpu=3900m,memory=14848Mi,pods=110"), Max: math.MaxInt32},
		{
			Name: "gpu", Price: 2, Allocatable: Resources("cpu=8,memory=32Gi,pods=110,nvidia.com/gpu=1"), Max: 3,
			Labels: Labels("a=b,c=d"), Taints: []v1.Taint{{Key: "gpu", Value: "yes", Effect: v1.TaintEffectNoSchedule}},
		},
	}
	for name, text := range map[string]string{
		"clean.csv": "name,cpu,memory,price,labels,taints,max,nvidia.com/gpu\n" +
			"small,3900m,14.5Gi,0.25,,,,\ngpu,8,32Gi,2,a=b;c=d,gpu=yes:NoSchedule,3,1\n",
		"spreadsheet.csv": "\uFEFFPrices, in euros;;;;;;;\r\n\r\nName;CPU;Memory;Price;Labels;Taints;Max;nvidia.com/gpu\r\n" +
			"small;3,9;14,5Gi;0,25;;;;\r\ngpu;8;32 GiB;2;\"a=b;c=d\";gpu=yes:NoSchedule;3;1\r\n;;;;;;;\r\n",
		"types.yaml": `
- {name: small, cpu: 3900m, memory: 14.5Gi, price: 0.25}
- {name: gpu, cpu: 8, memory: 32Gi, price: 2, max: 3, nvidia.com/gpu: 1,
   labels: {a: b, c: d}, taints: [{key: gpu, value: "yes", effect: NoSchedule}]}`,
	} {
		got, err := load(t, name, text)
		if diff := cmp.Diff(want, got); err != nil || diff != "" {
			t.Errorf("%s: %v\n%s", name, err, diff)
		}
	}
}

func TestAMistakeIsNamedWithItsLine(t *testing.T) {
	for row, want := range map[string]string{
		"b,4,16,1":          `line 3: found "16" under "memory"; add a unit`,
		"b,3900,16Gi,1":     "line 3: this type has 3900 cores",
		"b,4,16Gi,$1":       "with no currency",
		"b,4,16Gi,":         "line 3: this type has no price",
		"a,4,16Gi,1":        `the name "a" is repeated`,
		`b,4,16Gi,"1,250"`:  "could be a decimal or in thousands",
		"b,4,16Gi,0,5":      `line 3: found "5"`,
		`b,"4,16Gi,1`:       "check the quotes",
		"b,4,1e999999999,1": "write an amount",
	} {
		_, err := load(t, "types.csv", "name,cpu,memory,price\na,2,8Gi,0.5\n"+row)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("for %s got %v, want %q", row, err, want)
		}
	}
}

func TestANodeWithGPUsIsNotOfATypeWithout(t *testing.T) {
	types := []nodetypes.Type{
		{Name: "plain", Allocatable: Resources("cpu=8")},
		{Name: "gpu", Allocatable: Resources("cpu=8,nvidia.com/gpu=8")},
	}
	node := Node("a").Has("cpu=8,nvidia.com/gpu=8").Build()
	if got := nodetypes.Of(node, true, types); got != &types[1] || nodetypes.Of(node, true, types[:1]) != nil {
		t.Errorf("its type is %v", got)
	}
	if got := nodetypes.Of(Node("b").Has("cpu=8").Build(), true, types); got != nil {
		t.Errorf("with its GPUs in ResourceSlices, its type is %v", got)
	}
}
