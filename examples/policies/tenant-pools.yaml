# yaml-language-server: $schema=../../policy/policy.schema.json
#
# Each tenant's pods run on that tenant's nodes, and nobody else's do. Give the tenant's
# namespaces and nodes the label example.com/tenant. Namespaces without it share the nodes without it.
#
# Tenants must not be allowed to edit their namespace's labels. A pod that sets spec.nodeName,
# or names another scheduler, is not held to any Policy, so forbid those at admission.
kind: Policy
extends: DefaultProvider
variables:
  - name: tenant
    expression: namespaceObject.metadata.labels[?'example.com/tenant'].orValue('')
predicates:
  - name: TenantPool
    argument:
      cel:
        # Daemon pods belong on every node.
        when: "!pod.metadata.ownerReferences.exists(owner, owner.kind == 'DaemonSet')"
        expression: node.metadata.labels[?'example.com/tenant'].orValue('') == variables.tenant
        message: node(s) were not in the tenant's pool
