package scheduler

import (
	"cmp"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/scheduler/binding"
	. "github.com/berth-scheduler/berth/internal/testing/fixture"
)

var (
	unmade = Claim("c", "made", "1Gi")
	made   = BoundClaim("c", "v")
)

// startProvisioning starts with a pod that fills the one node, and waits for its volume.
func (api *server) startProvisioning(more ...Object) {
	api.start(append([]Object{Node("a"), Class("made", Driver), unmade, whole("db").Mounts("c")}, more...)...)
}

func TestAPodThatWaitsForItsVolumeKeepsItsRoomAndHoldsUpNobody(t *testing.T) {
	scenario(t, func(api *server) {
		api.startProvisioning(Pod("small"), whole("big"))
		api.want("small", "a")
		api.pass(5 * time.Minute)
		api.want("db", "")
		api.want("big", "Unschedulable: 0/1 nodes are available: 1 Insufficient cpu.")
		api.create(made, Volume("v", "made", "1Gi", "a"))
		api.pass(time.Second)
		api.want("db", "a")
	})
}

func TestAFailedPreBindFreesEverythingAndIsTriedAgain(t *testing.T) {
	for why, fail := range map[string]func(*server){
		"the binding of the claim c was called off":           func(api *server) { api.create(unmade) },
		"the claim c got a volume that the node cannot reach": func(api *server) { api.create(made, Volume("v", "made", "1Gi", "b")) },
		"the claim c was deleted":                             func(api *server) { api.s.Delete(unmade.Object()) },
		"the node was deleted":                                func(api *server) { api.s.Delete(Node("a").Object()) },
		"they were not ready within 10m0s":                    func(api *server) { api.pass(10 * time.Minute) },
	} {
		t.Run(why, func(t *testing.T) {
			scenario(t, func(api *server) {
				api.startProvisioning()
				fail(api)
				api.pass(900 * time.Millisecond)
				api.want("db", "SchedulerError: preparing volumes and devices on node a: "+why)
				equal(t, "pods in the cluster", api.s.cluster.Size().Pods, 0)

				api.s.Delete(Node("a").Object())
				api.create(Node("b"), unmade)
				api.pass(2 * time.Second)
				api.create(made, Volume("v", "made", "1Gi", "b"))
				api.pass(time.Second)
				api.want("db", "b")
				equal(t, "writes", api.seen().writes, []string{"db", "-db", "db"})
			})
		})
	}
}

func TestARefusedWriteFreesTheVolumeForAnotherPod(t *testing.T) {
	scenario(t, func(api *server) {
		api.onWrite = func(call int) error { return first(1, call, errRefused) }
		api.start(Node("a"), Class("local", ""), Volume("v", "local", "1Gi", "a"),
			Claim("c", "local", "1Gi"), Claim("d", "local", "1Gi"), Pod("p").Mounts("c"))
		api.create(Pod("q").Mounts("d"))
		api.pass(2 * time.Second)
		equal(t, "writes", api.seen().writes, []string{"p", "q", "-p"})
	})
}

func TestADeviceWhoseWriteIsInDoubtGoesToNobodyElseUntilThatCannotLand(t *testing.T) {
	for name, tc := range map[string]struct {
		later error
		fate  func(*server)
	}{
		"the pod is deleted": {errBroken, func(api *server) { api.remove("p") }},
		"a repeat is refused": {errRefused, func(api *server) {
			api.pass(1500 * time.Millisecond)
			api.want("p", "SchedulerError: preparing volumes and devices on node a: "+errRefused.Error())
			api.remove("p")
		}},
		"the server never recovers": {errBroken, func(api *server) {
			api.want("p", "SchedulerError: "+errBroken.Error())
			api.pass(api.s.config.BindTimeout + 3500*time.Millisecond)
			equal(api.t, "pods that hold room", api.s.cluster.Size().Pods, 0)
			api.remove("p")
		}},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(api *server) {
				api.onWrite = func(call int) error {
					if api.pod("p") == nil {
						return nil
					}
					return cmp.Or(first(1, call, errBroken), tc.later)
				}
				api.start(Node("a"), GPUs(), Devices("a", 1), DeviceClaim("c", 1), DeviceClaim("d", 1), Pod("p").Uses("c"), Pod("q").Uses("d"))
				tc.fate(api)
				api.pass(binding.LandingLimit - 2*time.Second)
				api.want("q", "Unschedulable: 0/1 nodes are available: 1 cannot allocate all claims.")
				api.pass(3 * time.Second)
				api.want("q", "a")
			})
		})
	}
}

