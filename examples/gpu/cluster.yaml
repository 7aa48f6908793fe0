# Four nodes in two racks. Each node has two GPUs of 80Gi, which pods can share.
apiVersion: v1
kind: NodeList
items:
  - metadata: {name: a1, labels: {rack: a}}
    status: &status
      allocatable: {cpu: "32", memory: 256Gi, pods: "110"}
      conditions: [{type: Ready, status: "True"}]
  - {metadata: {name: a2, labels: {rack: a}}, status: *status}
  - {metadata: {name: b1, labels: {rack: b}}, status: *status}
  - {metadata: {name: b2, labels: {rack: b}}, status: *status}
---
# In a real cluster, the GPUs' driver brings the DeviceClass and publishes the ResourceSlices.
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata: {name: gpu.example.com}
spec:
  selectors: [{cel: {expression: device.driver == "gpu.example.com"}}]
---
apiVersion: resource.k8s.io/v1
kind: ResourceSliceList
items:
  - metadata: {name: a1}
    spec:
      driver: gpu.example.com
      nodeName: a1
      pool: {name: a1, generation: 1, resourceSliceCount: 1}
      devices: &devices
        - {name: gpu-0, allowMultipleAllocations: true, capacity: {memory: {value: 80Gi}}}
        - {name: gpu-1, allowMultipleAllocations: true, capacity: {memory: {value: 80Gi}}}
  - metadata: {name: a2}
    spec: {driver: gpu.example.com, nodeName: a2, pool: {name: a2, generation: 1, resourceSliceCount: 1}, devices: *devices}
  - metadata: {name: b1}
    spec: {driver: gpu.example.com, nodeName: b1, pool: {name: b1, generation: 1, resourceSliceCount: 1}, devices: *devices}
  - metadata: {name: b2}
    spec: {driver: gpu.example.com, nodeName: b2, pool: {name: b2, generation: 1, resourceSliceCount: 1}, devices: *devices}
---
apiVersion: v1
kind: Namespace
metadata: {name: ml}
