apiVersion: v2
name: berth
description: A Kubernetes scheduler that takes its rules from a Policy
type: application
version: 0.1.0
appVersion: 0.1.0 # also names the archives, and is the image's tag
kubeVersion: ">=1.22.0-0"
annotations:
  licenses: Apache-2.0
