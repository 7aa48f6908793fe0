package priorities

import (
	"context"
	"encoding/binary"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/berth-scheduler/berth/algorithm"
)

// ImageLocality favours the nodes that already hold the pod's images. An image
// counts by the share of nodes that hold it, so that pods do not pile onto the
// first node to pull it.
type ImageLocality struct{}

// The score rises from 0 at minImageBytes to the maximum at maxContainerBytes per container.
const (
	minImageBytes     = 23 << 20
	maxContainerBytes = 1000 << 20
)

// Describe implements [algorithm.Describer].
func (ImageLocality) Describe() algorithm.Description {
	return algorithm.Description{
		Names:   []string{"ImageLocalityPriority"},
		Summary: "nodes that hold the pod's images",
		Weight:  1,
		Plugin:  "ImageLocality",
	}
}

// Scorer implements [algorithm.Priority].
func (ImageLocality) Scorer(_ context.Context, p *algorithm.Pod, v *algorithm.View, feasible algorithm.NodeSet) (algorithm.Scorer, error) {
	type heldImage struct {
		holders algorithm.NodeSet
		bytes   int64
	}
	var images []heldImage
	holdingNone := feasible
	names, containers := imagesOf(p, v.Behaviour())
	maxBytes := int64(containers) * maxContainerBytes
	key := binary.AppendVarint(nil, maxBytes)
	for _, name := range names {
		if size, holders := v.Image(name); holders.Len() > 0 {
			bytes := int64(float64(size) * (float64(holders.Len()) / float64(v.All().Len())))
			images = append(images, heldImage{holders, bytes})
			holdingNone = holdingNone.Minus(holders)
			key = binary.AppendVarint(key, bytes)
			key = binary.AppendVarint(key, int64(len(name)))
			key = append(key, name...)
		}
	}
	if len(images) == 0 {
		return algorithm.Scorer{}, nil
	}
	return algorithm.Scorer{
		Score: func(n *algorithm.Node) int64 {
			var held int64
			for _, image := range images {
				if image.holders.Has(n) {
					held += image.bytes
				}
			}
			held = min(max(held, minImageBytes), maxBytes)
			return algorithm.MaxScore * (held - minImageBytes) / (maxBytes - minImageBytes)
		},
		Reads: algorithm.NodeObject(string(key)),
		Skip:  holdingNone,
	}, nil
}

// imagesOf returns the names of the pod's images, and the number of containers by which the score is scaled.
func imagesOf(p *algorithm.Pod, b algorithm.Behaviour) (names []string, containers int) {
	for _, list := range [...][]v1.Container{p.Spec.InitContainers, p.Spec.Containers} {
		for i := range list {
			names = append(names, withTag(list[i].Image))
		}
	}
	containers = len(names)
	for i := range p.Spec.Volumes {
		if image := p.Spec.Volumes[i].Image; image != nil && b.ScoresImageVolumes {
			names = append(names, withTag(image.Reference))
		}
	}
	if b.ImageVolumesCountAsContainers {
		containers = len(names)
	}
	return names, containers
}

func withTag(image string) string {
	if strings.LastIndex(image, ":") > strings.LastIndex(image, "/") {
		return image
	}
	return image + ":latest"
}
