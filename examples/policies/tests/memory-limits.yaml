policy: ../memory-limits.yaml
nodes:
  - metadata: {name: promised}
    status: {allocatable: {cpu: 64, memory: 100Gi}}
  - metadata: {name: empty}
    status: {allocatable: {cpu: 2, memory: 8Gi}}
pods:
  - metadata: {name: cache}
    spec:
      nodeName: promised
      containers: [{name: main, resources: {requests: {memory: 1Gi}, limits: {memory: 140Gi}}}]
cases:
  - name: a limit that would pass 150% is refused
    pod:
      metadata: {name: web}
      spec: {containers: [{name: main, resources: {requests: {memory: 1Gi}, limits: {memory: 11Gi}}}]}
    pass: [empty]
    fail: {promised: MemoryLimitCap}
  - name: exactly 150% is allowed
    pod:
      metadata: {name: web}
      spec: {containers: [{name: main, resources: {requests: {memory: 1Gi}, limits: {memory: 10Gi}}}]}
    pass: [empty, promised]
