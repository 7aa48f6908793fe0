policy: ../spot-share.yaml
nodes:
  - metadata: {name: spot, labels: {karpenter.sh/capacity-type: spot}}
    status: {allocatable: {cpu: 64, memory: 256Gi}}
  - metadata: {name: on-demand}
cases:
  - name: the first replica goes on demand
    pod:
      metadata: {name: web-1, labels: {app: web}}
    pass: [on-demand]
    fail: {spot: SpotShare}
  - name: the second goes to spot
    pods:
      - {metadata: {name: web-1, labels: {app: web}}, spec: {nodeName: on-demand}}
    pod:
      metadata: {name: web-2, labels: {app: web}}
    win: spot
  - name: three of four would be too many
    pods:
      - {metadata: {name: web-1, labels: {app: web}}, spec: {nodeName: on-demand}}
      - {metadata: {name: web-2, labels: {app: web}}, spec: {nodeName: spot}}
      - {metadata: {name: web-3, labels: {app: web}}, spec: {nodeName: spot}}
    pod:
      metadata: {name: web-4, labels: {app: web}}
    fail: {spot: SpotShare}
