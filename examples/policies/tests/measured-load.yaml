policy: ../measured-load.yaml
now: 2030-01-01T12:00:00Z
nodes:
  - metadata: {name: hot}
    status: {allocatable: {cpu: 64, memory: 256Gi}}
  - metadata: {name: warm}
    status: {allocatable: {cpu: 16, memory: 64Gi}}
  - metadata: {name: idle}
objects:
  - apiVersion: metrics.k8s.io/v1beta1
    kind: NodeMetrics
    metadata: {name: hot}
    timestamp: 2030-01-01T11:59:30Z
    usage: {cpu: 60, memory: 20Gi}
  - apiVersion: metrics.k8s.io/v1beta1
    kind: NodeMetrics
    metadata: {name: warm}
    timestamp: 2030-01-01T11:59:30Z
    usage: {cpu: 10, memory: 40Gi}
  - apiVersion: metrics.k8s.io/v1beta1
    kind: NodeMetrics
    metadata: {name: idle}
    timestamp: 2030-01-01T11:59:30Z
    usage: {cpu: 200m, memory: 1Gi}
cases:
  - name: a busy node is refused, although nothing is requested of it
    pod:
      metadata: {name: web}
      spec: {containers: [{name: main, resources: {requests: {cpu: 1, memory: 1Gi}}}]}
    pass: [warm]
    fail: {hot: NodeUsageBelow}
    win: idle
  - name: a pod that does not show in the metrics yet is counted
    pods:
      - metadata: {name: new}
        spec: {nodeName: idle, containers: [{name: main, resources: {requests: {cpu: 6}}}]}
        status: {phase: Pending}
    pod:
      metadata: {name: web}
      spec: {containers: [{name: main, resources: {requests: {cpu: 1}}}]}
    fail: {idle: NodeUsageBelow}
  - name: requests stand in for metrics that are too old
    now: 2030-01-01T12:05:00Z
    pod:
      metadata: {name: web}
    pass: [hot, warm, idle]
