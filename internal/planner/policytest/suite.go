// Package policytest runs a team's own test cases against a Policy. Start at [Load], then [Suite.Run].
package policytest

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	metricsv1 "k8s.io/metrics/pkg/apis/metrics/v1beta1"

	"github.com/berth-scheduler/berth/internal/config/document"
	"github.com/berth-scheduler/berth/internal/input/dump"
	"github.com/berth-scheduler/berth/internal/kube/kinds"
)

// A Suite is one file of cases.
type Suite struct {
	// Policy is the path of the Policy file. In the suite's file, it is relative to that.
	Policy string `json:"policy"`
	// The cluster is that of every case.
	Cluster
	Cases []Case `json:"cases"`

	File   string
	source document.Decoder
}

// A Cluster is some objects at some time.
type Cluster struct {
	Now     *metav1.Time      `json:"now"`
	Nodes   []*document.Value `json:"nodes"`
	Pods    []*document.Value `json:"pods"`
	Objects []*document.Value `json:"objects"`
}

// A Case is a pod, and what the Policy must make of it.
type Case struct {
	Name string `json:"name"`
	// The cluster adds to the suite's. An object replaces one of the same kind and name.
	Cluster
	Pod *document.Value `json:"pod"`

	Pass []string `json:"pass"`
	// Fail has, for each node, a rule that must refuse it.
	Fail map[string]string `json:"fail"`
	// Win must have a higher score than any other node.
	Win string `json:"win"`
}

// Load reads a suite. A mistake in it is returned as [document.Faults].
func Load(path string) (*Suite, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read the cases: %w", err)
	}
	defer file.Close()
	documents, err := document.Read(path, file)
	switch {
	case err != nil:
		return nil, err
	case len(documents) != 1:
		return nil, document.Place{File: path}.Fault(fmt.Sprintf("it has %d documents", len(documents)), "write one, with a policy and its cases")
	case documents[0].Get("cases") == nil:
		return nil, documents[0].Fault("there are no cases", "give a file of cases, which names its Policy under the key policy")
	}
	s, d := &Suite{}, document.Decoder{Strict: true}
	document.Decode(&d, nil, documents[0], s)
	s.File, s.source = path, d
	if err := slices.Concat(d.Faults, s.check()).Err(); err != nil {
		return nil, err
	}
	if !filepath.IsAbs(s.Policy) {
		s.Policy = filepath.Join(filepath.Dir(path), s.Policy)
	}
	return s, nil
}

func (s *Suite) check() (faults document.Faults) {
	if s.Policy == "" {
		faults = append(faults, s.source.FaultAt(field.NewPath("policy"), "it is missing", "give the path of the Policy file"))
	}
	if len(s.Cases) == 0 {
		faults = append(faults, s.source.FaultAt(field.NewPath("cases"), "there are none", "add one"))
	}
	for i, c := range s.Cases {
		if c.Pod == nil {
			faults = append(faults, s.source.FaultAt(casePath(i).Child("pod"), "it is missing", "give the pod to be placed"))
		}
		if len(c.Pass)+len(c.Fail) == 0 && c.Win == "" && len(s.source.Faults) == 0 { // a fault may have cost it its expectations
			faults = append(faults, s.source.FaultAt(casePath(i), "it expects nothing", "add pass, fail or win"))
		}
	}
	return faults
}

func casePath(i int) *field.Path { return field.NewPath("cases").Index(i) }

// Time returns the time of a case.
func (s *Suite) Time(c Case) time.Time { return cmp.Or(c.Now, s.Now, new(metav1.Now())).Time }

// Read returns new copies of the objects of a case, and of its pod.
func (s *Suite) Read(c Case) (objects []kinds.Object, pod *v1.Pod, _ error) {
	for _, part := range []struct {
		kind   string
		values []*document.Value
	}{
		{"", slices.Concat(s.Objects, c.Objects)},
		{kinds.Node, slices.Concat(s.Nodes, c.Nodes)},
		{kinds.Pod, slices.Concat(s.Pods, c.Pods, []*document.Value{c.Pod})},
	} {
		var defaults metav1.TypeMeta
		if part.kind != "" {
			defaults = metav1.TypeMeta{APIVersion: "v1", Kind: part.kind}
		}
		values := slices.DeleteFunc(part.values, func(v *document.Value) bool { return v == nil })
		sink := func(obj kinds.Object) { objects = append(objects, withDefaults(obj, s.Time(c))) }
		summary, err := dump.ReadValues(values, defaults, dump.Options{Sink: sink, Namespace: metav1.NamespaceDefault})
		if err != nil {
			return nil, nil, err
		}
		if len(summary.Gaps) > 0 { // such as a misspelt field, with which a case would test something else than was meant
			return nil, nil, errors.New(summary.Gaps[0].Text)
		}
		for kind := range summary.Skipped {
			return nil, nil, fmt.Errorf("%s: berth does not read the kind %.63q; remove that object", s.File, kind)
		}
	}
	last := len(objects) - 1
	pod, isPod := objects[last].(*v1.Pod)
	if !isPod || pod.Spec.NodeName != "" {
		return nil, nil, c.Pod.Fault("this is not a pod without a node", "give one, and list those that are running under pods")
	}
	return objects[:last], pod, c.checkPods(objects[:last], pod)
}

// checkPods finds a pod of the cluster that the rules would not see.
func (c Case) checkPods(objects []kinds.Object, placed *v1.Pod) error {
	for _, obj := range objects {
		other, isPod := obj.(*v1.Pod)
		switch {
		case !isPod:
		case other.Spec.NodeName == "":
			return c.Pod.Fault(fmt.Sprintf("the pod %.80q of this case's cluster has no node", other.Name), "give it a spec.nodeName")
		case other.Namespace == placed.Namespace && other.Name == placed.Name:
			return c.Pod.Fault("this pod has the name of one that is running", "give it another")
		}
	}
	return nil
}

// withDefaults gives a node room for pods, and metrics the present time, so that a case needs to state only what it is about.
func withDefaults(obj kinds.Object, now time.Time) kinds.Object {
	switch obj := obj.(type) {
	case *v1.Node:
		room := v1.ResourceList{
			v1.ResourceCPU: resource.MustParse("8"), v1.ResourceMemory: resource.MustParse("32Gi"), v1.ResourcePods: resource.MustParse("110"),
		}
		maps.Copy(room, obj.Status.Capacity)
		maps.Copy(room, obj.Status.Allocatable)
		obj.Status.Allocatable = room
	case *metricsv1.NodeMetrics:
		obj.Timestamp = cmp.Or(obj.Timestamp, metav1.NewTime(now))
	case *metricsv1.PodMetrics:
		obj.Timestamp = cmp.Or(obj.Timestamp, metav1.NewTime(now))
	}
	return obj
}
