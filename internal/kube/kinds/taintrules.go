package kinds

import (
	"context"
	"encoding/json"

	resourcev1 "k8s.io/api/resource/v1"
	resourcev1alpha3 "k8s.io/api/resource/v1alpha3"
	resourcev1beta2 "k8s.io/api/resource/v1beta2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"github.com/berth-scheduler/berth/internal/kube"
)

// deviceTaintRules reads them in the newest version that the server has, and gives them in v1.
func deviceTaintRules(client kubernetes.Interface) *cache.ListWatch {
	newest := func(ctx context.Context) (*cache.ListWatch, error) {
		version, err := kube.ServedVersion(ctx, client, "devicetaintrules", deviceTaintRuleVersions()...)
		switch version {
		case resourcev1beta2.SchemeGroupVersion.String():
			return kube.ListWatch(client.ResourceV1beta2().DeviceTaintRules(), ""), nil
		case resourcev1alpha3.SchemeGroupVersion.String():
			return kube.ListWatch(client.ResourceV1alpha3().DeviceTaintRules(), ""), nil
		}
		return kube.ListWatch(client.ResourceV1().DeviceTaintRules(), ""), err
	}
	return &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			source, err := newest(ctx)
			if err != nil {
				return nil, err
			}
			list, err := source.ListWithContext(ctx, options)
			if err != nil {
				return nil, err
			}
			return convert(list, &resourcev1.DeviceTaintRuleList{}), nil
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			source, err := newest(ctx)
			if err != nil {
				return nil, err
			}
			events, err := source.WatchWithContext(ctx, options)
			if err != nil {
				return nil, err
			}
			return watch.Filter(events, func(e watch.Event) (watch.Event, bool) {
				if e.Type != watch.Error {
					e.Object = convert(e.Object, &resourcev1.DeviceTaintRule{})
				}
				return e, true
			}), nil
		},
	}
}

// convert is for two versions whose JSON is the same, and so cannot fail.
func convert(from, to runtime.Object) runtime.Object {
	text, _ := json.Marshal(from)
	_ = json.Unmarshal(text, to)
	return to
}

// deviceTaintRuleVersions returns the versions that servers have had that kind in, newest first.
func deviceTaintRuleVersions() []string {
	return []string{
		resourcev1.SchemeGroupVersion.String(), resourcev1beta2.SchemeGroupVersion.String(), resourcev1alpha3.SchemeGroupVersion.String(),
	}
}
