// Package nodetypes reads a price list of the nodes that can be bought, from CSV or YAML. Start at [Load].
package nodetypes

import (
	"cmp"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/berth-scheduler/berth/internal/config/document"
	"github.com/berth-scheduler/berth/internal/config/nearest"
)

// MaxTypes is the most that a file can list.
const MaxTypes = 2000

// A Type is one kind of node.
type Type struct {
	Name        string
	Price       float64
	Allocatable v1.ResourceList
	Labels      map[string]string
	Taints      []v1.Taint
	// Max is how many can be bought.
	Max int
}

// Of returns a node's type, or nil. That is the type that its label names, or else one with the same amounts.
// The caller says whether the node has accelerators, since those in ResourceSlices are not in the Node object.
func Of(node *v1.Node, hasAccelerators bool, types []Type) *Type {
	i := slices.IndexFunc(types, func(t Type) bool { return t.Name == node.Labels[v1.LabelInstanceTypeStable] })
	if i < 0 {
		i = slices.IndexFunc(types, func(t Type) bool {
			return t.hasAccelerators() == hasAccelerators && t.hasAmounts(node.Status.Allocatable) &&
				labels.SelectorFromSet(t.Labels).Matches(labels.Set(node.Labels))
		})
	}
	if i < 0 {
		return nil
	}
	return &types[i]
}

func (t *Type) hasAccelerators() bool {
	for name, amount := range t.Allocatable {
		if IsAccelerator(string(name)) && !amount.IsZero() {
			return true
		}
	}
	return false
}

// hasAmounts reports whether a node has the amounts that the type lists, and no other accelerators.
func (t *Type) hasAmounts(allocatable v1.ResourceList) bool {
	for name, amount := range t.Allocatable {
		if name != v1.ResourcePods && amount.Cmp(allocatable[name]) != 0 {
			return false
		}
	}
	for name, amount := range allocatable {
		if IsAccelerator(string(name)) && amount.Cmp(t.Allocatable[name]) != 0 {
			return false
		}
	}
	return true
}

// IsAccelerator guesses from the name of a resource, or of a driver, whether it stands for GPUs or the like.
func IsAccelerator(name string) bool {
	words := []string{"gpu", "tpu", "npu", "xpu", "vpu", "mig-", "neuron", "gaudi", "ascend", "fpga", "accel"}
	name = strings.ToLower(name)
	return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(name, word) })
}

// A row is one type as the file has it.
type row struct {
	document.Place
	cells []cell
}

type cell struct {
	document.Place
	column, text string
}

// Load reads a file, which is CSV unless its name ends in .yaml, .yml or .json. Mistakes in it are returned as [document.Faults].
func Load(path string) (types []Type, _ error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read the node types: %w", err)
	}
	defer file.Close()
	read := readCSV
	if slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(path))) {
		read = readYAML
	}
	rows, err := read(path, file)
	switch {
	case err != nil:
		return nil, err
	case len(rows) == 0 || len(rows) > MaxTypes:
		fault := fmt.Sprintf("it lists %d node types", len(rows))
		return nil, document.Place{File: path}.Fault(fault, fmt.Sprint("list from 1 to ", MaxTypes))
	}
	var faults document.Faults
	names := sets.New[string]()
	for _, r := range rows {
		t, mistakes := r.parse()
		if names.Has(t.Name) && t.Name != "" {
			mistakes = append(mistakes, r.Fault(fmt.Sprintf("the name %q is repeated", t.Name), "give each type its own"))
		}
		names.Insert(t.Name)
		types, faults = append(types, t), append(faults, mistakes...)
	}
	return types, faults.Err()
}

