package dump

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-scheduler/berth/internal/config/document"
	"github.com/berth-scheduler/berth/internal/kube/kinds"
)

// The folders in which support bundles keep the cluster's objects.
const (
	troubleshootFolder  = "cluster-resources"
	clusterScopedFolder = "cluster-scoped-resources" // must-gather
	namespacesFolder    = "namespaces"               // must-gather
)

// bundleMarks are the files that show a folder to be a support bundle. The names of the folders
// above would not do, since repositories of manifests use them too.
func bundleMarks() []string {
	return []string{
		troubleshootFolder + "/nodes.json",
		troubleshootFolder + "/groups.json",
		troubleshootFolder + "/*-errors.json",
		troubleshootFolder + "/auth-cani-list/*.json",
		troubleshootFolder + "/pods/*.json",
		clusterScopedFolder + "/core/nodes.yaml",
		clusterScopedFolder + "/core/nodes/*.yaml",
		namespacesFolder + "/*/core/pods.yaml",
	}
}

// discover counts a file, notes any bundle that it is a mark of, and reports whether it is in a bundle that has been found.
func (t *tree) discover(m member) (isBundled bool) {
	t.files++
	if t.Applying {
		return false
	}
	parts := strings.Split(m.path, "/")
	for _, mark := range bundleMarks() {
		start := max(0, len(parts)-1-strings.Count(mark, "/"))
		isMark, _ := path.Match(mark, path.Join(parts[start:]...)) // the patterns are valid
		if isMark {
			t.bundles[path.Join("/", path.Join(parts[:start]...))] = true
		}
	}
	_, isBundled = t.pathInBundle(m)
	return isBundled
}

// pathInBundle returns the parts of a file's path below the nearest bundle.
func (t *tree) pathInBundle(m member) (inside []string, isBundled bool) {
	for folder := m.path; folder != "/"; {
		inside = slices.Insert(inside, 0, path.Base(folder))
		folder = path.Dir(folder)
		if t.bundles[folder] {
			return inside, true
		}
	}
	return nil, false
}

// readBundled reads a file of a bundle, as strictly as its path calls for.
func (f *file) readBundled(m member, inside []string) error {
	folder, below := inside[0], inside[1:]
	if !slices.Contains([]string{troubleshootFolder, clusterScopedFolder, namespacesFolder}, folder) {
		return nil // even an object here, such as a host's manifest of a static pod, did not come from the API server
	}
	if folder == troubleshootFolder && len(below) == 1 {
		resource, isErrors := errorsAbout(stem(below[0]))
		kind, known := f.kindOfResource(resource)
		if isErrors && (known || resource == "") {
			return m.readWith(func(content io.Reader) error { return f.readErrors(content, cmp.Or(kind.Plural, "some objects")) })
		}
	}
	kind, known := f.kindAt(folder, below)
	if known {
		if strings.HasSuffix(m.path, ".json") { // in YAML, a missing kind is the only sign that a list is cut short
			f.implied = metav1.TypeMeta{APIVersion: kind.GroupVersion().String(), Kind: kind.Kind}
		}
		return m.readWith(f.readObjects)
	}
	before := f.objects
	err := m.readWith(func(content io.Reader) error { return f.read(document.UTF8(content)) })
	if f.objects == before {
		return nil // it has nothing that berth reads, and may not be Kubernetes objects at all
	}
	return err
}

// stem returns a file's name without its extensions.
func stem(name string) string {
	name = strings.TrimSuffix(name, ".gz")
	return strings.TrimSuffix(name, path.Ext(name))
}

// kindAt returns the kind that a path is named for, if berth reads that kind.
func (r *reader) kindAt(folder string, below []string) (_ kinds.Kind, known bool) {
	if folder == troubleshootFolder { // RESOURCE.json, or RESOURCE/NAMESPACE.json
		kind, known := r.kindOfResource(stem(below[0]))
		return kind, known && len(below) <= 2
	}
	if folder == namespacesFolder {
		if len(below) == 2 && stem(below[1]) == below[0] { // NAMESPACE/NAMESPACE.yaml
			return r.kindOfResource("namespaces")
		}
		below = below[1:]
	}
	if len(below) != 2 && len(below) != 3 {
		return kinds.Kind{}, false
	}
	if below[0] == "pods" { // pods/NAME/NAME.yaml
		return r.kinds[kinds.Pod], len(below) == 3 && stem(below[2]) == below[1]
	}
	kind, known := r.kindOfResource(stem(below[1])) // GROUP/RESOURCE.yaml, or GROUP/RESOURCE/NAME.yaml
	return kind, known && below[0] == cmp.Or(kind.Group, "core")
}

// kindOfResource takes a resource as bundles spell it, such as "pods", "pvcs", "storage-classes" or "resource-quota".
func (r *reader) kindOfResource(resource string) (_ kinds.Kind, known bool) {
	resource = strings.ReplaceAll(resource, "-", "")
	if resource == "storage" { // as in storage-errors.json
		resource = "storageclasses"
	}
	for _, kind := range r.kinds {
		isItsPlural := resource == kind.Plural && !kind.Polled && kind.Topic != kinds.Gangs
		if isItsPlural || strings.EqualFold(resource, kind.Kind) || kind.Short != "" && resource == kind.Short+"s" {
			return kind, true
		}
	}
	return kinds.Kind{}, false
}

// errorsAbout reports whether troubleshoot.sh uses a file of this name for its errors, and returns the resource, if the name has one.
func errorsAbout(name string) (resource string, isErrors bool) {
	switch name {
	case "errors":
		return "", true
	case "pod-disruption-budgets-info":
		return "poddisruptionbudgets", true
	}
	return strings.CutSuffix(name, "-errors")
}

// readErrors adds a gap if a file of errors has any. It is a list of messages, or a map of them by namespace.
func (f *file) readErrors(content io.Reader, resource string) error {
	text, err := io.ReadAll(io.LimitReader(document.UTF8(content), bufferSize))
	if err != nil {
		return fmt.Errorf("cannot read %s: %w", f.name, err)
	}
	message := strings.TrimSpace(string(text))
	var list []string
	var byNamespace map[string]string
	if json.Unmarshal(text, &list) == nil {
		message = strings.Join(list, "; ")
	} else if json.Unmarshal(text, &byNamespace) == nil {
		for _, namespace := range slices.Sorted(maps.Keys(byNamespace)) {
			list = append(list, namespace+": "+byNamespace[namespace])
		}
		message = strings.Join(list, "; ")
	}
	if message != "" {
		const gap = "%s: the bundle could not list %s (%.200q), so the answer leaves them out; collect it again, or use berth snapshot"
		f.addGap(f.name, true, fmt.Sprintf(gap, f.name, resource, message))
	}
	return nil
}
