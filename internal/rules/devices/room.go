package devices

import (
	"math"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/berth-scheduler/berth/algorithm"
)

// room is the [algorithm.Filter.Room] of a pod's claims. It gives the devices the benefit of every doubt.
func (p *podClaims) room(n *algorithm.Node) int64 {
	room, s := int64(math.MaxInt32), p.searcherFor(p.extendedOn(n))
	requests := s.requests
	for _, claim := range s.claims {
		for range requestSpecsOf(claim) {
			if metav1.IsControlledBy(claim, p.pod) && requests[0].needs > 0 { // other pods may share any other claim
				room = min(room, p.placesFor(requests[0], p.devicesOf(n))/requests[0].needs)
			}
			requests = requests[1:]
		}
	}
	return room
}

// placesFor counts how often a request for one device could be served.
func (p *podClaims) placesFor(r request, devices *nodeDevices) (places int64) {
	for s := range devices.slices() {
		selection, err := selectionOf(p.view, p.selectors, r.selectors, s)
		for i := range s.devices {
			if (err != nil || selection.of(i) != unselected) && !s.devices[i].taken {
				places += s.devices[i].places(r, ptr.Deref(s.Spec.Devices[i].AllowMultipleAllocations, false))
			}
		}
	}
	return places
}

func (d *device) places(r request, isShareable bool) int64 {
	if !isShareable {
		return 1
	}
	places := float64(math.MaxInt16)
	for _, c := range d.capacities {
		amount, isNamed := r.amounts[c.name]
		if !isNamed && !d.hasPolicy {
			amount = c.whole
		}
		if amount.Sign() > 0 {
			places = min(places, max(0, c.left.AsApproximateFloat64())/amount.AsApproximateFloat64()+1e-6)
		}
	}
	return int64(places)
}
