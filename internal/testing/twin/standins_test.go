package twin_test

import (
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/component-helpers/storage/volume"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// runKubelets does what the kubelets have to do now, and reports whether there was anything.
// It also stands in for the pod collector, which takes a minute to delete the pods of a deleted node.
func (w *world) runKubelets() (acted bool) {
	pods, nodes := w.pods(), sets.New(w.nodeStore.ListKeys()...)
	for _, pod := range pods {
		switch {
		case pod.Spec.NodeName == "" || w.lost.Has(pod.Spec.NodeName):
			continue
		case pod.DeletionTimestamp != nil || !nodes.Has(pod.Spec.NodeName):
			w.end(pod.DeepCopy())
		case hasStarted(pod) && isReady(pod) != w.crashes(pod):
			continue
		case w.waitsForVolume(pod, pods):
			continue
		default:
			w.start(pod.DeepCopy())
		}
		acted = true
	}
	return acted
}

// waitsForVolume reports whether a pod that has started on another node holds one of the pod's claims, which are all ReadWriteOnce.
func (w *world) waitsForVolume(pod *v1.Pod, pods []*v1.Pod) bool {
	return slices.ContainsFunc(pods, func(other *v1.Pod) bool {
		isHolder := w.started.Has(other.UID) && other.Spec.NodeName != pod.Spec.NodeName
		return isHolder && claimsOf(other).Intersection(claimsOf(pod)).Len() > 0
	})
}

func (w *world) crashes(pod *v1.Pod) bool {
	return imageOf(pod) == crashImage || w.crashing.Has(pod.UID)
}

func (w *world) start(pod *v1.Pod) {
	if w.newPodsCrash && !w.started.Has(pod.UID) {
		w.crashing.Insert(pod.UID)
	}
	w.started.Insert(pod.UID)
	status := v1.ContainerStatus{Name: "main", Image: imageOf(pod), Ready: !w.crashes(pod)}
	if status.Ready {
		status.State.Running = &v1.ContainerStateRunning{StartedAt: longAgo()}
	} else {
		status.RestartCount, status.State.Waiting = 5, &v1.ContainerStateWaiting{Reason: "CrashLoopBackOff"}
	}
	pod.Status.Phase, pod.Status.StartTime, pod.Status.ContainerStatuses = v1.PodRunning, new(longAgo()), []v1.ContainerStatus{status}
	setReady(pod, status.Ready)
	w.checkWrite(w.generic.Status().Update(w.t.Context(), pod))
}

func (w *world) end(pod *v1.Pod) {
	if pod.Status.Phase != v1.PodFailed {
		killed := v1.ContainerState{Terminated: &v1.ContainerStateTerminated{ExitCode: 143, FinishedAt: longAgo()}}
		pod.Status.Phase, pod.Status.ContainerStatuses = v1.PodFailed, []v1.ContainerStatus{{Name: "main", Image: imageOf(pod), State: killed}}
		setReady(pod, false)
		w.checkWrite(w.generic.Status().Update(w.t.Context(), pod))
		return
	}
	if grace := pod.DeletionGracePeriodSeconds; grace == nil || *grace > 0 {
		w.checkWrite(w.generic.Delete(w.t.Context(), pod, client.GracePeriodSeconds(0), client.Preconditions{UID: &pod.UID}))
	}
}

func setReady(pod *v1.Pod, ready bool) {
	condition := v1.PodCondition{Type: v1.PodReady, Status: v1.ConditionFalse, LastTransitionTime: longAgo()}
	if ready {
		condition.Status = v1.ConditionTrue
	}
	pod.Status.Conditions = slices.DeleteFunc(pod.Status.Conditions, func(c v1.PodCondition) bool { return c.Type == v1.PodReady })
	pod.Status.Conditions = append(pod.Status.Conditions, condition)
}

// longAgo dates what happens to pods, so that a Job's backoff has passed by the time that its controller sees a failure.
func longAgo() metav1.Time { return metav1.NewTime(time.Now().Add(-time.Hour)) }

// runProvisioner makes a volume in the zone of each node that the scheduler has chosen for a claim. It reports whether any is unbound.
func (w *world) runProvisioner() (acted bool) {
	for _, claim := range stored[*v1.PersistentVolumeClaim](w.claimStore) {
		chosen, ok, err := w.nodeStore.GetByKey(claim.Annotations[volume.AnnSelectedNode])
		w.check(err)
		if !ok || claim.Status.Phase == v1.ClaimBound {
			continue
		}
		acted = true
		if !w.provisioned.Has(claim.UID) {
			w.provisioned.Insert(claim.UID)
			w.create(newVolume(claim, chosen.(*v1.Node).Labels[v1.LabelTopologyZone]))
		}
	}
	return acted
}

func newVolume(claim *v1.PersistentVolumeClaim, zone string) *v1.PersistentVolume {
	name := "pvc-" + string(claim.UID)
	inZone := []v1.NodeSelectorRequirement{{Key: v1.LabelTopologyZone, Operator: v1.NodeSelectorOpIn, Values: []string{zone}}}
	reach := &v1.NodeSelector{NodeSelectorTerms: []v1.NodeSelectorTerm{{MatchExpressions: inZone}}}
	return &v1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: v1.PersistentVolumeSpec{
		StorageClassName:       storageClass,
		Capacity:               claim.Spec.Resources.Requests,
		AccessModes:            claim.Spec.AccessModes,
		ClaimRef:               &v1.ObjectReference{Namespace: claim.Namespace, Name: claim.Name, UID: claim.UID},
		PersistentVolumeSource: v1.PersistentVolumeSource{CSI: &v1.CSIPersistentVolumeSource{Driver: driver, VolumeHandle: name}},
		NodeAffinity:           &v1.VolumeNodeAffinity{Required: reach},
	}}
}

func claimsOf(pod *v1.Pod) sets.Set[string] {
	claims := sets.New[string]()
	for _, v := range pod.Spec.Volumes {
		if v.PersistentVolumeClaim != nil {
			claims.Insert(v.PersistentVolumeClaim.ClaimName)
		}
	}
	return claims
}
