# yaml-language-server: $schema=../../policy/policy.schema.json
#
# At most N pods of a workload on a node, or in a zone. A pod opts in with annotations:
#
#   example.com/max-per-node: "2"
#   example.com/max-per-zone: "5"
#
# Old and new pods of a rollout count together, so leave room for its surge, or set
# maxUnavailable. A node that has no zone is refused to a pod with the second annotation.
kind: Policy
extends: DefaultProvider
predicates:
  - name: MaxPerNode
    argument:
      cel:
        when: "'example.com/max-per-node' in pod.metadata.annotations"
        expression: peers.countOn(node) < int(pod.metadata.annotations['example.com/max-per-node'])
        message: node(s) had enough pods of the workload
  - name: MaxPerZone
    argument:
      cel:
        when: "'example.com/max-per-zone' in pod.metadata.annotations"
        expression: |
          'topology.kubernetes.io/zone' in node.metadata.labels &&
          peers.countIn(node, 'topology.kubernetes.io/zone') < int(pod.metadata.annotations['example.com/max-per-zone'])
        message: node(s) had no zone, or one with enough pods of the workload
