# The pods that operators make of their custom resources. docs/reference/operators.md explains the format.
resources:

# Argo Rollouts
- group: argoproj.io
  kind: Rollout
  unsupported:
  - when: has(object.spec.workloadRef)
    message: its template is in another object, which workloadRef names
  - when: object.spec.?strategy.?canary.?steps.orValue([]).exists(s, has(s.experiment) || has(s.setCanaryScale))
    message: a step runs an experiment or sets the size of the canary
  - when: >-
      [object.spec.?strategy.?canary, object.spec.?strategy.?blueGreen].exists(s, s.?antiAffinity.?requiredDuringSchedulingIgnoredDuringExecution.hasValue())
    message: it requires its new pods to avoid the nodes of its old ones
  workloads:
  - actsLike: Deployment
    variables:
    - name: canary
      expression: object.spec.?strategy.?canary.orValue({})
    - name: runsBoth # blue-green, or a canary whose traffic a router shifts
      expression: >-
        object.spec.?strategy.?blueGreen.hasValue() ||
        has(variables.canary.trafficRouting) && !variables.canary.?dynamicStableScale.orValue(false)
    name: object.metadata.name
    keepsOldPods: variables.runsBoth
    spec: |
      {
        ?'replicas': object.spec.?replicas,
        'selector': object.spec.selector,
        'template': object.spec.template,
        'strategy': {'rollingUpdate': variables.runsBoth ? dyn({'maxSurge': '100%', 'maxUnavailable': 0}) :
          {?'maxSurge': variables.canary.?maxSurge, ?'maxUnavailable': variables.canary.?maxUnavailable}},
      }

# CloudNativePG
- group: postgresql.cnpg.io
  kind: Cluster
  workloads:
  - actsLike: StatefulSet
    variables:
    - name: labels
      expression: "{'cnpg.io/cluster': object.metadata.name, 'cnpg.io/podRole': 'instance'}"
    - name: affinity
      expression: object.spec.?affinity.orValue({})
    - name: apart
      expression: >-
        !variables.affinity.?enablePodAntiAffinity.orValue(true) ? [] :
        [{'labelSelector': {'matchLabels': variables.labels}, 'topologyKey': variables.affinity.?topologyKey.orValue('kubernetes.io/hostname')}]
    - name: isRequired
      expression: variables.affinity.?podAntiAffinityType.orValue('') == 'required'
    - name: disks
      expression: >-
        [{'name': 'pgdata', ?'storage': object.spec.?storage}, {'name': 'pg-wal', ?'storage': object.spec.?walStorage}].filter(d, has(d.storage)) +
        object.spec.?tablespaces.orValue([])
    name: object.metadata.name
    spec: |
      {
        'replicas': object.spec.?instances.orValue(1),
        'ordinals': {'start': 1},
        'selector': {'matchLabels': variables.labels},
        'template': {'metadata': {?'labels': object.spec.?inheritedMetadata.?labels}, 'spec': {
          'containers': [{
            'name': 'postgres', ?'image': object.spec.?imageName, ?'resources': object.spec.?resources,
            'securityContext': {'allowPrivilegeEscalation': false, 'capabilities': {'drop': ['ALL']}},
          }],
          'securityContext': {'runAsNonRoot': true, 'seccompProfile': {'type': 'RuntimeDefault'}},
          ?'nodeSelector': variables.affinity.?nodeSelector,
          ?'tolerations': variables.affinity.?tolerations,
          ?'topologySpreadConstraints': object.spec.?topologySpreadConstraints,
          ?'priorityClassName': object.spec.?priorityClassName,
          ?'schedulerName': object.spec.?schedulerName,
          'affinity': {
            ?'nodeAffinity': variables.affinity.?nodeAffinity,
            ?'podAffinity': variables.affinity.?additionalPodAffinity,
            'podAntiAffinity': {
              'requiredDuringSchedulingIgnoredDuringExecution': variables.apart.filter(t, variables.isRequired) +
                variables.affinity.?additionalPodAntiAffinity.?requiredDuringSchedulingIgnoredDuringExecution.orValue([]),
              'preferredDuringSchedulingIgnoredDuringExecution': dyn(variables.apart.map(t, !variables.isRequired, {'weight': 100, 'podAffinityTerm': t})) +
                variables.affinity.?additionalPodAntiAffinity.?preferredDuringSchedulingIgnoredDuringExecution.orValue([]),
            },
          },
        }},
        'volumeClaimTemplates': variables.disks.map(d, {'metadata': {'name': d.name}, 'spec': {
          'accessModes': d.storage.?pvcTemplate.?accessModes.orValue(['ReadWriteOnce']),
          ?'storageClassName': d.storage.?storageClass.or(d.storage.?pvcTemplate.?storageClassName),
          ?'selector': d.storage.?pvcTemplate.?selector,
          'resources': {'requests': {?'storage': d.storage.?size.or(d.storage.?pvcTemplate.?resources.?requests.?storage)}},
        }}),
      }
