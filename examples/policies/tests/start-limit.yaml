policy: ../start-limit.yaml
nodes:
  - metadata: {name: swamped}
    status: {allocatable: {cpu: 64, memory: 256Gi}}
  - metadata: {name: calm}
    status: {allocatable: {cpu: 1, memory: 2Gi}}
pods:
  - {metadata: {name: a}, spec: {nodeName: swamped}, status: {phase: Pending}}
  - {metadata: {name: b}, spec: {nodeName: swamped}, status: {phase: Pending}}
  - {metadata: {name: c}, spec: {nodeName: swamped}, status: {phase: Pending}}
cases:
  - name: a fourth pod must not start
    pod:
      metadata: {name: d}
    pass: [calm]
    fail: {swamped: StartLimit}
  - name: it can once another is running
    pods:
      - {metadata: {name: a}, spec: {nodeName: swamped}, status: {phase: Running}}
    pod:
      metadata: {name: d}
    pass: [calm, swamped]
