package load

import (
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	"k8s.io/apimachinery/pkg/labels"
	metricsv1 "k8s.io/metrics/pkg/apis/metrics/v1beta1"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/engine"
)

// sampleSize is the most siblings that an estimate reads.
const sampleSize = 16

// An estimate is what a pod is expected to use.
type estimate struct {
	Amounts
	siblings int       // how many it is the mean of; with none, it is from requests
	until    time.Time // when the first of their figures goes out of date
}

func (m *Meter) estimateFor(p *algorithm.Pod) estimate {
	return m.estimate(p.Namespace, p.Owners(), requested(p.Request))
}

func (m *Meter) estimate(namespace string, owners engine.Owners, requests Amounts) estimate {
	if e := m.mean(namespace, owners.Controller); e.siblings > 0 {
		return e
	}
	// A Deployment's new revision may use more than the old one, and then probably requests more too.
	if e := m.mean(namespace, owners.Workload); e.siblings > 0 {
		e.Amounts = e.atLeast(requests)
		return e
	}
	return estimate{Amounts: requests.orDefaults()}
}

// mean returns the mean use of an evenly spaced sample of an owner's pods.
func (m *Meter) mean(namespace, owner string) (e estimate) {
	if owner == "" {
		return e
	}
	pods := m.siblings.Lookup(algorithm.IndexKey{Name: namespace, Value: owner})
	for i := 0; i < len(pods); i += (len(pods) + sampleSize - 1) / sampleSize {
		if !isCurrent(m.view, pods[i].Timestamp.Time) || len(pods[i].Containers) == 0 {
			continue
		}
		for _, c := range pods[i].Containers {
			e.Amounts = e.plus(amountsIn(c.Usage))
		}
		e.siblings++
		e.until = engine.Earliest(e.until, expiry(pods[i].Timestamp.Time))
	}
	if e.siblings > 0 {
		e.CPU /= int64(e.siblings)
		e.Memory /= int64(e.siblings)
	}
	return e
}

// byOwner indexes PodMetrics by what [engine.Owners] may have for their pods. They have no ownerReferences, but they
// do have their pod's labels, and a controller names a pod after itself.
type byOwner struct{}

func (byOwner) Keys(pod *metricsv1.PodMetrics) []algorithm.IndexKey {
	controller := stem(pod.Name)
	other := labels.Set(pod.Labels).String()
	if pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey] != "" || pod.Labels[batchv1.JobCompletionIndexAnnotation] != "" {
		other = stem(controller)
	}
	return []algorithm.IndexKey{{Name: pod.Namespace, Value: controller}, {Name: pod.Namespace, Value: other}}
}

// stem returns a name without its last part.
func stem(name string) string { return name[:max(0, strings.LastIndexByte(name, '-'))] }
