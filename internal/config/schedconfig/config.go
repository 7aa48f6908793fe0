// Package schedconfig translates between berth's rules and a KubeSchedulerConfiguration.
//
// Start at [Load], which reads one into profiles and refuses by name whatever berth
// cannot honour, and at [Convert], which writes one from a Policy.
package schedconfig

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	configv1 "k8s.io/kube-scheduler/config/v1"
	"k8s.io/utils/ptr"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/config/document"
	"github.com/berth-scheduler/berth/policy"
)

const kind = "KubeSchedulerConfiguration"

// A Config is a file that berth can honour in full.
type Config struct {
	// Settings are the file as it was written, for what concerns the process.
	Settings configv1.KubeSchedulerConfiguration
	// Profiles lack their extenders, and are in the order of the file. There is at least one.
	Profiles []Profile
	// BindTimeout is that of VolumeBinding, which is the same in every profile.
	BindTimeout time.Duration

	source    document.Decoder
	extenders policy.Policy
}

// A Profile is the rules for one spec.schedulerName.
type Profile struct {
	SchedulerName string
	*algorithm.Profile
}

// Load is [Read] on a file.
func Load(path string) (*Config, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read the configuration: %w", err)
	}
	defer file.Close()
	return Read(path, file)
}

// Read takes the same forms of text as [policy.Read]. A fault in it is among [policy.Faults].
func Read(name string, r io.Reader) (*Config, error) {
	documents, err := document.Read(name, r)
	if err != nil {
		return nil, err
	}
	root, warnings, faults := document.Finder{
		Kind: kind, Group: configv1.GroupName, Key: "config.yaml", Hint: "config",
		Instead: map[string]string{"Policy": "pass it with --policy-config-file"},
	}.Find(name, documents)
	if faults != nil {
		return nil, faults
	}
	c := &Config{source: document.Decoder{Strict: true, Faults: warnings}}
	if version := configv1.SchemeGroupVersion.String(); root.TextAt("kind") != kind || root.TextAt("apiVersion") != version {
		cause := fmt.Sprintf("this has the kind %.80q and the apiVersion %.80q", root.TextAt("kind"), root.TextAt("apiVersion"))
		return nil, policy.Faults{root.Fault(cause, fmt.Sprintf("give a %s of %s", kind, version))}
	}
	document.Decode(&c.source, nil, root, &c.Settings)
	c.checkSettings()
	c.readExtenders()
	c.readProfiles()
	if err := c.source.Faults.Err(); err != nil {
		return nil, err
	}
	return c, nil
}

// Warnings returns what is suspect in the file but does not stop it from loading.
func (c *Config) Warnings() policy.Faults { return c.source.Warnings }

func (c *Config) fault(path *field.Path, cause, fix string) {
	c.source.Faults = append(c.source.Faults, c.source.FaultAt(path, cause, fix))
}

func (c *Config) inRange(path *field.Path, value, lo, hi int64) {
	if value < lo || value > hi {
		c.fault(path, fmt.Sprintf("%d is out of range", value), fmt.Sprintf("use %d to %d", lo, hi))
	}
}

// longestWait is a year, in seconds.
const longestWait = 365 * 24 * 60 * 60

func (c *Config) checkSettings() {
	s := &c.Settings
	c.checkSampling(field.NewPath("percentageOfNodesToScore"), s.PercentageOfNodesToScore)
	if ptr.Deref(s.Parallelism, 1) < 1 { // which is an upper limit, and berth judges on one goroutine
		c.fault(field.NewPath("parallelism"), "it must be 1 or more", "remove it")
	}
	if s.DelayCacheUntilActive {
		c.fault(field.NewPath("delayCacheUntilActive"), "a standby always keeps up with the cluster", "remove it")
	}
	initial := ptr.Deref(s.PodInitialBackoffSeconds, 1)
	c.inRange(field.NewPath("podInitialBackoffSeconds"), initial, 1, longestWait)
	c.inRange(field.NewPath("podMaxBackoffSeconds"), ptr.Deref(s.PodMaxBackoffSeconds, max(initial, 1)), max(initial, 1), longestWait)
}

func (c *Config) checkSampling(path *field.Path, percentage *int32) {
	if p := ptr.Deref(percentage, 0); p != 0 && p != 100 {
		c.fault(path, fmt.Sprintf("berth scores every node, not %d%% of them", p), "remove it, or write 100")
	}
}

func (c *Config) readProfiles() {
	profiles := c.Settings.Profiles
	if len(profiles) == 0 {
		profiles = []configv1.KubeSchedulerProfile{{}}
	}
	for i, profile := range profiles {
		path := field.NewPath("profiles").Index(i)
		name := ptr.Deref(profile.SchedulerName, v1.DefaultSchedulerName)
		switch at, faults := path.Child("schedulerName"), validation.IsDNS1123Subdomain(name); {
		case profile.SchedulerName == nil && len(profiles) > 1:
			c.fault(at, "it is missing", "give each profile a name")
		case faults != nil:
			c.fault(at, fmt.Sprintf("no pod can have the name %.80q", name), strings.Join(faults, "; "))
		case slices.ContainsFunc(c.Profiles, func(p Profile) bool { return p.SchedulerName == name }):
			c.fault(at, fmt.Sprintf("an earlier profile is named %q too", name), "give each a name of its own")
		}
		c.checkSampling(path.Child("percentageOfNodesToScore"), profile.PercentageOfNodesToScore)
		c.Profiles = append(c.Profiles, Profile{name, c.readProfile(path, profile)})
	}
}

// readExtenders makes a Policy of them, since the two have the same checks at the same paths.
func (c *Config) readExtenders() {
	for _, e := range c.Settings.Extenders {
		own := policy.Extender{
			URLPrefix: e.URLPrefix, FilterVerb: e.FilterVerb, PrioritizeVerb: e.PrioritizeVerb, PreemptVerb: e.PreemptVerb, BindVerb: e.BindVerb,
			Weight: e.Weight, EnableHTTPS: e.EnableHTTPS, TLSConfig: (*policy.TLSConfig)(e.TLSConfig), HTTPTimeout: e.HTTPTimeout.Duration,
			NodeCacheCapable: e.NodeCacheCapable, Ignorable: e.Ignorable,
		}
		for _, resource := range e.ManagedResources {
			own.ManagedResources = append(own.ManagedResources, policy.ManagedResource(resource))
		}
		c.extenders.Extenders = append(c.extenders.Extenders, own)
	}
	c.source.Faults = append(c.source.Faults, c.placed(c.extenders.Check())...)
}

func (c *Config) placed(faults policy.Faults) (placed policy.Faults) {
	for _, f := range faults {
		placed = append(placed, c.source.FaultAt(field.NewPath(f.Path), f.Cause, f.Fix))
	}
	return placed
}

// Extenders returns a Policy that has just the file's extenders.
func (c *Config) Extenders() *policy.Policy { return &c.extenders }

// Place gives the faults in an error about [Config.Extenders] their places in the file.
func (c *Config) Place(err error) error {
	if faults, ok := errors.AsType[policy.Faults](err); ok {
		return c.placed(faults)
	}
	return err
}
