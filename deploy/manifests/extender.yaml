# Made from the chart by "make generate".
---
# Source: berth/templates/quota.yaml
# Some clusters, GKE's among them, admit pods of this priority outside kube-system only under a quota.
apiVersion: v1
kind: ResourceQuota
metadata:
  name: berth
  namespace: "berth-system"
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/instance: "berth"
spec:
  hard: {pods: 1G} # no limit, since it counts other pods of the class too
  scopeSelector:
    matchExpressions:
    - {scopeName: PriorityClass, operator: In, values: [system-cluster-critical]}

---
# Source: berth/templates/budget.yaml
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: berth
  namespace: "berth-system"
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/instance: "berth"
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: berth
      app.kubernetes.io/instance: "berth"

---
# Source: berth/templates/rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: berth
  namespace: "berth-system"
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/instance: "berth"
---
# Source: berth/templates/configmap.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: berth
  namespace: "berth-system"
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/instance: "berth"
data:
  policy.cfg: |
    {
      "kind": "Policy",
      "apiVersion": "v1",
      "extends": "DefaultProvider",
      "predicates": [
        {"name": "OneZonePerService", "argument": {"serviceAffinity": {"labels": ["topology.kubernetes.io/zone"]}}},
        {"name": "HasRack", "argument": {"labelsPresence": {"labels": ["rack"], "presence": true}}}
      ],
      "priorities": [
        {"name": "RackSpread", "weight": 5, "argument": {"serviceAntiAffinity": {"label": "rack"}}}
      ]
    }
  kube-scheduler.yaml: |
    apiVersion: kubescheduler.config.k8s.io/v1
    kind: KubeSchedulerConfiguration
    profiles:
    - schedulerName: "berth"
    leaderElection:
      resourceName: berth
      resourceNamespace: "berth-system"
    percentageOfNodesToScore: 100 # the Policy could refuse all of a sample
    extenders:
    - urlPrefix: http://127.0.0.1:8888
      filterVerb: filter
      prioritizeVerb: prioritize
      preemptVerb: preempt
      weight: 20
      nodeCacheCapable: true
      ignorable: false

---
# Source: berth/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: berth.berth-system.kube-scheduler
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/instance: "berth"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:kube-scheduler"}
subjects:
- {kind: ServiceAccount, name: berth, namespace: "berth-system"}
---
# Source: berth/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: berth.berth-system.volume-scheduler
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/instance: "berth"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:volume-scheduler"}
subjects:
- {kind: ServiceAccount, name: berth, namespace: "berth-system"}

---
# Source: berth/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: berth
  namespace: "berth-system"
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/instance: "berth"
rules:
- {apiGroups: [""], resources: [configmaps], resourceNames: [berth], verbs: [get, list, watch]}
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]} # which no name can narrow
- {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [berth], verbs: [get, update]}
---
# Source: berth/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: berth
  namespace: "berth-system"
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/instance: "berth"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: berth}
subjects:
- {kind: ServiceAccount, name: berth, namespace: "berth-system"}
---
# Source: berth/templates/deployment.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: berth
  namespace: "berth-system"
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/instance: "berth"
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1} # a replica that lacks a right is not ready, and replaces none
  selector:
    matchLabels:
      app.kubernetes.io/name: berth
      app.kubernetes.io/instance: "berth"
  template:
    metadata:
      labels:
        app.kubernetes.io/name: berth
        app.kubernetes.io/instance: "berth"
      annotations:
        checksum/kube-scheduler: bc4d8fcfd025c01ac9b8d6ecec4a876321618c7b96e0e96c43e5720fb35f80a2
    spec:
      schedulerName: default-scheduler # never berth
      serviceAccountName: berth
      priorityClassName: "system-cluster-critical"
      nodeSelector:
        kubernetes.io/os: linux
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - weight: 100
            podAffinityTerm:
              topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels:
                  app.kubernetes.io/name: berth
                  app.kubernetes.io/instance: "berth"
      containers:
      - name: berth
        image: "registry.example/berth:0.1.0"
        imagePullPolicy: IfNotPresent
        args:
        - extender
        - --listen=127.0.0.1:8888
        - --policy-configmap=berth
        - --policy-configmap-namespace=berth-system
        - --health-listen=:10251
        env:
        - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
        - {name: POD_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
        - {name: POD_UID, valueFrom: {fieldRef: {fieldPath: metadata.uid}}}
        ports:
        - {name: metrics, containerPort: 10251}
        livenessProbe:
          httpGet: {path: /healthz, port: metrics}
          timeoutSeconds: 5
          failureThreshold: 6
        readinessProbe:
          httpGet: {path: /readyz, port: metrics}
          timeoutSeconds: 5
          periodSeconds: 5
        resources:
          requests:
            cpu: 100m
            memory: 256Mi
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
      - name: kube-scheduler
        image: "registry.k8s.io/kube-scheduler:v1.34.3"
        command: [kube-scheduler]
        args:
        - --config=/etc/berth/kube-scheduler.yaml
        - --authentication-skip-lookup
        ports:
        - {name: kube-scheduler, containerPort: 10259}
        livenessProbe:
          httpGet: {path: /healthz, port: kube-scheduler, scheme: HTTPS}
          timeoutSeconds: 5
          failureThreshold: 6
        readinessProbe:
          httpGet: {path: /healthz, port: kube-scheduler, scheme: HTTPS}
          timeoutSeconds: 5
        resources:
          requests:
            cpu: 100m
            memory: 256Mi
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
        volumeMounts:
        - {name: config, mountPath: /etc/berth, readOnly: true}
      volumes:
      - {name: config, configMap: {name: berth}}

---
# Source: berth/templates/flowschemas.yaml
# These match the cluster's own system-leader-election and kube-scheduler.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: berth.berth-system.leader-election
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/instance: "berth"
spec:
  priorityLevelConfiguration: {name: leader-election}
  matchingPrecedence: 100
  distinguisherMethod: {type: ByUser}
  rules:
  - subjects:
    - {kind: ServiceAccount, serviceAccount: {name: berth, namespace: "berth-system"}}
    resourceRules:
    - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update], namespaces: ["berth-system"]}
---
# Source: berth/templates/flowschemas.yaml
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: berth.berth-system
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/instance: "berth"
spec:
  priorityLevelConfiguration: {name: workload-high}
  matchingPrecedence: 800
  distinguisherMethod: {type: ByNamespace}
  rules:
  - subjects:
    - {kind: ServiceAccount, serviceAccount: {name: berth, namespace: "berth-system"}}
    resourceRules:
    - {apiGroups: ["*"], resources: ["*"], verbs: ["*"], namespaces: ["*"], clusterScope: true}
    nonResourceRules:
    - {nonResourceURLs: ["*"], verbs: ["*"]}
