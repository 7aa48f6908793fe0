policy: ../gpu-packing.yaml
nodes:
  - metadata: {name: used}
    status: {allocatable: {cpu: 32, memory: 256Gi, nvidia.com/gpu: 4}}
  - metadata: {name: empty}
    status: {allocatable: {cpu: 32, memory: 256Gi, nvidia.com/gpu: 4}}
pods:
  - metadata: {name: server-1}
    spec: {nodeName: used, containers: [{name: main, resources: {requests: {cpu: 4}, limits: {nvidia.com/gpu: 1}}}]}
cases:
  - name: a small pod goes beside another, which keeps a whole node free
    pod:
      metadata: {name: server-2}
      spec: {containers: [{name: main, resources: {requests: {cpu: 4}, limits: {nvidia.com/gpu: 1}}}]}
    win: used
  - name: a pod does not take the cpu that a node's other GPUs need
    pod:
      metadata: {name: decoder}
      spec: {containers: [{name: main, resources: {requests: {cpu: 26}, limits: {nvidia.com/gpu: 1}}}]}
    pass: [used]
    win: empty
  - name: a pod without a GPU prefers a small node without GPUs, if it would strand some
    nodes:
      - metadata: {name: plain}
        status: {allocatable: {cpu: 24, memory: 32Gi}}
    pod:
      metadata: {name: build}
      spec: {containers: [{name: main, resources: {requests: {cpu: 24}}}]}
    pass: [used, empty]
    win: plain