- group: postgresql.cnpg.io
  kind: Pooler
  workloads:
  - creates: Deployment
    variables:
    - name: containers
      expression: object.spec.?template.?spec.?containers.orValue([])
    - name: pgbouncer
      expression: >-
        merge({'name': 'pgbouncer', 'securityContext': {'allowPrivilegeEscalation': false, 'capabilities': {'drop': ['ALL']}}},
        variables.containers.filter(c, c.name == 'pgbouncer')[?0].orValue({}))
    name: object.metadata.name
    spec: |
      {
        'replicas': object.spec.?instances.orValue(1),
        ?'strategy': object.spec.?deploymentStrategy,
        'selector': {'matchLabels': {'cnpg.io/poolerName': object.metadata.name}},
        'template': merge(
          merge({'spec': {'securityContext': {'runAsNonRoot': true, 'seccompProfile': {'type': 'RuntimeDefault'}}}}, object.spec.?template.orValue({})),
          {'spec': {'containers': [variables.pgbouncer] + variables.containers.filter(c, c.name != 'pgbouncer')}}),
      }

# The Prometheus operator. Its four kinds differ only in their names.
- &prometheus
  group: monitoring.coreos.com
  kind: Prometheus
  workloads:
  - creates: StatefulSet
    forEach: lists.range(math.greatest(object.spec.?shards.orValue(1), 1))
    variables:
    - name: names
      expression: |
        {
          'Prometheus': {'prefix': 'prometheus', 'container': 'prometheus', 'app': 'prometheus', 'label': 'prometheus', 'disk': '-db'},
          'PrometheusAgent': {'prefix': 'prom-agent', 'container': 'prometheus', 'app': 'prometheus-agent', 'label': 'app.kubernetes.io/instance', 'disk': '-db'},
          'Alertmanager': {'prefix': 'alertmanager', 'container': 'alertmanager', 'app': 'alertmanager', 'label': 'alertmanager', 'disk': '-db'},
          'ThanosRuler': {'prefix': 'thanos-ruler', 'container': 'thanos-ruler', 'app': 'thanos-ruler', 'label': 'thanos-ruler', 'disk': '-data'},
        }[object.kind]
    - name: base
      expression: variables.names.prefix + '-' + object.metadata.name
    - name: small
      expression: "{'cpu': '10m', 'memory': '50Mi'}"
    - name: own # the operator's containers, which spec.containers can patch
      expression: |
        [
          dyn({
            'name': variables.names.container, ?'image': object.spec.?image,
            'resources': object.spec.?resources.orValue(object.kind.startsWith('Prom') ? {} : {'requests': {'memory': '200Mi'}}),
          }),
          dyn({'name': 'config-reloader', 'resources': {'requests': variables.small, 'limits': variables.small}}),
        ] + [?object.spec.?thanos].map(t, dyn({'name': 'thanos-sidecar', 'resources': t.?resources.orValue({})}))
    - name: ownInit
      expression: >-
        object.kind == 'ThanosRuler' ? [] : [{'name': 'init-config-reloader', 'resources': {'requests': variables.small, 'limits': variables.small}}]
    - name: patched # the containers, and then the init containers
      expression: |
        [[variables.own, object.spec.?containers.orValue([])], [variables.ownInit, object.spec.?initContainers.orValue([])]].map(pair,
          pair[0].map(c, merge(
            merge({'securityContext': {'allowPrivilegeEscalation': false, 'capabilities': {'drop': ['ALL']}}}, c),
            pair[1].filter(patch, patch.name == c.name)[?0].orValue({}))) +
          pair[1].filter(patch, !pair[0].exists(c, c.name == patch.name)))
    - name: claim
      expression: "[?object.spec.?storage.?volumeClaimTemplate].filter(c, !has(object.spec.storage.emptyDir))"
    name: "variables.base + (item > 0 ? '-shard-' + string(item) : '')"
    spec: |
      {
        'replicas': object.spec.?replicas.orValue(1),
        'podManagementPolicy': 'Parallel',
        'selector': {'matchLabels': {
          'app.kubernetes.io/name': variables.names.app, variables.names.label: object.metadata.name,
          ?'operator.prometheus.io/shard': object.kind.startsWith('Prom') ? optional.of(string(item)) : optional.none(),
        }},
        'template': {'metadata': {?'labels': object.spec.?podMetadata.?labels}, 'spec': {
          'containers': variables.patched[0],
          'initContainers': variables.patched[1],
          ?'securityContext': object.spec.?securityContext,
          ?'nodeSelector': object.spec.?nodeSelector,
          'tolerations': object.spec.?tolerations.orValue([]),
          ?'affinity': object.spec.?affinity,
          ?'topologySpreadConstraints': object.spec.?topologySpreadConstraints,
          ?'priorityClassName': object.spec.?priorityClassName,
          ?'hostNetwork': object.spec.?hostNetwork,
          'volumes': object.spec.?volumes.orValue([]) + [?object.spec.?storage.?ephemeral].map(e, dyn({'name': variables.base + variables.names.disk, 'ephemeral': e})),
        }},
        'volumeClaimTemplates': variables.claim.map(c, {'metadata': {'name': c.?metadata.?name.orValue(variables.base + variables.names.disk)}, 'spec': {
          'accessModes': c.spec.?accessModes.orValue(['ReadWriteOnce']), 'resources': c.spec.resources,
          ?'storageClassName': c.spec.?storageClassName, ?'selector': c.spec.?selector,
        }}),
      }
  unsupported:
  - when: object.spec.?mode.orValue('') == 'DaemonSet'
    message: it runs as a DaemonSet
