policy: ../max-per-node-and-zone.yaml
nodes:
  - metadata: {name: east-1, labels: {topology.kubernetes.io/zone: east}}
    status: {allocatable: {cpu: 64, memory: 256Gi}}
  - metadata: {name: east-2, labels: {topology.kubernetes.io/zone: east}}
    status: {allocatable: {cpu: 64, memory: 256Gi}}
  - metadata: {name: west-1, labels: {topology.kubernetes.io/zone: west}}
pods:
  - {metadata: {name: web-1, labels: {app: web}}, spec: {nodeName: east-1}}
  - {metadata: {name: web-2, labels: {app: web}}, spec: {nodeName: east-1}}
cases:
  - name: a full zone is refused
    pod:
      metadata: {name: web-3, labels: {app: web}, annotations: {example.com/max-per-zone: "2"}}
    pass: [west-1]
    fail: {east-1: MaxPerZone, east-2: MaxPerZone}
  - name: a full node is refused
    pod:
      metadata: {name: web-3, labels: {app: web}, annotations: {example.com/max-per-node: "2"}}
    pass: [east-2, west-1]
    fail: {east-1: MaxPerNode}
  - name: a pod without the annotations has no limit
    pod:
      metadata: {name: web-3, labels: {app: web}}
    pass: [east-1, east-2, west-1]
