// Package dump reads a cluster from files, such as kubectl get writes.
// Start at [Load].
package dump

import (
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/go-json-experiment/json"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/quantity"
)

// A Dump is a cluster at rest.
type Dump struct {
	Cluster *algorithm.Cluster
	// Pending are the unfinished pods without a node, in the order of the files.
	Pending []*v1.Pod
	// Nodes counts the node objects read, and Skipped, by kind, the objects that
	// scheduling has no use for.
	Nodes   int
	Skipped map[string]int

	decoding   json.Options
	pods       map[types.NamespacedName]podPlace
	namespaces map[string]bool
}

type podPlace struct {
	uid     types.UID
	pending int // index in Pending, or -1
}

// Load reads files, folders and, for "-", stdin. Of two objects with one name,
// the later stands.
func Load(paths []string, stdin io.Reader, clock clock.PassiveClock) (*Dump, error) {
	d := &Dump{
		Cluster:    algorithm.NewCluster(clock),
		Skipped:    map[string]int{},
		decoding:   quantity.Bounded(),
		pods:       map[types.NamespacedName]podPlace{},
		namespaces: map[string]bool{},
	}
	for _, path := range paths {
		if err := d.loadPath(path, stdin); err != nil {
			return nil, err
		}
	}
	d.Pending = slices.DeleteFunc(d.Pending, func(pod *v1.Pod) bool { return pod == nil })
	return d, nil
}

func (d *Dump) loadPath(path string, stdin io.Reader) error {
	if path == "-" {
		return d.read("standard input", stdin)
	}
	info, err := os.Stat(path)
	if err != nil {
		return fmt.Errorf("cannot read the cluster: %w", err)
	}
	if !info.IsDir() {
		return d.loadFile(path)
	}
	return fs.WalkDir(os.DirFS(path), ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return fmt.Errorf("cannot read the cluster in %s: %w", path, err)
		case entry.IsDir() || !slices.Contains([]string{".json", ".yaml", ".yml"}, filepath.Ext(name)):
			return nil
		}
		return d.loadFile(filepath.Join(path, name))
	})
}

func (d *Dump) loadFile(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return fmt.Errorf("cannot read the cluster: %w", err)
	}
	defer file.Close()
	return d.read(path, file)
}

func (d *Dump) add(obj metav1.Object) {
	setDefaults(obj)
	obj.SetResourceVersion("") // the file may have been edited since
	switch obj := obj.(type) {
	case *v1.Node:
		d.Nodes++
	case *v1.Namespace:
		d.namespaces[obj.Name] = true
	case *v1.Pod:
		d.notePod(obj)
	}
	d.Cluster.Set(obj)
}

func (d *Dump) notePod(pod *v1.Pod) {
	if !d.namespaces[pod.Namespace] { // it exists, whether or not the files have it
		d.add(&v1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: pod.Namespace}})
	}
	name := types.NamespacedName{Namespace: pod.Namespace, Name: pod.Name}
	if earlier, ok := d.pods[name]; ok && earlier.pending >= 0 {
		d.Pending[earlier.pending] = nil
	} else if ok {
		d.Cluster.Delete(&v1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name, UID: earlier.uid}})
	}
	place := podPlace{uid: pod.UID, pending: -1}
	if pod.Spec.NodeName == "" && !algorithm.Finished(pod) {
		place.pending, d.Pending = len(d.Pending), append(d.Pending, pod)
	}
	d.pods[name] = place
}
