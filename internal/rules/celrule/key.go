package celrule

import (
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
)

// appendValue appends a value to a cache key. Two values give the same bytes only if they are the same to every
// expression.
func appendValue(key []byte, value ref.Val) []byte {
	var content []byte
	switch v := value.(type) {
	case interface{ appendTo([]byte) []byte }:
		content = v.appendTo(nil)
	case *types.Optional:
		if v.HasValue() {
			content = appendValue(nil, v.GetValue())
		}
	case traits.Lister:
		for it := v.Iterator(); it.HasNext() == types.True; {
			content = appendValue(content, it.Next())
		}
	case traits.Mapper:
		var entries [][]byte
		for it := v.Iterator(); it.HasNext() == types.True; {
			name := it.Next()
			entries = append(entries, appendValue(appendValue(nil, name), v.Get(name)))
		}
		slices.SortFunc(entries, slices.Compare)
		content = slices.Concat(entries...)
	default:
		content = fmt.Append(nil, v.Value())
	}
	return appendText(appendText(key, value.Type().TypeName()), content)
}

func appendText[T string | []byte](key []byte, text T) []byte {
	return append(binary.AppendUvarint(key, uint64(len(text))), text...)
}
