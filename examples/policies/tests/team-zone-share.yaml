policy: ../team-zone-share.yaml
objects:
  - {apiVersion: v1, kind: Namespace, metadata: {name: search, annotations: {example.com/cores-per-zone: "10"}}}
nodes:
  - metadata: {name: east-1, labels: {topology.kubernetes.io/zone: east}}
    status: {allocatable: {cpu: 64, memory: 256Gi}}
  - metadata: {name: east-2, labels: {topology.kubernetes.io/zone: east}}
    status: {allocatable: {cpu: 64, memory: 256Gi}}
  - metadata: {name: west-1, labels: {topology.kubernetes.io/zone: west}}
pods:
  - metadata: {name: indexer, namespace: search}
    spec: {nodeName: east-1, containers: [{name: main, resources: {requests: {cpu: 8}}}]}
cases:
  - name: a zone is closed once the share would be passed
    pod:
      metadata: {name: query, namespace: search}
      spec: {containers: [{name: main, resources: {requests: {cpu: 3}}}]}
    pass: [west-1]
    fail: {east-1: TeamZoneShare, east-2: TeamZoneShare}
  - name: the rest of the share can be used
    pod:
      metadata: {name: query, namespace: search}
      spec: {containers: [{name: main, resources: {requests: {cpu: 2}}}]}
    pass: [east-1, east-2, west-1]
  - name: a namespace without a share has no limit
    pod:
      metadata: {name: batch}
      spec: {containers: [{name: main, resources: {requests: {cpu: 30}}}]}
    pass: [east-1, east-2]
