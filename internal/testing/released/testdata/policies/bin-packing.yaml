# yaml-language-server: $schema=../../policy/policy.schema.json
#
# Fill nodes before starting on empty ones, so that an autoscaler can remove those.
#
# The provider has MostRequestedPriority in place of LeastRequestedPriority. At this weight
# it outweighs the default spreading of replicas, so give the workloads that must be
# spread a DoNotSchedule constraint.
kind: Policy
extends: ClusterAutoscalerProvider
priorities:
  - name: MostRequestedPriority
    weight: 20
