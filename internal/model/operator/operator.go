// Package operator works out which pods a custom resource makes. It does so by translating the resource into
// Deployments, StatefulSets and Jobs, with CEL expressions from a data file.
//
// Start at [Load]. workloads.yaml has the operators that berth ships with, and translate.go runs their expressions.
package operator

import (
	"bytes"
	_ "embed"
	"fmt"
	"io"
	"os"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/berth-scheduler/berth/internal/config/document"
	"github.com/berth-scheduler/berth/internal/kube/kinds"
)

//go:embed workloads.yaml
var builtIn []byte

// A file is the format of workloads.yaml, and of --workloads.
type file struct {
	Resources []resource `json:"resources"`
}

// A resource describes one kind of custom resource. Without workloads, it makes no pods.
type resource struct {
	Group       string        `json:"group"`
	Kind        string        `json:"kind"`
	Unsupported []unsupported `json:"unsupported"`
	Workloads   []workload    `json:"workloads"`
}

// unsupported is a use of the resource whose pods cannot be worked out.
type unsupported struct {
	When    expression `json:"when"`
	Message string     `json:"message"`
}

// A workload describes some of a resource's pods. It has either Creates or ActsLike.
type workload struct {
	// Creates is the kind of a real object that the operator creates under this name.
	Creates string `json:"creates"`
	// ActsLike is for an operator that manages the pods itself, much as the controller of this kind would.
	ActsLike string `json:"actsLike"`

	ForEach      expression `json:"forEach"`
	Variables    []variable `json:"variables"`
	Name         expression `json:"name"`
	Spec         expression `json:"spec"`
	Labels       expression `json:"labels"`
	KeepsOldPods expression `json:"keepsOldPods"`
}

type variable struct {
	Name       string     `json:"name"`
	Expression expression `json:"expression"`
}

// A Catalog has the kinds of custom resource whose pods berth can work out. It is not safe for concurrent use.
type Catalog struct {
	resources map[schema.GroupKind]resource
	compiler
}

// Load returns the built-in kinds, with those of the files. A file's entry replaces any earlier one for the same kind.
func Load(paths []string) (*Catalog, error) {
	c := &Catalog{resources: map[schema.GroupKind]resource{}}
	// A test checks the built-in expressions, so each is compiled only when it is needed.
	if err := c.read("workloads.yaml", bytes.NewReader(builtIn), false); err != nil {
		return nil, err
	}
	for _, path := range paths {
		if err := c.readFile(path); err != nil {
			return nil, err
		}
	}
	return c, nil
}

func (c *Catalog) readFile(path string) error {
	text, err := os.Open(path)
	if err != nil {
		return fmt.Errorf("cannot read --workloads: %w", err)
	}
	defer text.Close()
	return c.read(path, text, true)
}

func (c *Catalog) read(name string, text io.Reader, check bool) error {
	documents, err := document.Read(name, text)
	if err != nil {
		return err
	}
	found := 0
	for _, root := range documents {
		var f file
		d := &checker{Decoder: document.Decoder{Strict: true}, compiler: &c.compiler}
		document.Decode(&d.Decoder, nil, root, &f)
		for i, r := range f.Resources {
			if check {
				d.checkResource(field.NewPath("resources").Index(i), r)
			}
			c.resources[schema.GroupKind{Group: r.Group, Kind: r.Kind}] = r
			found++
		}
		if d.Faults != nil {
			return d.Faults
		}
	}
	if found == 0 {
		return document.Place{File: name}.Fault("it describes no custom resource", "list them under the key resources")
	}
	return nil
}

// A checker finds the faults in one document.
type checker struct {
	document.Decoder
	*compiler
}

func (d *checker) fault(path *field.Path, cause, fix string) {
	d.Faults = append(d.Faults, d.FaultAt(path, cause, fix))
}

func (d *checker) checkResource(path *field.Path, r resource) {
	if r.Group == "" || r.Kind == "" {
		d.fault(path, "it needs both a group and a kind", "give those of the custom resource, such as argoproj.io and Rollout")
	}
	for i, u := range r.Unsupported {
		d.require(path.Child("unsupported").Index(i).Child("when"), u.When)
	}
	for i, w := range r.Workloads {
		d.checkWorkload(path.Child("workloads").Index(i), w)
	}
}

func (d *checker) checkWorkload(path *field.Path, w workload) {
	isKind := slices.Contains([]string{kinds.Deployment, kinds.StatefulSet, kinds.Job}, w.Creates+w.ActsLike)
	if !isKind || w.ActsLike == kinds.Job {
		d.fault(path, "it needs one of creates and actsLike", "set it to Deployment or StatefulSet, or set creates to Job")
	}
	d.check(path.Child("forEach"), w.ForEach)
	for i, v := range w.Variables {
		d.require(path.Child("variables").Index(i).Child("expression"), v.Expression)
	}
	d.require(path.Child("name"), w.Name)
	d.require(path.Child("spec"), w.Spec)
	d.check(path.Child("labels"), w.Labels)
	d.check(path.Child("keepsOldPods"), w.KeepsOldPods)
}

func (d *checker) require(path *field.Path, e expression) {
	if e == "" {
		d.fault(path, "it is missing", "write a CEL expression")
	}
	d.check(path, e)
}

func (d *checker) check(path *field.Path, e expression) {
	if e == "" {
		return
	}
	if _, err := d.compile(e); err != nil {
		d.fault(path, err.Error(), "correct the expression")
	}
}