- {<<: *prometheus, kind: PrometheusAgent}
- {<<: *prometheus, kind: Alertmanager}
- {<<: *prometheus, kind: ThanosRuler}

# Strimzi. Each item is a group of pods, and has the part of the resource that describes them.
- group: kafka.strimzi.io
  kind: KafkaNodePool
  workloads:
  - &strimzi
    actsLike: StatefulSet
    forEach: |
      cel.bind(cluster, object.metadata.labels['strimzi.io/cluster'], [{
        'name': cluster + '-' + object.metadata.name, 'container': 'kafka', 'part': object.spec,
        'labels': {'strimzi.io/cluster': cluster, 'strimzi.io/pool-name': object.metadata.name},
      }])
    variables:
    - name: pod
      expression: item.part.?template.?pod.orValue({})
    - name: disks
      expression: "[?item.part.?storage].map(s, s.type == 'jbod' ? s.volumes : [s]).flatten().filter(d, d.type == 'persistent-claim')"
    name: item.name
    spec: |
      {
        'replicas': item.part.?replicas.orValue(3),
        'podManagementPolicy': 'Parallel',
        'selector': {'matchLabels': item.labels},
        'template': {
          'metadata': {'labels': variables.pod.?metadata.?labels.orValue({})},
          'spec': {
            'containers': [{
              'name': item.container, ?'resources': item.part.?resources,
              ?'securityContext': item.part.?template[?(item.container + 'Container')].?securityContext,
            }],
            ?'securityContext': variables.pod.?securityContext,
            ?'affinity': variables.pod.?affinity,
            ?'tolerations': variables.pod.?tolerations,
            ?'topologySpreadConstraints': variables.pod.?topologySpreadConstraints,
            ?'priorityClassName': variables.pod.?priorityClassName,
            ?'schedulerName': variables.pod.?schedulerName,
          },
        },
        'volumeClaimTemplates': variables.disks.map(d, {'metadata': {'name': has(d.id) ? 'data-' + string(d.id) : 'data'}, 'spec': {
          'accessModes': ['ReadWriteOnce'], ?'storageClassName': d.?class, 'resources': {'requests': {'storage': d.size}},
        }}),
      }
    labels: |
      {'strimzi.io/name': item.labels['strimzi.io/cluster'] + '-' + item.container, 'strimzi.io/kind': item.container == 'connect' ? 'KafkaConnect' : 'Kafka'}
