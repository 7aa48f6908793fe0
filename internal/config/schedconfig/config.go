// Package schedconfig translates between berth's rules and a KubeSchedulerConfiguration.
//
// Start at [Load], which turns a configuration into profiles and reports each setting that berth does not
// support, and at [Convert], which writes a configuration from a Policy.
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

// A Config is a KubeSchedulerConfiguration whose every setting berth supports.
type Config struct {
	// Settings are the file as it was written. They hold the settings of the process, such as leader election.
	Settings configv1.KubeSchedulerConfiguration
	// Profiles are in the order of the file, and there is at least one. They do not include the extenders.
	Profiles []Profile
	// BindTimeout is that of VolumeBinding, which is the same in every profile.
	BindTimeout time.Duration
	// Samples says that the file has kube-scheduler score only some of the nodes. Only [LoadForPlanning] allows that.
	Samples bool

	planning  bool
	source    document.Decoder
	extenders policy.Policy
}

// A Profile is the rules for one spec.schedulerName.
type Profile struct {
	SchedulerName string
	*algorithm.Profile
}

// Load is [Read] on a file.
func Load(path string) (*Config, error) { return load(path, false) }

// LoadForPlanning is [Load] for a command that schedules no pod. It also takes the settings that berth cannot
// follow but that do not change whether a pod fits, so that a cluster's own file can be used as it is.
func LoadForPlanning(path string) (*Config, error) { return load(path, true) }

func load(path string, planning bool) (*Config, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read the configuration: %w", err)
	}
	defer file.Close()
	return read(path, file, planning)
}

// Read decodes and checks a configuration. It accepts the same formats as [policy.Read], and reports faults as
// [policy.Faults].
func Read(name string, r io.Reader) (*Config, error) { return read(name, r, false) }

func read(name string, r io.Reader, planning bool) (*Config, error) {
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
	c := &Config{planning: planning, source: document.Decoder{Strict: true, Faults: warnings}}
	version := configv1.SchemeGroupVersion.String()
	if root.TextAt("kind") != kind || root.TextAt("apiVersion") != version {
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

func (c *Config) warn(path *field.Path, cause, fix string) {
	c.source.Warnings = append(c.source.Warnings, c.source.FaultAt(path, cause, fix))
}

func (c *Config) inRange(path *field.Path, value, lo, hi int64) {
	if value < lo || value > hi {
		c.fault(path, fmt.Sprintf("%d is out of range", value), fmt.Sprintf("use %d to %d", lo, hi))
	}
}

// maxSeconds is the longest time that a setting can give: a year.
const maxSeconds = 365 * 24 * 60 * 60

func (c *Config) checkSettings() {
	s := &c.Settings
	c.checkSampling(field.NewPath("percentageOfNodesToScore"), s.PercentageOfNodesToScore)
	if ptr.Deref(s.Parallelism, 1) < 1 { // any higher limit is met, since berth judges on one goroutine
		c.fault(field.NewPath("parallelism"), "it must be 1 or more", "remove it")
	}
	if s.DelayCacheUntilActive && !c.planning {
		c.fault(field.NewPath("delayCacheUntilActive"), "a standby always keeps up with the cluster", "remove it")
	}
	initial := ptr.Deref(s.PodInitialBackoffSeconds, 1)
	c.inRange(field.NewPath("podInitialBackoffSeconds"), initial, 1, maxSeconds)
	c.inRange(field.NewPath("podMaxBackoffSeconds"), ptr.Deref(s.PodMaxBackoffSeconds, max(initial, 1)), max(initial, 1), maxSeconds)
}

func (c *Config) checkSampling(path *field.Path, percentage *int32) {
	p := ptr.Deref(percentage, 0)
	switch {
	case p == 0 || p == 100:
	case c.planning:
		c.inRange(path, int64(p), 0, 100)
		c.Samples = true
	default:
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
		at := path.Child("schedulerName")
		faults := validation.IsDNS1123Subdomain(name)
		switch {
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

// readExtenders converts the extenders to a Policy, whose checks and field paths are the same.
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
	c.source.Faults = append(c.source.Faults, c.withPositions(c.extenders.Check())...)
}

// withPositions gives each fault the line and column of its path in this file.
func (c *Config) withPositions(faults policy.Faults) (placed policy.Faults) {
	for _, f := range faults {
		placed = append(placed, c.source.FaultAt(field.NewPath(f.Path), f.Cause, f.Fix))
	}
	return placed
}

// Extenders returns a Policy that has just the file's extenders.
func (c *Config) Extenders() *policy.Policy { return &c.extenders }

// Place adds line and column numbers to the faults in an error about [Config.Extenders].
func (c *Config) Place(err error) error {
	if faults, ok := errors.AsType[policy.Faults](err); ok {
		return c.withPositions(faults)
	}
	return err
}
