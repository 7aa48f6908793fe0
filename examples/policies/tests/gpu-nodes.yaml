policy: ../gpu-nodes.yaml
nodes:
  - metadata: {name: gpu}
    status: {allocatable: {cpu: 64, memory: 256Gi, nvidia.com/gpu: 4}}
  - metadata: {name: plain}
cases:
  - name: a plain pod keeps off GPU nodes
    pod:
      metadata: {name: web}
    pass: [plain]
    fail: {gpu: GPUNodesForGPUPods}
  - name: a GPU pod goes there
    pod:
      metadata: {name: trainer}
      spec: {containers: [{name: main, resources: {limits: {nvidia.com/gpu: 1}}}]}
    pass: [gpu]
  - name: so does a daemon pod
    pod:
      metadata: {name: logs-a, ownerReferences: [{apiVersion: apps/v1, kind: DaemonSet, name: logs, uid: logs, controller: true}]}
    pass: [gpu]
