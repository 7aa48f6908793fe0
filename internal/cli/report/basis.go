package report

import (
	"slices"

	"github.com/berth-scheduler/berth/internal/input/inventory"
)

// A Basis is what a result rests on.
type Basis struct {
	Policy string `json:"policy"`
	Gaps   []Gap  `json:"incomplete,omitempty"`
}

// A Gap is something that a result leaves out.
type Gap = inventory.Gap

// AddGaps adds those that are new.
func (b *Basis) AddGaps(gaps []Gap) {
	for _, gap := range gaps {
		if !slices.Contains(b.Gaps, gap) {
			b.Gaps = append(b.Gaps, gap)
		}
	}
}
