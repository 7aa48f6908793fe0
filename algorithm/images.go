package algorithm

import (
	"slices"

	v1 "k8s.io/api/core/v1"
)

// imageIndex lists, for each image name, the sizes that nodes report for it.
type imageIndex map[string][]imageSize

type imageSize struct {
	bytes   int64
	holders int
}

// Image returns the size of the image with exactly this name, and the number of
// nodes that hold it. Where nodes disagree on the size, the largest counts.
func (v *View) Image(name string) (bytes int64, holders int) {
	for _, size := range v.cluster.images[name] {
		bytes, holders = max(bytes, size.bytes), holders+size.holders
	}
	return bytes, holders
}

// add counts a node's images in (sign +1) or out (-1).
func (index imageIndex) add(node *v1.Node, sign int) {
	seen := make(map[string]bool, 2*len(node.Status.Images))
	for _, image := range node.Status.Images {
		for _, name := range image.Names {
			if !seen[name] {
				seen[name] = true
				index.addHolder(name, image.SizeBytes, sign)
			}
		}
	}
}

func (index imageIndex) addHolder(name string, bytes int64, sign int) {
	sizes := index[name]
	i := slices.IndexFunc(sizes, func(s imageSize) bool { return s.bytes == bytes })
	if i < 0 {
		index[name] = append(sizes, imageSize{bytes, sign})
	} else if sizes[i].holders += sign; sizes[i].holders == 0 {
		removeFrom(index, name, sizes[i])
	}
}
