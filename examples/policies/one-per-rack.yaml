# yaml-language-server: $schema=../../policy/policy.schema.json
#
# At most one pod of a workload in each rack, for the pods with the label app=web.
# docs/guides/first-rule.md explains it line by line.
#
# Old and new pods of a rollout count together, so a rollout needs a spare rack.
extends: DefaultProvider
predicates:
  - name: OnePerRack
    argument:
      cel:
        when: pod.metadata.labels[?'app'].orValue('') == 'web'
        expression: "'rack' in node.metadata.labels && peers.countIn(node, 'rack') == 0"
        message: node(s) were not in a free rack
