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

// This file handles CSI migration, by which in-tree volume plugins hand their volumes to CSI drivers.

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

// listsAsMigrated reports whether the CSINode, which may be nil, lists the plugin as migrated.
func listsAsMigrated(node *storagev1.CSINode, plugin string) bool {
	return node != nil && slices.Contains(strings.Split(node.Annotations[v1.MigratedPluginsAnnotationKey], ","), plugin)
}

// asCSI translates the volume of an in-tree plugin to the form that its CSI driver sees. Exactly one of pv and inline
// must be set. For any other volume it returns nil.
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
