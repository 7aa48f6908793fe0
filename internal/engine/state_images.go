package engine

import "slices"

// imageIndex has each image name that some node reports.
type imageIndex map[string]*heldImage

type heldImage struct {
	holders NodeSet
	sizes   []imageSize
}

type imageSize struct {
	bytes   int64
	holders int
}

// Image returns the size of the image with exactly this name, and the nodes
// that hold it. Where they disagree on the size, the largest counts.
func (v *View) Image(name string) (bytes int64, holders NodeSet) {
	image := v.cluster.images[name]
	if image == nil {
		return 0, NodeSet{}
	}
	for _, size := range image.sizes {
		bytes = max(bytes, size.bytes)
	}
	return bytes, image.holders
}

// add records a node's images. If the node lists a name twice, the first size is used.
func (index imageIndex) add(n *Node) {
	for _, reported := range n.Status.Images {
		for _, name := range reported.Names {
			image := index[name]
			if image == nil {
				image = &heldImage{}
				index[name] = image
			}
			if !image.holders.Has(n) {
				image.holders.add(n.slot)
				image.count(reported.SizeBytes, +1)
			}
		}
	}
}

func (index imageIndex) remove(n *Node) {
	for _, reported := range n.Status.Images {
		for _, name := range reported.Names {
			if image := index[name]; image != nil && image.holders.Has(n) {
				image.holders.remove(n.slot)
				image.count(reported.SizeBytes, -1)
				if len(image.sizes) == 0 {
					delete(index, name)
				}
			}
		}
	}
}

func (image *heldImage) count(bytes int64, sign int) {
	i := slices.IndexFunc(image.sizes, func(s imageSize) bool { return s.bytes == bytes })
	if i < 0 {
		image.sizes = append(image.sizes, imageSize{bytes, sign})
		return
	}
	image.sizes[i].holders += sign
	if image.sizes[i].holders == 0 {
		image.sizes = slices.Delete(image.sizes, i, i+1)
	}
}
