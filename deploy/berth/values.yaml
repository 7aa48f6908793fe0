# scheduler: berth places the pods.
# extender: a stock kube-scheduler places them, and asks berth, its sidecar, about the Policy's rules.
mode: scheduler

# Pods ask for it by this spec.schedulerName.
schedulerName: berth

image:
  # Required. "make push" puts an image in your registry.
  repository: ""
  # The chart's appVersion by default. A digest may follow, as in 0.1.0@sha256:...
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# The Policy, as YAML here or as a UTF-8 file's text with --set-file policy=FILE. A change takes effect with no restart.
# Left empty, the scheduler goes by kube-scheduler's default rules. The extender needs one.
policy: null

# Whether pods may be evicted for one of higher priority. Without it, the scheduler mode has no right to delete pods.
preemption: true

# In the scheduler mode, a webhook keeps the cluster's other schedulers from taking room that berth has promised.
# The API server must be able to reach port 10250 of berth's pods. Without it, two schedulers can overfill a node.
bindingWebhook: true

# Gives berth's requests the priority that kube-scheduler's have when the API server is busy.
flowSchemas: true

# Sends new pods to berth with no edit to workloads, by a MutatingAdmissionPolicy. That needs Kubernetes 1.36, or
# 1.34 with --feature-gates=MutatingAdmissionPolicy=true and --runtime-config=admissionregistration.k8s.io/v1beta1=true.
# It leaves alone berth's own pods, those of kube-system, and those that name a scheduler other than the default.
route:
  # False stops it, whatever is chosen below.
  enabled: true
  namespaces: []
  # Those with certain labels too, such as {matchLabels: {scheduler: berth}}.
  namespaceSelector: {}

replicas: 2
# More flags for berth.
extraArgs: []
resources:
  requests: {cpu: 100m, memory: 256Mi}
priorityClassName: system-cluster-critical
nodeSelector: {}
tolerations: []
# In place of the default, which keeps replicas on different nodes where it can. A rollout needs room for one more.
affinity: {}

# For the Prometheus operator.
serviceMonitor:
  enabled: false
  labels: {}

# Alerts, as a PrometheusRule for the Prometheus operator. They need the ServiceMonitor.
alerts:
  enabled: false
  labels: {}

# A Grafana dashboard, in a ConfigMap with the label that Grafana's sidecar looks for.
dashboard:
  enabled: false
  labels: {grafana_dashboard: "1"}

# A CronJob that runs "berth rebalance --execute", which evicts pods. Try the same arguments by hand first, without --execute.
rebalance:
  enabled: false
  schedule: "0 3 * * *"
  # Such as [--survive=topology.kubernetes.io/zone, --max-moves=100].
  args: []
  resources:
    requests: {cpu: 100m, memory: 256Mi}

# For the extender mode only.
kubeScheduler:
  image:
    repository: registry.k8s.io/kube-scheduler
    # The cluster's own version by default.
    tag: ""
  # What one step of the extender's scores is worth.
  extenderWeight: 20
  resources:
    requests: {cpu: 100m, memory: 256Mi}
