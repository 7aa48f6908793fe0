policy: ../bin-packing.yaml
nodes:
  - metadata: {name: half-full}
  - metadata: {name: empty}
pods:
  - metadata: {name: db}
    spec: {nodeName: half-full, containers: [{name: main, resources: {requests: {cpu: 4, memory: 16Gi}}}]}
cases:
  - name: the fuller node wins
    pod:
      metadata: {name: web}
      spec: {containers: [{name: main, resources: {requests: {cpu: 1, memory: 4Gi}}}]}
    win: half-full
