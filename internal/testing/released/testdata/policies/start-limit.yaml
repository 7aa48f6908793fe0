# yaml-language-server: $schema=../../policy/policy.schema.json
#
# At most three pods starting at once on a node, so that a new node is not swamped
# with image pulls and warm-ups.
#
# A pod is starting until its containers run and have passed their startup probes. One
# that never gets there keeps its place, which is why the rule is relaxed in the end.
# In berth simulate no pod ever starts, so each node takes three.
kind: Policy
extends: DefaultProvider
predicates:
  - name: StartLimit
    relaxAfter: 5m
    argument:
      cel:
        # Other pods may be waiting for a node's daemon pods.
        when: "!pod.metadata.ownerReferences.exists(owner, owner.kind == 'DaemonSet')"
        expression: node.starting() < 3
        message: node(s) had too many pods starting
