# A new version of the web tier of examples/clusters/store.yaml. The cluster has room for it.
apiVersion: apps/v1
kind: Deployment
metadata: {namespace: store, name: web}
spec:
  replicas: 4
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers:
        - {name: web, image: "example.com/web:2", resources: {requests: {cpu: 500m, memory: 2Gi}}}