func (r row) parse() (t Type, faults document.Faults) {
	t = Type{Allocatable: v1.ResourceList{v1.ResourcePods: resource.MustParse("110")}, Max: math.MaxInt32}
	given := sets.New[string]()
	for _, c := range r.cells {
		if c.text == "" {
			continue
		}
		fix := "remove one of the two columns with this name"
		if !given.Has(c.column) {
			fix = t.set(c.column, c.text)
		}
		given.Insert(c.column)
		if fix != "" {
			faults = append(faults, c.Fault(fmt.Sprintf("found %.80q under %.80q", c.text, c.column), fix))
		}
	}
	if missing := sets.New("name", "cpu", "memory", "price").Difference(given); len(missing) > 0 {
		faults = append(faults, r.Fault("this type has no "+strings.Join(sets.List(missing), " or "), "give a name, cpu, memory and price"))
	}
	const leastPerCore = 32 << 20
	cores := t.Allocatable.Cpu()
	if faults == nil && t.Allocatable.Memory().AsApproximateFloat64() < leastPerCore*cores.AsApproximateFloat64() {
		fault := fmt.Sprintf("this type has %d cores, and less than 32Mi of memory for each", cores.Value())
		faults = append(faults, r.Fault(fault, "write millicores with an m, as in 3900m"))
	}
	return t, faults
}

// set stores one value, or says what to write instead.
func (t *Type) set(column, text string) (fix string) {
	var err error
	switch column {
	case "name":
		t.Name = text
		if len(validation.IsValidLabelValue(text)) > 0 {
			return "write up to 63 letters, digits, dots, dashes and underscores, as in a label"
		}
	case "price":
		t.Price, err = strconv.ParseFloat(text, 64)
		if isSane := t.Price > 0 && t.Price < 1e12; err != nil || !isSane {
			return "write a number above 0, with no currency and no separator of thousands"
		}
	case "max":
		t.Max, err = strconv.Atoi(text)
		if err != nil || t.Max < 0 {
			return "write a whole number, or leave it empty for no limit"
		}
	case "labels":
		t.Labels, err = labels.ConvertSelectorToLabelsMap(strings.Join(items(text), ","))
		if err != nil {
			return "write labels as key=value;key=value"
		}
	case "taints":
		return t.setTaints(text)
	default:
		return t.setAmount(v1.ResourceName(column), text)
	}
	return ""
}

func items(text string) []string {
	return strings.FieldsFunc(text, func(c rune) bool { return c == ';' || c == ',' || c == ' ' || c == '\n' })
}

func (t *Type) setTaints(text string) (fix string) {
	effects := []v1.TaintEffect{v1.TaintEffectNoSchedule, v1.TaintEffectPreferNoSchedule, v1.TaintEffectNoExecute}
	for _, item := range items(text) {
		pair, effect, _ := strings.Cut(item, ":")
		key, value, _ := strings.Cut(pair, "=")
		if !slices.Contains(effects, v1.TaintEffect(effect)) || len(validation.IsQualifiedName(key)) > 0 {
			return "write taints as key=value:NoSchedule;key:NoExecute"
		}
		t.Taints = append(t.Taints, v1.Taint{Key: key, Value: value, Effect: v1.TaintEffect(effect)})
	}
	return ""
}

func (t *Type) setAmount(name v1.ResourceName, text string) (fix string) {
	columns := []string{"name", "cpu", "memory", "price", "pods", "labels", "taints", "max", "ephemeral-storage"}
	isExtended := strings.Contains(string(name), "/") || strings.HasPrefix(string(name), v1.ResourceHugePagesPrefix)
	if !isExtended && !slices.Contains(columns, string(name)) {
		meant, _ := nearest.Among(string(name), columns)
		return "remove that column, or rename it " + cmp.Or(meant, "after a resource, such as nvidia.com/gpu")
	}
	const longest = 24 // which, without an exponent, keeps the parser quick
	tidier := strings.NewReplacer(" ", "", "iB", "i", "e", "?", "E", "?")
	amount, err := resource.ParseQuantity(tidier.Replace(text[:min(len(text), longest)]))
	value := amount.AsApproximateFloat64()
	switch {
	case err != nil || len(text) > longest || value < 0 || value > 1e15:
		return "write an amount as in a manifest, such as 15800m or 62Gi"
	case name == v1.ResourceMemory && value < 1<<20:
		return "add a unit, as in 62Gi"
	case name == v1.ResourceCPU && value == 0:
		return "write an amount above 0"
	}
	t.Allocatable[name] = amount
	return ""
}