- group: kafka.strimzi.io
  kind: Kafka
  unsupported:
  - when: >-
      (!has(object.spec.kafka.replicas) || object.metadata.?annotations[?'strimzi.io/node-pools'].orValue('') == 'enabled') &&
      (has(object.spec.kafka.resources) || object.spec.kafka.?template.?pod.hasValue())
    message: its node pools can inherit resources or a pod template from it; state those in each KafkaNodePool
  - &rack
    when: "[object.spec, object.spec.?kafka.orValue({})].exists(s, has(s.rack))"
    message: its rack adds node affinity to pods that other resources may describe
  workloads:
  - <<: *strimzi # the brokers of a cluster without node pools, and ZooKeeper
    forEach: |
      ['kafka', 'zookeeper'].filter(c, object.spec[?c].?replicas.hasValue())
        .filter(c, c == 'zookeeper' || object.metadata.?annotations[?'strimzi.io/node-pools'].orValue('') != 'enabled')
        .map(c, {
          'name': object.metadata.name + '-' + c, 'container': c, 'part': object.spec[c],
          'labels': {'strimzi.io/cluster': object.metadata.name, 'strimzi.io/name': object.metadata.name + '-' + c},
        })
  - creates: Deployment
    forEach: |
      [
        {'key': 'entityOperator', 'suffix': '-entity-operator', 'containers': {'topic-operator': 'topicOperator', 'user-operator': 'userOperator'}},
        {'key': 'kafkaExporter', 'suffix': '-kafka-exporter', 'containers': {object.metadata.name + '-kafka-exporter': 'kafkaExporter'}},
        {'key': 'cruiseControl', 'suffix': '-cruise-control', 'containers': {'cruise-control': 'cruiseControl'}},
      ].filter(d, d.key in object.spec)
    variables:
    - name: part
      expression: object.spec[item.key]
    - name: pod
      expression: variables.part.?template.?pod.orValue({})
    - name: parts # the keys of those that are configured, by the names of their containers
      expression: item.containers.transformMap(name, key, key == item.key || key in variables.part, key)
    name: object.metadata.name + item.suffix
    spec: |
      {
        'replicas': 1,
        'selector': {'matchLabels': {'strimzi.io/name': object.metadata.name + item.suffix}},
        'template': {'spec': {
          'containers': variables.parts.map(c, c).sort().map(c, {
            'name': c, ?'resources': variables.part[?variables.parts[c]].orValue(variables.part).?resources,
            ?'securityContext': variables.part.?template[?(variables.parts[c] + 'Container')].or(variables.part.?template.?container).?securityContext,
          }),
          ?'securityContext': variables.pod.?securityContext,
          ?'affinity': variables.pod.?affinity,
          ?'tolerations': variables.pod.?tolerations,
          ?'priorityClassName': variables.pod.?priorityClassName,
        }},
      }
- group: kafka.strimzi.io
  kind: KafkaConnect
  unsupported: [*rack]
  workloads:
  - <<: *strimzi
    forEach: |
      [{
        'name': object.metadata.name + '-connect', 'container': 'connect', 'part': object.spec,
        'labels': {'strimzi.io/cluster': object.metadata.name, 'strimzi.io/name': object.metadata.name + '-connect'},
      }]

