# Packs GPUs, so that as little as possible is left over in pieces that no pod can use, or on nodes that have run out
# of cpu or memory. It learns what pods ask for from those in the cluster. Among nodes that are equal in that, such as
# nodes without GPUs, the default priorities decide. With a lower weight, those and the pods' own preferences count for more.
extends: DefaultProvider
priorities:
  - name: DeviceFragmentationPriority
    weight: 200
