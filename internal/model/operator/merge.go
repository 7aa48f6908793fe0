package operator

import (
	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
)

// mergeFunction declares merge(base, patch), since operators let users patch the objects that they make.
func mergeFunction() cel.EnvOption {
	return cel.Function("merge", cel.Overload("berth_merge", []*cel.Type{cel.DynType, cel.DynType}, cel.DynType, cel.BinaryBinding(merge)))
}

// merge joins two maps, key by key. Of any other two values, it takes the patch.
func merge(base, patch ref.Val) ref.Val {
	baseMap, baseIsMap := base.(traits.Mapper)
	patchMap, patchIsMap := patch.(traits.Mapper)
	if !baseIsMap || !patchIsMap {
		return patch
	}
	merged := map[ref.Val]ref.Val{}
	for _, from := range []traits.Mapper{baseMap, patchMap} {
		for it := from.Iterator(); it.HasNext() == types.True; {
			key := it.Next()
			merged[key] = merge(merged[key], from.Get(key))
		}
	}
	return types.NewRefValMap(types.DefaultTypeAdapter, merged)
}
