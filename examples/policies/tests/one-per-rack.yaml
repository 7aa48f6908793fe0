policy: ../one-per-rack.yaml
nodes:
  - metadata: {name: a1, labels: {rack: a}}
  - metadata: {name: a2, labels: {rack: a}}
  - metadata: {name: b1, labels: {rack: b}}
  - metadata: {name: no-rack}
pods:
  - metadata: {name: web-1, labels: {app: web}}
    spec: {nodeName: a1}
cases:
  - name: a web pod needs a rack of its own
    pod:
      metadata: {name: web-2, labels: {app: web}}
    pass: [b1]
    fail: {a1: OnePerRack, a2: OnePerRack, no-rack: OnePerRack}
  - name: other pods can go anywhere
    pod:
      metadata: {name: report}
    pass: [a1, a2, b1, no-rack]
