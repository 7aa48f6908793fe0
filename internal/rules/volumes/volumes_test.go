package volumes_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/storage/volume"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/rules/volumes"
	. "github.com/berth-scheduler/berth/internal/testing/fixture"
)

const fits = "fits"

// A row has what a rule says of the nodes a and b, or a part of it.
type row struct {
	pod     PodBuilder
	objects []Object
	a, b    string
}

func of(objects ...Object) []Object { return objects }

func check(t *testing.T, rule algorithm.Predicate, common []Object, rows map[string]row) {
	t.Helper()
	for name, tc := range rows {
		t.Run(name, func(t *testing.T) {
			got := Verdicts(t, rule, tc.pod, slices.Concat(of(Node("a").Zone("x"), Node("b").Zone("y")), common, tc.objects)...)
			if !strings.Contains(got[0], tc.a) || !strings.Contains(got[1], tc.b) {
				t.Errorf("got %q, want %q and %q", got, tc.a, tc.b)
			}
		})
	}
}

func ebs(id string) v1.VolumeSource {
	return v1.VolumeSource{AWSElasticBlockStore: &v1.AWSElasticBlockStoreVolumeSource{VolumeID: id, ReadOnly: true}}
}

func TestPodsDoNotShareWhatOnlyOneCanUse(t *testing.T) {
	gce := func(readOnly bool) PodBuilder {
		return Pod("p").Volume("d", v1.VolumeSource{GCEPersistentDisk: &v1.GCEPersistentDiskVolumeSource{PDName: "x", ReadOnly: readOnly}})
	}
	rbd := func(monitors ...string) PodBuilder {
		return Pod("p").Volume("d", v1.VolumeSource{RBD: &v1.RBDVolumeSource{CephMonitors: monitors, RBDImage: "x"}})
	}
	once := BoundClaim("once", "v").With(func(c *v1.PersistentVolumeClaim) { c.Spec.AccessModes[0] = v1.ReadWriteOncePod })
	const taken, inUse = "no available disk: the disk of the volume d is held by default/q", "ReadWriteOncePod access mode already in-use"
	check(t, volumes.Conflicts{}, of(once, BoundClaim("many", "w")), map[string]row{
		"both read":            {gce(true), of(gce(true).Named("q").On("a")), fits, fits},
		"one writes":           {gce(true), of(gce(false).Named("q").On("a")), taken, fits},
		"EBS, even to read":    {Pod("p").Volume("d", ebs("x")), of(Pod("q").Volume("e", ebs("x")).On("a")), taken, fits},
		"RBD by its monitors":  {rbd("1", "2"), of(rbd("2").Named("q").On("a"), rbd("3").Named("r").On("b")), taken, fits},
		"a claim for one pod":  {Pod("p").Mounts("once"), of(Pod("q").Mounts("once").On("a")), inUse, inUse},
		"its namesake":         {Pod("p").Mounts("once"), of(Pod("q").In("lab").Mounts("once").On("a")), fits, fits},
		"a claim for one node": {Pod("p").Mounts("many"), of(Pod("q").Mounts("many").On("a")), fits, fits},
		"a missing claim":      {Pod("p").Mounts("none"), nil, `never persistentvolumeclaim "none" not found`, "never"},
	})
}

