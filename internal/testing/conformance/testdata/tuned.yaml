# Between them, these profiles set every argument that changes a verdict or a score.
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles:
  - schedulerName: packing
    plugins:
      filter:
        enabled: [{name: InterPodAffinity}, {name: NodeResourcesFit}]
        disabled: [{name: NodePorts}]
      score:
        enabled: [{name: NodeResourcesFit, weight: 5}, {name: TaintToleration}]
        disabled: [{name: ImageLocality}]
    pluginConfig:
      - name: NodeResourcesFit
        args:
          ignoredResourceGroups: [example.com]
          scoringStrategy:
            type: MostAllocated
            resources: [{name: cpu, weight: 3}, {name: memory}, {name: example.com/gpu, weight: 7}]
      - name: NodeResourcesBalancedAllocation
        args:
          resources: [{name: cpu}, {name: memory}, {name: example.com/gpu}]
      - name: InterPodAffinity
        args: {hardPodAffinityWeight: 40, ignorePreferredTermsOfExistingPods: true}
      - name: PodTopologySpread
        args: {defaultingType: List}
  - schedulerName: racked
    plugins:
      multiPoint:
        enabled: [{name: NodeAffinity, weight: 4}, {name: InterPodAffinity}]
        disabled: [{name: TaintToleration}]
    pluginConfig:
      - name: NodeResourcesFit
        args:
          ignoredResources: [example.com/gpu, cpu]
          scoringStrategy:
            type: LeastAllocated
            resources: [{name: memory, weight: 2}, {name: ephemeral-storage}]
      - name: NodeAffinity
        args:
          addedAffinity:
            requiredDuringSchedulingIgnoredDuringExecution:
              nodeSelectorTerms: [{matchExpressions: [{key: rack, operator: Exists}]}]
            preferredDuringSchedulingIgnoredDuringExecution:
              - {weight: 30, preference: {matchExpressions: [{key: topology.kubernetes.io/zone, operator: In, values: [b]}]}}
      - name: InterPodAffinity
        args: {hardPodAffinityWeight: 0}
  - schedulerName: spreading
    plugins:
      preScore:
        disabled: [{name: NodeResourcesFit}, {name: NodeResourcesBalancedAllocation}, {name: NodeAffinity}]
    pluginConfig:
      - name: NodeResourcesFit
        args:
          scoringStrategy:
            type: RequestedToCapacityRatio
            requestedToCapacityRatio:
              shape: [{utilization: 10, score: 2}, {utilization: 80, score: 9}]
      - name: PodTopologySpread
        args:
          defaultingType: List
          defaultConstraints:
            - {topologyKey: topology.kubernetes.io/zone, maxSkew: 1, whenUnsatisfiable: DoNotSchedule}
            - {topologyKey: rack, maxSkew: 2, whenUnsatisfiable: ScheduleAnyway}
