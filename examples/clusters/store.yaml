# Two zones that run a web tier, a database and a log agent. One node is cordoned,
# one is kept for GPUs, and a report is waiting.
apiVersion: v1
kind: NodeList
items:
  - metadata: {name: east-1, labels: {kubernetes.io/hostname: east-1, topology.kubernetes.io/zone: east}}
    status: &general
      allocatable: {cpu: "4", memory: 16Gi, pods: "110"}
      conditions: &ready [{type: Ready, status: "True"}]
  - metadata: {name: east-2, labels: {kubernetes.io/hostname: east-2, topology.kubernetes.io/zone: east}}
    status: *general
  - metadata: {name: west-1, labels: {kubernetes.io/hostname: west-1, topology.kubernetes.io/zone: west}}
    status: *general
  - metadata: {name: west-2, labels: {kubernetes.io/hostname: west-2, topology.kubernetes.io/zone: west}}
    spec: {unschedulable: true}
    status: *general
  - metadata: {name: west-gpu, labels: {kubernetes.io/hostname: west-gpu, topology.kubernetes.io/zone: west}}
    spec:
      taints: [{key: dedicated, value: gpu, effect: NoSchedule}]
    status:
      allocatable: {cpu: "8", memory: 32Gi, pods: "110", example.com/gpu: "2"}
      conditions: *ready
---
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
        - {name: web, image: "example.com/web:1", resources: {requests: {cpu: "1", memory: 2Gi}}}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {namespace: store, name: logs}
spec:
  selector: {matchLabels: {app: logs}}
  template:
    metadata: {labels: {app: logs}}
    spec:
      containers:
        - {name: logs, image: "example.com/logs:1", resources: {requests: {cpu: 250m, memory: 256Mi}}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {namespace: store, name: db}
spec: {minAvailable: 1, selector: {matchLabels: {app: db}}}
---
apiVersion: v1
kind: PodList
items:
  - metadata: &web-pod
      namespace: store
      name: web-7d4b9-a
      labels: {app: web, pod-template-hash: 7d4b9}
      ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: web-7d4b9, uid: "1", controller: true}]
    spec: &web-spec
      nodeName: east-1
      containers:
        - {name: web, image: "example.com/web:1", resources: {requests: {cpu: "1", memory: 2Gi}}}
  - {metadata: {<<: *web-pod, name: web-7d4b9-b}, spec: {<<: *web-spec, nodeName: east-2}}
  - {metadata: {<<: *web-pod, name: web-7d4b9-c}, spec: {<<: *web-spec, nodeName: west-1}}
  - {metadata: {<<: *web-pod, name: web-7d4b9-d}, spec: {<<: *web-spec, nodeName: west-1}}

  - metadata: &logs-pod
      namespace: store
      name: logs-a
      labels: {app: logs}
      ownerReferences: [{apiVersion: apps/v1, kind: DaemonSet, name: logs, uid: "2", controller: true}]
    spec: &logs-spec
      nodeName: east-1
      containers:
        - {name: logs, image: "example.com/logs:1", resources: {requests: {cpu: 250m, memory: 256Mi}}}
  - {metadata: {<<: *logs-pod, name: logs-b}, spec: {<<: *logs-spec, nodeName: east-2}}
  - {metadata: {<<: *logs-pod, name: logs-c}, spec: {<<: *logs-spec, nodeName: west-1}}

  - metadata:
      namespace: store
      name: db-0
      labels: {app: db}
      ownerReferences: [{apiVersion: apps/v1, kind: StatefulSet, name: db, uid: "3", controller: true}]
    spec:
      nodeName: east-1
      containers:
        - {name: db, image: "example.com/db:1", resources: {requests: {cpu: "2", memory: 8Gi}}}
  - metadata: {namespace: store, name: debug}
    spec:
      nodeName: east-1
      containers: [{name: shell, image: "example.com/shell:1"}]
  - metadata: {namespace: store, name: report}
    spec:
      containers:
        - {name: report, image: "example.com/report:1", resources: {requests: {cpu: "3", memory: 4Gi}}}
