# Two running pods, one in each rack, that each hold 60Gi of a GPU. Read this with -f, after cluster.yaml.
apiVersion: v1
kind: Pod
metadata: {namespace: ml, name: notebook-1, uid: notebook-1}
spec:
  nodeName: a1
  resourceClaims: [{name: gpu, resourceClaimName: notebook-1}]
  containers: [{name: main, image: "example.com/notebook:1", resources: {requests: {cpu: "2", memory: 8Gi}, claims: [{name: gpu}]}}]
status: {phase: Running}
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaim
metadata: {namespace: ml, name: notebook-1}
spec:
  devices:
    requests: [{name: gpu, exactly: {deviceClassName: gpu.example.com, capacity: {requests: {memory: 60Gi}}}}]
status:
  reservedFor: [{resource: pods, name: notebook-1, uid: notebook-1}]
  allocation:
    nodeSelector: {nodeSelectorTerms: [{matchFields: [{key: metadata.name, operator: In, values: [a1]}]}]}
    devices:
      results:
        - request: gpu
          driver: gpu.example.com
          pool: a1
          device: gpu-0
          shareID: 00000000-0000-4000-8000-000000000001
          consumedCapacity: {memory: 60Gi}
---
apiVersion: v1
kind: Pod
metadata: {namespace: ml, name: notebook-2, uid: notebook-2}
spec:
  nodeName: b1
  resourceClaims: [{name: gpu, resourceClaimName: notebook-2}]
  containers: [{name: main, image: "example.com/notebook:1", resources: {requests: {cpu: "2", memory: 8Gi}, claims: [{name: gpu}]}}]
status: {phase: Running}
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaim
metadata: {namespace: ml, name: notebook-2}
spec:
  devices:
    requests: [{name: gpu, exactly: {deviceClassName: gpu.example.com, capacity: {requests: {memory: 60Gi}}}}]
status:
  reservedFor: [{resource: pods, name: notebook-2, uid: notebook-2}]
  allocation:
    nodeSelector: {nodeSelectorTerms: [{matchFields: [{key: metadata.name, operator: In, values: [b1]}]}]}
    devices:
      results:
        - request: gpu
          driver: gpu.example.com
          pool: b1
          device: gpu-0
          shareID: 00000000-0000-4000-8000-000000000002
          consumedCapacity: {memory: 60Gi}
