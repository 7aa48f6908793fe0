package apiclient

import (
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/testing/fixture"
)

func TestAVolumeWhoseWriteWasInDoubtIsReadAgain(t *testing.T) {
	free := fixture.Volume("v", "", "1Gi", "").With(func(pv *v1.PersistentVolume) { pv.ResourceVersion = "1" })
	taken := free.With(func(pv *v1.PersistentVolume) {
		pv.ResourceVersion, pv.Spec.ClaimRef = "2", &v1.ObjectReference{Name: "c"}
	}).Build()
	cluster := fixture.Cluster(free)
	reserved := []metav1.Object{taken, fixture.Claim("gone", "", "1Gi").Build()}
	if err := New(fake.NewClientset(taken), cluster, "berth").Reread(t.Context(), reserved); err != nil {
		t.Fatal(err)
	}
	cluster.Inspect(func(v *algorithm.View) {
		if algorithm.Get[*v1.PersistentVolume](v, "", "v").Spec.ClaimRef == nil {
			t.Error("the volume still looks free, although the write has landed")
		}
	})
}
