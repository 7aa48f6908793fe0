package policy

import (
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/berth-scheduler/berth/internal/config/document"
)

// MaxSize is the size in bytes of the largest Policy, which is also the most
// that a ConfigMap holds.
const MaxSize = document.MaxSize

// ConfigMapKey is the key under which a ConfigMap holds a Policy. If a ConfigMap lacks this key, its only value that
// is a Policy is used.
const ConfigMapKey = "policy.cfg"

// Load is [Read] on a file.
func Load(path string) (*Policy, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read the Policy: %w", err)
	}
	defer file.Close()
	return Read(path, file)
}

// Read decodes a Policy and checks it. The text is YAML or JSON, with or without
// comments and trailing commas, and can be a manifest with the Policy in a ConfigMap.
// The name is for messages. Keys match in any case, an unknown key becomes one of the
// [Policy.Warnings], and an empty text means "{}".
//
// If the text is a Policy but has faults, Read returns both the Policy and the [Faults]. Such a Policy
// cannot be built, but an attempt to build it reports these faults together with any unknown rule names.
func Read(name string, r io.Reader) (*Policy, error) {
	documents, err := document.Read(name, r)
	if err != nil {
		return nil, err
	}
	root, warnings, faults := document.Finder{
		Kind: "Policy", Group: "kubescheduler.config.k8s.io", Key: ConfigMapKey, Hint: "policy",
		Resembles: func(v *document.Value) bool {
			keys := []string{"predicates", "priorities", "extenders", "extends"}
			return slices.ContainsFunc(keys, func(key string) bool { return v.Get(key) != nil })
		},
		Instead: map[string]string{"KubeSchedulerConfiguration": "give a Policy, or pass this with --config"},
	}.Find(name, documents)
	if faults != nil {
		return nil, faults
	}
	p := decode(root, warnings)
	return p, p.Check().Err()
}

// IsBlank reports whether the Policy was read from a text with nothing in it, not even "{}".
func (p *Policy) IsBlank() bool {
	root := p.source.At(nil)
	return root != nil && root.Kind == document.Null
}
