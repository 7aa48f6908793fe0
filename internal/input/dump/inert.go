package dump

import (
	_ "embed"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-scheduler/berth/internal/kube/kinds"
	"github.com/berth-scheduler/berth/internal/kube/limits"
)

//go:embed inert.yaml
var inertYAML []byte

// inertKinds are the kinds that neither create pods nor change or refuse any, by API group.
type inertKinds map[string][]string

// maxNamed is how many objects that are not inert get a gap each. After that, each kind gets one.
const maxNamed = 50

// checkInert adds a gap for an applied object that berth does not read, unless it is known to have no effect on pods.
func (f *file) checkInert(it item, t metav1.TypeMeta, obj metav1.Object) {
	if isOtherHelmHook(obj) || f.isInert(it, t) {
		return
	}
	const gap = "%s: berth does not know the kind %.63s of %.100s, so any pods that %.253q creates, changes or refuses were left out"
	text := fmt.Sprintf(gap, it, printable(t.Kind), printable(t.APIVersion), obj.GetName())
	key := text
	f.notInert++
	if f.notInert > maxNamed {
		key = t.APIVersion + t.Kind
	}
	f.addGap(key, true, text)
}

func (r *reader) isInert(it item, t metav1.TypeMeta) bool {
	kind := t.GroupVersionKind()
	if kind.Group != admissionv1.GroupName || kind.Kind != "ValidatingWebhookConfiguration" {
		return slices.Contains(r.inert[kind.Group], kind.Kind)
	}
	var config struct {
		Webhooks []struct {
			Rules []admissionv1.Rule `json:"rules"`
		} `json:"webhooks"`
	}
	if limits.Check(it.text) != nil || json.Unmarshal(it.text, &config) != nil {
		return false
	}
	for _, webhook := range config.Webhooks {
		if slices.ContainsFunc(webhook.Rules, r.coversPods) {
			return false
		}
	}
	return true
}

// coversPods reports whether a webhook's rule matches pods or workloads, or a subresource of theirs.
func (r *reader) coversPods(rule admissionv1.Rule) bool {
	for _, kind := range r.kinds {
		hasPods := kind.Kind == kinds.Pod || kinds.TemplateOf(kind.New()) != nil
		inGroup := slices.Contains(rule.APIGroups, kind.Group) || slices.Contains(rule.APIGroups, "*")
		isNamed := slices.ContainsFunc(rule.Resources, func(resource string) bool {
			resource, _, _ = strings.Cut(resource, "/")
			return resource == kind.Plural || resource == "*"
		})
		if hasPods && inGroup && isNamed {
			return true
		}
	}
	return false
}
