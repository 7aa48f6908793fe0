package redact

import (
	"encoding/json"
	"reflect"
	"slices"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/kube/kinds"
	"github.com/berth-scheduler/berth/internal/testing/fixture"
)

// fill gives every field a value. Each text is the marker, or "listed" if all the fields that lead to it are on the list.
func fill(v reflect.Value, text string, list fieldList) {
	switch v.Kind() {
	case reflect.String:
		v.SetString(text)
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(v.Elem(), text, list)
	case reflect.Slice:
		if v.Type().Elem().Kind() == reflect.Uint8 { // JSON of any shape
			v.SetBytes([]byte(`{"` + text + `": {}}`))
			return
		}
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		fill(v.Index(0), text, list)
	case reflect.Map:
		key := reflect.New(v.Type().Key()).Elem()
		value := reflect.New(v.Type().Elem()).Elem()
		fill(key, text, list)
		fill(value, text, list)
		v.Set(reflect.MakeMap(v.Type()))
		v.SetMapIndex(key, value)
	case reflect.Struct:
		if !isScalar(v.Type()) {
			fillFields(v, v.Type(), text, list)
		}
	}
}

const marker = "hunter2"

func fillFields(v reflect.Value, owner reflect.Type, text string, list fieldList) {
	for field, value := range v.Fields() {
		key, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		switch {
		case !field.IsExported() || field.Name == "TypeMeta":
		case field.Anonymous && key == "":
			fillFields(value, owner, text, list)
		case key == "metadata", slices.Contains(list[owner], key) && key != "annotations":
			fill(value, text, list)
		default:
			fill(value, marker, list)
		}
	}
}

func TestOnlyListedFieldsOfAnyKindAreKept(t *testing.T) {
	for _, kind := range kinds.All() {
		obj := kind.New()
		fill(reflect.ValueOf(obj).Elem(), "listed", keptFields())
		before := string(fixture.Must(json.Marshal(obj)))
		filter := NewFilter()
		filter.Apply(obj)
		after := string(fixture.Must(json.Marshal(obj))) + string(fixture.Must(json.Marshal(filter.Omitted())))
		keptListed := strings.Count(after, "listed") == strings.Count(before, "listed")
		if !strings.Contains(before, marker) || strings.Contains(after, marker) || !keptListed {
			t.Errorf("%s comes out as %s", kind.Kind, after)
		}
	}
}

// These fields often hold secrets. The test above would not notice if one were added to the list.
func TestFieldsThatHoldSecretsAreNotListed(t *testing.T) {
	secret := strings.Fields(`env envFrom command args lifecycle exec httpGet gitRepo config opaque parameters data mountOptions
		volumeAttributes options inlineVolumeSpec attachmentMetadata managedFields lastState providerID message`)
	for owner, keys := range keptFields() {
		for _, key := range keys {
			if slices.Contains(secret, key) {
				t.Errorf("%v keeps %s", owner, key)
			}
		}
	}
}

func TestEveryListedFieldExists(t *testing.T) {
	filter := NewFilter()
	for owner, keys := range filter.fields {
		for _, key := range keys {
			if !slices.ContainsFunc(filter.fieldsOf(owner), func(f field) bool { return f.name == owner.Name()+"."+key }) {
				t.Errorf("%v has no field %s", owner, key)
			}
		}
	}
}

func TestAddressesLoseTheirSecrets(t *testing.T) {
	scheduled := v1.PodCondition{Type: v1.PodScheduled, Message: "extender https://me:hunter2@a:1/hunter2?hunter2 failed"}
	pod := &v1.Pod{Status: v1.PodStatus{Conditions: []v1.PodCondition{scheduled}}}
	NewFilter().Apply(pod)
	got := pod.Status.Conditions[0].Message
	want := "extender https://a:1 failed"
	if got != want {
		t.Errorf("the message is %q, want %q", got, want)
	}
	handle := func(of string) string {
		pv := &v1.PersistentVolume{}
		pv.Spec.CSI = &v1.CSIPersistentVolumeSource{VolumeHandle: of}
		NewFilter().Apply(pv)
		return pv.Spec.CSI.VolumeHandle
	}
	a := handle("//me:hunter2@smb/a")
	again := handle("//me:hunter2@smb/a")
	b := handle("//me:hunter2@smb/b")
	if strings.Contains(a, marker) || a != again || a == b || handle("vol-1") != "vol-1" {
		t.Errorf("the handles are %q, %q, %q and %q", a, again, b, handle("vol-1"))
	}
}

func TestOnlyASchedulersMessageIsKeptOfAPodsConditions(t *testing.T) {
	conditions := []v1.PodCondition{{Type: v1.PodScheduled, Message: "0/1 nodes"}, {Type: v1.PodReady, Message: marker}}
	pod := &v1.Pod{Status: v1.PodStatus{Conditions: conditions}}
	NewFilter().Apply(pod)
	got := pod.Status.Conditions
	if got[0].Message != "0/1 nodes" || got[1].Message != "" {
		t.Errorf("got %v", got)
	}
}

type reading algorithm.Parts

func (r reading) PartsRead() algorithm.Parts { return algorithm.Parts(r) }

func TestARuleIsToldOfWhatItReadsAndWasLeftOut(t *testing.T) {
	pod := fixture.Pod("p").Annotation("team", "red").Annotation("tier", "gold").Build()
	pod.Spec.Subdomain = "a"
	pod.Spec.Hostname = "b"
	filter := NewFilter()
	filter.Keep(algorithm.Parts{Annotations: []string{"team"}, Fields: []string{"PodSpec.subdomain"}})
	filter.Apply(pod)
	for _, tc := range []struct {
		reader algorithm.PartsReader
		want   string
	}{
		{reading{Annotations: []string{"team", "never-set"}, Fields: []string{"PodSpec.subdomain", "PodSpec.dnsPolicy"}}, ""},
		{
			reading{Annotations: []string{"tier"}, Fields: []string{".hostname"}},
			"leaves out the annotation tier, the field PodSpec.hostname, which Own reads",
		},
		{reading{AnyAnnotation: true}, "Own may read any"},
		{nil, "Own may read more"},
	} {
		got := filter.Omitted().Affecting("Own", tc.reader)
		if !strings.Contains(got, tc.want) || (got == "") != (tc.want == "") {
			t.Errorf("for %v got %q, want %q", tc.reader, got, tc.want)
		}
	}
}

// A plan gives the volumes that it provisions the topology of their driver.
func TestADriversTopologyKeysAreKept(t *testing.T) {
	node := &storagev1.CSINode{Spec: storagev1.CSINodeSpec{Drivers: []storagev1.CSINodeDriver{{TopologyKeys: []string{"zone"}}}}}
	NewFilter().Apply(node)
	if got := node.Spec.Drivers[0].TopologyKeys; !slices.Equal(got, []string{"zone"}) {
		t.Errorf("topologyKeys = %v, want [zone]", got)
	}
}
