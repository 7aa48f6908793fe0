# A training job whose four workers each need a whole GPU. They must start together, and in one rack.
apiVersion: scheduling.x-k8s.io/v1alpha1
kind: PodGroup
metadata:
  namespace: ml
  name: train
  annotations: {berth/topology-key: rack}
spec:
  minMember: 4
---
apiVersion: batch/v1
kind: Job
metadata: {namespace: ml, name: train}
spec:
  completionMode: Indexed
  completions: 4
  parallelism: 4
  template:
    metadata:
      labels: {scheduling.x-k8s.io/pod-group: train}
    spec:
      schedulerName: berth
      restartPolicy: Never
      resourceClaims: [{name: gpu, resourceClaimTemplateName: whole-gpu}]
      containers:
        - name: worker
          image: example.com/train:1
          resources: {requests: {cpu: "8", memory: 64Gi}, claims: [{name: gpu}]}
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata: {namespace: ml, name: whole-gpu}
spec:
  spec:
    devices:
      requests:
        - name: gpu
          exactly: {deviceClassName: gpu.example.com}
