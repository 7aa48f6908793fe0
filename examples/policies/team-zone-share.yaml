# yaml-language-server: $schema=../../policy/policy.schema.json
#
# A team may request only its share of each zone's cores, so that it cannot crowd the others
# out of one zone. A ResourceQuota can limit only the total. Annotate the team's namespace:
#
#   example.com/cores-per-zone: "200"
#
# A node that has no zone is refused to that namespace's pods. For a team with several namespaces,
# label its pods, and count pods('*', 'team=' + pod.metadata.labels.team) instead.
kind: Policy
extends: DefaultProvider
variables:
  - name: zone
    expression: "'topology.kubernetes.io/zone'"
  - name: share
    expression: namespaceObject.metadata.annotations[?'example.com/cores-per-zone']
predicates:
  - name: TeamZoneShare
    argument:
      cel:
        when: |
          variables.share.hasValue() &&
          !pod.metadata.ownerReferences.exists(owner, owner.kind == 'DaemonSet')
        expression: |
          variables.zone in node.metadata.labels &&
          pods('').requestedIn(node, variables.zone, 'cpu') + pod.request('cpu') <= 1000 * int(variables.share.value())
        message: node(s) were in a zone where the team has used up its share