func TestAttachLimits(t *testing.T) {
	const over = "node(s) exceed max volume count"
	p, holder := Pod("p").Mounts("new"), Pod("q").Mounts("old").On("a")
	detaching := Plain(&storagev1.VolumeAttachment{ObjectMeta: metav1.ObjectMeta{Name: "x"}, Spec: storagev1.VolumeAttachmentSpec{
		NodeName: "a", Source: storagev1.VolumeAttachmentSource{PersistentVolumeName: new("v-old")},
	}})
	insisting := Plain(&storagev1.CSIDriver{
		ObjectMeta: metav1.ObjectMeta{Name: Driver},
		Spec:       storagev1.CSIDriverSpec{PreventPodSchedulingIfMissing: new(true)},
	})
	common := of(CSINode("a", Driver, 1), Class("made", Driver), Claim("unbound", "made", "1Gi"),
		BoundClaim("old", "v-old"), Volume("v-old", "", "1Gi", ""), BoundClaim("new", "v-new"), Volume("v-new", "", "1Gi", ""))
	check(t, volumes.AttachLimits{}, common, map[string]row{
		"room for one":                     {p, nil, fits, fits},
		"no limit before the CSINode":      {p, of(holder, holder.Named("r").On("b")), over + ": example.com can attach 1", fits},
		"pods placed before it then count": {p, of(holder.On("b"), CSINode("b", Driver, 1)), fits, over},
		"a shared volume counts once":      {Pod("p").Mounts("old"), of(holder, detaching), fits, fits},
		"so does one whose pod comes back": {Pod("p").Mounts("old"), of(detaching), fits, fits},
		"a volume still detaching counts":  {p, of(detaching), over, fits},
		"an unbound claim counts":          {Pod("p").Mounts("unbound"), of(holder), over, fits},
		"a built-in disk counts for CSI": {
			Pod("p").Volume("d", ebs("vol-1")),
			of(CSINode("b", "ebs.csi.aws.com", 1), Pod("q").Volume("d", ebs("vol-2")).On("b")),
			fits,
			over,
		},
		"a driver that insists on being in": {p, of(insisting), fits, "never node(s) didn't have a CSI driver"},
	})

	migrated := CSINode("b", "ebs.csi.aws.com", 9).With(func(n *storagev1.CSINode) {
		n.Annotations = map[string]string{v1.MigratedPluginsAnnotationKey: string(volumes.EBS)}
	})
	disk := func(id, node string) PodBuilder { return Pod(id+node).Volume("d", ebs(id)).On(node) }
	check(t, volumes.ClassicLimit{Cloud: volumes.EBS, Default: 1}, nil, map[string]row{
		"distinct disks count": {disk("1", ""), of(disk("2", "a"), disk("1", "b")), over, fits},
		"the node's own limit wins": {
			disk("1", ""), of(disk("2", "a"), disk("2", "b"), Node("b").Has("attachable-volumes-aws-ebs=2")), over, fits,
		},
		"a migrated node is CSI's": {disk("1", ""), of(disk("2", "a"), disk("2", "b"), migrated), over, fits},
		"a claim of the plugin": {
			Pod("p").Mounts("c"), of(disk("2", "a"), Class("ebs", string(volumes.EBS)), Claim("c", "ebs", "1Gi")), over,
			fits,
		},
	})
}

func TestVolumesKeepPodsInTheirZones(t *testing.T) {
	in := func(labels string) []Object {
		return of(Volume("v", "", "1Gi", "").With(func(pv *v1.PersistentVolume) { pv.Labels = Labels(labels) }))
	}
	const elsewhere = "never node(s) had no available volume zone"
	p := Pod("p").Mounts("c")
	check(t, volumes.Zones{}, of(BoundClaim("c", "v")), map[string]row{
		"one zone":             {p, in(v1.LabelTopologyZone + "=x"), fits, elsewhere},
		"a list, by beta key":  {p, in(v1.LabelFailureDomainBetaZone + "=y__z"), elsewhere, fits},
		"a node with no zones": {p, append(in(v1.LabelTopologyZone+"=z"), Node("b")), elsewhere, fits},
		"a missing volume":     {p, nil, `persistentvolume "v" not found`, "never"},
	})
}

