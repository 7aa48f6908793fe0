package reload

import (
	"context"
	"encoding/json"
	"fmt"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
)

// A ConfigMap is a [Source] in the cluster. An RBAC rule that is limited to its name by resourceNames is enough.
type ConfigMap struct {
	Client          kubernetes.Interface
	Namespace, Name string

	uid types.UID // when it was last read
}

func (c *ConfigMap) String() string { return "ConfigMap " + c.Namespace + "/" + c.Name }

// Object implements [Source].
func (c *ConfigMap) Object() *v1.ObjectReference {
	return &v1.ObjectReference{APIVersion: "v1", Kind: "ConfigMap", Namespace: c.Namespace, Name: c.Name, UID: c.uid}
}

// Read implements [Source]. It returns a manifest with only the data, so that a change of metadata causes no reload.
func (c *ConfigMap) Read(ctx context.Context) ([]byte, error) {
	found, err := c.Client.CoreV1().ConfigMaps(c.Namespace).Get(ctx, c.Name, metav1.GetOptions{})
	if err != nil {
		return nil, fmt.Errorf("cannot read the Policy in %s: %w", c, err)
	}
	c.uid = found.UID
	return json.Marshal(v1.ConfigMap{TypeMeta: metav1.TypeMeta{Kind: "ConfigMap"}, Data: found.Data})
}

// Watch implements [Source].
func (c *ConfigMap) Watch(ctx context.Context, changed func()) {
	byName := fields.OneTermEqualSelector(metav1.ObjectNameField, c.Name)
	lw := cache.NewListWatchFromClient(c.Client.CoreV1().RESTClient(), "configmaps", c.Namespace, byName)
	_, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: lw,
		ObjectType:    &v1.ConfigMap{},
		Handler: cache.ResourceEventHandlerFuncs{
			AddFunc:    func(any) { changed() },
			UpdateFunc: func(_, _ any) { changed() },
			DeleteFunc: func(any) { changed() },
		},
	})
	informer.RunWithContext(ctx)
}
