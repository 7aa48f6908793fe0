# yaml-language-server: $schema=../../policy/policy.schema.json
#
# Keep GPU nodes for the pods that use a GPU, with no taints or tolerations to manage.
#
# A node counts once its device plugin has reported a GPU. After relaxAfter, a pod that
# fits nowhere else is let on: an autoscaler takes it to fit there, and adds no node.
kind: Policy
extends: DefaultProvider
predicates:
  - name: GPUNodesForGPUPods
    relaxAfter: 10m
    argument:
      cel:
        when: |
          pod.request('nvidia.com/gpu') == 0 && !has(pod.spec.resourceClaims) &&
          !pod.metadata.ownerReferences.exists(owner, owner.kind == 'DaemonSet')
        expression: node.allocatable('nvidia.com/gpu') == 0
        message: node(s) were kept for GPU pods