func TestClaimsGetVolumesThatTheNodeCanReach(t *testing.T) {
	const none = "never node(s) didn't find available persistent volumes to bind"
	p, local, made := Pod("p").Mounts("c"), Claim("c", "local", "2Gi"), Claim("c", "made", "2Gi")
	prebound := Volume("mine", "local", "9Gi", "b").With(func(pv *v1.PersistentVolume) {
		pv.Spec.ClaimRef = &v1.ObjectReference{Namespace: "default", Name: "c"}
	})
	tracking := Plain(&storagev1.CSIDriver{
		ObjectMeta: metav1.ObjectMeta{Name: Driver},
		Spec:       storagev1.CSIDriverSpec{StorageCapacity: new(true)},
	})
	room := func(zone, size string) Object {
		return Plain(&storagev1.CSIStorageCapacity{
			ObjectMeta: metav1.ObjectMeta{Name: zone}, StorageClassName: "made",
			NodeTopology: Selector(v1.LabelTopologyZone + "=" + zone), Capacity: new(resource.MustParse(size)),
		})
	}
	inZoneY := Class("made", Driver).With(func(c *storagev1.StorageClass) {
		inY := []v1.TopologySelectorLabelRequirement{{Key: v1.LabelTopologyZone, Values: []string{"y"}}}
		c.AllowedTopologies = []v1.TopologySelectorTerm{{}, {MatchLabelExpressions: inY}}
	})
	scratch := Pod("p").Volume("tmp", v1.VolumeSource{Ephemeral: &v1.EphemeralVolumeSource{}})
	check(t, volumes.Binding{}, of(Class("local", ""), Class("made", Driver)), map[string]row{
		"a bound volume": {
			p,
			of(BoundClaim("c", "v"), Volume("v", "", "1Gi", "b")),
			"didn't match PersistentVolume's node affinity: for the claim c",
			fits,
		},
		"a volume large enough": {p, of(local, Volume("small", "local", "1Gi", "a"), Volume("large", "local", "2Gi", "b")), none, fits},
		"no volume twice": {
			p.Mounts("d"),
			of(local, Claim("d", "local", "1Gi"), Volume("one", "local", "2Gi", "a b"), Volume("two", "local", "2Gi", "b")),
			none,
			fits,
		},
		"a prebound volume or none": {p, of(local, prebound, Volume("free", "local", "2Gi", "")), none, fits},
		"allowed topologies":        {p, of(made, inZoneY), none, fits},
		"storage capacity":          {p, of(made, tracking, room("x", "1Gi"), room("y", "2Gi")), "did not have enough free storage", fits},
		"a node chosen already": {
			p,
			of(made.With(func(c *v1.PersistentVolumeClaim) { c.Annotations = map[string]string{volume.AnnSelectedNode: "b"} })),
			none,
			fits,
		},
		"a claim bound by others": {p, of(Claim("c", "missing", "1Gi")), "unbound immediate", "never"},
		"a claim being deleted": {
			p,
			of(made.With(func(c *v1.PersistentVolumeClaim) { c.DeletionTimestamp = &metav1.Time{} })),
			`"c" is being deleted`,
			"never",
		},
		"an ephemeral claim to come": {scratch, nil, `to create the persistentvolumeclaim "p-tmp"`, "never"},
		"another's ephemeral claim":  {scratch, of(Claim("p-tmp", "made", "1Gi")), "pod is not owner", "never"},
	})
}

func TestReservedVolumesGoToNobodyElseUntilReleased(t *testing.T) {
	c := Cluster(Node("a"), Class("local", ""), Volume("large", "local", "9Gi", "a"), Volume("small", "local", "1Gi", "a"),
		Claim("c0", "local", "1Gi"), Claim("c1", "local", "1Gi"), Claim("c2", "local", "1Gi"))
	profile := &algorithm.Profile{Predicates: []algorithm.NamedPredicate{{Name: "rule", Predicate: volumes.Binding{}}}}
	var got []string
	place := func(claim string) (release func()) {
		pod := Pod(fmt.Sprint("p", len(got))).Mounts(claim).Build()
		placement, err := c.Place(t.Context(), profile, pod, 0)
		got = append(got, fmt.Sprint(err))
		if placement.Node != "" {
			got[len(got)-1] = placement.Reserved[0].GetName()
		}
		c.Reserve(algorithm.IDOf(pod), placement.Reserved)
		return func() { c.Release(algorithm.IDOf(pod), placement.Reserved) }
	}
	first, sharer := place("c0"), place("c0")
	place("c1")
	first()
	place("c2")
	sharer()
	place("c2")
	if diff := cmp.Diff([]string{"small", "small", "large", "<nil>", "small"}, got); diff != "" {
		t.Errorf("volumes (-want +got):\n%s", diff)
	}
}
