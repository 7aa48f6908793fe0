# Made from the chart by "make generate".
---
# Source: berth/templates/route.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicy
metadata:
  name: berth.berth-system
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/instance: "berth"
spec:
  failurePolicy: Ignore # the pod then goes to the default scheduler
  reinvocationPolicy: Never
  matchConstraints:
    resourceRules:
    - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
    # berth's pods, and the network that they need, must never wait for berth.
    objectSelector:
      matchExpressions:
      - {key: app.kubernetes.io/name, operator: NotIn, values: [berth]}
    namespaceSelector:
      matchExpressions:
      - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system]}
  matchConditions:
  - name: left-to-the-default-scheduler
    expression: object.spec.schedulerName == 'default-scheduler' && !has(object.spec.nodeName)
  mutations:
  - patchType: JSONPatch
    jsonPatch:
      expression: "[JSONPatch{op: 'replace', path: '/spec/schedulerName', value: 'berth'}]"
---
# Source: berth/templates/route.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicyBinding
metadata:
  name: berth.berth-system.labelled
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/instance: "berth"
spec:
  policyName: berth.berth-system
  matchResources:
    namespaceSelector:
      matchLabels:
        scheduler: berth

