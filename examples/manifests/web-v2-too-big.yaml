# The same version with a request of 3 cpus. No node of examples/clusters/store.yaml has room for it.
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
        - {name: web, image: "example.com/web:2", resources: {requests: {cpu: "3", memory: 2Gi}}}