# KubeRay. It does not replace running pods when a template changes.
- group: ray.io
  kind: RayCluster
  workloads:
  - actsLike: StatefulSet
    forEach: "[dyn({'groupName': 'headgroup', 'replicas': 1, 'template': object.spec.headGroupSpec.template})] + object.spec.?workerGroupSpecs.orValue([])"
    variables:
    - name: wanted
      expression: math.least(math.greatest(item.?replicas.orValue(0), item.?minReplicas.orValue(0)), item.?maxReplicas.orValue(2147483647))
    - name: autoscaler
      expression: |
        item.groupName != 'headgroup' || !object.spec.?enableInTreeAutoscaling.orValue(false) ? [] : [{
          'name': 'autoscaler', ?'securityContext': object.spec.?autoscalerOptions.?securityContext,
          'resources': object.spec.?autoscalerOptions.?resources.orValue({'limits': {'cpu': '500m', 'memory': '512Mi'}}),
        }]
    name: object.metadata.name + '-' + item.groupName
    spec: |
      {
        'replicas': object.spec.?suspend.orValue(false) || item.?suspend.orValue(false) ? 0 : variables.wanted * item.?numOfHosts.orValue(1),
        'podManagementPolicy': 'Parallel',
        'updateStrategy': {'type': 'OnDelete'},
        'selector': {'matchLabels': {'ray.io/cluster': object.metadata.name, 'ray.io/group': item.groupName}},
        'template': {
          ?'metadata': item.template.?metadata,
          'spec': item.template.spec.transformMap(key, value, key == 'containers' ? value + variables.autoscaler : value),
        },
      }

# JobSet
- group: jobset.x-k8s.io
  kind: JobSet
  unsupported:
  - when: >-
      ([object] + object.spec.replicatedJobs.map(j, j.template)).exists(o, o.?metadata.?annotations[?'alpha.jobset.sigs.k8s.io/exclusive-topology'].hasValue())
    message: each of its Jobs wants a topology domain to itself
  - when: object.spec.replicatedJobs.exists(j, j.?dependsOn.orValue([]).exists(d, d.status == 'Complete'))
    message: some of its Jobs start only once others have finished
  workloads:
  - creates: Job
    forEach: object.spec.replicatedJobs.map(j, lists.range(j.?replicas.orValue(1)).map(i, {'job':j, 'index':string(i)})).flatten()
    name: object.metadata.name + '-' + item.job.name + '-' + item.index
    labels: |
      {
        'jobset.sigs.k8s.io/jobset-name': object.metadata.name, 'jobset.sigs.k8s.io/replicatedjob-name': item.job.name,
        'jobset.sigs.k8s.io/job-index': item.index,
      }
    spec: |
      cel.bind(job, item.job.template.spec, {
        'suspend': object.spec.?suspend.orValue(false), 'template': job.template,
        ?'parallelism': job.?parallelism, ?'completions': job.?completions, ?'backoffLimit': job.?backoffLimit,
      })

# LeaderWorkerSet
- group: leaderworkerset.x-k8s.io
  kind: LeaderWorkerSet
  unsupported:
  - when: object.metadata.?annotations.orValue({}).exists(key, key.endsWith('exclusive-topology'))
    message: each of its groups wants a topology domain to itself
  - when: "!(object.spec.?rolloutStrategy.?rollingUpdateConfiguration.?maxSurge.orValue(0) in [0, '0%'])"
    message: it adds whole groups during a rollout
  workloads:
  - creates: StatefulSet
    name: object.metadata.name
    spec: |
      {
        'replicas': object.spec.?replicas.orValue(1),
        'podManagementPolicy': 'Parallel',
        'selector': {'matchLabels': {'leaderworkerset.sigs.k8s.io/name': object.metadata.name, 'leaderworkerset.sigs.k8s.io/worker-index': '0'}},
        'template': object.spec.leaderWorkerTemplate.?leaderTemplate.orValue(object.spec.leaderWorkerTemplate.workerTemplate),
        ?'volumeClaimTemplates': object.spec.leaderWorkerTemplate.?volumeClaimTemplates,
      }
  - creates: StatefulSet
    forEach: lists.range(object.spec.?replicas.orValue(1)).filter(i, object.spec.leaderWorkerTemplate.?size.orValue(1) > 1)
    name: object.metadata.name + '-' + string(item)
    spec: |
      {
        'replicas': object.spec.leaderWorkerTemplate.size - 1,
        'ordinals': {'start': 1},
        'podManagementPolicy': 'Parallel',
        'selector': {'matchLabels': {'leaderworkerset.sigs.k8s.io/name': object.metadata.name, 'leaderworkerset.sigs.k8s.io/group-index': string(item)}},
        'template': object.spec.leaderWorkerTemplate.workerTemplate,
        ?'volumeClaimTemplates': object.spec.leaderWorkerTemplate.?volumeClaimTemplates,
      }

