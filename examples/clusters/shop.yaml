# Two zones of two racks, and a new node that has not been given a rack yet.
# Four pods of a Service and one batch job are waiting.
apiVersion: v1
kind: NodeList
items:
  - metadata:
      name: east-1
      labels: {topology.kubernetes.io/zone: east, rack: e1}
    status:
      allocatable: {cpu: "4", memory: 16Gi, pods: "110"}
  - metadata:
      name: east-2
      labels: {topology.kubernetes.io/zone: east, rack: e2}
    status:
      allocatable: {cpu: "4", memory: 16Gi, pods: "110"}
  - metadata:
      name: west-1
      labels: {topology.kubernetes.io/zone: west, rack: w1}
    status:
      allocatable: {cpu: "8", memory: 32Gi, pods: "110"}
  - metadata:
      name: west-2
      labels: {topology.kubernetes.io/zone: west, rack: w2}
    status:
      allocatable: {cpu: "6", memory: 32Gi, pods: "110"}
  - metadata:
      name: west-new
      labels: {topology.kubernetes.io/zone: west}
    status:
      allocatable: {cpu: "32", memory: 128Gi, pods: "110"}
---
apiVersion: v1
kind: Service
metadata: {namespace: shop, name: web}
spec:
  selector: {app: web}
  ports: [{port: 80}]
---
apiVersion: v1
kind: PodList
items:
  - metadata: {namespace: shop, name: web-1, labels: {app: web}}
    spec: &web
      schedulerName: berth
      containers:
        - name: web
          image: example.com/web:1
          resources:
            requests: {cpu: "1", memory: 1Gi}
  - metadata: {namespace: shop, name: web-2, labels: {app: web}}
    spec: *web
  - metadata: {namespace: shop, name: web-3, labels: {app: web}}
    spec: *web
  - metadata: {namespace: shop, name: web-4, labels: {app: web}}
    spec: *web
  - metadata: {namespace: shop, name: report}
    spec:
      schedulerName: berth
      containers:
        - name: report
          image: example.com/report:1
          resources:
            requests: {cpu: "12", memory: 8Gi}
