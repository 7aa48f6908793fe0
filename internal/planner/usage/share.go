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

// NewShare takes the engine's figures.
func NewShare(name v1.ResourceName, u algorithm.Usage) Share {
	exact := func(amount int64) string { return algorithm.Request{Name: name, Amount: amount}.Quantity() }
	round := func(amount int64) string {
		switch text := exact(amount); {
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
	if u.Allocatable == 0 {
		return Share{exact(u.Requested), "0", 0, "none"}
	}
	percent := math.Round(1000*float64(u.Requested)/float64(u.Allocatable)) / 10
	return Share{exact(u.Requested), exact(u.Allocatable), percent, fmt.Sprintf("%.0f%% (%s of %s)", percent, round(u.Requested), round(u.Allocatable))}
}

func (s Share) String() string { return s.brief }
