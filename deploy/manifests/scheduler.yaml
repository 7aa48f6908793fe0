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
  policy.cfg: 'extends: DefaultProvider'

---
# Source: berth/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: berth.berth-system
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/instance: "berth"
rules:
- {apiGroups: [""], resources: [nodes, namespaces, services, replicationcontrollers, persistentvolumeclaims, persistentvolumes, pods], verbs: [list, watch]}
- {apiGroups: ["apps"], resources: [replicasets, statefulsets], verbs: [list, watch]}
- {apiGroups: ["resource.k8s.io"], resources: [resourceclaims, resourceslices, deviceclasses, devicetaintrules], verbs: [list, watch]}
- {apiGroups: ["scheduling.k8s.io"], resources: [podgroups], verbs: [list, watch]}
- {apiGroups: ["scheduling.volcano.sh"], resources: [podgroups], verbs: [list, watch]}
- {apiGroups: ["scheduling.x-k8s.io"], resources: [podgroups], verbs: [list, watch]}
- {apiGroups: ["storage.k8s.io"], resources: [storageclasses, csinodes, csidrivers, csistoragecapacities, volumeattachments], verbs: [list, watch]}
- {apiGroups: [""], resources: [pods], verbs: [get]}
- {apiGroups: [""], resources: [pods/binding], verbs: [create]}
- {apiGroups: [""], resources: [pods/status], verbs: [patch]}
- {apiGroups: [events.k8s.io], resources: [events], verbs: [create]}
# Preemption
- {apiGroups: [""], resources: [pods], verbs: [delete]}
- {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list, watch]}
# The leader has the API server trust its certificate.
- {apiGroups: [admissionregistration.k8s.io], resources: [validatingwebhookconfigurations], resourceNames: [berth.berth-system], verbs: [get, watch, patch]}
# Gangs. Volcano's PodGroup may have no status subresource.
- {apiGroups: [scheduling.k8s.io, scheduling.x-k8s.io, scheduling.volcano.sh], resources: [podgroups/status], verbs: [patch]}
- {apiGroups: [scheduling.volcano.sh], resources: [podgroups], verbs: [patch]}
# Volumes
- {apiGroups: [""], resources: [persistentvolumeclaims, persistentvolumes], verbs: [get, patch]}
# Devices
- {apiGroups: [resource.k8s.io], resources: [resourceclaims], verbs: [get, create, update, delete]}
- {apiGroups: [resource.k8s.io], resources: [resourceclaims/status, resourceclaims/binding], verbs: [update]}
---
# Source: berth/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: berth.berth-system
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/instance: "berth"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: berth.berth-system}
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
- {apiGroups: [""], resources: [pods], verbs: [patch]} # the leader labels its own, and no other replica's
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
# Source: berth/templates/webhook.yaml
apiVersion: v1
kind: Service
metadata:
  name: berth-webhook
  namespace: "berth-system"
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/instance: "berth"
spec:
  publishNotReadyAddresses: true # a leader that is not ready still schedules
  selector:
    app.kubernetes.io/name: berth
    app.kubernetes.io/instance: "berth"
    berth-leader: "berth-webhook"
  ports:
  - {name: webhook, port: 443, targetPort: 10250}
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
        - schedule
        - --scheduler-name=berth
        - --leader-elect-resource-name=berth
        - --leader-elect-resource-namespace=berth-system
        - --webhook-listen=:10250
        - --webhook-configuration=berth.berth-system
        - --policy-configmap=berth
        - --policy-configmap-namespace=berth-system
        - --health-listen=:10251
        env:
        - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
        - {name: POD_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
        - {name: POD_UID, valueFrom: {fieldRef: {fieldPath: metadata.uid}}}
        ports:
        - {name: metrics, containerPort: 10251}
        - {name: webhook, containerPort: 10250}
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

---
# Source: berth/templates/webhook.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: berth.berth-system
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/instance: "berth"
webhooks:
- name: bindings.berth-webhook.berth-system.svc
  admissionReviewVersions: [v1]
  clientConfig: # the leader sets caBundle and the path
    service: {name: berth-webhook, namespace: "berth-system"}
  failurePolicy: Ignore
  timeoutSeconds: 1
  sideEffects: NoneOnDryRun
  # The pods of kube-system, and berth's own, must never wait for berth.
  namespaceSelector:
    matchExpressions:
    - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system]}
  rules:
  - {apiGroups: [""], apiVersions: [v1], resources: [pods/binding, bindings], operations: [CREATE]}
  matchConditions:
  - name: by-another-scheduler-or-a-probe
    expression: request.userInfo.username != 'system:serviceaccount:berth-system:berth' || request.dryRun
  - name: not-one-of-berths-pods
    expression: request.namespace != 'berth-system' || !object.metadata.name.startsWith('berth-')
- name: devices.berth-webhook.berth-system.svc
  admissionReviewVersions: [v1]
  clientConfig: # the leader sets caBundle and the path
    service: {name: berth-webhook, namespace: "berth-system"}
  failurePolicy: Ignore
  timeoutSeconds: 1
  sideEffects: NoneOnDryRun
  # The pods of kube-system, and berth's own, must never wait for berth.
  namespaceSelector:
    matchExpressions:
    - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system]}
  rules:
  - {apiGroups: [resource.k8s.io], apiVersions: [v1], resources: [resourceclaims/status], operations: [UPDATE]}
  matchConditions:
  - name: by-another-scheduler
    expression: request.userInfo.username != 'system:serviceaccount:berth-system:berth'
  - name: allocates
    expression: has(object.status.allocation) && !(has(oldObject.status) && has(oldObject.status.allocation))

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
