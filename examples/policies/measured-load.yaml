# yaml-language-server: $schema=../../policy/policy.schema.json
#
# Place pods by what nodes really use, as well as by what is requested of them. It needs
# metrics-server, or something else that serves metrics.k8s.io.
#
# An autoscaler goes by requests, and adds no node for a pod that only NodeUsageBelow refuses.
# So after relaxAfter, such a pod goes to the least used node. Remove that line for a hard limit.
kind: Policy
extends: DefaultProvider
predicates:
  - name: NodeUsageBelow
    relaxAfter: 10m
    argument:
      usageBelow: {cpu: 80, memory: 90}
priorities:
  - name: LeastUsedPriority
    weight: 3
