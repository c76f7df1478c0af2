apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: ringfence
resources: [sidecar.yaml, worker.yaml, network-policy.yaml]
configMapGenerator:
  - name: ringfence-config
    files: [ringfence.toml]
images: # set newName to where you pushed them
  - { name: ringfence, newTag: 0.1.0 }
  - { name: ringfence-example-model, newTag: 0.1.0 }
