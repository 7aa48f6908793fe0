policy: ../tenant-pools.yaml
objects:
  - {apiVersion: v1, kind: Namespace, metadata: {name: red-shop, labels: {example.com/tenant: red}}}
nodes:
  - metadata: {name: red, labels: {example.com/tenant: red}}
  - metadata: {name: blue, labels: {example.com/tenant: blue}}
    status: {allocatable: {cpu: 64, memory: 256Gi}}
  - metadata: {name: shared}
    status: {allocatable: {cpu: 64, memory: 256Gi}}
cases:
  - name: a tenant's pod keeps to its pool
    pod:
      metadata: {name: web, namespace: red-shop}
    pass: [red]
    fail: {blue: TenantPool, shared: TenantPool}
  - name: other pods keep out of the pools
    pod:
      metadata: {name: web}
    pass: [shared]
    fail: {red: TenantPool, blue: TenantPool}
  - name: daemon pods go anywhere
    pod:
      metadata: {name: logs-a, ownerReferences: [{apiVersion: apps/v1, kind: DaemonSet, name: logs, uid: logs, controller: true}]}
    pass: [red, blue, shared]
