policy: ../expiring-nodes.yaml
now: 2030-01-30T12:00:00Z
nodes:
  - metadata: {name: old, creationTimestamp: 2030-01-01T00:00:00Z}
  - metadata: {name: young, creationTimestamp: 2030-01-20T00:00:00Z}
cases:
  - name: a node in its last day is avoided
    pod:
      metadata: {name: web}
    pass: [young]
    fail: {old: NotAboutToExpire}
  - name: a day earlier it is not
    now: 2030-01-29T12:00:00Z
    pod:
      metadata: {name: web}
    pass: [old, young]
  - name: a pod that has waited may go there
    pod:
      metadata: {name: web}
      status: {conditions: [{type: PodScheduled, status: "False", lastTransitionTime: 2030-01-30T11:55:00Z}]}
    pass: [old]
    win: young
