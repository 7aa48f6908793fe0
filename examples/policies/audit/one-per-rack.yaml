# yaml-language-server: $schema=../../../policy/policy.schema.json
#
# The rule of ../one-per-rack.yaml in audit mode. It refuses nothing, and reports
# each placement that it would have refused.
kind: Policy
extends: DefaultProvider
predicates:
  - name: OnePerRack
    mode: audit
    argument:
      cel:
        when: pod.metadata.labels[?'app'].orValue('') == 'web'
        expression: "'rack' in node.metadata.labels && peers.countIn(node, 'rack') == 0"
        message: node(s) were not in a free rack
