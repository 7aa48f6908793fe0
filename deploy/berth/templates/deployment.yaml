{{- if eq .Values.schedulerName "default-scheduler" }}
{{- fail "berth's own pods are placed by default-scheduler, and would wait for themselves; choose another schedulerName, and send pods to it with route.namespaces" }}
{{- end }}
{{- $name := include "berth.name" . }}
{{- $extender := eq .Values.mode "extender" }}
{{- if and $extender (semverCompare "<1.25.0-0" .Capabilities.KubeVersion.Version) }}
{{- fail "the extender mode needs Kubernetes 1.25 or later; use mode=scheduler" }}
{{- end -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "berth.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1} # a replica that lacks a right is not ready, and replaces none
  selector:
    matchLabels:
      {{- include "berth.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "berth.selector" . | nindent 8 }}
      {{- if $extender }}
      annotations:
        checksum/kube-scheduler: {{ include "berth.kubeSchedulerConfig" . | sha256sum }}
      {{- end }}
    spec:
      schedulerName: default-scheduler # never berth
      serviceAccountName: {{ $name }}
      {{- with .Values.priorityClassName }}
      priorityClassName: {{ quote . }}
      {{- end }}
      {{- include "berth.podSettings" . | nindent 6 }}
      affinity:
        {{- with .Values.affinity }}
        {{- toYaml . | nindent 8 }}
        {{- else }}
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - weight: 100
            podAffinityTerm:
              topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels:
                  {{- include "berth.selector" . | nindent 18 }}
        {{- end }}
      containers:
      - name: berth
        {{- include "berth.image" . | nindent 8 }}
        args:
        {{- if $extender }}
        - extender
        - --listen=127.0.0.1:8888
        {{- else }}
        - schedule
        - --scheduler-name={{ .Values.schedulerName }}
        - --leader-elect-resource-name={{ $name }}
        - --leader-elect-resource-namespace={{ .Release.Namespace }}
        {{- if not .Values.preemption }}
        - --disable-preemption
        {{- end }}
        {{- if include "berth.hasWebhook" . }}
        - --webhook-listen=:10250
        - --webhook-configuration={{ include "berth.clusterName" . }}
        {{- end }}
        {{- end }}
        - --policy-configmap={{ $name }}
        - --policy-configmap-namespace={{ .Release.Namespace }}
        - --health-listen=:10251
        {{- range .Values.extraArgs }}
        - {{ quote . }}
        {{- end }}
        env:
        - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
        - {name: POD_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
        - {name: POD_UID, valueFrom: {fieldRef: {fieldPath: metadata.uid}}}
        ports:
        - {name: metrics, containerPort: 10251}
        {{- if include "berth.hasWebhook" . }}
        - {name: webhook, containerPort: 10250}
        {{- end }}
        livenessProbe:
          httpGet: {path: /healthz, port: metrics}
          timeoutSeconds: 5
          failureThreshold: 6
        readinessProbe:
          httpGet: {path: /readyz, port: metrics}
          timeoutSeconds: 5
          periodSeconds: 5
        resources:
          {{- toYaml .Values.resources | nindent 10 }}
        {{- include "berth.restricted" . | nindent 8 }}
      {{- if $extender }}
      {{- with .Values.kubeScheduler }}
      - name: kube-scheduler
        image: "{{ .image.repository }}:{{ .image.tag | default (regexFind "v[0-9]+[.][0-9]+[.][0-9]+" $.Capabilities.KubeVersion.Version) }}"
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
          {{- toYaml .resources | nindent 10 }}
        {{- include "berth.restricted" . | nindent 8 }}
        volumeMounts:
        - {name: config, mountPath: /etc/berth, readOnly: true}
      {{- end }}
      volumes:
      - {name: config, configMap: {name: {{ $name }}}}
      {{- end }}
