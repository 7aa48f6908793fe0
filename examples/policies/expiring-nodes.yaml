# yaml-language-server: $schema=../../policy/policy.schema.json
#
# Keep new pods off the nodes that are about to be replaced, so that they are not evicted again
# within hours. This is for nodes that live for 720 hours, which is Karpenter's default expireAfter.
#
# An autoscaler takes a pod to fit on such a node, and adds none. So after relaxAfter, a
# pod that fits nowhere else is let on.
kind: Policy
extends: DefaultProvider
predicates:
  - name: NotAboutToExpire
    relaxAfter: 2m
    argument:
      cel:
        # A daemon pod has only one node.
        when: "!pod.metadata.ownerReferences.exists(owner, owner.kind == 'DaemonSet')"
        expression: node.age() < duration('696h')
        message: node(s) were in their last day