func TestNobodyIsEvictedForAClaimThatIsAboutToMove(t *testing.T) {
	scenario(t, func(api *server) {
		api.onBind = func(call int, _ string) error { return first(1, call, errRefused) }
		api.start(Node("a"), GPUs(), Devices("a", 1), DeviceClaim("c", 1), whole("p").Priority(1).Uses("c"))
		api.create(whole("low").On("a"), Node("b"), Devices("b", 1))
		api.pass(3 * time.Second)
		api.want("p", "b")
		equal(api.t, "evictions and writes", append(api.seen().evictions, api.seen().writes...), []string{"p", "-p", "p"})
	})
}

func TestAClaimAllocatedOutOfReachIsAllocatedAfresh(t *testing.T) {
	scenario(t, func(api *server) {
		api.onBind = func(call int, _ string) error { return first(1, call, errRefused) }
		api.start(Node("a"), GPUs(), Devices("a", 1), DeviceClaim("c", 1), Pod("p").Uses("c"))
		api.create(Node("a").Taint("t", v1.TaintEffectNoSchedule), Node("b"), Devices("b", 1))
		api.pass(3 * time.Second)
		api.want("p", "b")
		api.s.cluster.Inspect(func(v *algorithm.View) {
			equal(t, "pool", algorithm.Get[*resourcev1.ResourceClaim](v, "default", "c").Status.Allocation.Devices.Results[0].Pool, "b")
		})
	})
}

func TestAPodWaitsSilentlyUntilItsClaimIsMade(t *testing.T) {
	scenario(t, func(api *server) {
		api.profile().ReplicasAlike = true
		api.start(Node("a"), Pod("p").With(func(p *v1.Pod) {
			p.Spec.ResourceClaims = []v1.PodResourceClaim{{Name: "c", ResourceClaimTemplateName: new("t")}}
		}))
		api.pass(time.Second)
		equal(t, "patches and events", api.seen().patches+len(api.seen().events), 0)
		api.edit("p", func(p *v1.Pod) { p.Status.ResourceClaimStatuses = []v1.PodResourceClaimStatus{{Name: "c"}} })
		api.want("p", "a")
	})
}

func TestAVictimThatIsNotBoundYetJustStartsAgain(t *testing.T) {
	scenario(t, func(api *server) {
		api.startProvisioning()
		api.create(whole("urgent").Priority(1))
		api.pass(2 * time.Second)
		api.want("urgent", "a")
		api.want("db", "Unschedulable: 0/1 nodes are available: 1 Insufficient cpu.")
		equal(t, "evictions", api.seen().evictions, nil)
	})
}

func TestAPodIsNominatedWhileItWaitsForItsVolume(t *testing.T) {
	scenario(t, func(api *server) {
		nominated := func() string { api.seen(); return api.pod("db").Status.NominatedNodeName }
		api.startProvisioning()
		equal(t, "nomination", nominated(), "a")
		api.want("db", "")
		for _, backoff := range []time.Duration{time.Second, 2 * time.Second} { // the second time, the pod's condition is no news
			api.create(unmade)
			api.pass(900 * time.Millisecond)
			equal(t, "nomination after a failure", nominated(), "")
			api.pass(backoff)
			equal(t, "nomination at the next attempt", nominated(), "a")
		}
	})
}

func TestAPodThatNeedNotWaitIsNotNominated(t *testing.T) {
	scenario(t, func(api *server) {
		api.start(Node("a"), GPUs(), Devices("a", 1), DeviceClaim("c", 1), Pod("p").Uses("c"))
		api.want("p", "a")
		equal(t, "patches", api.seen().patches, 0)
	})
}

func TestAPodWithAClaimLeftFromAnEarlierAttemptDoesNotShareAReplicasRejection(t *testing.T) {
	scenario(t, func(api *server) {
		api.profile().ReplicasAlike = true
		replica := Pod("").Requests("example.com/gpu=1")
		api.create(Node("a"), Devices("a", 1),
			GPUs().With(func(c *resourcev1.DeviceClass) { c.Spec.ExtendedResourceName = new("example.com/gpu") }),
			replica.Named("first"), replica.Named("second"))
		left := Must(api.s.cluster.Place(t.Context(), api.profile(), api.pod("second"), 0)).Reserved[0]
		api.start(Plain(left))
		api.pass(time.Second)
		equal(t, "bindings", len(api.seen().binds), 1)
	})
}

func TestABindingInDoubtIsNotRepeatedOnceTheClaimHasGone(t *testing.T) {
	scenario(t, func(api *server) {
		api.onBind = func(call int, _ string) error { return first(1, call, errBroken) }
		api.start(Node("a"), made, Volume("v", "", "1Gi", "a"), whole("db").Mounts("c"))
		api.s.Delete(made.Build())
		api.create(whole("next"))
		api.pass(59 * time.Second)
		api.want("next", full) // the first Binding may still land
		api.pass(5 * time.Second)
		equal(t, "binds", api.seen().binds, []string{"db>a", "next>a"})
	})
}
