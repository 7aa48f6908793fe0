# yaml-language-server: $schema=../../policy/policy.schema.json
#
# At most 70% of a workload on spot nodes, and at least one replica on demand.
#
# Replace karpenter.sh/capacity-type and its value with your provider's. A node without
# the label counts as on demand.
#
# - It needs standing on-demand room. An autoscaler cannot see this rule, so it takes a
#   pod that the rule holds back to fit, and adds no node. After relaxAfter the pod
#   goes to spot after all.
# - Scaling down moves the ratio, since the controller chooses which pods to delete.
#   So does losing a node. Later pods make up for it; running ones are never moved.
# - The share is kept for each revision too. Otherwise the old pods, which are about
#   to go, would count as a rollout's on-demand ones.
# - Of 1, 2 and 3 replicas, at most 0, 1 and 2 are on spot. For a higher minimum on
#   demand, raise the 1 in the first line after the ||.
kind: Policy
extends: DefaultProvider
predicates:
  - name: SpotShare
    relaxAfter: 2m
    argument:
      cel:
        # A daemon pod has only one node.
        when: "!pod.metadata.ownerReferences.exists(owner, owner.kind == 'DaemonSet')"
        expression: |
          node.metadata.labels[?'karpenter.sh/capacity-type'].orValue('') != 'spot' ||
          siblings.count() - siblings.countIn(node, 'karpenter.sh/capacity-type') >= 1 &&
          100 * (siblings.countIn(node, 'karpenter.sh/capacity-type') + 1) <= 70 * (siblings.count() + 1) &&
          100 * (peers.countIn(node, 'karpenter.sh/capacity-type') + 1) <= 70 * (peers.count() + 1)
        message: node(s) would put too much of the workload on spot
priorities:
  # Without this, 70% would be allowed but seldom reached.
  - name: PreferSpot
    weight: 5
    argument:
      cel:
        expression: "node.metadata.labels[?'karpenter.sh/capacity-type'].orValue('') == 'spot' ? 100 : 0"
