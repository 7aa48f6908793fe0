# A node for each of two teams, a small node that anyone may use, and a pending pod of the red team.
apiVersion: v1
kind: NodeList
items:
  - metadata: {name: blue-1, labels: {team: blue}}
    status:
      allocatable: {cpu: "16", memory: 64Gi, pods: "110"}
  - metadata: {name: red-1, labels: {team: red}}
    status:
      allocatable: {cpu: "8", memory: 32Gi, pods: "110"}
  - metadata: {name: shared-1}
    status:
      allocatable: {cpu: "4", memory: 16Gi, pods: "110"}
---
apiVersion: v1
kind: Pod
metadata: {namespace: red, name: api, labels: {team: red}}
spec:
  containers:
    - {name: api, image: "example.com/api:1", resources: {requests: {cpu: "2", memory: 4Gi}}}
