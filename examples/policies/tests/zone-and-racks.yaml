policy: ../zone-and-racks.json
objects:
  - {apiVersion: v1, kind: Service, metadata: {name: web}, spec: {selector: {app: web}, ports: [{port: 80}]}}
nodes:
  - metadata: {name: east-a, labels: {topology.kubernetes.io/zone: east, rack: a}}
    status: {allocatable: {cpu: 64, memory: 256Gi}}
  - metadata: {name: east-b, labels: {topology.kubernetes.io/zone: east, rack: b}}
  - metadata: {name: east-no-rack, labels: {topology.kubernetes.io/zone: east}}
  - metadata: {name: west-c, labels: {topology.kubernetes.io/zone: west, rack: c}}
    status: {allocatable: {cpu: 64, memory: 256Gi}}
pods:
  - {metadata: {name: web-1, labels: {app: web}}, spec: {nodeName: east-a}}
cases:
  - name: the second pod stays in the zone, on another rack
    pod:
      metadata: {name: web-2, labels: {app: web}}
    pass: [east-a]
    fail: {west-c: OneZonePerService, east-no-rack: HasRack}
    win: east-b
