package usage

import (
	"fmt"
	"math"

	v1 "k8s.io/api/core/v1"

	"github.com/berth-scheduler/berth/algorithm"
)

// A Share is how much of a resource has been requested.
type Share struct {
	Requested   string  `json:"requested"`
	Allocatable string  `json:"allocatable"`
	Percent     float64 `json:"percent"`

	brief string
}

// NewShare formats the usage of a resource.
func NewShare(name v1.ResourceName, u algorithm.Usage) Share {
	share := Share{Requested: exact(name, u.Requested), Allocatable: "0", brief: "none"}
	if u.Allocatable != 0 {
		share.Allocatable = exact(name, u.Allocatable)
		share.Percent = math.Round(1000*float64(u.Requested)/float64(u.Allocatable)) / 10
		share.brief = fmt.Sprintf("%.0f%% (%s of %s)", share.Percent, rounded(name, u.Requested), rounded(name, u.Allocatable))
	}
	return share
}

func exact(name v1.ResourceName, amount int64) string {
	return algorithm.Request{Name: name, Amount: amount}.Quantity()
}

// rounded formats an amount briefly enough for a table.
func rounded(name v1.ResourceName, amount int64) string {
	text := exact(name, amount)
	switch {
	case name == v1.ResourceCPU && amount >= 100_000:
		return fmt.Sprint(amount / 1000)
	case name == v1.ResourceCPU:
		return text
	case amount < 1<<20:
		return fmt.Sprint(amount)
	case amount >= 1<<40:
		return fmt.Sprintf("%.1fTi", float64(amount)/(1<<40))
	case amount >= 1<<30 && len(text) > len("1000Mi"):
		return fmt.Sprintf("%.1fGi", float64(amount)/(1<<30))
	default:
		return text
	}
}

// String returns a summary such as "50% (2 of 4)".
func (s Share) String() string { return s.brief }
