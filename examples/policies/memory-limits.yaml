# yaml-language-server: $schema=../../policy/policy.schema.json
#
# The memory limits of a node's pods add up to at most 150% of its memory, so that pods
# which grow towards their limits are less likely to be killed.
#
# A container without a limit adds nothing, so give each namespace a LimitRange with a default.
kind: Policy
extends: DefaultProvider
predicates:
  - name: MemoryLimitCap
    argument:
      cel:
        # A daemon pod has only one node.
        when: |
          pod.limit('memory') > 0 &&
          !pod.metadata.ownerReferences.exists(owner, owner.kind == 'DaemonSet')
        expression: 100 * (node.limits('memory') + pod.limit('memory')) <= 150 * node.allocatable('memory')
        message: node(s) had too much memory promised in limits