# The Kubeflow Spark operator. It stops an application that has changed, and submits it again.
- group: sparkoperator.k8s.io
  kind: SparkApplication
  unsupported:
  - when: "[object.spec.?driver, object.spec.?executor].exists(role, role.?template.hasValue())"
    message: it has a pod template, which Spark merges with its own
  - when: >-
      object.spec.?sparkConf.orValue({}).exists(key, key.matches(
      r'^spark\.((driver|executor)\.(cores|instances|memory.*|pyspark\.memory|resource\..*)|memory\.offHeap\..*|dynamicAllocation\..*|kubernetes\..*(cores|node\.selector.*|podTemplateFile|Factor|claimName))$'))
    message: its sparkConf sets the size, the placement or the claims of its pods
  workloads:
  - actsLike: Deployment
    forEach: "['driver', 'executor']"
    variables:
    - name: role
      expression: object.spec[?item].orValue({})
    - name: mebibytes # of memory and of any stated overhead, which are in the units of the JVM
      expression: >-
        [variables.role.?memory.orValue('1g'), ?variables.role.?memoryOverhead].map(text,
        int(text.find('[0-9]+')) * {'k': 1, '': 1024, 'm': 1024, 'g': 1048576, 't': 1073741824}[text.lowerAscii().find('[kmgt]')] / 1024)
    - name: factor
      expression: "double(object.spec.?memoryOverheadFactor.orValue(object.spec.?type.orValue('') in ['Python', 'R'] ? '0.4' : '0.1'))"
    - name: memory
      expression: >-
        string(variables.mebibytes[0] + variables.mebibytes[?1].orValue(math.greatest(384, int(double(variables.mebibytes[0]) * variables.factor)))) + 'Mi'
    - name: dynamic
      expression: "[?object.spec.?dynamicAllocation].filter(d, d.?enabled.orValue(false))"
    - name: executors
      expression: >-
        variables.dynamic.size() == 0 ? variables.role.?instances.orValue(1) :
        math.greatest(variables.role.?instances.orValue(0), variables.dynamic[0].?initialExecutors.orValue(0), variables.dynamic[0].?minExecutors.orValue(0))
    name: object.metadata.name + '-' + item
    spec: |
      {
        'replicas': object.spec.?suspend.orValue(false) ? 0 : item == 'driver' ? 1 : variables.executors,
        'strategy': {'type': 'Recreate'},
        'selector': {'matchLabels': {'sparkoperator.k8s.io/app-name': object.metadata.name, 'spark-role': item}},
        'template': {'metadata': {?'labels': variables.role.?labels}, 'spec': {
          'containers': [dyn({
            'name': 'spark-kubernetes-' + item, ?'image': variables.role.?image.or(object.spec.?image),
            ?'securityContext': variables.role.?securityContext,
            'resources': {
              'requests': {'cpu': variables.role.?coreRequest.orValue(string(variables.role.?cores.orValue(1))), 'memory': variables.memory},
              'limits': {
                'memory': variables.memory, ?'cpu': variables.role.?coreLimit,
                ?variables.role.?gpu.?name.orValue(''): variables.role.?gpu.?quantity,
              },
            },
          })] + variables.role.?sidecars.orValue([]),
          ?'initContainers': variables.role.?initContainers,
          ?'securityContext': variables.role.?podSecurityContext,
          ?'nodeSelector': variables.role.?nodeSelector.or(object.spec.?nodeSelector),
          ?'affinity': variables.role.?affinity,
          ?'tolerations': variables.role.?tolerations,
          ?'priorityClassName': variables.role.?priorityClassName,
          ?'schedulerName': variables.role.?schedulerName,
          ?'volumes': object.spec.?volumes,
        }},
      }
