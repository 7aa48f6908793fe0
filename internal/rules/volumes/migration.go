package volumes

import (
	"slices"
	"strings"

	"github.com/go-logr/logr"
	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	translation "k8s.io/csi-translation-lib"
	"k8s.io/csi-translation-lib/plugins"
)

// The plugins that were built into Kubernetes now hand their volumes to CSI drivers.

// hasLimit reports whether a plugin's volumes count towards its CSI driver's limit on the node.
func hasLimit(plugin string, node *storagev1.CSINode) bool {
	switch plugin {
	case plugins.AWSEBSInTreePluginName, plugins.GCEPDInTreePluginName, plugins.AzureDiskInTreePluginName, plugins.CinderInTreePluginName:
		return true
	case plugins.PortworxVolumePluginName:
		return listsAsMigrated(node, plugin)
	}
	return false
}

// listsAsMigrated takes nil for a node that has no CSINode.
func listsAsMigrated(node *storagev1.CSINode, plugin string) bool {
	return node != nil && slices.Contains(strings.Split(node.Annotations[v1.MigratedPluginsAnnotationKey], ","), plugin)
}

// asCSI returns a built-in plugin's volume, of which one of pv and inline is set,
// as its CSI driver sees it. For other volumes it returns nil.
func asCSI(pv *v1.PersistentVolume, inline *v1.Volume) (translated *v1.PersistentVolume, plugin string) {
	translator := translation.New()
	if pv != nil && !translator.IsPVMigratable(pv) || inline != nil && !translator.IsInlineMigratable(inline) {
		return nil, ""
	}
	// A volume that cannot be translated cannot be mounted either, on any node.
	plugin, _ = translator.GetInTreePluginNameFromSpec(pv, inline)
	if pv != nil {
		translated, _ = translator.TranslateInTreePVToCSI(logr.Discard(), pv)
	} else {
		translated, _ = translator.TranslateInTreeInlineVolumeToCSI(logr.Discard(), inline, "")
	}
	return translated, plugin
}
