# Two model servers. A pod of chat takes 50Gi of a GPU's memory, and a pod of embed takes 30Gi.
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata: {namespace: ml, name: gpu-50gi}
spec:
  spec:
    devices:
      requests:
        - name: gpu
          exactly: {deviceClassName: gpu.example.com, capacity: {requests: {memory: 50Gi}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {namespace: ml, name: chat}
spec:
  replicas: 2
  selector: {matchLabels: {app: chat}}
  template:
    metadata: {labels: {app: chat}}
    spec:
      schedulerName: berth
      resourceClaims: [{name: gpu, resourceClaimTemplateName: gpu-50gi}]
      containers:
        - name: server
          image: example.com/chat:1
          resources: {requests: {cpu: "2", memory: 8Gi}, claims: [{name: gpu}]}
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata: {namespace: ml, name: gpu-30gi}
spec:
  spec:
    devices:
      requests:
        - name: gpu
          exactly: {deviceClassName: gpu.example.com, capacity: {requests: {memory: 30Gi}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {namespace: ml, name: embed}
spec:
  replicas: 2
  selector: {matchLabels: {app: embed}}
  template:
    metadata: {labels: {app: embed}}
    spec:
      schedulerName: berth
      resourceClaims: [{name: gpu, resourceClaimTemplateName: gpu-30gi}]
      containers:
        - name: server
          image: example.com/embed:1
          resources: {requests: {cpu: "2", memory: 8Gi}, claims: [{name: gpu}]}
